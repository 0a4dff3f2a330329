"""Which days are unlike the others: a market's weekend, learned from its data, and its holidays."""

from datetime import date
from functools import lru_cache
from typing import NamedTuple, Self

import holidays
import numpy as np
from scipy import special

from dayflip.stats.arrays import Bools, Floats, Ints, divide, present_mean

WEEK = 7
WEEKS_FOR_MEDIAN = 3
"""The fewest weeks in which a weekday's median survives one odd day."""
USUAL_WEEKEND = (5, 6)
"""Saturday and Sunday, with Monday as 0. It stands until a country or the data say otherwise."""
WEEKENDS = [
    tuple((first + day) % WEEK for day in range(length))
    for length in (1, 2, 3)
    for first in range(WEEK)
]
"""Every run of one to three days of the week."""
_IN_WEEKENDS = np.array([[day in one for day in range(WEEK)] for one in WEEKENDS], dtype=float)
CHANCE = 0.01
"""The most often that noise alone may replace the usual weekend."""
YEAR_END = (12, 23), (1, 2)
"""From the eve of Christmas Eve to the day after New Year's Day, when many people are away."""


class Calendar(NamedTuple):
    """One entry for each of a market's days."""

    weekday: Ints
    """Monday is 0."""
    weekend: Bools
    holiday: Bools
    """A public holiday. None is known without a country."""
    year_end: Bools
    """False throughout in a country that has no holiday then."""

    @classmethod
    def of(cls, days: Ints, reward: Floats, country: str | None = None) -> Self:
        """From ordinal dates and their (days, steps) rewards, which may have gaps.

        >>> days = date(2026, 6, 1).toordinal() + np.arange(35)  # Five weeks from a Monday.
        >>> calls = np.tile([9.0, 9, 9, 9, 4, 3, 9], 5)[:, None]
        >>> calendar = Calendar.of(days, calls, "US")
        >>> calendar.weekend[:7].astype(int).tolist()
        [0, 0, 0, 0, 1, 1, 0]
        >>> [str(date.fromordinal(day)) for day in days[calendar.holiday]]
        ['2026-06-19', '2026-07-03', '2026-07-04']
        """
        weekday, rests = (days - 1) % WEEK, np.zeros(WEEK, dtype=bool)
        rests[[*learn_weekend(weekday, reward, _official_weekend(country))]] = True
        year_end = np.array([_away_at_year_end(day, country) for day in days.tolist()], bool)
        return cls(weekday, rests[weekday], is_holiday(days, country), year_end)

    @property
    def rest(self) -> Bools:
        """A weekend or a holiday."""
        return self.weekend | self.holiday


def is_holiday(days: Ints, country: str | None) -> Bools:
    """Which of the ordinal dates are public holidays there."""
    if country is None:
        return np.zeros(len(days), dtype=bool)
    dates = map(date.fromordinal, days.tolist())
    return np.array([day in _holidays(country, day.year) for day in dates], bool)


def learn_weekend(
    weekday: Ints, reward: Floats, usual: tuple[int, ...] = USUAL_WEEKEND
) -> tuple[int, ...]:
    """The days of the week that differ most from the rest, in level and in shape over the day.

    Each candidate splits the (days, steps) rewards in two, and scores the sum of squares between
    the halves. The best must beat `usual` by more than chance, so that luck on a few days cannot
    pick a weekend that then seems to predict those same days.
    """
    seen = ~np.isnan(reward).all(1)
    weekday, reward = weekday[seen], reward[seen]
    if len(reward) < 2 * WEEK:
        return usual
    # Clipping keeps one wild day from making a weekend of its weekday.
    filled = np.where(np.isnan(reward), present_mean(reward, 0, 0.0), reward)
    trim = len(reward) // (2 * WEEK)
    centred = filled.clip(*np.sort(filled, 0)[[trim, -1 - trim]])
    centred -= centred.mean(0)
    candidates = [usual, *WEEKENDS]
    inside = np.vstack([np.bincount(usual, minlength=WEEK), _IN_WEEKENDS])[:, weekday]
    count = inside.sum(1)
    between = divide(np.square(inside @ centred).sum(1), count * (1 - count / len(reward)))
    best = int(between.argmax())
    within = (np.square(centred).sum() - between[best]) / (len(reward) - 2)
    bar = special.fdtri(1, len(reward) - 2, 1 - CHANCE / len(WEEKENDS))
    return candidates[best] if between[best] - between[0] > bar * max(within, 0) else usual


@lru_cache(maxsize=1024)
def _holidays(country: str, year: int) -> frozenset[date]:
    return frozenset(holidays.country_holidays(country, years=year))


@lru_cache(maxsize=1024)
def _official_weekend(country: str | None) -> tuple[int, ...]:
    return tuple(holidays.country_holidays(country).weekend) if country else USUAL_WEEKEND


def _at_year_end(day: date) -> bool:
    return not YEAR_END[1] < (day.month, day.day) < YEAR_END[0]


@lru_cache(maxsize=8192)
def _away_at_year_end(ordinal: int, country: str | None) -> bool:
    day = date.fromordinal(ordinal)
    return _at_year_end(day) and (
        country is None or any(map(_at_year_end, _holidays(country, day.year)))
    )
