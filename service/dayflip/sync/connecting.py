"""A warehouse's tables, by a connection URL whose secrets appear in no message."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote, unquote_plus

import ibis

from dayflip.errors import DayflipError, InvalidError
from dayflip.tables.events.warehouse import querying

SECRET_OPTION = re.compile(r"(?i)[?&][^=&]*(?:pass|pwd|secret|token|key|credential)[^=&]*=([^&]+)")
PASSWORD = re.compile(r"://[^:/@]*:(.*)@", re.DOTALL)


class Warehouse:
    def __init__(self, backend: Any) -> None:
        self._backend = backend

    def rows(self, table: str | None, query: str | None) -> Any:
        """An Ibis table. `table` may be qualified, as in analytics.orders."""
        with querying():
            if query:
                query = query.strip().removesuffix(";")
                return self._backend.sql(query, schema=self._schema(query))
            *database, name = str(table).split(".")
            place = (
                {"database": tuple(database) if database[1:] else database[0]} if database else {}
            )
            try:
                return self._backend.table(name, **place)
            except ibis.common.exceptions.TableNotFound:
                raise InvalidError(f"The warehouse has no table {table!r}.", "table") from None

    def _schema(self, query: str) -> Any:
        """Ibis's own way makes a view, which a Postgres replica refuses, and fails on DuckDB 2."""
        if self._backend.name == "duckdb":
            return ibis.schema(self._backend.con.sql(query).limit(0).to_arrow_table().schema)
        if self._backend.name != "postgres":
            return None
        with self._backend.begin() as cursor:
            columns = cursor.execute(f"SELECT * FROM (\n{query}\n) AS rows LIMIT 0").description
            kinds = cursor.execute(
                "SELECT oid, CASE typtype WHEN 'e' THEN 'text' ELSE format_type(oid, NULL) END"
                " FROM pg_type WHERE oid = ANY(%s)",
                [[column.type_code for column in columns]],
            )
            names = dict(kinds.fetchall())
        parse = self._backend.compiler.type_mapper.from_string
        return ibis.schema([(column.name, parse(names[column.type_code])) for column in columns])


@contextmanager
def connected(url: str) -> Iterator[Warehouse]:
    try:
        backend = _connect(url)
        try:
            yield Warehouse(backend)
        finally:
            backend.disconnect()
    except DayflipError as error:
        raise type(error)(_without_secrets(error.detail, url), error.field) from None


def _connect(url: str) -> Any:
    # SQLAlchemy's URLs name a driver too, as in postgresql+psycopg.
    url = re.sub(r"^(\w+)\+\w+://", r"\1://", url)
    scheme, found, rest = url.partition("://")
    password = PASSWORD.search(url.partition("?")[0]) or PASSWORD.search(url)
    if not found or not scheme.isalnum():
        raise InvalidError(
            "The connection must be a URL, such as postgres://user@host/database or"
            " duckdb://orders.duckdb.",
            "connection",
        )
    if password and "@" not in re.split("[/?#]", rest)[0] and not password[1][:1].isdigit():
        raise InvalidError(
            "In the connection's password, write / as %2F, ? as %3F and # as %23.", "connection"
        )
    options = {}
    if scheme == "duckdb" and (file := rest.partition("?")[0]) and ":" not in file[2:]:
        if not Path(file).is_file():
            raise InvalidError(f"There is no DuckDB file {file!r}.", "connection")
        options["read_only"] = True
    with querying("Cannot connect to the warehouse"):
        try:
            return ibis.connect(url, **options)
        except ImportError:
            raise InvalidError(
                f"Install this warehouse's driver first: pip install 'ibis-framework[{scheme}]'",
                "connection",
            ) from None
        except ValueError:
            # Its message would quote the URL, or a part of it.
            raise InvalidError(
                f"Ibis cannot read the connection as a {scheme} URL.", "connection"
            ) from None


def _without_secrets(message: str, url: str) -> str:
    """
    >>> _without_secrets("no user a with p@ss or t0k", "x://a:p%40ss@host/db?token=t0k")
    'no user a with *** or ***'
    """
    secrets = [
        *SECRET_OPTION.findall(url),
        *PASSWORD.findall(url),
        *PASSWORD.findall(url.partition("?")[0]),
    ]
    spellings = {spell(secret) for secret in secrets for spell in (str, unquote, unquote_plus)}
    for secret in sorted(filter(None, spellings), key=len, reverse=True):
        message = message.replace(secret, "***")
    return message
