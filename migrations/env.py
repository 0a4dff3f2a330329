"""Alembic's entry point. `dayflip migrate` hands it a connection that holds the lock."""

from alembic import context

from dayflip.storage.tables import metadata

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=metadata,
    render_as_batch=True,
)
context.run_migrations()
