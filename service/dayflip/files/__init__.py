"""Users' files: reading tables, cutting them into days, and writing exports."""
