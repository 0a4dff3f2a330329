"""Bringing a database up to this release's schema."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from dayflip.errors import ConflictError, InvalidError, UnavailableError, listed
from dayflip.storage.database import Database, cause_of
from dayflip.storage.tables import metadata

VERSION_TABLE = "dayflip_version"
"""Not Alembic's default name, which another application in the same database may be using."""
FORMER_VERSION_TABLE = "alembic_version"
"""Where release 0.1 kept its revision."""


def migrate(database: Database, to: str = "head") -> tuple[str | None, str | None]:
    """Apply what is missing, once however many processes try. Gives the old and new revision."""
    deadline = time.monotonic() + database.timeout
    with explaining_faults():
        while True:
            try:
                with database.alone() as connection:
                    return upgrade(connection, to)
            except UnavailableError:
                # Postgres may still be starting, and SQLite does not wait to change its journal.
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.1)


@contextmanager
def explaining_faults() -> Iterator[None]:
    """An operator at the command line gets the database's own words."""
    try:
        yield
    except UnavailableError as error:
        if error.__cause__ is None:
            raise
        raise UnavailableError(f"Cannot use the database: {cause_of(error)}") from None
    except sa.exc.DatabaseError as error:
        raise InvalidError(f"Cannot use the database: {error.orig}") from error


def revision_of(connection: sa.Connection) -> str | None:
    """None if the database holds nothing of dayflip's."""
    table = version_table_of(connection)
    context = MigrationContext.configure(connection, opts={"version_table": table})
    return context.get_current_revision()


def version_table_of(connection: sa.Connection) -> str:
    found = sa.inspect(connection)
    if found.has_table(VERSION_TABLE) or not found.has_table("experiments"):
        return VERSION_TABLE
    ours = any(column["name"] == "draw_key" for column in found.get_columns("experiments"))
    return FORMER_VERSION_TABLE if ours else VERSION_TABLE


def upgrade(connection: sa.Connection, to: str = "head") -> tuple[str | None, str | None]:
    """Within a transaction from `Database.alone`."""
    config = Config(attributes={"connection": connection})
    folder = str(files("dayflip_migrations"))
    config.set_main_option("script_location", folder.replace("%", "%%"))
    scripts = ScriptDirectory.from_config(config)
    found, head = revision_of(connection), scripts.get_current_head()
    known = {None, "head", *(script.revision for script in scripts.walk_revisions())}
    if unknown := {found, to} - known:
        raise ConflictError(
            f"The database has schema {unknown.pop()}, which is newer than this release's ({head})."
            " Upgrade dayflip, or restore a backup made by this release."
        )
    tables = sa.inspect(connection).get_table_names()
    if not found and (taken := sorted(metadata.tables.keys() & tables)):
        raise ConflictError(
            f"The database has another application's tables named {listed(taken)}."
            " Give dayflip a database, or a Postgres schema, of its own."
        )
    if version_table_of(connection) == FORMER_VERSION_TABLE:
        connection.exec_driver_sql(f"ALTER TABLE {FORMER_VERSION_TABLE} RENAME TO {VERSION_TABLE}")
    if found != head:
        command.upgrade(config, to)
    return found, revision_of(connection)
