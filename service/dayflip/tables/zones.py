"""Columns of times moved between UTC and a zone's wall clock, by the rules of `dayflip.zones`."""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from dayflip.stats.arrays import Ints
from dayflip.zones import offsets

MICROSECONDS = 1_000_000
LOCAL, INSTANT = pl.Datetime("us"), pl.Datetime("us", "UTC")
YEARS = (1950, 2200)
"""A date outside these is taken for a mistake."""


def is_local(times: pl.Series) -> bool:
    return times.dtype == LOCAL


def wall_clock(instants: pl.Series, zone: str) -> pl.Series:
    """What the zone's clocks showed at each instant."""
    rules, micros = _Rules.around(instants, zone), _micros(instants)
    return _like(instants, micros + rules.ahead[rules.at(micros)], LOCAL)


def in_zone(times: pl.Series, zone: str, *, in_order: bool = True) -> pl.Series:
    """Wall-clock times as instants; null where the clock skips them.

    When clocks go back, a time occurs twice. Its first row in time's direction gets the earlier
    instant and any other the later. Without `in_order`, every row gets the earlier.
    """
    rules, micros = _Rules.around(times, zone), _micros(times)
    earlier, later = (rules.ahead[index] for index in rules.at_wall(micros))
    instants = micros - earlier
    if in_order and len(twice := np.flatnonzero(earlier > later)):
        twice = twice if micros[0] <= micros[-1] else twice[::-1]
        again = np.delete(twice, np.unique(micros[twice], return_index=True)[1])
        instants[again] = micros[again] - later[again]
    return _like(times, instants, INSTANT).set(pl.Series(earlier < later), None)


def by_abbreviation(times: pl.Series, names: pl.Series, zone: str) -> pl.Series:
    """Wall-clock times as instants; null where `zone` was not then on the named time, as EDT."""
    rules, micros = _Rules.around(times, zone), _micros(times)
    # ET stands for both EST and EDT.
    short = rules.names.str.replace(r"^([A-Z])[SD]T$", "${1}T")
    earlier, later = (
        _like(times, micros - rules.ahead[index], INSTANT).set(
            rules.names.gather(index).ne_missing(names) & short.gather(index).ne_missing(names),
            None,
        )
        for index in rules.at_wall(micros)
    )
    return earlier.fill_null(later)


class _Rules(NamedTuple):
    """A zone's offsets, in microseconds."""

    since: Ints
    ahead: Ints
    names: pl.Series

    @classmethod
    def around(cls, times: pl.Series, zone: str) -> "_Rules":
        micros = _micros(times.drop_nulls())
        ends = np.array([micros.min(), micros.max()] if len(micros) else [0, 0], "M8[us]")
        first, last = np.clip(ends.astype("M8[Y]").astype(int) + 1970, *YEARS).tolist()
        since, seconds, names = zip(*offsets(zone, first - 1, last + 1), strict=True)
        return cls(
            np.array(since, np.int64) * MICROSECONDS,
            np.array(seconds, np.int64) * MICROSECONDS,
            pl.Series(names).str.to_uppercase(),
        )

    def at(self, instants: Ints) -> NDArray[np.intp]:
        return np.searchsorted(self.since[1:], instants, "right")

    def at_wall(self, times: Ints) -> list[NDArray[np.intp]]:
        """The offsets before and after a change; one and the same, but for a skip or a repeat."""
        sides = self.ahead[:-1], self.ahead[1:]
        edges = np.maximum(*sides), np.minimum(*sides)
        return [np.searchsorted(self.since[1:] + edge, times, "right") for edge in edges]


def _micros(times: pl.Series) -> Ints:
    return times.dt.epoch("us").fill_null(0).to_numpy()


def _like(times: pl.Series, micros: Ints, kind: pl.Datetime) -> pl.Series:
    moved = pl.Series(times.name, micros).cast(kind)
    return moved.set(times.is_null(), None) if times.has_nulls() else moved
