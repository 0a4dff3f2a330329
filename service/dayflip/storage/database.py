"""Connections and transactions, with the few things in which SQLite and Postgres differ."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy import exc

from dayflip.errors import InvalidError, UnavailableError

FAULTS = (exc.OperationalError, exc.InterfaceError, exc.InternalError, exc.TimeoutError)
MIGRATION_LOCK = int.from_bytes(b"dayflip")


class Database:
    """`timeout` is how many seconds to wait for a lock or a connection."""

    def __init__(self, url: str, timeout: float = 5.0) -> None:
        address = _address(url)
        self.timeout = timeout
        self.is_sqlite = address.drivername == "sqlite"
        # SQLite's own waiting polls with long sleeps, so one process's writers queue here instead.
        self._turn = threading.Lock() if self.is_sqlite else None
        self.engine = sa.create_engine(
            address,
            connect_args=self._sqlite(address) if self.is_sqlite else self._postgres(),
            pool_size=8,
            max_overflow=12,
            pool_timeout=timeout,
            pool_use_lifo=True,
            pool_pre_ping=not self.is_sqlite,
            hide_parameters=True,
        )
        sa.event.listen(self.engine, "connect", self._prepare)
        if not self.is_sqlite:
            sa.event.listen(self.engine, "do_execute", _choose_format)

    @contextmanager
    def connect(self) -> Iterator[sa.Connection]:
        """For one statement. Whatever is not committed is rolled back."""
        try:
            with self.engine.connect() as connection:
                yield connection
        except FAULTS as error:
            raise _unavailable() from error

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
        with self.connect() as connection:
            connection.exec_driver_sql("SELECT 1 FROM experiments LIMIT 1").all()

    def close(self) -> None:
        self.engine.dispose()

    def _sqlite(self, address: sa.URL) -> dict[str, Any]:
        path = Path(address.database or "")
        try:
            # The file holds the secrets behind the draws. It is not opened if it exists, because
            # closing a file drops every lock that this process has on it.
            if not path.exists():
                path.touch(0o600)
        except OSError as error:
            raise InvalidError(f"Cannot create {path}: {error.strerror}.") from error
        return {"timeout": self.timeout, "isolation_level": "IMMEDIATE"}

    def _postgres(self) -> dict[str, Any]:
        return {
            "connect_timeout": max(2, round(self.timeout)),
            "tcp_user_timeout": round(2000 * self.timeout),
            "keepalives_idle": 5,
            "keepalives_interval": 2,
        }

    def _prepare(self, connection: Any, record: object) -> None:
        if self.is_sqlite:
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute("PRAGMA foreign_keys = ON")
        else:
            connection.execute(f"SET lock_timeout = {round(1000 * self.timeout)}")
            # A replica that vanishes in the middle of a write must not keep its lock.
            connection.execute("SET idle_in_transaction_session_timeout = '60s'")
            connection.commit()


def cause_of(error: BaseException) -> str | None:
    """The driver's first line, for the operator. Later lines may quote a row."""
    cause = getattr(error.__cause__, "orig", error.__cause__)
    return None if cause is None else str(cause).partition("\n")[0]


def _choose_format(cursor: Any, statement: str, parameters: object, context: Any) -> None:
    """A query with the option `binary` gets its bytes as they are, instead of in hexadecimal."""
    cursor.format = int(context.execution_options.get("binary", False))


def _unavailable() -> UnavailableError:
    return UnavailableError("The database is unreachable, locked or full. Send the request again.")


def _address(url: str) -> sa.URL:
    try:
        address = sa.make_url(url)
    except (exc.ArgumentError, ValueError):
        address = sa.URL.create("unknown")
    if address.get_backend_name() in ("postgres", "postgresql"):
        return address.set(drivername="postgresql+psycopg")
    if address.get_backend_name() == "sqlite" and address.database not in (None, "", ":memory:"):
        return address.set(drivername="sqlite")
    raise InvalidError(
        "The database URL must be sqlite:///FILE or postgresql://USER:PASSWORD@HOST/DATABASE."
    )
