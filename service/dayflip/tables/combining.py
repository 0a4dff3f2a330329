"""Several rows in one step, made into one by the option `combine`."""

import re
from collections.abc import Callable

import numpy as np

from dayflip.design.setup import Setup
from dayflip.errors import InvalidError, listed
from dayflip.stats.arrays import Floats, Ints, divide

WAYS = ("sum", "mean", "last")
AVERAGE_WORDS = {"avg", "average", "mean", "median", "rate", "ratio", "share", "pct", "percent"}


def spread_rows(
    values: Floats,
    cells: Ints,
    size: int,
    setup: Setup,
    combine: str | None,
    name_rows: Callable[[Ints], str],
    notes: list[str],
) -> Floats:
    """The (columns, rows) `values` at their `cells`, in a (columns, size) array of steps.

    Empty cells are skipped, as in SQL, so a step is missing only if all of its cells are empty.
    """
    spread = np.full((len(values), size), np.nan)
    taken, parts = np.unique(cells, return_counts=True)
    if len(taken) == len(cells):
        spread[:, cells] = values
        return spread
    if combine is None:
        pair = np.flatnonzero(cells == taken[parts > 1][0])[:2]
        raise InvalidError(
            f"{name_rows(pair)}. If they are different markets, set `market_column`. If a row is an"
            " order or another event, define `events`. Otherwise remove one, or set `combine` to"
            " sum, mean or last.",
            "combine",
        )
    ways = _ways(setup, combine)
    for name, row in setup.columns.items():
        spread[row] = _combined(values[row], cells, size, ways[name])
    how = ", ".join(f"{name} by {way}" for name, way in ways.items())
    notes.append(f"Rows in one step were combined: {how}.")
    return spread


def check_combine(text: str) -> str:
    """The option's form: a way for the table, then any columns that differ.

    >>> _parse(check_combine("sum, wait=mean"))
    ('sum', {'wait': 'mean'})
    """
    usual, own = _parse(text)
    if not {usual, *own.values()} <= set(WAYS):
        raise ValueError("write sum, mean or last, then any exceptions, as in sum,wait=mean")
    return text


def _parse(text: str) -> tuple[str, dict[str, str]]:
    usual, _, rest = text.partition(",")
    # A column's name may hold a comma, so only one that follows a way ends an exception.
    pairs = [part.rpartition("=") for part in re.findall(r"(.+?=\s*\w+\s*|.+)(?:,|$)", rest)]
    return usual.strip(), {name.strip(): way.strip() for name, _, way in pairs}


def _ways(setup: Setup, combine: str) -> dict[str, str]:
    usual, own = _parse(combine)
    if strange := [name for name in own if name not in setup.columns]:
        raise InvalidError(
            f"`combine` names {strange[0]!r}, but the columns are {listed([*setup.columns], 40)}.",
            "combine",
        )
    if usual != "sum":
        return dict.fromkeys(setup.columns, usual) | own
    totals = [name for top, per in setup.ratios if per for name in (top, per)]
    if not AVERAGE_WORDS & set(map(str.lower, re.findall("[A-Z]?[a-z]+|[A-Z]+", setup.reward))):
        totals.append(setup.reward)
    levels = [*setup.state, *setup.covariates]
    ways = dict.fromkeys(totals, "sum") | dict.fromkeys(levels, "mean") | own
    if unclear := [name for name in setup.columns if name not in ways]:
        raise InvalidError(
            f"Is {unclear[0]!r} an amount to add up, as orders are, or a measurement to average, as"
            f" a wait is? Set `combine` to '{combine},{unclear[0]}=sum' or"
            f" '{combine},{unclear[0]}=mean'."
            + (f" The same goes for {listed(unclear[1:], 40)}." if unclear[1:] else ""),
            "combine",
        )
    return {name: ways[name] for name in setup.columns}


def _combined(values: Floats, cells: Ints, size: int, way: str) -> Floats:
    if way == "last":
        last = np.full(size, -1)
        np.maximum.at(last, cells, np.arange(len(cells)))
        return np.where(last < 0, np.nan, values[last])
    sums, counts = (np.bincount(cells, w, size) for w in (np.nan_to_num(values), ~np.isnan(values)))
    return divide(sums, counts, np.nan) if way == "mean" else np.where(counts, sums, np.nan)
