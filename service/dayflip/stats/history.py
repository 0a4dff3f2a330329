"""History made fit to learn from: in the experiment's units, and without its broken days.

History often comes from another system than the experiment's days do: in cents, with tax, or in
degrees Fahrenheit. It only feeds predictions, so a wrong guess here costs precision, not bias.
"""

import numpy as np

from dayflip.stats.arrays import Bools, Floats, Ints, divide, median, present_mean
from dayflip.stats.calendar import WEEK, WEEKS_FOR_MEDIAN
from dayflip.stats.tails import Tails
from dayflip.stats.terms import plausible

NEAR = 4 * WEEK
"""Days on each side of the launch that are compared: enough for a median on each weekday."""
JUMP = 2.5
"""A change at the launch this many times the usual change over a week is one of unit. A smaller
one is left to the model, whose level drifts."""
SPREAD = 6.0
"""So is such a change in how far days differ. Seasons move the spread of rain by less, and
millimetres against inches by 25."""
FEWEST = WEEK
"""The fewest days from which a spread is judged."""
AGREE = 1.5
"""Within this factor, level and spread changed alike, so the two units share their zero."""
STRAY = 8
"""A day is broken if it is this many times further from its weekday's median than three days in
four are, which is nine standard deviations of normal noise."""
RARE = 0.1
"""Days of zero that are fewer than this share of the rest are outages, not the market's habit."""


def clean_history(values: Floats, days: Ints, live: Bools, is_input: Bools, holiday: Bools) -> None:
    """Repair (columns, days, steps) values in place. The `live` days never change.

    `days` are ordinal dates, ascending. A column whose history is in another unit is converted.
    A day of history that is broken in a column becomes NaN there, unless the column `is_input` (a
    state or a covariate), whose extreme days are the most telling. A `holiday` is odd for a known
    reason, and stays. Each column is treated alone, so they may be of several markets.

    >>> cents = np.array([900.0, 1000, 1100, 1000, 10, 9, 10, 10])[None, :, None]
    >>> live = np.arange(8) >= 4
    >>> clean_history(cents, np.arange(1, 9), live, np.array([False]), np.zeros(8, bool))
    >>> cents.ravel().round().tolist()
    [9.0, 10.0, 11.0, 10.0, 10.0, 9.0, 10.0, 10.0]
    """
    if live.all():
        return
    means, is_input = present_mean(values, 2), is_input[:, None]
    broken = _broken(_only(~live & ~holiday, means), days) & ~is_input
    values[broken] = means[broken] = np.nan
    old, new = _last(2 * NEAR, _only(~live, means)), _first(NEAR, _only(live, means))
    factor, shift = _conversion(old, new, days, is_input)
    for column in np.flatnonzero((factor != 1) | (shift != 0)):
        values[column, ~live] = factor[column] * values[column, ~live] + shift[column]


def freak_evidence(means: Floats, days: Ints) -> float:
    """`Tails.evidence` in the changes from week to week of daily `means`, which may have gaps."""
    changes = _changes(means[None], days)
    changes = changes[~np.isnan(changes)]
    return Tails.of(changes, np.ones(len(changes))).evidence


def _broken(means: Floats, days: Ints) -> Bools:
    """Far from what is usual on their weekday, or a rare zero where that weekday has volume."""
    usual = _weekday_medians(means, days, WEEKS_FOR_MEDIAN)
    outage = (means == 0) & (usual != 0)
    rare = _count(outage) < RARE * _count(means > 0)
    # Days that sit on their median, as a sparse count's zeros do, say nothing of the noise.
    gap = _positive(np.abs(means - usual))
    count = _count(gap > 0)
    limit = STRAY * np.take_along_axis(np.sort(gap), 3 * count // 4, 1)
    return np.asarray((gap > limit) & (count >= FEWEST) | outage & rare)


def _conversion(old: Floats, new: Floats, days: Ints, is_input: Bools) -> tuple[Floats, Floats]:
    """The factor and shift that take each column of `old` daily means to the unit of the `new`."""
    expected = _weekday_medians(_last(NEAR, old), days)
    level, spread = median(divide(new, expected, np.nan), 0.0), divide(_spread(new), _spread(old))
    telling = is_input & (spread > 0)
    by_level = (level > 0) & (~telling | _within(divide(spread, level), AGREE))
    factor = np.where(by_level, level, np.where(spread > 0, spread, 1.0))
    shift = np.where(by_level, 0.0, median(new - factor * expected, 0.0))

    last_week = _weekday_medians(_last(WEEK, old), days)
    jump = np.abs(median(_first(WEEK, new) - last_week, 0.0))
    changes = np.hstack([factor * _changes(old, days), _changes(new, days)])
    # Measured in the smaller unit, so that halving a column counts as much as doubling it.
    usual = median(_positive(np.abs(changes)), 0.0) / np.maximum(factor, 1)
    changed = (jump > JUMP * usual) | telling & ~_within(spread, SPREAD)
    return np.where(changed, factor, 1.0), np.where(changed, shift, 0.0)


def _weekday_medians(means: Floats, days: Ints, fewest: int = 1) -> Floats:
    """For each day, the median of its weekday, or of all days if that has under `fewest`."""
    weeks = np.unique(days // WEEK, return_inverse=True)[1]
    table = np.full((len(means), WEEK, weeks[-1] + 1), np.nan)
    table[:, days % WEEK, weeks] = means
    enough = (~np.isnan(table)).sum(2) >= fewest
    return np.where(enough, median(table)[..., 0], median(means))[:, days % WEEK]


def _changes(means: Floats, days: Ints) -> Floats:
    """Each change over a week, or from one day to the next if no two are a week apart."""
    earlier = np.searchsorted(days, days - WEEK)
    weekly = _only(days[earlier] == days - WEEK, means - means[:, earlier])
    packed = np.take_along_axis(means, np.isnan(means).argsort(1, kind="stable"), 1)
    return np.where(_count(~np.isnan(weekly)) > 0, weekly, np.diff(packed, append=np.nan))


def _spread(means: Floats) -> Floats:
    """The mean distance from the median, over the days that differ from it; 0 if they are few."""
    distances = _positive(np.abs(np.array([plausible(column) for column in means]) - median(means)))
    return np.where(_count(distances > 0) >= FEWEST, present_mean(distances, 1)[:, None], 0.0)


def _only(wanted: Bools, means: Floats) -> Floats:
    return np.where(wanted, means, np.nan)


def _positive(means: Floats) -> Floats:
    return _only(means > 0, means)


def _first(count: int, means: Floats) -> Floats:
    """Only so many of each column's days that are not NaN."""
    return _only((~np.isnan(means)).cumsum(1) <= count, means)


def _last(count: int, means: Floats) -> Floats:
    return _first(count, means[:, ::-1])[:, ::-1]


def _count(days: Bools) -> Ints:
    return np.asarray(days.sum(1, keepdims=True))


def _within(ratio: Floats, factor: float) -> Bools:
    return (1 / factor < ratio) & (ratio < factor)
