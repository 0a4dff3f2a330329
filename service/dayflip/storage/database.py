"""Connections and transactions, with the few things in which SQLite and Postgres differ."""

import re
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy import exc
from sqlalchemy.pool import ConnectionPoolEntry

from dayflip.errors import InvalidError, UnavailableError

FAULTS = (exc.OperationalError, exc.InterfaceError, exc.InternalError, exc.TimeoutError)
MIGRATION_LOCK = int.from_bytes(b"dayflip")
OLDEST_SQLITE = 3, 30
READ_ONLY, UNTRANSLATABLE = "25006", "22P05"
"""Postgres's codes for a write in a read-only session, and for a letter that it cannot store."""
SEVERAL_HOSTS = re.compile(r"postgres[^:]*://(?:[^/]*@)?[^/?@]*,[^/?@]*(?:[/?][^@]*)?")


class Database:
    """`timeout` is how many seconds to wait for a lock or a connection.

    A SQLite file that does not exist is made, unless `create` is false.
    """

    def __init__(self, url: str, timeout: float = 5.0, *, create: bool = True) -> None:
        address = _address(url)
        self.timeout = timeout
        self.is_sqlite = address.drivername == "sqlite"
        # SQLite's own waiting polls with long sleeps, so one process's writers queue here instead.
        self._turn = threading.Lock() if self.is_sqlite else None
        self.engine = sa.create_engine(
            address,
            pool_size=8,
            max_overflow=12,
            pool_timeout=timeout,
            pool_use_lifo=True,
            hide_parameters=True,
            **(self._sqlite(address, create) if self.is_sqlite else self._postgres(address)),
        )
        if self.is_sqlite:
            sa.event.listen(self.engine, "connect", _prepare_sqlite)
        else:
            sa.event.listen(self.engine, "connect", self._prepare_postgres)
            sa.event.listen(self.engine, "do_execute", _choose_format)
            sa.event.listen(self.engine, "handle_error", _reconnect_if_read_only)
            sa.event.listen(self.engine, "checkin", _discard_if_read_only)

    @contextmanager
    def connect(self) -> Iterator[sa.Connection]:
        """For one statement. Whatever is not committed is rolled back."""
        try:
            with self.engine.connect() as connection:
                yield connection
        except FAULTS as error:
            raise _unavailable() from error
        except exc.DataError as error:
            if _code(error.orig) != UNTRANSLATABLE:
                raise
            raise InvalidError(
                "The database's encoding lacks a letter of this text. Use a UTF8 database."
            ) from None

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        """A transaction whose statements all see one moment. It never waits for a writer."""
        with self.connect() as connection:
            connection.exec_driver_sql(
                "BEGIN" if self.is_sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
            )
            yield connection

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """A transaction that commits durably on leaving. Its first statement must be a write."""
        if self._turn and not self._turn.acquire(timeout=self.timeout):
            raise _unavailable()
        try:
            with self.connect() as connection:
                yield connection
                connection.commit()
        finally:
            if self._turn:
                self._turn.release()

    @contextmanager
    def alone(self) -> Iterator[sa.Connection]:
        """A transaction that no other process's `alone` overlaps, for changing the schema."""
        with self.write() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                connection.exec_driver_sql("SET LOCAL lock_timeout = 0")
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(MIGRATION_LOCK)))
            yield connection

    def ping(self) -> None:
        """Raise unless the database answers and, if it is Postgres, would take a write."""
        with self.connect() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("SELECT 1 FROM experiments LIMIT 1").all()
            else:
                connection.exec_driver_sql("UPDATE experiments SET version = version WHERE false")

    def close(self) -> None:
        self.engine.dispose()

    def _sqlite(self, address: sa.URL, create: bool) -> dict[str, Any]:
        if sqlite3.sqlite_version_info < OLDEST_SQLITE:
            raise InvalidError(
                f"This Python has SQLite {sqlite3.sqlite_version}, and dayflip needs"
                f" {OLDEST_SQLITE[0]}.{OLDEST_SQLITE[1]} or later. Upgrade it, or use Postgres."
            )
        path = Path(address.database or "")
        try:
            # The file holds the secrets behind the draws. It is not opened if it exists, because
            # closing a file drops every lock that this process has on it.
            if not path.exists():
                if not create:
                    raise InvalidError(f"There is no database at {path}.")
                path.touch(0o600)
        except OSError as error:
            raise InvalidError(f"Cannot create {path}: {error.strerror}.") from error
        return {"connect_args": {"timeout": self.timeout, "isolation_level": "IMMEDIATE"}}

    def _postgres(self, address: sa.URL) -> dict[str, Any]:
        defaults = {
            "connect_timeout": max(2, round(self.timeout)),
            "tcp_user_timeout": round(2000 * self.timeout),
            "keepalives_idle": 5,
            "keepalives_interval": 2,
        }
        unset = {name: value for name, value in defaults.items() if name not in address.query}
        return {
            # Left to a SQL_ASCII database's own encoding, the driver would give bytes for text.
            "connect_args": unset | {"client_encoding": "utf8"},
            # A writer waits for the experiment's lock and must then see what its holder wrote.
            "isolation_level": "READ COMMITTED",
            "pool_pre_ping": True,
        }

    def _prepare_postgres(self, connection: Any, record: ConnectionPoolEntry) -> None:
        connection.execute(f"SET lock_timeout = {round(1000 * self.timeout)}")
        # A replica that vanishes in the middle of a write must not keep its lock.
        connection.execute("SET idle_in_transaction_session_timeout = '60s'")
        [read_only] = connection.execute("SHOW transaction_read_only").fetchone()
        record.info["read_only"] = read_only == "on"
        connection.commit()


