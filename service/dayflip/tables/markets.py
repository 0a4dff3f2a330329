"""Which market each row belongs to."""

import re
import unicodedata
from collections.abc import Container

import numpy as np
import polars as pl

from dayflip.design.setup import Setup
from dayflip.errors import InvalidError, listed
from dayflip.stats.arrays import Ints
from dayflip.tables.table import Table, plain_name


def find_market_column(table: Table, free: list[str], markets: list[str]) -> str | None:
    """The column called market, or else the only one of text that names one of `markets`."""
    if "market" in table and table.find("market") in free:
        return table.find("market")
    wanted = set(map(plain_name, markets))
    naming = [
        name
        for name in free
        if table.holds_text(name)
        and wanted & set(map(plain_name, table.text(name).drop_nulls().unique().head(10_000)))
    ]
    return naming[0] if len(naming) == 1 else None


def rows_by_label(table: Table, column: str, distinct: Container[str] = ()) -> dict[str, Ints]:
    """Oslo and OSLO are one market, under the first spelling, unless `distinct` has them."""
    labels = table.text(column)
    table.refuse(labels, labels.is_null(), "is not a market")
    groups = (
        labels.alias("label").to_frame().with_row_index().group_by("label", maintain_order=True)
    )
    first: dict[str, str] = {}
    found: dict[str, Ints] = {}
    for label, indices in zip(*groups.agg(pl.col("index")), strict=True):
        if not distinct and re.search(r"[\x00-\x1f]", label):
            table.refuse(labels, labels == label, "has a tab or a line break, so is not a market")
        if label not in distinct:
            label = first.setdefault(unicodedata.normalize("NFKC", label).casefold(), label)
        rows = indices.to_numpy().astype(np.int64)
        found[label] = np.sort(np.append(found[label], rows)) if label in found else rows
    return found


def rows_by_market(
    table: Table, setup: Setup, column: str | None, only: str | None, notes: list[str]
) -> dict[str, Ints]:
    ids = list(setup.clocks)
    if column is None:
        if only is None and len(ids) > 1:
            raise InvalidError(
                f"No column names this experiment's markets ({listed(ids)}). Set the option"
                " market-column, or the option market if the file holds only one.",
                "market_column",
            )
        return {setup.market_id(only): np.arange(len(table))}
    groups = rows_by_label(table, column, setup.clocks)
    labels = list(groups)
    if only is not None:
        groups = {label: groups[label] for label in labels if plain_name(label) == plain_name(only)}
    if ids == ["default"] and len(groups) == 1:
        return {"default": next(iter(groups.values()))}
    spellings = {plain_name(market): market for market in ids}
    found: dict[str, list[Ints]] = {}
    strange = []
    for label, rows in groups.items():
        if market := label if label in setup.clocks else spellings.get(plain_name(label)):
            found.setdefault(market, []).append(rows)
        else:
            strange.append(f"{label!r} ({len(rows):,} rows)")
    if not found:
        raise InvalidError(
            f"Column {column!r} holds {listed(labels)}, but the experiment's markets are"
            f" {listed(ids)}. Set the option market to the one to read, or declare them all.",
            "market",
        )
    if strange:
        notes.append(f"Left out, as no market of the experiment: {listed(strange)}.")
    if only is None and (absent := [market for market in ids if market not in found]):
        notes.append(f"The file has no rows for {listed(absent)}.")
    return {market: np.sort(np.concatenate(found[market])) for market in ids if market in found}
