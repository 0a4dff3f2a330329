"""Frames and files, made ready to send. Polars is loaded only once one is passed."""

from collections.abc import Mapping
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any

import orjson

from dayflip.client.sending import plain
from dayflip.errors import InvalidError, TooLargeError
from dayflip.tables.layout import MAX_UPLOAD

if TYPE_CHECKING:
    import polars as pl

Frame = Any
"""A table of pandas, Polars or Arrow."""


def is_frame(value: object) -> bool:
    return any(hasattr(type(value), mark) for mark in ("iloc", "lazy", "__arrow_c_stream__"))


def as_polars(frame: Frame) -> "pl.DataFrame":
    """Without the columns that hold what no file could, such as Python objects."""
    import polars as pl

    from dayflip.tables.table import read_table

    table, columns = read_table(frame), []
    for name in table.columns:
        with suppress(InvalidError):
            columns.append(table.column(name))
    return pl.DataFrame([column for column in columns if column.dtype != pl.Object])


def upload_of(source: Frame | str | Path | bytes) -> bytes:
    """The body for a route that takes a file."""
    if isinstance(source, str | Path):
        try:
            with Path(source).expanduser().open("rb") as file:
                source = file.read(MAX_UPLOAD + 1)
        except OSError as error:
            raise InvalidError(f"Cannot read {source!s}: {error.strerror}.") from None
    if not isinstance(source, bytes):
        as_polars(source).write_parquet(parquet := BytesIO())
        source = parquet.getvalue()
    if len(source) > MAX_UPLOAD:
        raise TooLargeError(
            f"That is over the {MAX_UPLOAD >> 20} MiB that an upload may have. Send it in parts,"
            " or use `dayflip import` or `dayflip.plan`, which read it on this machine."
        )
    return source


def query_of(options: Mapping[str, Any]) -> dict[str, Any]:
    """A file route's options, with Python's lists and mappings written as a query has them."""

    def written(name: str, value: Any) -> Any:
        if name == "column" and isinstance(value, Mapping):
            return [f"{ours}={theirs or ''}" for ours, theirs in value.items()]
        if name != "column" and isinstance(value, list):
            return ",".join(value) or "none"
        return orjson.dumps(value).decode() if isinstance(value, Mapping) else value

    return {
        name: written(name, plain(value)) for name, value in options.items() if value is not None
    }
