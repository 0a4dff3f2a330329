"""History made fit to learn from: in the experiment's units, and without its broken days.

History often comes from another system than the experiment's days do: in cents, with tax, or in
degrees Fahrenheit. It only feeds predictions, so a wrong guess here costs precision, not bias.
"""

import numpy as np

from dayflip.stats.arrays import Bools, Floats, Ints, median, outliers, present_mean
from dayflip.stats.calendar import WEEK, WEEKS_FOR_MEDIAN, is_holiday
from dayflip.stats.tails import Tails
from dayflip.stats.terms import ABSURD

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


def clean_history(
    values: Floats, days: Ints, live: Bools, inputs: slice = slice(0), country: str | None = None
) -> Floats:
    """One market's (days, columns, steps) values, of which the `live` days never change.

    `days` are ordinal dates, ascending. A column whose history is in another unit is converted.
    A day of history that is broken in a column becomes NaN there, except in the columns `inputs`
    (states and covariates), whose extreme days are the most telling. A holiday of `country` is
    odd for a known reason, and stays.

    >>> cents = np.array([900.0, 1000, 1100, 1000, 10, 9, 10, 10])[:, None, None]
    >>> clean_history(cents, np.arange(1, 9), np.arange(8) >= 4).ravel().round().tolist()
    [9.0, 10.0, 11.0, 10.0, 10.0, 9.0, 10.0, 10.0]
    """
    if live.all():
        return values
    cleaned, past = values.copy(), ~live
    ordinary = past & ~is_holiday(days, country)
    is_input = np.zeros(values.shape[1], dtype=bool)
    is_input[inputs] = True
    for column, means in enumerate(present_mean(values, 2).T):
        if not is_input[column]:
            broken = np.flatnonzero(ordinary)[_broken(means[ordinary], days[ordinary])]
            cleaned[broken, column] = means[broken] = np.nan
        seen = ~np.isnan(means)
        old, new = np.flatnonzero(seen & past)[-2 * NEAR :], np.flatnonzero(seen & live)[:NEAR]
        if len(old) and len(new):
            factor, shift = _conversion(means, days, old, new, is_input[column])
            cleaned[past, column] = factor * cleaned[past, column] + shift
    return cleaned


def freak_evidence(means: Floats, days: Ints) -> float:
    """`Tails.evidence` in the changes from week to week of daily `means`, which may have gaps."""
    seen = ~np.isnan(means)
    changes = _changes(means[seen], days[seen])
    return Tails.of(changes, np.ones(len(changes))).evidence


def _broken(means: Floats, days: Ints) -> Bools:
    """Far from what is usual on their weekday, or a rare zero where that weekday has volume."""
    seen = ~np.isnan(means)
    usual = _weekday_medians(means[seen], days[seen], WEEKS_FOR_MEDIAN)[days % WEEK]
    outage = (means == 0) & (usual != 0)
    rare = outage.sum() < RARE * (means > 0).sum()
    gap = np.abs(means - usual)
    # Days that sit on their median, as a sparse count's zeros do, say nothing of the noise.
    gaps = np.sort(gap[gap > 0])
    limit = STRAY * gaps[3 * len(gaps) // 4] if len(gaps) >= FEWEST else np.inf
    return np.asarray((gap > limit) | outage & rare)


def _conversion(
    means: Floats, days: Ints, old: Ints, new: Ints, is_input: bool
) -> tuple[float, float]:
    """The factor and shift that take the `old` rows of daily means to the unit of the `new`."""
    expected = _weekday_medians(means[old[-NEAR:]], days[old[-NEAR:]])[days[new] % WEEK]
    ratios = means[new][expected != 0] / expected[expected != 0]
    level = median(ratios, 0.0)
    before, after = _spread(means[old]), _spread(means[new])
    spread = after / before if before and after else 0.0
    if level > 0 and not (is_input and spread and not 1 / AGREE < spread / level < AGREE):
        factor = level
    else:
        factor = spread or 1.0

    last_week = _weekday_medians(means[old[-WEEK:]], days[old[-WEEK:]])[days[new] % WEEK]
    jump = abs(median((means[new] - last_week)[:WEEK], 0.0))
    changes = np.r_[factor * _changes(means[old], days[old]), _changes(means[new], days[new])]
    changes = np.abs(changes)
    # Measured in the smaller unit, so that halving a column counts as much as doubling it.
    usual = median(changes[changes > 0], 0.0) / max(factor, 1)
    stretched = is_input and spread and not 1 / SPREAD < spread < SPREAD
    if jump <= JUMP * usual and not stretched:
        return 1.0, 0.0
    return factor, median(means[new] - factor * expected, 0.0) * (factor != level)


def _weekday_medians(means: Floats, days: Ints, fewest: int = 1) -> Floats:
    """By ordinal date modulo 7. A weekday with under `fewest` days gets the median of all days."""
    weekdays = (means[days % WEEK == day] for day in range(WEEK))
    return np.array([median(own if len(own) >= fewest else means, np.nan) for own in weekdays])


def _changes(means: Floats, days: Ints) -> Floats:
    """Each change over a week, or from day to day if no two days are a week apart."""
    _, earlier, later = np.intersect1d(days + WEEK, days, assume_unique=True, return_indices=True)
    return means[later] - means[earlier] if len(later) else np.diff(means)


def _spread(means: Floats) -> float:
    """The mean distance from the median, over the days that differ from it; 0 if they are few."""
    distances = np.abs(means[~outliers(means, ABSURD)] - median(means, 0.0))
    distances = distances[distances > 0]
    return float(distances.mean()) if len(distances) >= FEWEST else 0.0
