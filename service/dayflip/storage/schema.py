"""Bringing a database up to this release's schema."""

import time
from importlib.resources import files

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from dayflip.errors import ConflictError, InvalidError, UnavailableError
from dayflip.storage.database import Database, cause_of


def migrate(database: Database) -> tuple[str | None, str | None]:
    """Apply what is missing, once however many processes try. Gives the old and new revision."""
    deadline = time.monotonic() + database.timeout
    while True:
        try:
            with database.alone() as connection:
                return _upgrade(connection)
        except UnavailableError as error:
            # Postgres may still be starting, and SQLite does not wait to change its journal.
            if time.monotonic() > deadline:
                raise UnavailableError(f"Cannot use the database: {cause_of(error)}") from error
            time.sleep(0.1)
        except sa.exc.DatabaseError as error:
            raise InvalidError(f"Cannot use the database: {error.orig}") from error


def _upgrade(connection: sa.Connection) -> tuple[str | None, str | None]:
    config = Config(attributes={"connection": connection})
    folder = str(files("dayflip_migrations"))
    config.set_main_option("script_location", folder.replace("%", "%%"))
    scripts = ScriptDirectory.from_config(config)
    found = MigrationContext.configure(connection).get_current_revision()
    head = scripts.get_current_head()
    if found and found not in {script.revision for script in scripts.walk_revisions()}:
        raise ConflictError(
            f"The database has schema {found}, which is newer than this release's ({head})."
            " Upgrade dayflip, or restore a backup made by this release."
        )
    if found != head:
        command.upgrade(config, "head")
    return found, head
