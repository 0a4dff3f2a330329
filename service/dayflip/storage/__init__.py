"""The tables, and every query on them. It knows rows and bytes, and nothing of the rules."""
