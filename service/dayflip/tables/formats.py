"""Bytes in any supported format to a frame of cells. Polars does the parsing."""

import csv
import io
import re
import zipfile
from collections.abc import Iterable, Sequence
from itertools import islice
from statistics import median_low

import fastexcel
import polars as pl

from dayflip.errors import InvalidError, TooLargeError
from dayflip.tables.cells import Cells
from dayflip.tables.dialect import Dialect

MAX_COLUMNS = 2000
HEADER_WITHIN = 50
SEPARATORS = "\t;|,"
# A worksheet spends about 30 bytes of XML on a cell.
XML_BYTES_PER_CELL = 50
FAR_CORNER = re.compile(rb'<dimension ref="\w+:([A-Z]{3}\d{5,})"')
NUMBER_OR_DATE = re.compile(r"[\W_]*(\d[\d\W_TZeE]*)?")


def read_cells(content: bytes, dialect: Dialect, max_cells: float) -> Cells:
    """The content decides the format, so an upload needs no name."""
    if content.startswith(b"PAR1"):
        return _typed("Parquet", pl.scan_parquet(io.BytesIO(content)), max_cells)
    if content.startswith(b"PK\x03\x04"):
        return _workbook(content, dialect.sheet, max_cells)
    text = _decode(content, dialect.encoding)
    if re.match(r"\s*\{", text):
        lines = pl.scan_ndjson(io.BytesIO(text.encode()), infer_schema_length=None)
        return _typed("JSON Lines", lines, max_cells)
    return _separated(text, max_cells)


def _decode(content: bytes, encoding: str) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(content), encoding).read().removeprefix("\ufeff")
    except LookupError:
        raise InvalidError(f"There is no text encoding {encoding!r}.", "encoding") from None
    except UnicodeError:
        raise InvalidError(
            f"The file is not Parquet, xlsx or {encoding} text. Save it as UTF-8, or set the"
            " option encoding (such as latin-1, cp1252 or utf-16).",
            "encoding",
        ) from None


def _check_size(rows: int, columns: int, max_cells: float) -> None:
    if columns > MAX_COLUMNS:
        raise TooLargeError(f"The file has {columns:,} columns; the limit is {MAX_COLUMNS:,}.")
    if rows * columns > max_cells:
        raise TooLargeError(
            f"The file has {rows:,} rows of {columns} columns; the limit is {max_cells:,} cells."
        )


def _typed(format_: str, frame: pl.LazyFrame, max_cells: float) -> Cells:
    names = frame.collect_schema().names()
    height = frame.select(pl.len()).collect().item()
    _check_size(height, len(names), max_cells)
    return Cells.of(format_, names, frame, range(1, height + 1))


def _count_names(row: Iterable[str | None]) -> int:
    return len({cell for cell in row if cell and not NUMBER_OR_DATE.fullmatch(cell)})


def _header_index(top: Sequence[Sequence[str | None]]) -> int:
    """The first row with the most distinct words: titles above it and data below have fewer."""
    if not any(map(_count_names, top)):
        raise InvalidError("The file is empty, or has no row of column names.")
    return max(range(len(top)), key=lambda index: _count_names(top[index]))


def _separated(text: str, max_cells: float) -> Cells:
    sample = text[: 2**20].splitlines(keepends=True)
    tops = {s: list(islice(csv.reader(sample, delimiter=s), HEADER_WITHIN)) for s in SEPARATORS}

    def columns_found(separator: str) -> int:
        rows = [row for row in tops[separator] if row] or [[]]
        return min(max(map(_count_names, rows)), median_low(map(len, rows)))

    separator = max(SEPARATORS, key=columns_found)
    header, width = _header_index(tops[separator]), max(map(len, tops[separator]))
    _check_size(text.count("\n"), width, max_cells)
    # A first line of our own fixes the width, whatever title stands above the table.
    grid = pl.read_csv(
        f"{separator.join(map(str, range(width)))}\n{text}".encode(),
        separator=separator,
        infer_schema=False,
    )
    cells = _under_header("CSV", grid.row(header), grid[header + 1 :], header)
    return cells._replace(may_use_decimal_comma=separator != ",")


def _check_workbook(archive: zipfile.ZipFile, max_cells: float) -> None:
    unpacked = sum(part.file_size for part in archive.infolist())
    if unpacked > (limit := max_cells * XML_BYTES_PER_CELL):
        raise TooLargeError(f"The workbook unpacks to {unpacked:,} bytes; the limit is {limit:,}.")
    for name in filter(re.compile(r"xl/worksheets/[^/]+").fullmatch, archive.namelist()):
        # The reader lays out every cell up to the farthest, so one stray value can fill the memory.
        with archive.open(name) as part:
            corner = FAR_CORNER.search(part.read(4096))
        if corner:
            raise TooLargeError(
                f"A sheet reaches to cell {corner[1].decode()}. Delete what lies outside the table."
            )


def _workbook(content: bytes, sheet: str | None, max_cells: float) -> Cells:
    _check_workbook(zipfile.ZipFile(io.BytesIO(content)), max_cells)
    book = fastexcel.read_excel(content)
    sheets = book.sheet_names
    if sheet is None and len(sheets) > 1:
        # Notes and empty sheets have no second column.
        sheets = [name for name in sheets if book.load_sheet(name).width > 1] or sheets
    if sheet not in sheets and (sheet is not None or len(sheets) != 1):
        raise InvalidError(f"Set the option sheet to one of: {', '.join(sheets)}.", "sheet")
    sheet = sheet or sheets[0]
    top = book.load_sheet(
        sheet, header_row=None, skip_rows=0, n_rows=HEADER_WITHIN, dtypes="string"
    )
    _check_size(top.total_height, top.width, max_cells)
    titles = top.to_polars().rows()
    header = _header_index(titles)
    # Read again from the header down, so that numbers and dates keep their types.
    body = book.load_sheet(sheet, header_row=None, skip_rows=header + 1, schema_sample_rows=None)
    cells = _under_header("xlsx", titles[header], body.to_polars(), header)
    return cells._replace(may_use_decimal_comma=True)


def _under_header(
    format_: str, titles: Sequence[str | None], body: pl.DataFrame, header: int
) -> Cells:
    """Drop the empty rows and the empty unnamed columns that spreadsheets leave."""
    body = body.with_columns(pl.col(pl.String).str.strip_chars().replace("", None))
    filled = body.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    body, rows = body.filter(filled), filled.arg_true() + header + 2
    names = [(title or "").strip() for title in titles]
    last = max(index for index, name in enumerate(names) if name)
    kept = {}
    for index, (name, column) in enumerate(zip(names, body.iter_columns(), strict=True)):
        values = column.is_not_null()
        if index > last and values.any():
            raise InvalidError(
                f"Row {rows[values.arg_true()[0]]} has more values than row {header + 1} has"
                " column names. Name every column, and quote values that hold the separator."
            )
        if name or values.any():
            kept[column.name] = name or f"column {index + 1}"
    return Cells.of(format_, list(kept.values()), body[list(kept)].lazy(), rows)
