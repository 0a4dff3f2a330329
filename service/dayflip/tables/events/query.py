"""The one aggregation, in Ibis. DuckDB runs it for files and frames, and a warehouse for its own.

Users' names and values enter only as Ibis identifiers and literals, which it quotes.
"""

import operator
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

import ibis
import polars as pl
from ibis.expr import operations

from dayflip.design.events import Comparison
from dayflip.errors import InvalidError
from dayflip.tables.events.totals import KEYS, Need, Request

ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


@ibis.udf.scalar.builtin(name="epoch")  # type: ignore[untyped-decorator]
def _duckdb_epoch(time) -> float:  # type: ignore[empty-body, no-untyped-def]
    """Ibis first drops the zone, which takes DuckDB longer than all the rest of the query."""


@ibis.udf.scalar.builtin(name="trim")  # type: ignore[untyped-decorator]
def _trim(text: str) -> str:  # type: ignore[empty-body]
    """Ibis's own lists the blanks with escapes, which not every warehouse reads alike."""


def aggregation(
    table: Any,
    request: Request,
    time: str,
    market: str | None,
    columns: Mapping[Need, str],
    backend: str = "duckdb",
) -> Any:
    """The expression for `Totals.frame`. `columns` gives the table's name for each need."""
    table = rows_since(table, time, request.since)
    values = {need: _read(table[name], need) for need, name in columns.items()}
    keys = {"tick": _seconds(table[time], backend) // request.tick}
    if market:
        keys["market"] = table[market]
    if request.arm:
        keys["arm"] = table[request.arm]
    # Named apart from the user's columns first, which may be called `rows` or `tick` themselves.
    rows = table.select(**keys, **{f"value_{i}": value for i, value in enumerate(values.values())})
    values = {need: rows[f"value_{i}"] for i, need in enumerate(values)}
    totals = {"rows": rows.count()}
    for index, event in enumerate(request.events.values()):
        tests = [_holds(values[Need.of(test)], test) for test in event.comparisons]
        where = ibis.and_(*tests) if tests else None
        totals[f"matched_{index}"] = rows.count(where=where)
        if event.source:
            value = values[request.value(event)]
            totals[f"filled_{index}"] = value.count(where=where)
            if not event.count:
                totals[f"sum_{index}"] = value.sum(where=where)
    return rows.group_by(list(keys)).aggregate(**totals)


def fetch(expression: Any) -> pl.DataFrame:
    frame = pl.DataFrame(expression.to_pyarrow())
    absent = {key: pl.lit(None, pl.String) for key in KEYS if key not in frame}
    return frame.with_columns(**absent).select(
        *KEYS, pl.exclude(KEYS).cast(pl.Float64).fill_null(0)
    )


def can_read(kind: Any, need: Need) -> bool:
    """Whether a column of this Ibis type serves as it is stored, with no parsing."""
    if need.kind == "number":
        return bool(kind.is_numeric() or kind.is_boolean())
    return need.kind == "any" or not (kind.is_floating() or kind.is_decimal() or kind.is_nested())


def as_text(column: Any) -> Any:
    """As a file's text is read: without the spaces round it, and null if nothing else is left."""
    # `cast` would skip a Postgres enum, which Ibis takes for text and Postgres does not.
    return _trim(operations.Cast(column, "string").to_expr()).nullif("")


def _read(column: Any, need: Need) -> Any:
    kind = column.type()
    if not can_read(kind, need):
        wanted, fix = ("numbers", "it") if need.kind == "number" else ("text", "it or the value")
        raise InvalidError(
            f"Column {need.column!r} is of type {kind}, but `events` uses it as {wanted}. Change"
            f" {fix}, in a query or a view if need be.",
            "events",
        )
    if need.kind == "text" or kind.is_string():
        return as_text(column)
    if kind.is_floating():
        # NaN is how many programs write an empty cell.
        return column.isnan().ifelse(ibis.null(), column.cast("float64"))
    if need.kind == "number":
        return (column.cast("int32") if kind.is_boolean() else column).cast("float64")
    return column


def _holds(column: Any, test: Comparison) -> Any:
    _, sign, given = test
    values = [value if isinstance(value, str) else float(value) for value in given]
    if sign in ORDERINGS:
        return ORDERINGS[sign](column, values[0])
    if not values:
        return column.isnull() if sign == "=" else column.notnull()
    return column.isin(values) if sign == "=" else column.notin(values)


def _seconds(time: Any, backend: str) -> Any:
    """Since 1970. A time without a zone is counted as if it were in UTC."""
    if time.type().is_date():
        time = time.cast("timestamp")
    if backend == "duckdb":
        return _duckdb_epoch(time)
    if backend == "bigquery" and not time.type().timezone:
        # UNIX_SECONDS takes no DATETIME.
        time = time.cast("timestamp('UTC')")
    return time.epoch_seconds()


def rows_since(table: Any, time: str, since: datetime | None) -> Any:
    """The bound takes the column's own type, so that a warehouse can skip whole partitions."""
    if since is None:
        return table
    kind = table[time].type()
    bound = since.date() if kind.is_date() else since.replace(tzinfo=UTC if kind.timezone else None)
    return table.filter(table[time] >= bound)