def _prepare_sqlite(connection: sqlite3.Connection, record: object) -> None:
    connection.execute("PRAGMA synchronous = FULL")
    # On macOS, a plain fsync leaves the data in the drive's cache. Elsewhere this does nothing.
    connection.execute("PRAGMA fullfsync = ON")
    connection.execute("PRAGMA foreign_keys = ON")


def _reconnect_if_read_only(context: sa.engine.ExceptionContext) -> None:
    """After a failover, the pool's connections lead to a standby, and new ones to the primary."""
    if _code(context.original_exception) == READ_ONLY:
        context.is_disconnect = True


def _discard_if_read_only(connection: object, record: ConnectionPoolEntry) -> None:
    """A session that began read-only stays so, even once the database takes writes again."""
    if record.info.get("read_only"):
        record.invalidate()


def _code(error: BaseException | None) -> str | None:
    return getattr(error, "sqlstate", None)


def cause_of(error: BaseException) -> str | None:
    """The driver's first line, for the operator. Later lines may quote a row."""
    cause = getattr(error.__cause__, "orig", error.__cause__)
    return None if cause is None else str(cause).partition("\n")[0]


def _choose_format(cursor: Any, statement: str, parameters: object, context: Any) -> None:
    """A query with the option `binary` gets its bytes as they are, instead of in hexadecimal."""
    cursor.format = int(context.execution_options.get("binary", False))


def _unavailable() -> UnavailableError:
    return UnavailableError(
        "The database is unreachable, read-only, locked or full. Send the request again."
    )


def _address(url: str) -> sa.URL:
    with suppress(exc.ArgumentError, ValueError):
        address = _with_several_hosts(url) if SEVERAL_HOSTS.fullmatch(url) else sa.make_url(url)
        kind = address.get_backend_name()
        if kind in ("postgres", "postgresql"):
            return address.set(drivername="postgresql+psycopg")
        if kind == "sqlite" and address.database not in (None, "", ":memory:"):
            return address.set(drivername="sqlite")
    raise InvalidError(
        "The database URL must be sqlite:///FILE or postgresql://USER:PASSWORD@HOST/DATABASE."
    )


def _with_several_hosts(url: str) -> sa.URL:
    """libpq's `HOST:PORT,HOST:PORT`. SQLAlchemy takes such lists only in the query."""
    from psycopg import ProgrammingError, conninfo

    try:
        given = conninfo.conninfo_to_dict("postgresql://" + url.partition("://")[2])
    except ProgrammingError:
        # Its message may quote the password.
        raise ValueError from None
    query = {"target_session_attrs": "read-write"} | {k: str(v) for k, v in given.items()}
    return sa.URL.create("postgresql", password=query.pop("password", None), query=query)
