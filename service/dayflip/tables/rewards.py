"""Which column of a history file is the reward, where the file leaves no doubt."""

import numpy as np
import polars as pl

from dayflip.errors import InvalidError, listed
from dayflip.tables.table import Table, name_words

LABEL_WORDS = {
    *("id", "no", "nr", "nbr", "key", "code", "index", "zip", "postcode", "sku"),
    *("store", "shop", "branch", "site", "location", "station", "warehouse", "hub", "restaurant"),
    *("zone", "region", "area", "district", "city", "market", "segment", "category", "channel"),
}
"""A column of whole numbers whose name ends in one of these says where or what, not how much."""
CALENDAR_PARTS = ("%T", "%u", "%d", "%V", "%m", "%F")


def find_reward(
    table: Table, free: list[str], time: str, times: pl.Series, market_column: str | None
) -> str:
    """The column called reward, the only one, or the first after the time if it is no label."""
    if "reward" in table:
        return table.find("reward")
    if len(free) == 1 and not _is_named_as_label(free[0]):
        return free[0]
    if (
        len(free) > 1
        and table.columns.index(time) < table.columns.index(free[0])
        and table.holds_numbers(free[0])
        and not _may_be_label(table, free[0], times, market_column)
    ):
        return free[0]
    if not free:
        raise InvalidError("The file has times, but no column of rewards beside them.", "reward")
    raise InvalidError(f"Set the option reward to one of: {listed(free, 40)}.", "reward")


def _is_named_as_label(name: str) -> bool:
    words = name_words(name)
    return not LABEL_WORDS.isdisjoint(words[-1:]) and not {"per", "in", "by"} & set(words)


def _may_be_label(table: Table, name: str, times: pl.Series, market_column: str | None) -> bool:
    """Flags, stores, row numbers and parts of the date are numbers too."""
    values = pl.Series(table.numbers(name), nan_to_null=True)
    if values.drop_nulls().n_unique() <= 2:
        return True
    if (values % 1 != 0).any():
        return False
    markets = table.text(market_column) if market_column else np.zeros(len(table))
    rows = pl.DataFrame({"market": markets, "time": times, "value": values}).drop_nulls()
    value = pl.col("value")
    # Where several rows share a time, some column tells them apart, and it may be this one.
    if _is_named_as_label(name) or rows.select("market", "time").n_unique() < 0.9 * len(rows):
        return True
    rises = rows.sort("time").select(value.diff().over("market")).to_series()
    if rises.is_between(0, 1).all():
        return True
    rows = rows.head(10_000)
    by_part = (
        rows.group_by(pl.col("time").dt.to_string(part)).agg(value.n_unique())["value"]
        for part in CALENDAR_PARTS
    )
    return any(2 * len(counts) <= len(rows) and (counts == 1).all() for counts in by_part)
