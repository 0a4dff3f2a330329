"""A source read a part at a time, so that a file of any size fits in memory."""

import codecs
import gzip
import io
from collections.abc import Callable, Iterator
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from dayflip.errors import InvalidError
from dayflip.tables.dialect import Dialect
from dayflip.tables.parquet import parquet_parts
from dayflip.tables.table import Table, read_table, reading

PART_CHARACTERS = 16 * 2**20
PART_ROWS = 500_000
SAMPLE_ROWS = 10_000
MAX_LINES_IN_CELL = 1000
"""A quote that stays open for longer is no quote, but an inch mark or a slip."""
PARQUET, ARCHIVE, GZIP, JSON_ARRAY = b"PAR1", b"PK\x03\x04", b"\x1f\x8b", b"["


class Parts:
    """Bytes, frames, workbooks and zip files are in memory whole, so they make a single part."""

    def __init__(self, source: Any, dialect: Dialect, max_cells: float) -> None:
        self._source, self._dialect, self._max_cells = source, dialect, max_cells
        self.parquet: Path | None = None
        self._text: Path | None = None
        if isinstance(source, str | PathLike) and (path := Path(source).expanduser()).is_file():
            with reading(), path.open("rb") as file:
                self._start = file.read(len(PARQUET))
            large = path.stat().st_size > PART_CHARACTERS or self._start.startswith(GZIP)
            if self._start == PARQUET:
                self.parquet = path
            elif large and not self._start.startswith((ARCHIVE, JSON_ARRAY)):
                self._text = path

    @property
    def streamed(self) -> bool:
        """Whether the source is read from the disk in parts."""
        return bool(self.parquet or self._text)

    @cached_property
    def sample(self) -> Table:
        """The first rows, from which to learn the columns."""
        if self.parquet:
            return next(self._parquet_parts(self.parquet, SAMPLE_ROWS))[0]
        if self._text:
            return next(self._text_parts(self._text, PART_CHARACTERS // 16))[0]
        return read_table(self._source, self._dialect, max_cells=self._max_cells)

    def whole(self) -> Table:
        return read_table(self._source, self._dialect) if self.streamed else self.sample

    def read(self, progress: Callable[[float], object]) -> Iterator[Table]:
        """`progress` is told the share of the source that has been used."""
        if self.parquet:
            parts = self._parquet_parts(self.parquet, PART_ROWS)
        elif self._text:
            parts = self._text_parts(self._text, PART_CHARACTERS)
        else:
            parts = iter([(self.sample, 1.0)])
        for table, share in parts:
            yield table
            progress(share)

    def _parquet_parts(self, path: Path, rows: int) -> Iterator[tuple[Table, float]]:
        with reading():
            if not (total := pq.read_metadata(path).num_rows):
                raise InvalidError("The file has column names but no rows of data.")
            for cells in parquet_parts(path, rows):
                yield Table(cells, self._dialect), cells.rows[-1] / total

    def _text_parts(self, path: Path, size: int) -> Iterator[tuple[Table, float]]:
        """Each part is read as a file of its own, under a copy of the first one's heading."""
        dialect = self._dialect.model_copy(update={"encoding": "utf-8"})
        heading, before = None, 0
        with reading(), path.open("rb") as raw:
            for text in self._texts(raw, size):
                table = read_table(((heading or "") + text).encode(), dialect)
                if heading is None:
                    lines = text.split("\n", table.row(0) - 1)[:-1]
                    heading = "".join(f"{line}\n" for line in lines)
                yield table.numbered_after(before), raw.tell() / path.stat().st_size
                before += table.row(len(table) - 1) - heading.count("\n")

    def _texts(self, raw: io.BufferedReader, size: int) -> Iterator[str]:
        wide = self._start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        encoding = "utf-16" if wide else self._dialect.encoding
        stream = gzip.GzipFile(fileobj=raw) if self._start.startswith(GZIP) else raw
        try:
            file = io.TextIOWrapper(stream, encoding)
            while (text := file.read(size)).strip():
                lines = [text, file.readline()]
                quotes = sum(line.count('"') for line in lines)
                while quotes % 2 and lines[-1] and len(lines) < MAX_LINES_IN_CELL:
                    lines.append(file.readline())
                    quotes += lines[-1].count('"')
                yield "".join(lines)
        except (LookupError, ValueError, EOFError) as error:
            raise InvalidError(
                f"The file cannot be read as {encoding} text ({str(error)[:100]}). Save it as"
                " UTF-8, or set `encoding`.",
                "encoding",
            ) from None
