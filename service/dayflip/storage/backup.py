"""Backups. One is a SQLite file whichever database it came from, and loads into either."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import sqlalchemy as sa

from dayflip.errors import ConflictError, InvalidError
from dayflip.storage.database import Database
from dayflip.storage.schema import (
    VERSION_TABLE,
    explaining_faults,
    migrate,
    revision_of,
    upgrade,
    version_table_of,
)
from dayflip.storage.tables import metadata

ROWS_AT_ONCE = 200


def back_up(source: Database, path: Path) -> None:
    """Copy one moment of a database that may be in use. The file appears whole or not at all."""
    if path.exists():
        raise ConflictError(f"{path} exists already; choose another name.")
    try:
        with TemporaryDirectory(prefix=".dayflip-", dir=path.parent) as folder:
            partial = Path(folder) / "backup"
            with _copy_of(source, partial) as copy, copy.connect() as connection:
                # One file with no log beside it, which also opens from a read-only disk.
                connection.exec_driver_sql("PRAGMA journal_mode = DELETE")
            partial.rename(path)
    except OSError as error:
        raise InvalidError(f"Cannot write {path}: {error.strerror}.") from error


@contextmanager
def opened(path: Path) -> Iterator[Database]:
    """A private copy of a backup at this release's schema, to look over and change."""
    with (
        TemporaryDirectory(prefix="dayflip-") as folder,
        closing(_file(path)) as backup,
        _copy_of(backup, Path(folder) / "copy") as copy,
    ):
        migrate(copy)
        yield copy


def load(copy: Database, target: Database) -> None:
    """Fill an empty database in one transaction."""
    with explaining_faults(), copy.read() as source, target.alone() as connection:
        upgrade(connection)
        _require_empty(connection)
        _copy_rows(source, connection, metadata.sorted_tables)
        for table in () if target.is_sqlite else metadata.sorted_tables:
            if (counter := table.autoincrement_column) is not None:
                sequence = sa.func.pg_get_serial_sequence(table.name, counter.name)
                connection.execute(sa.select(sa.func.setval(sequence, sa.func.max(counter))))


def require_empty(target: Database) -> None:
    with explaining_faults(), target.read() as connection:
        _require_empty(connection)


def _require_empty(connection: sa.Connection) -> None:
    present = sa.inspect(connection).get_table_names() if revision_of(connection) else []
    for table in metadata.tables.keys() & present:
        if connection.scalar(sa.select(sa.literal(1)).select_from(sa.table(table)).limit(1)):
            raise ConflictError(
                "That database is in use, and a restore overwrites nothing."
                " Name a new file or an empty database with --database-url."
            )


@contextmanager
def _copy_of(source: Database, path: Path) -> Iterator[Database]:
    """At the source's own schema, so that a backup made before an upgrade can undo it."""
    with closing(_file(path)) as copy:
        with explaining_faults(), source.read() as connection:
            revision = revision_of(connection)
            if revision is None:
                raise InvalidError("That database holds nothing of dayflip's.")
            migrate(copy, revision)
            with copy.write() as into:
                tables = sa.MetaData()
                tables.reflect(into, only=lambda name, _: name != VERSION_TABLE)
                _copy_rows(connection, into, tables.sorted_tables)
                # An earlier release looks for its revision under the name that it gave the table.
                if (name := version_table_of(connection)) != VERSION_TABLE:
                    into.exec_driver_sql(f"ALTER TABLE {VERSION_TABLE} RENAME TO {name}")
        yield copy


def _copy_rows(source: sa.Connection, target: sa.Connection, tables: Sequence[sa.Table]) -> None:
    for table in tables:
        rows = source.execute(table.select().execution_options(yield_per=ROWS_AT_ONCE))
        for some in rows.partitions():
            target.execute(table.insert(), [row._asdict() for row in some])


def _file(path: Path) -> Database:
    return Database(sa.URL.create("sqlite", database=str(path)).render_as_string())
