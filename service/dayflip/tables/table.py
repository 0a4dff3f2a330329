"""The one reader of users' tables: CSV, Parquet, xlsx, JSON and frames in memory.

>>> table = read_table(b"Sales\\n\\nCity;Net Sales;Open\\nNA;1.200,5;yes\\nOslo;;no\\n")
>>> table.numbers("net_sales").tolist(), table.numbers("open").tolist()
([1200.5, nan], [1.0, 0.0])
>>> table.text("city").to_list(), table.row(0)
(['NA', 'Oslo'], 4)
"""

import csv
import math
import re
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import date
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import fastexcel
import numpy as np
import orjson
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from dayflip.errors import InvalidError
from dayflip.tables.cells import Cells, Parsed, Reader, on_distinct
from dayflip.tables.dialect import Dialect
from dayflip.tables.formats import read_cells
from dayflip.tables.frames import frame_cells
from dayflip.tables.numbers import (
    all_missing,
    proven_marks,
    read_durations,
    read_numbers,
    spells_durations,
    spells_numbers,
)

TEXT = (pl.String, pl.Categorical, pl.Enum)
SAMPLE_ROWS = 1000
WORKBOOK_MIDNIGHT = date(1899, 12, 31)
"""A workbook stores a time of day, or a length of time, as a moment on this date."""
# What programs leave in text: padding, a terminal's colours, and marks of no width.
INVISIBLE = r"[\x00\u200b\ufeff]|\x1b\[[\d;]*m"
# The apostrophe that an export puts before text that a spreadsheet would run as a formula.
FORMULA = r"('*[=+\-@\t\r])"
FORMULA_GUARD = f"^'{FORMULA}"


def read_table(
    source: Any, dialect: Dialect | None = None, *, max_cells: float = math.inf
) -> "Table":
    """`source` is a file's path or bytes, or a pandas, Polars or Arrow frame."""
    dialect = dialect or Dialect()
    with reading():
        if isinstance(source, str | PathLike):
            source = Path(source).expanduser().read_bytes()
        if isinstance(source, bytes):
            table = Table(read_cells(source, dialect, max_cells), dialect)
        else:
            table = Table(frame_cells(source), dialect)
    if not len(table):
        raise InvalidError("The file has column names but no rows of data.")
    return table


