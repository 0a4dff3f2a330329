"""A grid of cells, as in a CSV file or a sheet: where its header is, and what lies under it."""

import re
from collections.abc import Sequence
from itertools import takewhile

import polars as pl

from dayflip.errors import InvalidError

HEADER_WITHIN = 50
NUMBER_OR_DATE = re.compile(r"[\W_]*(\d[\d\W_TZeE]*)?")

Row = Sequence[str | None]


def count_names(top: Sequence[Row]) -> list[int]:
    """The distinct words in each row."""
    counts = [len({c for c in row if c and not NUMBER_OR_DATE.fullmatch(c)}) for row in top]
    # pandas leaves the first column, its index, without a name.
    if top and len(top[0]) > 1 and not top[0][0] and all(top[0][1:]):
        counts[0] += 1
    # Comments may have any number of commas. With no names below them, the last is the header.
    comments = len(list(takewhile(_is_comment, top)))
    if comments < len(top) and counts[comments] == sum(map(bool, top[comments])) > 1:
        counts[:comments] = [0] * comments
    return counts


def _is_comment(row: Row) -> bool:
    return not any(row) or (row[0] or "").startswith("# ")


def header_index(top: Sequence[Row]) -> int:
    """The first row with the most distinct words: titles above it and data below have fewer."""
    counts = count_names(top)
    if not any(counts):
        raise InvalidError("The file is empty, or has no row of column names.")
    return counts.index(max(counts))


def under_header(
    titles: Row, body: pl.DataFrame, header: int
) -> tuple[list[str], pl.DataFrame, pl.Series]:
    """The names, cells and row numbers, without the empty rows and columns that sheets leave."""
    body = body.with_columns(pl.col(pl.String).str.strip_chars().replace("", None))
    names = [(title or "").strip() for title in titles]
    last = max(index for index, name in enumerate(names) if name)
    filled = body.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    # Files that were joined end to end repeat their header.
    if last and all(kind == pl.String for kind in body.dtypes):
        same = (pl.nth(index).eq_missing(name) for index, name in enumerate(names) if name)
        filled &= ~body.select(pl.all_horizontal(same)).to_series()
    body, rows = body.filter(filled), filled.arg_true() + header + 2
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
    return list(kept.values()), body[list(kept)], rows
