"""Parquet files. Arrow reads them a column at a time, so an unused column may be of any type."""

import struct

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from dayflip.tables.cells import Cells, check_size, from_arrow, from_intervals

SPARK = b"org.apache.spark.version"
TOP_ROWS = 1000


def parquet_cells(content: bytes, max_cells: float) -> Cells:
    file = pq.ParquetFile(pa.BufferReader(content), coerce_int96_timestamp_unit="us")
    names, height = file.schema_arrow.names, file.metadata.num_rows
    check_size(height, len(names), max_cells)
    # INT96 has no mark for a zone. Spark always writes UTC; other writers may write either.
    int96 = {column.path for column in file.schema if column.physical_type == "INT96"}
    by_spark = SPARK in (file.metadata.metadata or {})
    intervals = {column.path for column in file.schema if column.converted_type == "INTERVAL"}

    def convert(name: str, column: pa.Array | pa.ChunkedArray) -> pl.Series:
        if name in intervals:
            parts = (value and struct.unpack("<3I", value) for value in column.to_pylist())
            return from_intervals(parts, ticks_a_second=1000)
        if name in int96 and by_spark:
            column = column.cast(pa.timestamp("us", "UTC"))
        return from_arrow(column)

    def read(index: int) -> pl.Series:
        return convert(names[index], file.read([names[index]], use_threads=False)[0])

    def read_top(index: int) -> pl.Series:
        batches = file.iter_batches(TOP_ROWS, columns=[names[index]], use_threads=False)
        return convert(names[index], next(batches)[0])

    doubted = () if by_spark else int96
    return Cells(
        "Parquet", names, read, range(1, height + 1), zone_in_doubt=doubted, read_top=read_top
    )
