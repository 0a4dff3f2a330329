"""What every format is read into: named columns, each fetched when it is asked for."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import polars as pl
import pyarrow as pa

from dayflip.zones import zone_names


class Cells(NamedTuple):
    format: str
    names: list[str]
    read: Callable[[int], pl.Series]
    """The column at a position among `names`."""
    rows: Sequence[int] | pl.Series
    """The number of each row as the user sees it."""
    may_use_decimal_comma: bool = False
    """Whether 1.234 may be a thousand: in a workbook's text, or where no comma separates fields."""

    @classmethod
    def of(
        cls, format_: str, names: list[str], frame: pl.LazyFrame, rows: Sequence[int] | pl.Series
    ) -> Self:
        return cls(format_, names, lambda i: frame.select(pl.nth(i)).collect().to_series(), rows)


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
    return pl.Series(column)


def _is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())
