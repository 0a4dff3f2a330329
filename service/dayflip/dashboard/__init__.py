"""The dashboard: static files that call the HTTP API from the browser."""
