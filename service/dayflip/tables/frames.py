"""pandas, Polars and Arrow frames as cells. A column is converted only when it is asked for."""

from collections.abc import Mapping
from typing import Any

import polars as pl
import pyarrow as pa

from dayflip.errors import InvalidError
from dayflip.tables.cells import Cells, from_arrow, from_objects

FORMAT = "DataFrame"


def frame_cells(frame: Any) -> Cells:
    """Rows are numbered from 0, as `iloc` and Polars number them."""
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        # Collected once: each run of a query, such as a group_by, may order its rows differently.
        whole = frame.collect() if isinstance(frame, pl.LazyFrame) else frame
        return Cells(FORMAT, whole.columns, whole.to_series, range(len(whole)))
    # Asked by attribute, so that pandas need not be installed.
    if hasattr(frame, "iloc"):
        return _pandas(frame.to_frame() if frame.ndim == 1 else frame)
    if not (isinstance(frame, Mapping) or hasattr(frame, "__arrow_c_stream__")):
        raise InvalidError(
            f"Pass a pandas, Polars or Arrow frame or a file's path, not a {type(frame).__name__}."
        )
    table = pa.table(dict(frame) if isinstance(frame, Mapping) else frame)
    return Cells(FORMAT, table.column_names, lambda i: from_arrow(table[i]), range(len(table)))


def _pandas(frame: Any) -> Cells:
    names = [_label(name) for name in frame.columns]
    levels = {}
    for level, label in enumerate(frame.index.names):
        if label is not None:
            name = _label(label)
        elif _holds_times(frame.index.get_level_values(level)):
            name = "timestamp"
        else:
            continue
        if name not in names:
            levels[name] = level
    positions = list(levels.values())

    def read(index: int) -> pl.Series:
        if index < len(positions):
            return _from_pandas(frame.index.get_level_values(positions[index]).array)
        return _from_pandas(frame.iloc[:, index - len(positions)].array)

    return Cells(FORMAT, [*levels, *names], read, range(len(frame)))


def _label(name: Any) -> str:
    """Grouping can leave a column named by a tuple: ("fare", "sum") becomes fare_sum."""
    return "_".join(filter(None, map(str, name))) if isinstance(name, tuple) else str(name)


def _holds_times(index: Any) -> bool:
    return index.inferred_type in ("datetime64", "datetime", "date", "period")


def _from_pandas(values: Any) -> pl.Series:
    if hasattr(values, "to_timestamp"):
        # A period is known by its start.
        values = values.to_timestamp()
    return from_objects(values)
