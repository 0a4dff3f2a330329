"""A result as one HTML file, made with no browser and no server."""
