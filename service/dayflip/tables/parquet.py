"""Parquet files. Arrow reads them a column at a time, so an unused column may be of any type."""

import struct
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from dayflip.tables.cells import Cells, check_size, from_arrow, from_intervals

SPARK = b"org.apache.spark.version"
TOP_ROWS = 1000


def parquet_cells(content: bytes, max_cells: float) -> Cells:
    file = _File(pa.BufferReader(content))
    names, height = file.names, file.arrow.metadata.num_rows
    check_size(height, len(names), max_cells)

    def read(index: int) -> pl.Series:
        return file.convert(index, file.arrow.read([names[index]], use_threads=False)[0])

    return file.cells(read, range(1, height + 1))._replace(read_top=file.read_top)


def parquet_parts(path: Path, rows: int) -> Iterator[Cells]:
    """A file that may be too large for memory, `rows` rows at a time."""
    file, before = _File(path), 0
    for batch in file.arrow.iter_batches(rows):
        numbers = range(before + 1, (before := before + len(batch)) + 1)
        yield file.cells(partial(file.read_from, batch), numbers)


class _File:
    def __init__(self, source: Path | pa.BufferReader) -> None:
        # Buffering ahead would hold the whole of a large file in memory.
        self.arrow = pq.ParquetFile(source, coerce_int96_timestamp_unit="us", pre_buffer=False)
        self.names: list[str] = self.arrow.schema_arrow.names
        columns = list(self.arrow.schema)
        self._intervals = {one.path for one in columns if one.converted_type == "INTERVAL"}
        # INT96 has no mark for a zone. Spark always writes UTC; other writers may write either.
        self._int96 = {one.path for one in columns if one.physical_type == "INT96"}
        self._by_spark = SPARK in (self.arrow.metadata.metadata or {})

    def cells(self, read: Callable[[int], pl.Series], rows: range) -> Cells:
        doubted = () if self._by_spark else self._int96
        return Cells("Parquet", self.names, read, rows, zone_in_doubt=doubted)

    def read_from(self, batch: pa.RecordBatch, index: int) -> pl.Series:
        return self.convert(index, batch[index])

    def read_top(self, index: int) -> pl.Series:
        batches = self.arrow.iter_batches(TOP_ROWS, columns=[self.names[index]], use_threads=False)
        return self.convert(index, next(batches)[0])

    def convert(self, index: int, column: pa.Array | pa.ChunkedArray) -> pl.Series:
        if self.names[index] in self._intervals:
            parts = (value and struct.unpack("<3I", value) for value in column.to_pylist())
            return from_intervals(parts, ticks_a_second=1000)
        if self.names[index] in self._int96 and self._by_spark:
            column = column.cast(pa.timestamp("us", "UTC"))
        return from_arrow(column)
