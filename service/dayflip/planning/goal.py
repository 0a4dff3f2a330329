"""What a plan is asked for, and what it answers."""

from collections.abc import Iterable
from datetime import date
from numbers import Integral
from typing import Any

from pydantic import Field, field_validator

from dayflip.design.setup import MAX_ARMS, Country
from dayflip.fields import Duration, Period, Record, Settings, Share
from dayflip.tables.layout import HistoryOptions, Reading


def _with_commas(value: object) -> object:
    """A list, or pandas' `frame.columns`, as a command line would give it."""
    if isinstance(value, Iterable) and not isinstance(value, str):
        return ",".join(map(str, value)) or "none"
    return value


class Goal(Settings):
    lift: Share = Field(0.05, gt=-1, le=10, description="The effect to find, such as 3% or 0.03.")
    power: Share = Field(0.8, ge=0.5, le=0.95, description="The wanted chance of finding it.")
    level: Share = Field(0.95, ge=0.8, le=0.999, description="The confidence level.")
    carryover: Duration | None = Field(
        None,
        description="The longest that an arm can affect the market after a switch, such as 0 or"
        " 1h. Unless it is stated, the plan is for whole days and allows for a day of it.",
    )
    period: Period | None = Field(
        None, description="How long to keep one arm, such as 2h. By default, the best period."
    )
    arms: str = Field(
        "2", description=f"How many arms, from 2 to {MAX_ARMS}, or their names separated by commas."
    )
    country: Country | None = Field(None, description="An ISO code, for its public holidays.")
    history_days: int = Field(
        56, ge=0, le=365, description="Days of history that the experiment will start with."
    )
    runs: int | None = Field(
        None, ge=10, le=2000, description="Replays of each duration; by default 40 to 200."
    )
    seed: int = Field(0, ge=0, lt=2**32, description="Fixes the replays' draws.")

    @field_validator("lift")
    @classmethod
    def _some(cls, lift: float) -> float:
        if lift == 0:
            raise ValueError("no test finds a lift of zero")
        return lift

    @field_validator("arms", mode="before")
    @classmethod
    def _text(cls, value: object) -> object:
        """Python callers may give a number or a list."""
        return str(value) if isinstance(value, Integral) else _with_commas(value)

    @field_validator("arms")
    @classmethod
    def _few(cls, arms: str) -> str:
        count = int(arms) if arms.isdecimal() else arms.count(",") + 1
        if not 2 <= count <= MAX_ARMS:
            raise ValueError(f"give from 2 to {MAX_ARMS} arms")
        return arms

    @property
    def arm_names(self) -> list[str]:
        """
        >>> Goal(arms=3).arm_names
        ['control', 'treatment-1', 'treatment-2']
        """
        if not self.arms.isdecimal():
            return [name.strip() for name in self.arms.split(",")]
        numbered = [f"treatment-{number}" for number in range(1, int(self.arms))]
        return ["control", *(numbered if len(numbered) > 1 else ["treatment"])]


class Length(Record):
    """What a test of so many days can find."""

    days: int
    detectable: float | None
    """The smallest lift found with the wanted power; null if too many replays gave no result."""
    power: float
    """For the lift asked about."""
    plain_detectable: float | None
    plain_power: float


class Alternative(Record):
    """What the same goal would take with another period or carry-over."""

    carryover: str | None
    """Null if it is not stated."""
    period: str
    days_needed: int | None
    """Null if it is over ten years."""
    error: float | None
    """Its standard error, as a multiple of the planned test's over the same number of days."""


class Plan(Record):
    """`plain` takes the arms in turn by day, and compares them by a paired t test."""

    sentence: str
    lift: float
    power: float
    level: float
    arms: int
    period: str
    """The one asked for, or else the one recommended. The days below are for this period."""
    carryover: str | None
    days_needed: int | None
    """Null if it is over ten years."""
    plain_days_needed: int | None
    days_saved: int | None
    durations: list[Length]
    """Those replayed. Past the last, the detectable lift is taken to fall as 1/√days."""
    periods: list[Alternative]
    """At the stated carry-over, shortest first."""
    carryovers: list[Alternative]
    """From unstated or zero upward. The others have the period that `auto` would take."""
    settings: dict[str, Any]
    """With an `id`, these create the planned experiment."""
    first: date
    last: date
    """The first and last date that a replay used, as history or in its test."""
    days_used: int
    """The dates between those that had enough data to count."""
    days_in_file: int
    history_days: int
    runs: int

    def __str__(self) -> str:
        return self.sentence


class PlanOptions(HistoryOptions, Goal):
    """A goal, and how to read the history."""

    @field_validator("covariates", "safe_covariates", mode="before")
    @classmethod
    def _joined(cls, names: object) -> object:
        """Python callers may give a list."""
        return _with_commas(names)


class PlanReply(Plan):
    reading: Reading
