"""Dates that lie apart from an experiment: a trial call before launch, or a slip in the year."""

import numpy as np

from dayflip.stats.arrays import Ints

LONGEST_STRAY = 4
"""A longer run of dates is part of the experiment, however far it lies from the rest."""
LONGEST_PAUSE = 14
SHORTEST_BREAK = 2
"""How many dates in a row must be skipped to end a run. One is an ordinary outage."""


def regular(dates: Ints) -> Ints:
    """The distinct ordinal dates, less any short run that has a longer break on each side.

    A weekday on which the experiment never runs is not counted as skipped. The longest run is
    always kept.

    >>> regular(np.array([1, 31, 32, 33, 34, 35, 38, 39, 40, 400])).tolist()
    [31, 32, 33, 34, 35, 38, 39, 40]
    """
    dates = np.unique(dates)
    if len(dates) < 2:
        return dates
    # Each date's place in a calendar that has only the weekdays in use.
    weekdays, within_week = np.unique(dates % 7, return_inverse=True)
    skipped = np.diff(dates // 7 * len(weekdays) + within_week) - 1
    breaks = skipped >= SHORTEST_BREAK
    run = np.append(0, breaks.cumsum())
    length = np.bincount(run)
    around = np.r_[np.inf, skipped[breaks], np.inf]
    stray = (length <= LONGEST_STRAY) & (length <= np.minimum(around[:-1], around[1:]))
    stray[length.argmax()] = False
    return np.asarray(dates[~stray[run]])
