"""Dates that lie apart from an experiment: a trial call before launch, or a slip in the year."""

import numpy as np

from dayflip.stats.arrays import Ints
from dayflip.stats.calendar import WEEK

LONGEST_STRAY = 4
"""A longer run of dates is part of the experiment, however far it lies from the rest."""
LONGEST_PAUSE = 14
OPENING_DATES = 2
"""These may be trial calls, so the break after them does not show the days of rest."""
SHORTEST_BREAK = 2
"""How many dates in a row must be skipped to end a run. One is an ordinary outage."""


def regular(dates: Ints) -> Ints:
    """The distinct ordinal dates, less any short run that has a longer break on each side.

    A weekday on which the experiment never runs is not counted as skipped, once the experiment is
    under way and has passed over it. The longest run is always kept.

    >>> regular(np.array([1, 31, 32, 33, 34, 35, 38, 39, 40, 400])).tolist()
    [31, 32, 33, 34, 35, 38, 39, 40]
    >>> regular(np.array([1, 5, 6, 7])).tolist()
    [5, 6, 7]
    """
    dates = np.unique(dates)
    if len(dates) < 2:
        return dates
    under_way = dates[min(OPENING_DATES, len(dates) - 1)]
    passed = np.arange(under_way, min(dates[-1], under_way + WEEK))
    in_use = ~np.isin(np.arange(WEEK), np.setdiff1d(passed % WEEK, dates % WEEK))
    # Each date's place in a calendar that has only the weekdays in use.
    skipped = np.diff(dates // WEEK * in_use.sum() + in_use.cumsum()[dates % WEEK]) - 1
    breaks = skipped >= SHORTEST_BREAK
    run = np.append(0, breaks.cumsum())
    length = np.bincount(run)
    around = np.r_[np.inf, skipped[breaks], np.inf]
    stray = (length <= LONGEST_STRAY) & (length <= np.minimum(around[:-1], around[1:]))
    stray[length.argmax()] = False
    return np.asarray(dates[~stray[run]])
