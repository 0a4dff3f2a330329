"""xlsx workbooks, in which each cell has a type of its own."""

import re
from functools import cache, partial
from typing import Literal
from zipfile import ZipFile

import fastexcel
import polars as pl

from dayflip.errors import InvalidError, TooLargeError
from dayflip.tables.cells import Cells, check_size
from dayflip.tables.grids import HEADER_WITHIN, header_index, under_header

FAR_CORNER = re.compile(rb'<dimension ref="\w+:([A-Z]{3}\d{5,})"')


def workbook_cells(content: bytes, sheet: str | None, max_cells: float) -> Cells:
    book = fastexcel.read_excel(content)
    sheets = book.sheet_names
    if sheet is None and len(sheets) > 1:
        # Notes and empty sheets have no second column.
        sheets = [name for name in sheets if book.load_sheet(name).width > 1] or sheets
    if sheet not in sheets and (sheet is not None or len(sheets) != 1):
        raise InvalidError(f"Set the option sheet to one of: {', '.join(sheets)}.", "sheet")
    load = partial(book.load_sheet, sheet or sheets[0], header_row=None)
    top = load(skip_rows=0, n_rows=HEADER_WITHIN, dtypes="string")
    check_size(top.total_height, top.width, max_cells)
    titles = top.to_polars().rows()
    header = header_index(titles)
    # Read again from the header down, so that numbers and dates keep their types.
    grid = load(skip_rows=header + 1, schema_sample_rows=None).to_polars()
    names, body, rows = under_header(titles[header], grid, header)

    @cache
    def read_as(kind: Literal["float", "boolean"]) -> pl.DataFrame:
        return load(skip_rows=header + 1, dtypes=kind).to_polars()[rows - header - 2, body.columns]

    def read_numeric(index: int) -> pl.Series:
        # Asked for floats, the reader parses text too; asked for booleans, it gives null for text.
        return read_as("float")[:, index].set(read_as("boolean")[:, index].is_null(), None)

    return Cells(
        "xlsx", names, body.to_series, rows, may_use_decimal_comma=True, read_numeric=read_numeric
    )


def check_extent(archive: ZipFile) -> None:
    """The reader lays out every cell up to the farthest, so one stray value can fill the memory."""
    for name in filter(re.compile(r"xl/worksheets/[^/]+").fullmatch, archive.namelist()):
        with archive.open(name) as part:
            corner = FAR_CORNER.search(part.read(4096))
        if corner:
            raise TooLargeError(
                f"A sheet reaches to cell {corner[1].decode()}. Delete what lies outside the table."
            )
