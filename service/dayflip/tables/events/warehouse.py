"""Totals from an Ibis table. Its rows stay where they are, so columns are chosen by their types."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

import ibis
import pyarrow as pa

from dayflip.errors import DayflipError, InvalidError, UnavailableError, listed
from dayflip.tables.events.query import aggregation, as_text, fetch, rows_since
from dayflip.tables.events.totals import Request, Totals
from dayflip.tables.layout import Layout
from dayflip.tables.table import plain_name
from dayflip.tables.timestamps import STAMP_NAMES

SPARKS = ("pyspark", "databricks")
SAMPLE_ROWS = 10_000
WHICH_TIME = (
    "Choose the moment at which the policy acts on an order, such as when it was requested rather"
    " than completed."
)


def warehouse_query(table: Any, request: Request, layout: Layout) -> tuple[Any, str, str | None]:
    """The aggregation, and the columns of times and markets that it uses."""
    if layout.hour:
        raise InvalidError("Add `hour` to the date in a query, to make one timestamp.", "hour")
    time = time_column(table, layout.time)
    market = market_column(table, request, layout.market_column)
    columns = {need: find(table, need.column, "events") for need in request.needs}
    request = request._replace(arm=request.arm and find(table, request.arm, "arm"))
    return (
        aggregation(table, request, time, market, columns, ibis.get_backend(table).name),
        time,
        market,
    )


def total_warehouse(table: Any, request: Request, layout: Layout) -> Totals:
    with querying():
        expression, time, market = warehouse_query(table, request, layout)
        frame = fetch(expression)
        instants = _holds_instants(table, time)
    name = ibis.get_backend(table).name
    return Totals(frame, instants, f"a {name} table", list(table.columns), [time], market, [])


@ibis.udf.scalar.builtin(name="typeof")  # type: ignore[untyped-decorator]
def _spark_typeof(value) -> str:  # type: ignore[empty-body, no-untyped-def]
    """The name of a value's type."""


def _holds_instants(table: Any, time: str) -> bool:
    kind = table[time].type()
    if kind.is_timestamp() and ibis.get_backend(table).name in SPARKS:
        # Spark's TIMESTAMP is an instant and its TIMESTAMP_NTZ is not, but Ibis shows them alike.
        named = (
            table.select(kind=_spark_typeof(table[time])).limit(1).to_pyarrow()["kind"].to_pylist()
        )
        return "timestamp_ntz" not in named
    return bool(getattr(kind, "timezone", None))


def fetch_rows(table: Any, layout: Layout, since: datetime | None, most: int) -> Any:
    """The rows themselves, in Arrow, of a table that holds steps already."""
    with querying():
        if since:
            table = rows_since(table, time_column(table, layout.time), since)
        rows = table.limit(most).to_pyarrow()
        for index, (name, kind) in enumerate(table.schema().items()):
            if kind.is_timestamp() and not kind.timezone and _holds_instants(table, name):
                rows = rows.set_column(index, name, rows[name].cast(pa.timestamp("us", "UTC")))
        return rows


@contextmanager
def querying(failure: str = "The warehouse did not answer the query") -> Iterator[None]:
    """Each back end's driver has errors of its own, with no common base."""
    try:
        yield
    except (DayflipError, MemoryError):
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0][:300] or type(error).__name__
        raise UnavailableError(f"{failure}: {cause}") from error


def find(table: Any, name: str, option: str) -> str:
    """The table's own spelling of a column's name."""
    found = [name] if name in table.columns else _named(table, name)
    if len(found) != 1:
        raise InvalidError(
            f"The table has {len(found) or 'no'} column{'s' if found else ''} named {name!r}. Its"
            f" columns are: {listed(list(table.columns), 40)}.",
            option,
        )
    return found[0]


def time_column(table: Any, name: str | None) -> str:
    kinds = table.schema()
    stamps = [column for column, kind in kinds.items() if kind.is_timestamp()]
    dates = [column for column, kind in kinds.items() if kind.is_date()]
    if name:
        if (name := find(table, name, "time")) not in stamps + dates:
            raise InvalidError(
                f"Column {name!r} is of type {kinds[name]}. Make it a timestamp in a query.", "time"
            )
        return name
    found = [column for column in stamps if plain_name(column) in STAMP_NAMES] or stamps or dates
    if not found:
        raise InvalidError("No column is a timestamp or a date. Make one in a query.", "time")
    if len(found) > 1:
        raise InvalidError(f"Set `time` to one of: {listed(found, 40)}. {WHICH_TIME}", "time")
    return str(found[0])


def market_column(table: Any, request: Request, name: str | None) -> str | None:
    """The column called market, or else the only one of text that names one of the markets."""
    if name or _named(table, "market"):
        return find(table, name or "market", "market_column")
    texts = [column for column, kind in table.schema().items() if kind.is_string()]
    if not (texts and request.markets):
        return None
    wanted = [re.sub("[ _-]", "", market).lower() for market in request.markets]
    # A table sorted by market may not show ours among its first rows.
    for rows in (table.limit(SAMPLE_ROWS), table):
        counts = {
            f"named_{index}": rows.count(where=_plain(rows[column]).isin(wanted))
            for index, column in enumerate(texts)
        }
        [found] = rows.aggregate(**counts).to_pyarrow().to_pylist()
        if naming := [column for column, count in zip(texts, found.values(), strict=True) if count]:
            if len(naming) > 1:
                raise InvalidError(
                    f"Set `market_column` to one of: {listed(naming, 40)}.", "market_column"
                )
            return str(naming[0])
    return None


def _plain(column: Any) -> Any:
    """As names are matched: `New York` is `new_york`."""
    return as_text(column).lower().replace(" ", "").replace("_", "").replace("-", "")


def _named(table: Any, name: str) -> list[str]:
    return [column for column in table.columns if plain_name(column) == plain_name(name)]
