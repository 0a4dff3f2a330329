"""Dates that lie apart from an experiment: a trial call before launch, or a slip in the year."""

import numpy as np

from dayflip.stats.arrays import Bools, Ints

LONGEST_STRAY = 4
"""A longer run of dates is part of the experiment, however far it lies from the rest."""
SHORTEST_BREAK = 2
"""How many dates in a row must be skipped to end a run. One is an ordinary outage."""


def stray(dates: Ints) -> Bools:
    """Which ordinal dates belong to a short run with a longer break on each side.

    A weekday on which the experiment never runs is not counted as skipped. The longest run is
    never stray.

    >>> stray(np.array([1, 31, 32, 33, 34, 35, 38, 39, 400])).nonzero()[0].tolist()
    [0, 8]
    """
    distinct, index = np.unique(dates, return_inverse=True)
    if len(distinct) < 2:
        return np.zeros(len(dates), dtype=bool)
    # Each date's place in a calendar that has only the weekdays in use.
    weekdays, within_week = np.unique(distinct % 7, return_inverse=True)
    skipped = np.diff(distinct // 7 * len(weekdays) + within_week) - 1
    breaks = skipped >= SHORTEST_BREAK
    run = np.append(0, breaks.cumsum())
    length = np.bincount(run)
    around = np.r_[np.inf, skipped[breaks], np.inf]
    apart = (length <= LONGEST_STRAY) & (length <= np.minimum(around[:-1], around[1:]))
    apart[length.argmax()] = False
    return np.asarray(apart[run[index]])
