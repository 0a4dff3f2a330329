"""The one source of time zone rules: the `tzdata` package.

`zoneinfo` prefers the host's rules and Polars carries a copy of its own. They differ whenever a
government has just moved its clocks, and a file, the clock and two replicas must agree on the day.
"""

from bisect import bisect_left
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import cache
from importlib.resources import files
from itertools import pairwise
from typing import NamedTuple
from zoneinfo import ZoneInfo

DAY_SECONDS = 86_400
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Offset(NamedTuple):
    since: int
    """The Unix time from which it holds."""
    seconds: int
    """Ahead of UTC."""
    name: str
    """Such as EDT."""


class _PackagedZone(ZoneInfo):
    def __reduce__(self) -> tuple[Callable[[str], ZoneInfo], tuple[str]]:
        # A zone that was read from a file cannot otherwise be sent to another process.
        return zone_named, (self.key,)


@cache
def zone_names() -> frozenset[str]:
    return frozenset(files("tzdata").joinpath("zones").read_text().split())


@cache
def zone_named(name: str) -> ZoneInfo:
    """`name` is one of `zone_names()`."""
    with files("tzdata.zoneinfo").joinpath(name).open("rb") as rules:
        return _PackagedZone.from_file(rules, name)


def offsets(name: str, first: int, last: int) -> list[Offset]:
    """A zone's offsets from the start of the year `first` to the end of `last`, in order.

    >>> [(offset.seconds // 3600, offset.name) for offset in offsets("Europe/Oslo", 2026, 2026)]
    [(1, 'CET'), (2, 'CEST'), (1, 'CET')]
    """
    changes = (change for year in range(first, last + 1) for change in _changes(name, year))
    return [Offset(_new_year(first), *_rule(name, _new_year(first))), *changes]


def _new_year(year: int) -> int:
    return int(datetime(year, 1, 1, tzinfo=UTC).timestamp())


def _rule(name: str, instant: int) -> tuple[int, str]:
    local = (_EPOCH + timedelta(seconds=instant)).astimezone(zone_named(name))
    return int((local.utcoffset() or timedelta()).total_seconds()), local.tzname() or ""


@cache
def _changes(name: str, year: int) -> list[Offset]:
    """`zoneinfo` does not list them, so each day is probed, and one that differs is bisected."""
    days = range(_new_year(year), _new_year(year + 1) + 1, DAY_SECONDS)
    changes = []
    for (start, before), (end, after) in pairwise((day, _rule(name, day)) for day in days):
        if before != after:
            seconds = bisect_left(range(start, end), True, key=lambda t: _rule(name, t) == after)
            changes.append(Offset(start + seconds, *after))
    return changes
