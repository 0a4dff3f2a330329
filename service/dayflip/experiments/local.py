"""An experiment held in memory, under the rules that the server follows: for studies and plans."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import UTC, date, datetime, timedelta
from functools import partial
from typing import Any

from dayflip.analysis.results import Result
from dayflip.design.days import Day
from dayflip.design.instants import When, day_of, read_moment, timestamp_of
from dayflip.design.periods import Rhythm
from dayflip.design.running import RunningStatistics
from dayflip.design.setup import Setup
from dayflip.design.timetable import Timetable
from dayflip.design.trajectory import Columns, rearranged
from dayflip.experiments.assignments import Assignment, Schedule
from dayflip.experiments.config import Config
from dayflip.experiments.readout import Readout
from dayflip.experiments.records import ExperimentInfo, Receipt
from dayflip.experiments.rules import amending, corrections, drawing, stopping
from dayflip.experiments.rules.drawing import State
from dayflip.experiments.rules.observing import Batch, Kind, Report
from dayflip.experiments.snapshot import Snapshot
from dayflip.experiments.state import Change, Experiment, MarketState, Place

ACTOR = "local"


class _Memory:
    """The `Store` of an experiment that no database holds."""

    def __init__(self, experiment: Experiment) -> None:
        self.experiment = experiment
        empty = RunningStatistics.empty(experiment.config)
        self.states = {market: MarketState(market, empty) for market in experiment.config.clocks}
        self.records: dict[Place, Day] = {}

    def markets(self, ids: Collection[str]) -> dict[str, MarketState]:
        return {market: self.states[market] for market in ids}

    def versions(self) -> dict[str, int]:
        return {market: state.version for market, state in self.states.items()}

    def days(
        self, ids: Collection[str], first: date = date.min, last: date = date.max
    ) -> dict[Place, Day]:
        count, records = (last - first).days + 1, self.records
        if count * len(ids) > len(records):
            places = (one for one in records if one[0] in ids and first <= one[1] <= last)
        else:
            places = ((market, first + timedelta(n)) for market in ids for n in range(count))
        return {place: records[place] for place in places if place in records}

    def unobserved(self) -> list[Day]:
        return [day for day in self.records.values() if day.draw and day.trajectory is None]

    def save(self, change: Change) -> None:
        if not change:
            return
        before, after = self.experiment, change.applied_to(self.experiment)
        self.experiment = after
        self.records |= change.days
        for market, state in change.markets.items():
            self.states[market] = state._replace(version=after.version)
        if after.config is not before.config:
            move = partial(rearranged, old=before.layouts[-1], new=after.layouts[-1])
            self.states = {market: self.states[market] for market in after.config.clocks}
            self.records = {
                place: day
                if day.trajectory is None
                else day._replace(trajectory=move(day.trajectory))
                for place, day in self.records.items()
                if day.market in self.states
            }


class LocalExperiment:
    """The loop without a server. `now` gives the time, for a study that keeps its own clock.

    >>> experiment = LocalExperiment(Setup(id="pricing", steps=1, seed=1))
    >>> for day in (date(2027, 1, number) for number in range(1, 7)):
    ...     action = experiment.assign(day).action
    ...     receipt = experiment.observe(day, {"reward": [10 + 2 * action]})
    >>> round(experiment.ate().estimate, 6)
    2.0
    """

    def __init__(self, config: Setup, now: Callable[[], datetime] | None = None) -> None:
        self._now = now or partial(datetime.now, UTC)
        self._store = _Memory(Experiment.new(config, self._now()))

    @property
    def config(self) -> Config:
        return self._store.experiment.config

    @property
    def rhythm(self) -> Rhythm:
        return self._store.experiment.expected_rhythm

    @property
    def anchor(self) -> date | None:
        return self._store.experiment.anchor

    @property
    def days(self) -> dict[Place, Day]:
        """By market and date. One that was withdrawn is `blank`."""
        return self._store.records

    def info(self) -> ExperimentInfo:
        return self._store.experiment.info()

    def add_history(
        self,
        days: Iterable[tuple[When, Columns]],
        market: str | None = None,
        *,
        revise: bool = False,
    ) -> Receipt | None:
        """With no days, it does nothing."""
        reports = [Report(self._day(day, market), columns, market) for day, columns in days]
        return self._record(reports, "history", revise) if reports else None

    def assign(
        self,
        day: When | None = None,
        state: State = None,
        market: str | None = None,
        *,
        at: When | None = None,
    ) -> Assignment:
        """The arm for a whole `day`, or at the instant `at`; with neither, the arm now."""
        named = None if day is None else self._day(day, market)
        instant = drawing.instant(named, None if at is None else timestamp_of(at), self._now())
        place = self._store.experiment.place(market, named, instant)
        [table] = self._timetables({place: state}, whole_days=instant is None)
        return self._store.experiment.assignment(table, instant)

    def schedule(self, first: When, last: When, market: str | None = None) -> Schedule:
        """Draw the days from `first` to `last`, in one market or in all."""
        span = self._day(first, market), self._day(last, market)
        places = drawing.schedule_places(self._store.experiment, *span, market)
        return Schedule.of(self.config, self._timetables(dict.fromkeys(places)))

    def observe(
        self,
        day: When,
        columns: Columns,
        market: str | None = None,
        arm: str | None = None,
        *,
        revise: bool = False,
    ) -> Receipt:
        return self._record(
            [Report(self._day(day, market), columns, market, arm)], "observed", revise
        )

    def exclude(self, day: When, reason: str, market: str | None = None) -> None:
        store, day = self._store, self._day(day, market)
        store.save(corrections.set_excluded(store, market, day, excluded=True, reason=reason))

    def include(self, day: When, reason: str, market: str | None = None) -> None:
        store, day = self._store, self._day(day, market)
        store.save(corrections.set_excluded(store, market, day, excluded=False, reason=reason))

    def withdraw(self, day: When, reason: str, market: str | None = None) -> None:
        store, day, now = self._store, self._day(day, market), self._now()
        store.save(corrections.withdraw(store, market, day, reason=reason, actor=ACTOR, now=now))

    def stop(
        self, *, immediate: bool = False, reason: str | None = None, serve: str | None = None
    ) -> None:
        store, now = self._store, self._now()
        store.save(
            stopping.stop(
                store, actor=ACTOR, now=now, immediate=immediate, reason=reason, serve=serve
            )
        )

    def amend(self, reason: str, **changes: Any) -> None:
        store, now = self._store, self._now()
        store.save(amending.amend(store, changes, reason=reason, actor=ACTOR, now=now))

    def snapshot(self) -> Snapshot:
        return Snapshot.of(self._store)

    def analysis(self) -> Readout:
        return self.snapshot().analysis(self._now())

    def ate(self, level: float = 0.95, market: str | None = None) -> Result:
        return self.analysis().result(level, market)

    def _day(self, when: When, market: str | None) -> date:
        moment, config = read_moment(when), self.config
        return day_of(moment) or day_of(moment, config.clocks[config.market_id(market)])

    def _timetables(
        self, wanted: Mapping[Place, State], whole_days: bool = False
    ) -> list[Timetable]:
        change, days = drawing.draw(self._store, wanted, self._now(), whole_days=whole_days)
        self._store.save(change)
        return [self._store.experiment.timetable(day) for day in days]

    def _record(self, reports: Sequence[Report], kind: Kind, revise: bool) -> Receipt:
        batch = Batch(reports, kind, revise, self._now())
        self._store.save(batch.check(self._store))
        return batch.receipt(self._store.experiment)
