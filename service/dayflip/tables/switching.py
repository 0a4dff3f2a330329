"""A column whose name says nothing, but whose two values take turns as a switchback's arms do.

Arms change only at the ends of periods, and seldom stay for long. A holiday is rare, weather
lingers, and a weekend or a rush hour comes back at the same time, so none of those looks alike.
"""

from collections.abc import Collection

import numpy as np
import polars as pl

from dayflip.design.setup import MAX_ARMS
from dayflip.errors import InvalidError
from dayflip.fields import MINUTES_A_DAY
from dayflip.stats.arrays import Bools, Ints
from dayflip.tables.arms import NO_ARM, NO_COLUMN
from dayflip.tables.numbers import NO_NUMBER
from dayflip.tables.table import Table, name_words

ORDINARY_FLAGS = (
    *("rain", "wet", "dry", "snow", "sunny", "cloud", "fog", "storm", "wind", "precip", "weather"),
    *("holiday", "weekend", "workday", "working", "school", "event", "game", "promo", "open"),
)
"""How a word in the name starts. Over a few weeks, such a flag can pass for a coin."""
FEWEST_RUNS = 5
SHORT_RUN, SHORT_SHARE = 2, 0.75
"""Under a fair coin, three runs of one arm in four last at most two periods."""
BY_CHANCE = 2.5
"""Standard deviations by which a real schedule may fall short of that share."""
NEARLY_ALL = 0.85
"""The share of a pattern that must hold. Gaps, holidays and clock changes break the rest."""
SLACK = 0.05
"""Of a period, by which a run may miss a whole number of them."""
RAREST_ARM = 0.3
SHORTEST_SHIFT = 3 * 60
"""Minutes. A flag that repeats every day and turns more often than this is an alternating test."""


def refuse_unnamed_arms(
    table: Table, free: list[str], times: pl.Series, markets: Collection[Ints]
) -> None:
    """`free` are the columns with no other use, and `markets` holds each market's rows."""
    for name in free:
        if any(word.startswith(ORDINARY_FLAGS) for word in name_words(name)):
            continue
        if (flags := _flags(table, name)) is None:
            continue
        minutes, series = times.dt.round("1m").dt.epoch("s").to_numpy() // 60, []
        for rows in markets:
            rows = rows[flags[rows] != NO_ARM]
            moments, first = np.unique(minutes[rows], return_index=True)
            series.append((moments, flags[rows[first]] == 1))
        if switches_like_arms(series):
            raise InvalidError(
                f"Column {name!r} switches between two values as the arms of a test do. Set"
                f" `arm_column` to {name!r} if it says which arm ran, or else to {NO_COLUMN}. To"
                " analyse a test that was assigned elsewhere, use `dayflip analyze`.",
                "arm_column",
            )


def switches_like_arms(series: list[tuple[Ints, Bools]]) -> bool:
    """Each market's minutes, in order, and the flag at each of them."""
    # Before the first switch and after the last lie the days outside the test.
    tested = [
        (minutes[turns[0] : turns[-1] + 1], flags[turns[0] : turns[-1] + 1])
        for minutes, flags in series
        if len(turns := np.flatnonzero(np.diff(flags)) + 1) > 1
    ]
    lengths = [np.diff(minutes[np.diff(flags, prepend=~flags[0])]) for minutes, flags in tested]
    if sum(map(len, lengths)) < FEWEST_RUNS:
        return False
    runs, share = np.concatenate(lengths), np.concatenate([flags for _, flags in tested]).mean()
    # Half of a coin's runs last one period, so the lower quartile is the period.
    periods = runs / np.quantile(runs, 0.25, method="lower")
    spread = np.sqrt(SHORT_SHARE * (1 - SHORT_SHARE) / len(runs))
    return bool(
        min(share, 1 - share) >= RAREST_ARM
        and np.isclose(periods, periods.round(), rtol=0, atol=SLACK).mean() >= NEARLY_ALL
        and np.mean(periods.round() <= SHORT_RUN) > SHORT_SHARE - BY_CHANCE * spread
        and not (runs.mean() > SHORTEST_SHIFT and _follows_calendar(tested))
    )


def _flags(table: Table, name: str) -> Ints | None:
    """0 and 1 for a column's two values, and `NO_ARM` for an empty cell. None unless it has two."""
    top = table.sample(name)
    if (
        top.is_empty()
        or top.dtype.is_nested()
        or top.dtype == pl.Object
        or top.n_unique() > MAX_ARMS
    ):
        return None
    labels = table.text(name)
    found = labels.drop_nulls().unique()
    found = found.filter(~found.str.to_lowercase().is_in(NO_NUMBER))
    if len(found) != 2:
        return None
    return labels.replace_strict(found, [0, 1], default=NO_ARM).to_numpy()


def _follows_calendar(series: list[tuple[Ints, Bools]]) -> bool:
    """Whether the flag is nearly always what it was a day before, or a week before."""
    for lag in (MINUTES_A_DAY, 7 * MINUTES_A_DAY):
        same = []
        for minutes, flags in series:
            _, now, then = np.intersect1d(minutes, minutes + lag, return_indices=True)
            same += (flags[now] == flags[then]).tolist()
        if same and np.mean(same) >= NEARLY_ALL:
            return True
    return False
