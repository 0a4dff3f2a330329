"""Experiments that share a market: what each ran, and those that must be kept apart."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from datetime import date, datetime, timedelta
from itertools import takewhile

import numpy as np

from dayflip.analysis.panel import Overlaps
from dayflip.analysis.results import Result
from dayflip.design.clock import Clock
from dayflip.design.days import Day
from dayflip.errors import ConflictError, listed
from dayflip.experiments import stored
from dayflip.experiments.rules.stopping import last_period
from dayflip.experiments.state import Experiment, Place
from dayflip.experiments.stored import Stored
from dayflip.stats.arrays import Floats, divide
from dayflip.storage import neighbours, queries, tables
from dayflip.storage.queries import Row

MAX_ANALYSED = 4
"""Each further covariate costs precision, and the time to read that experiment's days."""
MAX_LISTED = 20
CLOCKS_APART = timedelta(2)
"""The most by which two clocks' dates for one instant can differ."""
UNNAMED = "(another experiment)"

Visible = Collection[str] | None
"""The experiments whose names a caller may learn; None for all."""


def _shown(name: str, visible: Visible) -> str:
    return name if visible is None or name in visible else UNNAMED


def names(store: Stored, visible: Visible) -> list[str]:
    name, running = store.experiment.id, not store.experiment.stopped_at
    found = neighbours.names(store.connection, name, running=running, most=MAX_LISTED)
    return [_shown(other, visible) for other in found]


def as_seen(result: Result, visible: Visible) -> Result:
    """An interaction is about the caller's own effect, so it stays even if its name cannot."""
    shown = [
        one.model_copy(update={"experiment": _shown(one.experiment, visible)})
        for one in result.overlaps
    ]
    return result.model_copy(update={"overlaps": shown})


def _analysed(store: Stored) -> Sequence[Row]:
    """The others that the analysis allows for.

    Replays of the same dates pile up under one market's name, but do not run side by side: each
    has reported those dates before the next is created.
    """
    connection, name, born = store.connection, store.experiment.id, store.experiment.created_at
    older = neighbours.just_before(connection, name, born, MAX_ANALYSED)
    waiting = takewhile(lambda row: not row.reported, older)
    rows = {row.id: row for row in (*waiting, *neighbours.alongside(connection, name, born))}
    return sorted(rows.values(), key=lambda row: abs(row.created_at - born))[:MAX_ANALYSED]


def stamp(store: Stored) -> Hashable:
    """It changes whenever `shares` could for another experiment's doing."""
    return frozenset((row.id, row.epoch, row.drawn) for row in _analysed(store))


def shares(store: Stored, days: Sequence[Day]) -> Overlaps:
    """For each other experiment, the share of each assigned step that it ran off its baseline."""
    ours: dict[str, list[date]] = defaultdict(list)
    for day in days:
        if day.draw:
            ours[day.market].append(day.day)
    found = {}
    for row in _analysed(store):
        other = Stored(store.connection, stored.find(store.connection, row.id))
        places: dict[Place, Floats] = {}
        for market in ours.keys() & other.experiment.config.clocks:
            clock = store.experiment.config.clocks[market]
            times, spent = _time_off_baseline(other, market, min(ours[market]), max(ours[market]))
            places |= {(market, day): _by_step(clock, day, times, spent) for day in ours[market]}
        if any(steps.any() for steps in places.values()):
            found[row.id] = places
    return found


def _time_off_baseline(
    other: Stored, market: str, first: date, last: date
) -> tuple[Floats, Floats]:
    """Instants around these dates, and the seconds that `other` ran off its baseline up to each."""
    experiment, clock = other.experiment, other.experiment.config.clocks[market]
    days = other.days([market], first - CLOCKS_APART, last + CLOCKS_APART)
    drawn = {day.day: day for day in days.values() if day.draw}
    if experiment.serve and drawn:
        # A rollout goes on after the last draw.
        count = (last + CLOCKS_APART - max(drawn)).days
        later = (max(drawn) + timedelta(offset + 1) for offset in range(count))
        drawn |= {day: Day(market, day, None) for day in later}
    times, seconds = [0.0], [0.0]
    for day in sorted(drawn):
        start, end = clock.start(day).timestamp(), clock.end(day).timestamp()
        for span in experiment.timetable(drawn[day]).spans:
            if span.action:
                begins, ends = max(span.starts, start), min(span.ends, end)
                times += [begins, ends]
                seconds += [0.0, ends - begins]
    return np.array(times), np.cumsum(seconds)


def _by_step(clock: Clock, day: date, times: Floats, spent: Floats) -> Floats:
    """On the steps of an ordinary day, like a trajectory."""
    edges, slots = clock.edges(day), clock.slots(day)
    off = np.bincount(slots, np.diff(np.interp(edges, times, spent)), clock.steps)
    return divide(off, np.bincount(slots, np.diff(edges), clock.steps))


def keep_apart(store: Stored, now: datetime, visible: Visible) -> None:
    """Refuse an experiment that shares a market with a running one, if either excludes the other.

    Where that one has stopped but has yet to end its last period, this one waits for it.
    """
    connection, ours = store.connection, store.experiment
    rivals = None if ours.config.exclusive else ours.config.excludes
    waits: dict[str, date] = {}
    for row in neighbours.possible_rivals(connection, ours.id, rivals):
        other = stored.experiment_from(row)
        if not (_excludes(ours, other) or _excludes(other, ours)):
            continue
        shared = [market for market in ours.config.clocks if market in other.config.clocks]
        if not other.stopped_at:
            raise ConflictError(
                f"{_shown(other.id, visible)!r} is running in {listed(list(map(repr, shared)))},"
                " and the two must not overlap. Stop it first, or use other `markets`.",
                "markets",
            )
        for market, state in Stored(connection, other).markets(shared).items():
            clock = other.config.clocks[market]
            cut = other.interrupted_at
            end = clock.end(clock.day_at(cut) if cut else last_period(other, market)[1])
            if end > now and (state.last_assigned or date.min) >= now.date() - CLOCKS_APART:
                last = ours.config.clocks[market].day_at(end - timedelta(seconds=1))
                waits[market] = max(last, waits.get(market, last))
    rows = [{"experiment": ours.id, "market": one, "waits_until": waits[one]} for one in waits]
    queries.update(connection, tables.markets, rows)


def _excludes(experiment: Experiment, other: Experiment) -> bool:
    return experiment.config.exclusive or other.id in experiment.config.excludes
