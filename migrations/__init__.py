"""Alembic migrations of the dayflip schema."""
