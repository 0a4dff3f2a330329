"""Bytes in any supported format to cells. The content decides, so an upload needs no name."""

import csv
import gzip
import io
import math
import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from itertools import islice
from statistics import median_low
from zipfile import ZipFile

import polars as pl

from dayflip.errors import InvalidError, TooLargeError, listed
from dayflip.tables.cells import Cells, check_size
from dayflip.tables.dialect import Dialect
from dayflip.tables.documents import STARTS_LIKE_JSON, json_cells
from dayflip.tables.grids import HEADER_WITHIN, count_names, header_index, under_header
from dayflip.tables.parquet import parquet_cells
from dayflip.tables.workbooks import check_extent, workbook_cells

SEPARATORS = "\t;|,"
# A worksheet spends about 30 bytes of XML on a cell, and text files spend fewer.
BYTES_PER_CELL = 50
NO_TABLES = {
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|II\*\0|MM\0\*|BM....\0{4}"
    rb"|....ftyp(hei|avi|mif)|\s*(<\?xml[^>]*>\s*)?<svg": "an image",
    rb"%PDF-": "a PDF document",
    rb"\xd0\xcf\x11\xe0": "an old .xls workbook, or one with a password",
    rb"(?i:\s*<(!doctype|html|\?xml|table))": "a web page or XML",
}
CONTROL_BYTES = re.compile(rb"[\x01-\x08\x0e-\x19]")


def read_cells(content: bytes, dialect: Dialect, max_cells: float) -> Cells:
    if content.startswith(b"\x1f\x8b"):
        content = _gunzip(content, max_cells * BYTES_PER_CELL)
    elif content.startswith(b"PK\x03\x04"):
        archive = ZipFile(io.BytesIO(content))
        _check_unpacked(sum(p.file_size for p in archive.infolist()), max_cells * BYTES_PER_CELL)
        if any(name.startswith("xl/") for name in archive.namelist()):
            check_extent(archive)
            return workbook_cells(content, dialect.sheet, max_cells)
        content = _only_file(archive)
    if content.startswith(b"PAR1"):
        return parquet_cells(content, max_cells)
    text = _decode(content, dialect.encoding)
    return (json_cells if STARTS_LIKE_JSON.match(text) else _separated)(text, max_cells)


def _check_unpacked(size: int, limit: float) -> None:
    if size > limit:
        raise TooLargeError(f"The file unpacks to more than the limit of {limit:,} bytes.")


def _gunzip(content: bytes, limit: float) -> bytes:
    content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(
        -1 if math.isinf(limit) else int(limit) + 1
    )
    _check_unpacked(len(content), limit)
    return content


def _only_file(archive: ZipFile) -> bytes:
    # macOS adds a folder of its own to an archive.
    parts = [p for p in archive.infolist() if not (p.is_dir() or p.filename.startswith("__MACOSX"))]
    if len(parts) != 1 or parts[0].flag_bits & 1:
        raise _no_table(f"an archive of {listed([part.filename for part in parts], 3)}")
    return archive.read(parts[0])


def _no_table(kind: str) -> InvalidError:
    return InvalidError(f"The file is {kind}. Save the table as CSV, Parquet, xlsx or JSON.")


def _decode(content: bytes, encoding: str) -> str:
    for signature, kind in NO_TABLES.items():
        if re.match(signature, content, re.DOTALL):
            raise _no_table(kind)
    # Text in UTF-16 or UTF-32 may hold any byte.
    wide = content.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) or re.search("16|32", encoding)
    if not wide and CONTROL_BYTES.search(content, 0, 64):
        raise _no_table("not text, and of no format that dayflip reads")
    try:
        text = io.TextIOWrapper(io.BytesIO(content), encoding).read().removeprefix("\ufeff")
        # UTF-16 without a byte order mark passes for UTF-8 with a NUL beside each letter.
        if "\0" in text[:2]:
            raise UnicodeError
        return text
    except UnicodeError:
        raise InvalidError(
            f"The file is not {encoding} text. Save it as UTF-8, or set the option encoding (such"
            " as latin-1, cp1252 or utf-16).",
            "encoding",
        ) from None
    except (LookupError, ValueError):
        raise InvalidError(f"There is no text encoding {encoding!r}.", "encoding") from None


def _separated(text: str, max_cells: float) -> Cells:
    sample = text[: 2**20].splitlines(keepends=True)
    tops = {s: list(islice(csv.reader(sample, delimiter=s), HEADER_WITHIN)) for s in SEPARATORS}

    def columns_found(separator: str) -> int:
        # Commas also stand within values, as in May 13, 2026. A cell that is left with a rarer
        # separator in it was cut in the wrong place.
        rarer = set(SEPARATORS[: SEPARATORS.index(separator)])
        rows = [["?" if rarer & set(c) else c for c in row] for row in tops[separator] if row]
        return min(max(count_names(rows or [[]])), median_low(map(len, rows or [[]])))

    separator = max(SEPARATORS, key=columns_found)
    header, width = header_index(tops[separator]), max(map(len, tops[separator]))
    check_size(text.count("\n"), width, max_cells)
    # A first line of our own fixes the width, whatever title stands above the table.
    grid = pl.read_csv(
        f"{separator.join(map(str, range(width)))}\n{text}".encode(),
        separator=separator,
        infer_schema=False,
    )
    names, body, rows = under_header(grid.row(header), grid[header + 1 :], header)
    return Cells("CSV", names, body.to_series, rows, may_use_decimal_comma=separator != ",")
