"""Alembic's entry point. `dayflip migrate` hands it a connection that holds the lock."""

from alembic import context

from dayflip.storage.schema import VERSION_TABLE
from dayflip.storage.tables import metadata

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=metadata,
    version_table=VERSION_TABLE,
    render_as_batch=True,
)
context.run_migrations()
