"""Totals from a file or a frame, by DuckDB, in bounded memory.

Rows pass through the one reader of users' tables, a part at a time, so every spelling that it
knows works here. Only a Parquet file whose columns need no parsing goes to DuckDB whole.
"""

import glob
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import ibis
import numpy as np
import polars as pl

from dayflip.errors import InvalidError
from dayflip.tables.events.query import aggregation, can_read, fetch
from dayflip.tables.events.totals import KEYS, Need, Progress, Request, Totals
from dayflip.tables.events.warehouse import WHICH_TIME, market_column
from dayflip.tables.layout import Layout
from dayflip.tables.markets import find_market_column
from dayflip.tables.numbers import NO_NUMBER
from dayflip.tables.parts import Parts
from dayflip.tables.table import Table
from dayflip.tables.timestamps import Timestamps, find_time, read_timestamps
from dayflip.tables.zones import is_local

MEMORY_LIMIT = "1GB"
"""DuckDB's own. Past it, DuckDB spills to a temporary folder."""
MERGE_AT_ROWS = 1_000_000
POLL_SECONDS = 0.2
UNTYPED_FORMATS = ("CSV", "xlsx")


def total_local(parts: Parts, request: Request, layout: Layout, progress: Progress) -> Totals:
    with _duckdb() as connection:
        if parts.parquet and (totals := _whole(connection, parts, request, layout, progress)):
            return totals
        return _merged(_in_parts(connection, parts.read(progress), request, layout))


@contextmanager
def _duckdb() -> Iterator[Any]:
    with TemporaryDirectory(prefix="dayflip-") as folder:
        connection = ibis.duckdb.connect(memory_limit=MEMORY_LIMIT, temp_directory=folder)
        try:
            connection.raw_sql("SET enable_progress_bar = true")
            connection.raw_sql("SET enable_progress_bar_print = false")
            yield connection
        except duckdb.Error as error:
            cause = str(error).partition("\n")[0][:200]
            raise InvalidError(f"The file cannot be read as a table: {cause}") from error
        finally:
            connection.disconnect()


def _in_parts(
    connection: Any, tables: Iterator[Table], request: Request, layout: Layout
) -> Iterator[Totals]:
    for table in tables:
        # Stated, so that only the first part is searched for it.
        layout = layout.model_copy(update={"time": _time_column(table, layout)})
        yield _part(connection, table, request, layout)


def _part(connection: Any, table: Table, request: Request, layout: Layout) -> Totals:
    dated, stamps, notes = _dated(table, request, layout)
    market = _market_column(table, request, layout, stamps.columns)
    columns = {need: f"need_{index}" for index, need in enumerate(request.needs)}
    rows = {name: _read(dated, need) for need, name in columns.items()}
    for name, column in {"market": market, "arm": request.arm}.items():
        if column:
            rows[name] = dated.text(column)
    connection.con.register("part", pl.DataFrame({"time": stamps.times, **rows}).to_arrow())
    request = request._replace(arm=request.arm and "arm")
    frame = fetch(
        aggregation(connection.table("part"), request, "time", market and "market", columns)
    )
    if undated := len(table) - len(dated):
        frame = pl.concat([frame, frame.clear(1).with_columns(rows=float(undated))])
    instants = not is_local(stamps.times)
    return Totals(frame, instants, table.format, table.columns, stamps.columns, market, notes)


def _time_column(table: Table, layout: Layout) -> str:
    try:
        return table.find(layout.time) if layout.time else find_time(table)
    except InvalidError as error:
        raise InvalidError(f"{error.detail} {WHICH_TIME}", "time") from None


def _dated(table: Table, request: Request, layout: Layout) -> tuple[Table, Timestamps, list[str]]:
    """The rows that have a time. An order that was never completed has none for that moment."""
    time = _time_column(table, layout)
    filled = _read(table, Need(time, "any")).is_not_null()
    if filled.any() and not filled.all():
        table = table.take(np.flatnonzero(filled))
    stamps = read_timestamps(
        table, time, layout.hour, zones=request.zones, file_timezone=layout.file_timezone
    )
    return table, stamps, list(table.notes)


