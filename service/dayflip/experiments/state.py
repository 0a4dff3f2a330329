"""What the rules of the loop read and what they change, whether it is stored or in memory."""

from bisect import bisect_right
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from functools import cached_property
from typing import Any, NamedTuple, Protocol, Self

from dayflip.analysis.results import Amendment
from dayflip.design.days import Day
from dayflip.design.draws import draw_key
from dayflip.design.periods import Rhythm, rhythm_of
from dayflip.design.running import RunningStatistics
from dayflip.design.setup import Setup
from dayflip.design.timetable import Timetable, ended_at, timetable
from dayflip.errors import InvalidError
from dayflip.experiments.assignments import Assignment
from dayflip.experiments.config import Config
from dayflip.experiments.records import ExperimentInfo, StopKind

Place = tuple[str, date]
"""A market and a day."""


@dataclass(frozen=True)
class Experiment:
    """An experiment at one version."""

    id: str
    config: Config
    draw_key: bytes = field(repr=False)
    created_at: datetime
    layouts: tuple[tuple[str, ...], ...]
    """The columns of its trajectories, before each amendment that changed them and now."""
    version: int = 0
    epoch: int = 0
    """The version of the last write that could change an answer already given."""
    anchor: date | None = None
    """The first date ever assigned, from which blocks are counted."""
    rhythm: Rhythm | None = None
    """Fixed at the first draw."""
    amendments: tuple[Amendment, ...] = ()
    stopped_at: datetime | None = None
    interrupted_at: datetime | None = None
    stopped_by: str | None = None
    stop_reason: str | None = None
    serve: str | None = None
    archived_at: datetime | None = None

    @classmethod
    def new(cls, setup: Setup, now: datetime) -> Self:
        config = setup if isinstance(setup, Config) else Config(**_settings(setup, Setup))
        layouts = (tuple(config.columns),)
        return cls(config.id, config, draw_key(config), now, layouts)

    @cached_property
    def expected_rhythm(self) -> Rhythm:
        """The rhythm, or before the first draw that of the settings; a day for `auto`."""
        return self.rhythm or rhythm_of(self.config, "1d" if self.config.period == "auto" else None)

    @cached_property
    def later_columns(self) -> list[str]:
        """The columns that amendments added, which earlier days may lack."""
        added = set(self.layouts[-1]).difference(set(self.layouts[0]).intersection(*self.layouts))
        return [name for name in self.layouts[-1][1:] if name in added]

    def place(self, market: str | None, day: date | None, at: datetime | None) -> Place:
        """The day that a caller means: the one named, or else the one that holds `at`."""
        market = self.config.market_id(market)
        if day:
            return market, day
        assert at
        return market, self.config.clocks[market].day_at(at)

    def timetable(self, day: Day) -> Timetable:
        config, rhythm, stop = self.config, self.expected_rhythm, self.interrupted_at
        outside = config.arms.index(self.serve) if self.serve else 0
        if stop is None:
            return timetable(config, rhythm, day, self.anchor, outside)
        clock = config.clocks[day.market]
        if day.cut_at is None:
            # Even a day that was reported ahead of time is not served after an immediate stop.
            day = day._replace(cut_at=clock.step_at(day.day, stop))
        table = timetable(config, rhythm, day, self.anchor, outside)
        return ended_at(table, stop.timestamp(), clock.end(day.day).timestamp(), outside)

    def assignment(self, table: Timetable, at: datetime | None) -> Assignment:
        span = table.spans[span_at([span.starts for span in table.spans], at)]
        return Assignment.during(self.config, self.expected_rhythm, table.day, span)

    def check_whole_days(self) -> None:
        """Refuse a call that names only a day, if a day has several arms."""
        if self.expected_rhythm.periods_a_day > 1:
            raise InvalidError(
                f"{self.id!r} switches arms within the day, so a day has no one arm. Give `at`, an"
                f" instant, or ask POST /experiments/{self.id}/schedule for the whole day.",
                "day",
            )

    def info(self, overlaps: Collection[str] = ()) -> ExperimentInfo:
        kind: StopKind = "immediate" if self.interrupted_at else "at_boundary"
        return ExperimentInfo.model_construct(
            **_settings(self.config, Config),
            status="stopped" if self.stopped_at else "running",
            version=self.version,
            created_at=self.created_at,
            first_day=self.anchor,
            period_in_force=self.rhythm.duration(self.config) if self.rhythm else None,
            amendments=list(self.amendments),
            overlaps=list(overlaps),
            stopped_at=self.stopped_at,
            interrupted_at=self.interrupted_at,
            stop_kind=kind if self.stopped_at else None,
            stop_reason=self.stop_reason,
            stopped_by=self.stopped_by,
            serve=self.serve,
            archived_at=self.archived_at,
        )


def span_at(starts: list[float], at: datetime | None) -> int:
    """Which of a day's spans holds `at`. A day named alone gets its last, so that a stop shows."""
    return len(starts) - 1 if at is None else bisect_right(starts, at.timestamp()) - 1


def _settings(setup: Setup, kind: type[Setup]) -> dict[str, Any]:
    return {name: getattr(setup, name) for name in kind.model_fields}


class MarketState(NamedTuple):
    """What a market's days come to, so that a draw need not read them."""

    market: str
    learned: RunningStatistics
    assigned: int = 0
    first_assigned: date | None = None
    last_assigned: date | None = None
    last_history: date | None = None
    waits_until: date | None = None
    """The last day of an experiment that this one must not overlap."""
    version: int = 0
    """The experiment's, when any of this market's days last changed."""
    changed_at: datetime | None = None
    """When a day was last drawn or first reported. Only the database keeps it."""


class Store(Protocol):
    """One experiment at one moment."""

    @property
    def experiment(self) -> Experiment: ...

    def markets(self, ids: Collection[str]) -> dict[str, MarketState]: ...

    def versions(self) -> dict[str, int]:
        """That of each market."""

    def days(
        self, ids: Collection[str], first: date = date.min, last: date = date.max
    ) -> dict[Place, Day]:
        """These markets' days from `first` to `last`, the withdrawn ones too."""

    def unobserved(self) -> list[Day]:
        """Every assigned day that has no observation."""


class Entry(NamedTuple):
    """A line of the audit trail."""

    action: str
    detail: str | None = None
    market: str | None = None
    day: date | None = None


@dataclass
class Change:
    """All that a call changes. A rule returns it whole or raises, so a refusal changes nothing."""

    experiment: Experiment | None = None
    markets: dict[str, MarketState] = field(default_factory=dict)
    days: dict[Place, Day] = field(default_factory=dict)
    replaced: list[Day] = field(default_factory=list)
    """Days as they were before their values were revised or withdrawn."""
    entries: list[Entry] = field(default_factory=list)
    alters_answers: bool = False
    values_only: bool = False
    """Of days that were on record already, only what was reported has changed."""

    def __bool__(self) -> bool:
        return bool(self.experiment or self.days)

    def put(self, day: Day) -> None:
        self.days[day.market, day.day] = day

    def include(self, other: Self) -> None:
        """Add a change to other markets."""
        self.markets |= other.markets
        self.days |= other.days
        self.replaced += other.replaced
        self.entries += other.entries

    def applied_to(self, experiment: Experiment) -> Experiment:
        version = experiment.version + 1
        epoch = version if self.alters_answers else experiment.epoch
        return replace(self.experiment or experiment, version=version, epoch=epoch)
