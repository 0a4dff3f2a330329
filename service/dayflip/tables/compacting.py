"""A large file of steps, held in little memory: only the columns that matter, already parsed."""

from collections.abc import Callable, Collection

import numpy as np
import polars as pl

from dayflip.design.setup import MAX_ARMS, MAX_MARKETS
from dayflip.errors import InvalidError, TooLargeError
from dayflip.tables.cells import Cells
from dayflip.tables.layout import Layout
from dayflip.tables.parts import Parts
from dayflip.tables.table import Table
from dayflip.tables.timestamps import read_timestamps

MAX_CELLS = 60_000_000
"""Rows × columns that are kept."""


def compacted(
    parts: Parts,
    layout: Layout,
    numbers: Collection[str],
    zones: Collection[str],
    progress: Callable[[float], object],
) -> tuple[Table, Layout]:
    """The times, the columns `numbers`, and those of few values, which may be markets or arms."""
    sample = parts.sample
    times = read_timestamps(sample, layout.time, layout.hour, zones, layout.file_timezone).columns
    numbers = [sample.find(name) for name in numbers if name in sample]
    labels = [
        name
        for name in sample.columns
        if name not in (*times, *numbers) and _may_label(sample, name, layout)
    ]
    frames: list[pl.DataFrame] = []
    rows, cells = [], 0
    for part in parts.read(progress):
        stamps = read_timestamps(part, layout.time, layout.hour, zones, layout.file_timezone)
        columns = {times[0]: stamps.times}
        columns |= {name: pl.Series(part.numbers(name)) for name in numbers}
        columns |= {name: part.text(name).cast(pl.Categorical) for name in labels}
        frames.append(pl.DataFrame(columns))
        rows.append(part.row_numbers())
        if frames[0].schema != frames[-1].schema:
            raise InvalidError("Some times have a UTC offset and others do not.", "time")
        if (cells := cells + len(part) * len(columns)) > MAX_CELLS:
            raise TooLargeError(
                f"The file has over {MAX_CELLS:,} values to keep. If a row is an order, define"
                " `events`, which reads a file of any size. Otherwise split the file by date.",
                "events",
            )
    frame = pl.concat(frames)
    whole = Cells(sample.format, frame.columns, frame.to_series, pl.concat(rows))
    return Table(whole, layout), layout.model_copy(update={"time": times[0], "hour": None})


def _may_label(sample: Table, name: str, layout: Layout) -> bool:
    top = sample.sample(name)
    if layout.market_column and name == sample.find(layout.market_column):
        return True
    if top.dtype.is_float():
        # pandas stores arms of 0 and 1 as floats, once the rows of history leave some empty.
        return top.drop_nans().is_in([float(arm) for arm in range(MAX_ARMS + 1)]).all()
    whole = top.dtype.is_integer() or top.dtype == pl.Boolean or sample.holds_text(name)
    return whole and top.n_unique() <= min(MAX_MARKETS, np.ceil(len(top) / 2))