def _market_column(table: Table, request: Request, layout: Layout, times: list[str]) -> str | None:
    if layout.market_column:
        return table.find(layout.market_column)
    free = [name for name in table.columns if name not in times]
    return find_market_column(
        table, free if request.markets or "market" in table else [], request.markets
    )


def _read(table: Table, need: Need) -> pl.Series:
    if need.kind == "number":
        return pl.Series(table.numbers(need.column), nan_to_null=True)
    if need.kind == "text":
        return table.text(need.column)
    column = table.column(need.column)
    if not table.holds_text(need.column):
        filled = column.is_not_nan() if column.dtype.is_float() else column.is_not_null()
    else:
        empty = map(pl.escape_regex, NO_NUMBER if table.format in UNTYPED_FORMATS else [""])
        filled = ~column.cast(pl.String).str.contains(rf"(?i)^\s*({'|'.join(empty)})\s*$")
    return filled.set(~filled.fill_null(False), None)


def _merged(parts: Iterator[Totals]) -> Totals:
    first = next(parts)
    frame, notes, most = first.frame, first.notes, MERGE_AT_ROWS
    for part in parts:
        if first.market_column != part.market_column:
            column = first.market_column or part.market_column
            raise InvalidError(
                f"Set `market_column` to {column!r} if it holds the markets.", "market_column"
            )
        if (first.instants, first.time_columns) != (part.instants, part.time_columns):
            raise InvalidError(
                "The times are written one way at the top of the file and another way further down,"
                " such as with and without a UTC offset. Write them all alike.",
                "time",
            )
        frame, notes = frame.vstack(part.frame), [*dict.fromkeys(notes + part.notes)]
        if len(frame) > most:
            frame = frame.group_by(KEYS).sum()
            most = max(most, 2 * len(frame))
    return first._replace(frame=frame.group_by(KEYS).sum(), notes=notes)


def _whole(
    connection: Any, parts: Parts, request: Request, layout: Layout, progress: Progress
) -> Totals | None:
    """None if some column is stored as text and has to be parsed."""
    assert parts.parquet
    sample = parts.sample
    _, stamps, notes = _dated(sample, request, layout)
    path = glob.escape(str(Path(parts.parquet).resolve()))
    # A file's statistics leave NaN out, and DuckDB would otherwise conclude that there is none.
    table = connection.read_parquet(path, hive_partitioning=False, can_have_nan=True)
    kinds, time = table.schema(), stamps.columns[0]
    columns = {need: sample.find(need.column) for need in request.needs}
    if (
        list(table.columns) != sample.columns
        or len(stamps.columns) > 1
        or not kinds[time].is_timestamp()
        # Parquet stores a duration as a bare number, whose unit only Arrow knows.
        or any(sample.column(name).dtype in (pl.Duration, pl.Time) for name in columns.values())
        or not all(can_read(kinds[name], need) for need, name in columns.items())
    ):
        return None
    market = _market_column(sample, request, layout, [time]) or market_column(table, request, None)
    request = request._replace(arm=request.arm and sample.find(request.arm))
    frame = _watched(connection, aggregation(table, request, time, market, columns), progress)
    instants = not is_local(stamps.times)
    return Totals(frame, instants, sample.format, sample.columns, [time], market, notes)


def _watched(connection: Any, expression: Any, progress: Progress) -> pl.DataFrame:
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(fetch, expression)
        try:
            while wait([running], POLL_SECONDS).not_done:
                progress(max(connection.con.query_progress(), 0) / 100)
        except BaseException:
            # Ctrl-C reaches this thread, not the query's.
            connection.con.interrupt()
            raise
        return running.result()
