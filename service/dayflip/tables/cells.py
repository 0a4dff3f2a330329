"""What every format is read into: named columns, each fetched when it is asked for."""

from collections.abc import Callable, Container, Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

import numpy as np
import polars as pl
import pyarrow as pa

from dayflip.errors import TooLargeError
from dayflip.zones import DAY_SECONDS, zone_names

MAX_COLUMNS = 2000

Refuse = Callable[[pl.Series, str], None]
"""Given which values are bad and what is wrong with them, raises for the first row that has one."""
Parsed = TypeVar("Parsed", pl.Series, pl.DataFrame)
Reader = Callable[[pl.Series, Refuse], Parsed]


class Cells(NamedTuple):
    format: str
    names: list[str]
    read: Callable[[int], pl.Series]
    """The column at a position among `names`."""
    rows: Sequence[int] | pl.Series
    """The number of each row as the user sees it."""
    may_use_decimal_comma: bool = False
    """Whether 1.234 may be a thousand: in a workbook's text, or where no comma separates fields."""
    read_numeric: Callable[[int], pl.Series] | None = None
    """Of a workbook's column that mixes numbers and text, the numbers, with null for the text."""
    zone_in_doubt: Container[str] = ()
    """The columns whose times their writer may have counted either in UTC or by a local clock."""
    read_top: Callable[[int], pl.Series] | None = None
    """The first values of a column, where they cost less than the whole of it."""


def check_size(rows: int, columns: int, max_cells: float) -> None:
    if columns > MAX_COLUMNS:
        raise TooLargeError(f"The file has {columns:,} columns; the limit is {MAX_COLUMNS:,}.")
    if rows * columns > max_cells:
        raise TooLargeError(
            f"The file has {rows:,} rows of {columns} columns; the limit is {max_cells:,} cells."
        )


def on_distinct(text: pl.Series, refuse: Refuse, read: Reader[Parsed]) -> Parsed:
    """`read` applied to a column of text. Values repeat, so each is read only once."""
    distinct = text.drop_nulls().unique(maintain_order=True)

    def refuse_distinct(bad: pl.Series, problem: str) -> None:
        if len(found := distinct.filter(bad)):
            refuse(text.eq_missing(found[0]), problem)

    parsed = read(distinct, refuse_distinct)
    if len(distinct) == len(text):
        return parsed
    places = pl.int_range(len(distinct), dtype=pl.UInt32, eager=True)
    return parsed.gather(
        text.replace_strict(distinct, places, default=None, return_dtype=pl.UInt32)
    )


def from_arrow(column: pa.Array | pa.ChunkedArray) -> pl.Series:
    """The same values, in types that Polars has."""
    if pa.types.is_dictionary(column.type) and not _is_text(column.type.value_type):
        column = column.cast(column.type.value_type)
    kind = column.type
    if pa.types.is_timestamp(kind) and kind.tz and kind.tz not in zone_names():
        # An offset such as +05:30 says how to show the instants, which are stored in UTC.
        column = column.cast(pa.timestamp(kind.unit, "UTC"))
    elif pa.types.is_decimal256(kind):
        column = column.cast(pa.float64())
    elif pa.types.is_interval(kind):
        return from_intervals(column.to_pylist(), ticks_a_second=10**9)
    return pl.Series(column)


def from_intervals(values: Iterable[Sequence[int] | None], ticks_a_second: int) -> pl.Series:
    """SQL's intervals, as months, days and ticks. Months have no fixed length, so stay as text."""
    months, days, ticks = np.array([value or (None,) * 3 for value in values], float).T
    seconds = pl.Series(days * DAY_SECONDS + ticks / ticks_a_second, nan_to_null=True)
    if np.nan_to_num(months).any():
        return pl.Series(months, nan_to_null=True).cast(pl.Int64).cast(pl.String) + " months"
    return (seconds * 1e6).round().cast(pl.Int64).cast(pl.Duration("us"))


def from_objects(values: Any) -> pl.Series:
    """Python's objects. Several kinds, such as numbers and "-", are read as a CSV file's text."""
    with suppress(pa.ArrowException, OverflowError):
        column = pa.array(values, from_pandas=True)
        if not (pa.types.is_temporal(column.type) and _mixes_times(values)):
            return from_arrow(column)
    return pl.Series([None if _is_missing(value) else str(value) for value in values])


def _mixes_times(values: Any) -> bool:
    """Arrow would force dates, local times and zoned times into the kind of the first."""
    if str(getattr(values, "dtype", "object")) != "object":
        return False
    kinds = {(type(v), getattr(v, "tzinfo", None) is None) for v in values if not _is_missing(v)}
    return len(kinds) > 1


def _is_missing(value: Any) -> bool:
    return (
        value is None
        or type(value).__name__ in ("NAType", "NaTType")
        or (isinstance(value, float) and np.isnan(value))
    )


def _is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())