def plain_name(name: str) -> str:
    """A name as it is matched: `Net Sales`, `net_sales` and `NetSales` are one."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name)).casefold()


def name_words(name: str) -> list[str]:
    """The words of a column's name.

    >>> name_words("StoreID"), name_words("is_treated (1)")
    (['store', 'id'], ['is', 'treated', '1'])
    """
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return re.findall(r"[^\W_]+", spaced.casefold())


@contextmanager
def reading(what: str = "The file cannot be read as a table") -> Iterator[None]:
    try:
        yield
    except (
        OSError,
        EOFError,
        NotImplementedError,
        orjson.JSONDecodeError,
        csv.Error,
        zipfile.BadZipFile,
        zlib.error,
        fastexcel.FastExcelError,
        pa.ArrowException,
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
    ) as error:
        cause = str(error).strip().partition("\n")[0][:200]
        raise InvalidError(f"{what}: {cause}") from error


class Table:
    """Columns get a type when they are asked for, so one that nobody uses can hold anything."""

    def __init__(self, cells: Cells, dialect: Dialect) -> None:
        self._cells = cells
        self._read: dict[str, pl.Series] = {}
        self.dialect = dialect
        self.notes: list[str] = []
        """What was assumed in reading the columns that were asked for."""
        self.format = cells.format
        self.columns = [re.sub(FORMULA_GUARD, r"\1", name.strip()) for name in cells.names]

    def __len__(self) -> int:
        return len(self._cells.rows)

    def __contains__(self, name: str) -> bool:
        return plain_name(name) in map(plain_name, self.columns)

    def row(self, index: int) -> int:
        """The number that an editor or a spreadsheet shows for the row at `index`."""
        return int(self._cells.rows[int(index)])

    def take(self, indices: NDArray[np.intp]) -> "Table":
        """Some of the rows, under their own numbers."""
        cells = self._cells

        def of(read: Callable[[int], pl.Series]) -> Callable[[int], pl.Series]:
            return lambda index: read(index).gather(indices)

        return self._with(
            read=of(lambda index: self.column(self.columns[index])),
            read_numeric=cells.read_numeric and of(cells.read_numeric),
            read_top=None,
            rows=self.row_numbers().gather(indices),
        )

    def with_columns(self, more: list[pl.Series]) -> "Table":
        """With further columns of as many rows."""
        cells, width = self._cells, len(self.columns)

        def read(index: int) -> pl.Series:
            return cells.read(index) if index < width else more[index - width]

        names = [*cells.names, *(series.name for series in more)]
        return self._with(names=names, read=read, read_top=None)

    def numbered_after(self, rows: int) -> "Table":
        """This table as a later part of a file, with `rows` rows of data before it."""
        return self._with(rows=self.row_numbers() + rows)

    def row_numbers(self) -> pl.Series:
        return pl.Series(self._cells.rows).cast(pl.Int64)

    def _with(self, **changes: Any) -> "Table":
        table = Table(self._cells._replace(**changes), self.dialect)
        table.notes = self.notes
        return table

    def find(self, name: str) -> str:
        """The file's own spelling of a column's name."""
        found = [column for column in self.columns if column == name] or [
            column for column in self.columns if plain_name(column) == plain_name(name)
        ]
        if len(found) != 1:
            raise InvalidError(
                f"The file has {len(found) or 'no'} column{'s' if found else ''} named {name!r}."
                f" Its columns are: {', '.join(self.columns[:40])}.",
                name,
            )
        return found[0]

    def column(self, name: str) -> pl.Series:
        """A column as it is stored: text in a CSV file, typed in the other formats."""
        name = self.find(name)
        if name not in self._read:
            with reading(f"Column {name!r} cannot be read"):
                self._read[name] = self._cells.read(self.columns.index(name)).alias(name)
        return self._read[name]

    def zone(self, name: str) -> str | None:
        """The time zone that a column of a frame or a Parquet file carries, if any."""
        kind = self.column(name).dtype
        return kind.time_zone if isinstance(kind, pl.Datetime) else None

    def zone_in_doubt(self, name: str) -> bool:
        """Whether the file's writer may have counted a column's times in UTC or locally."""
        return self.find(name) in self._cells.zone_in_doubt

    def sample(self, name: str) -> pl.Series:
        """The first values of a column, to tell its kind. Empty if it cannot be read."""
        try:
            if self._cells.read_top:
                with reading():
                    top = self._cells.read_top(self.columns.index(name))
                if top.count():
                    return top.drop_nulls()
            column = self.column(name)
        except InvalidError:
            return pl.Series()
        top = column.head(SAMPLE_ROWS)
        return (top if top.count() else column).drop_nulls().head(SAMPLE_ROWS)

    def holds_text(self, name: str) -> bool:
        return self.sample(self.find(name)).dtype in TEXT

    def holds_numbers(self, name: str) -> bool:
        top = self.sample(self.find(name))
        if top.dtype in TEXT:
            text = top.cast(pl.String)
            return spells_numbers(text) or spells_durations(text)
        return top.dtype.is_numeric() or _as_duration(top) is not None

    def note(self, assumed: str) -> None:
        if assumed not in self.notes:
            self.notes.append(assumed)

    def text(self, name: str) -> pl.Series:
        """A column of names. Only an empty cell is null: `NA` may be a market."""
        column = self.column(name)
        if column.dtype.is_float():
            column = column.fill_nan(None)
        if column.dtype in (pl.Float32, pl.Float64, pl.Decimal) and (column % 1 == 0).all():
            # A workbook stores market 7 as 7.0.
            column = column.cast(pl.Int64, strict=False)
        with reading(f"Column {column.name!r} cannot be read as numbers or names"):
            text = column.cast(pl.String)
        # Names repeat, so ten million rows are cleaned in the time of their few distinct values.
        names = text.unique()
        clean = names.str.replace_all(INVISIBLE, "").str.strip_chars()
        clean = clean.str.replace(FORMULA_GUARD, "$1").replace("", None)
        return text if clean.equals(names) else text.replace(names, clean)

    def numbers(self, name: str) -> NDArray[np.float64]:
        """A column of finite numbers, NaN where one is missing.

        Yes and no are 1 and 0, 5% is 0.05, and a duration is in seconds.
        """
        column = self.column(name)
        if column.dtype.is_numeric() or column.dtype == pl.Boolean:
            numbers = column.cast(pl.Float64)
        elif (duration := _as_duration(column)) is not None:
            self.note(f"{column.name!r} holds durations, which were read in seconds.")
            numbers = duration.dt.total_microseconds() / 1e6
        else:
            numbers = self._parse_numbers(self.text(name))
        self.refuse(column, numbers.is_infinite(), "is not a finite number")
        return numbers.to_numpy(writable=True)

    def parse(self, text: pl.Series, read: Reader[Parsed]) -> Parsed:
        return on_distinct(text, partial(self.refuse, text), read)

    def refuse(self, column: pl.Series, bad: pl.Series | NDArray[np.bool_], problem: str) -> None:
        """Raise for the first row where `bad` holds, naming its place and value."""
        if len(indices := pl.Series(bad).arg_true()):
            value = column[indices[0]]
            shown = "an empty cell" if value is None else repr(str(value)[:60])
            raise InvalidError(
                f"Row {self.row(indices[0])}, column {column.name!r}: {shown} {problem}.",
                column.name,
            )

    def _parse_numbers(self, text: pl.Series) -> pl.Series:
        comma = self._cells.may_use_decimal_comma
        plain = text.cast(pl.Float64, strict=False)
        if self.dialect.decimal != "comma" and all_missing(text.filter(plain.is_null())):
            # Only a point before exactly three digits can be anything but the decimal mark.
            points = text.filter(text.str.contains(".", literal=True)) if comma else text.clear()
            if not (len(points) and points.str.contains(r"\.\d{3}$").all()):
                return plain
        text, numeric = self._split(text)
        if spells_durations(text.drop_nulls().head(SAMPLE_ROWS)):
            self.note(f"{text.name!r} holds durations, which were read in seconds.")
            return self.parse(text, read_durations)
        read = partial(
            read_numbers,
            mark=self.dialect.decimal,
            settle=self._proven_marks,
            doubt=".," if comma else ",",
        )
        return self.parse(text, read).fill_null(numeric) if text.count() else numeric

    def _split(self, text: pl.Series) -> tuple[pl.Series, pl.Series]:
        """A column's cells of text, and those that a workbook stores as numbers."""
        if not self._cells.read_numeric:
            return text, pl.repeat(None, len(text), dtype=pl.Float64, eager=True)
        with reading():
            numeric = self._cells.read_numeric(self.columns.index(text.name))
        return text.set(numeric.is_not_null(), None), numeric

    def _proven_marks(self) -> list[str]:
        """The decimal marks that the file's text needs."""
        names = [name for name in self.columns if self.sample(name).dtype == pl.String]
        tops = [self._split(self.column(name))[0].head(10 * SAMPLE_ROWS) for name in names]
        return proven_marks(pl.concat([pl.Series(dtype=pl.String), *tops]).unique())


def _as_duration(column: pl.Series) -> pl.Series | None:
    if column.dtype in (pl.Duration, pl.Time):
        return column.cast(pl.Duration("ns")) if column.dtype == pl.Time else column
    if column.dtype == pl.Datetime and (column.dt.year() <= WORKBOOK_MIDNIGHT.year + 1).all():
        return column - pl.Series([WORKBOOK_MIDNIGHT]).cast(column.dtype)
    return None
