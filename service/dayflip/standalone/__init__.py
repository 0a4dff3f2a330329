"""The analysis of a switchback that was assigned elsewhere, with no server and no database."""
