"""The one reader of users' tables: CSV, Parquet, xlsx, JSON Lines and frames in memory.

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
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import fastexcel
import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from dayflip.errors import InvalidError
from dayflip.tables.cells import Cells
from dayflip.tables.dialect import Dialect
from dayflip.tables.formats import read_cells
from dayflip.tables.frames import frame_cells

TEXT = (pl.String, pl.Categorical, pl.Enum)
NO_NUMBER = ["", "-", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"]
FLAGS = dict.fromkeys(["y", "yes", "t", "true"], "1") | dict.fromkeys(
    ["n", "no", "f", "false"], "0"
)
GROUPING = {"point": r"[,\s'’]", "comma": r"[.\s'’]"}
NUMBER = {
    mark: rf"^[+-]?(\d*|[1-9]\d{{0,2}}({GROUPING[mark]}\d{{3}})+)([{sign}]\d*)?([eE][+-]?\d+)?$"
    for mark, sign in (("point", "."), ("comma", ","))
}
# The apostrophe that an export puts before text that a spreadsheet would run as a formula.
FORMULA = r"('*[=+\-@\t\r])"
FORMULA_GUARD = f"^'{FORMULA}"


def read_table(
    source: Any, dialect: Dialect | None = None, *, max_cells: float = math.inf
) -> "Table":
    """`source` is a file's path or bytes, or a pandas, Polars or Arrow frame."""
    dialect = dialect or Dialect()
    with _reading():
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


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (
        OSError,
        csv.Error,
        zipfile.BadZipFile,
        zlib.error,
        fastexcel.FastExcelError,
        pa.ArrowException,
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
    ) as error:
        cause = str(error).strip().partition("\n")[0][:200]
        raise InvalidError(f"The file cannot be read as a table: {cause}") from error


class Table:
    """Columns get a type when they are asked for, so one that nobody uses can hold anything."""

    def __init__(self, cells: Cells, dialect: Dialect) -> None:
        self._cells = cells
        self._read: dict[str, pl.Series] = {}
        self.dialect = dialect
        self.format = cells.format
        self.columns = [re.sub(FORMULA_GUARD, r"\1", name) for name in cells.names]

    def __len__(self) -> int:
        return len(self._cells.rows)

    def __contains__(self, name: str) -> bool:
        return plain_name(name) in map(plain_name, self.columns)

    def row(self, index: int) -> int:
        """The number that an editor or a spreadsheet shows for the row at `index`."""
        return int(self._cells.rows[int(index)])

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
            with _reading():
                self._read[name] = self._cells.read(self.columns.index(name)).alias(name)
        return self._read[name]

    def zone(self, name: str) -> str | None:
        """The time zone that a column of a frame or a Parquet file carries, if any."""
        kind = self.column(name).dtype
        return kind.time_zone if isinstance(kind, pl.Datetime) else None

    def holds_text(self, name: str) -> bool:
        return self.column(name).dtype in TEXT

    def holds_numbers(self, name: str) -> bool:
        """Whether any value starts like one, so that a bad cell does not disguise its column."""
        return self.text(name).str.contains(r"^[-+−]?[.,]?\d").any()

    def text(self, name: str) -> pl.Series:
        """A column of names. Only an empty cell is null: `NA` may be a market."""
        column = self.column(name)
        if column.dtype.is_float():
            column = column.fill_nan(None)
        if column.dtype in (pl.Float32, pl.Float64, pl.Decimal) and (column % 1 == 0).all():
            # A workbook stores market 7 as 7.0.
            column = column.cast(pl.Int64, strict=False)
        with _reading():
            text = column.cast(pl.String)
        # Names repeat, so ten million rows are cleaned in the time of their few distinct values.
        names = text.unique()
        clean = names.str.strip_chars().str.replace(FORMULA_GUARD, "$1").replace("", None)
        return text if clean.equals(names) else text.replace(names, clean)

    def numbers(self, name: str) -> NDArray[np.float64]:
        """A column of finite numbers, NaN where one is missing. Yes and no are 1 and 0."""
        column = self.column(name)
        if not (column.dtype.is_numeric() or column.dtype == pl.Boolean):
            column = self._parse_numbers(self.text(name))
        numbers = column.cast(pl.Float64)
        self.refuse(column, numbers.is_infinite(), "is not a finite number")
        return numbers.to_numpy(writable=True)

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
        plain = text.cast(pl.Float64, strict=False)
        if plain.null_count() == text.null_count() and not (
            self._cells.may_use_decimal_comma or self.dialect.decimal == "comma"
        ):
            return plain
        words = text.str.normalize("NFKC").str.to_lowercase().str.replace("−", "-")
        words = words.replace(dict.fromkeys(NO_NUMBER) | FLAGS)
        mark = self.dialect.decimal or self._decimal_mark(words)
        digits = words.str.replace_all(GROUPING[mark], "").str.replace(",", ".")
        numbers = digits.cast(pl.Float64, strict=False)
        bad = words.is_not_null() & (numbers.is_null() | ~words.str.contains(NUMBER[mark]))
        self.refuse(text, bad, f"is not a number with a decimal {mark}, a yes or no, or empty")
        return numbers

    def _decimal_mark(self, words: pl.Series) -> str:
        """The mark that the column proves, or else the one that the rest of the file does."""
        if marks := _proven_marks(words):
            return marks[0]
        unsure = words.str.contains(
            r"^[+-]?\d+[.,]\d{3}$" if self._cells.may_use_decimal_comma else r"^[+-]?\d+,\d{3}$"
        )
        if not unsure.any():
            return "point"
        others = (self._cells.read(index).head(10_000) for index in range(len(self.columns)))
        marks = _proven_marks(pl.concat([words, *(c for c in others if c.dtype == pl.String)]))
        if len(marks) != 1:
            self.refuse(
                words, unsure, "can be read two ways. Set the option decimal to point or comma"
            )
        return marks[0]


def _proven_marks(words: pl.Series) -> list[str]:
    """The decimal marks without which some value is no number, the best attested first."""
    point, comma = (words.str.contains(NUMBER[mark]) for mark in ("point", "comma"))
    proofs = {"point": (point & ~comma).sum(), "comma": (comma & ~point).sum()}
    return sorted(filter(proofs.get, proofs), key=lambda mark: -proofs[mark])
