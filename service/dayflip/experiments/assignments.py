"""What a platform is told to run, and the ledger's record of it."""

from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime
from typing import Literal, Self

from dayflip.analysis.results import ByArm
from dayflip.design.days import Day, Phase
from dayflip.design.periods import Rhythm
from dayflip.design.setup import Setup
from dayflip.design.timetable import Span, Timetable, timetable
from dayflip.fields import Record

Flag = Literal[
    "pending",
    "overdue",
    "filled",
    "mostly_missing",
    "wrong_arm",
    "revised",
    "excluded",
    "stopped",
    "dropped",
]


class Assignment(Record):
    experiment: str
    market: str
    day: date
    enrolled: bool
    """False once the experiment has stopped, and where a dropped arm had been drawn."""
    arm: str
    """The policy to run."""
    action: int
    """Its index in `arms`: 0 for the baseline."""
    starts_at: datetime | None = None
    ends_at: datetime | None = None
    """The bounds of the period. Ask again at its end."""
    probability: float
    """Always that of the second arm."""
    probabilities: dict[str, float] = {}
    phase: Phase | None
    sigma: ByArm | None
    """Of the first two arms."""
    sigmas: dict[str, float] | None = None
    label: str | None = None
    """In an A/A test, the arm that the period is analysed as."""

    @classmethod
    def during(cls, setup: Setup, rhythm: Rhythm, day: Day, span: Span, **more: object) -> Self:
        draw = None if span.drawn is None else day.draw
        sigma = draw.sigma if draw else None
        phase: Phase = "fixed" if rhythm.days != 1 else "adaptive" if sigma else "burn_in"
        return cls(
            experiment=setup.id,
            market=day.market,
            day=day.day,
            enrolled=draw is not None,
            arm=setup.arms[span.action],
            action=span.action,
            starts_at=datetime.fromtimestamp(span.starts, UTC),
            ends_at=datetime.fromtimestamp(span.ends, UTC),
            probability=draw.probability if draw else 0.0,
            probabilities=_by_name(setup, draw.probabilities) if draw else {},
            phase=phase if draw else None,
            sigma=ByArm.of(sigma),
            sigmas=_by_name(setup, sigma) if sigma else None,
            label=setup.arms[span.drawn] if setup.aa and span.drawn is not None else None,
            **more,
        )


class DayAssignment(Assignment):
    """A whole day as it was drawn. `arm` is that of its first period."""

    actions: list[int] = []
    """One for each step that the day really has."""
    cut_at: int | None = None
    """The first step that a stop kept from running as drawn; 0 if the whole day is void."""

    @classmethod
    def of(cls, setup: Setup, rhythm: Rhythm, day: Day, **more: object) -> Self:
        drawn = timetable(setup, rhythm, Day(day.market, day.day, day.draw))
        span = drawn.spans[0]._replace(ends=drawn.spans[-1].ends)
        actions = drawn.actions.tolist()
        return cls.during(setup, rhythm, day, span, actions=actions, cut_at=day.cut_at, **more)


class LedgerRow(DayAssignment):
    mean_reward: float | None
    """Per step, after the washout, with gaps filled. Null if the day is not in the result."""
    predicted: ByArm | None
    """Per step: the values that the online estimate used. Null in the burn-in."""
    missing_steps: int | None
    ran: str | None
    """What the platform says it ran, if it said."""
    excluded: str | None
    """The reason for which the day was left out."""
    flags: list[Flag]


class ScheduledDay(Record):
    market: str
    day: date
    enrolled: bool
    """Whether any of its steps is."""
    actions: list[int]
    """What to run at each step that the day really has."""


class ScheduledPeriod(Record):
    market: str
    day: date
    """The first of the days asked for that it covers."""
    starts_at: datetime
    ends_at: datetime
    arm: str
    action: int
    enrolled: bool


class Schedule(Record):
    days: list[ScheduledDay]
    periods: list[ScheduledPeriod]
    """Both are in order of date, and then of market."""

    @classmethod
    def of(cls, setup: Setup, tables: Sequence[Timetable]) -> Self:
        days = [
            ScheduledDay(
                market=table.day.market,
                day=table.day.day,
                enrolled=bool(table.enrolled.any()),
                actions=table.actions.tolist(),
            )
            for table in tables
        ]
        periods = [
            ScheduledPeriod(
                market=day.market,
                day=day.day,
                starts_at=datetime.fromtimestamp(span.starts, UTC),
                ends_at=datetime.fromtimestamp(span.ends, UTC),
                arm=setup.arms[span.action],
                action=span.action,
                enrolled=span.drawn is not None,
            )
            for day, span in _distinct(tables)
        ]
        return cls(days=days, periods=periods)


def _distinct(tables: Iterable[Timetable]) -> list[tuple[Day, Span]]:
    """Each span once, though each day of a long period gives all of it unless it was cut."""
    found: list[tuple[Day, Span]] = []
    latest: dict[str, int] = {}
    for day, span in ((table.day, span) for table in tables for span in table.spans):
        if day.market in latest:
            first_day, before = found[latest[day.market]]
            if span == before:
                continue
            found[latest[day.market]] = first_day, before._replace(ends=span.starts)
        latest[day.market] = len(found)
        found.append((day, span))
    return found


def _by_name(setup: Setup, values: Sequence[float]) -> dict[str, float]:
    return dict(zip(setup.arms, values, strict=True))
