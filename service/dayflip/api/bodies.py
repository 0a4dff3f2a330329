"""What requests may hold."""

from datetime import UTC, date, datetime
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, create_model

from dayflip.design.setup import MAX_MARKETS
from dayflip.experiments.config import Config
from dayflip.experiments.observing import Report
from dayflip.fields import FIRST_DAY, LAST_DAY, MINUTES_A_DAY, Date, Name, Settings

MAX_COLUMNS = 128
MAX_DAYS = 20_000
SMALL_BODY = 16 * 1024
"""Bytes in a request that never waits for larger ones."""
DAYS_BODY = 8 * 2**20
"""Bytes in a request that carries trajectories."""


def _iso_date(value: Any) -> date:
    # Left to itself, pydantic reads a number as a timestamp.
    try:
        return date.fromisoformat(value)
    except (TypeError, ValueError):
        raise ValueError("a day is a date such as 2027-01-04") from None


def _iso_instant(value: Any) -> datetime:
    try:
        instant = datetime.fromisoformat(value)
    except (TypeError, ValueError):
        raise ValueError("an instant is a date and time such as 2027-01-04T13:05:00Z") from None
    if instant.tzinfo is None:
        raise ValueError("an instant needs its zone: end it with Z, or an offset such as -05:00")
    if not FIRST_DAY < instant.date() < LAST_DAY:
        raise ValueError(f"an instant must lie between {FIRST_DAY} and {LAST_DAY}")
    return instant.astimezone(UTC)


def _said(reason: str) -> str:
    if not reason.strip() or "\0" in reason:
        raise ValueError("give the reason in words")
    return reason


DayName = Annotated[Date, BeforeValidator(_iso_date)]
Instant = Annotated[datetime, BeforeValidator(_iso_instant)]
Reason = Annotated[str, Field(min_length=1, max_length=500), AfterValidator(_said)]
Switch = Annotated[bool, Field(strict=True)]
Value = Annotated[float, Field(strict=True)] | None
# The day on which clocks go back is up to two hours longer.
Column = Annotated[list[Value], Field(max_length=MINUTES_A_DAY + 120, fail_fast=True)]
Trajectory = Annotated[dict[str, Column], Field(max_length=MAX_COLUMNS, fail_fast=True)]
State = Annotated[dict[str, Value], Field(max_length=MAX_COLUMNS, fail_fast=True)]
Level = Annotated[float, Field(ge=0.5, le=0.9999)]
Version = Annotated[int, Field(ge=0)]

_DAY = {"day": "2027-01-04"}
_TRAJECTORY = {"trajectory": {"reward": [10.2, 11.0], "drivers": [50, 43], "rain": [0, None]}}


def _example(**body: Any) -> ConfigDict:
    return ConfigDict(json_schema_extra={"examples": [body]})


class AssignBody(Settings):
    model_config = _example(experiment="pricing", **_DAY, state={"drivers": 50})

    experiment: Name
    market: Name | None = None
    """May be left out if the experiment has only one."""
    at: Instant | None = None
    """Now, unless this or `day` is given."""
    day: DayName | None = None
    """Instead of `at`, if periods are whole days."""
    state: State | None = None
    """The day's first state. `nmdp` needs it; only the day's first call is heeded."""


class AssignAllBody(Settings):
    model_config = _example(**_DAY, states={"default": {"drivers": 50}})

    at: Instant | None = None
    """Now, unless this or `day` is given."""
    day: DayName | None = None
    """Instead of `at`, if periods are whole days."""
    states: dict[Name, State] = Field({}, max_length=MAX_MARKETS, fail_fast=True)
    """First states, by market."""


class ScheduleBody(Settings):
    model_config = _example(**{"from": "2027-01-04", "to": "2027-01-10"})

    first: DayName = Field(alias="from")
    last: DayName = Field(alias="to")
    """Both dates are included."""
    market: Name | None = None
    """One market; all of them unless given."""


class DayBody(Settings):
    market: Name | None = None
    day: DayName
    trajectory: Trajectory
    """One value a step for each column, with null for a missing step."""
    arm: Name | None = None
    """The arm that really ran."""

    def report(self, market: str | None = None) -> Report:
        return Report(self.day, self.trajectory, self.market or market, self.arm)


class ObserveBody(DayBody):
    model_config = _example(experiment="pricing", **_DAY, **_TRAJECTORY)

    experiment: Name
    revise: Switch = False
    """Replace a stored day's values. The old ones stay on record."""


class DaysBody(Settings):
    """Stored all together, or not at all."""

    model_config = _example(days=[{"day": "2026-11-02", **_TRAJECTORY}])

    days: list[DayBody] = Field(min_length=1, max_length=MAX_DAYS, fail_fast=True)
    market: Name | None = None
    """For the days that name none."""
    revise: Switch = False
    dry_run: Switch = False
    """Check the days and count them, but store nothing."""


class StopBody(Settings):
    model_config = _example(immediate=False, reason="The planned end.")

    immediate: Switch = False
    """End now, instead of at each market's next boundary between periods."""
    reason: Reason | None = None
    serve: Name | None = None
    """The arm to answer from then on. Stop again with the baseline to turn it back at once."""


def _any_settings(name: str) -> type[Settings]:
    """A model with each of an experiment's settings, any of which may be left out."""
    fields: dict[str, Any] = {
        name: (
            Annotated[field.annotation, *field.metadata, Field(description=field.description)],
            Field(default_factory=lambda: None),
        )
        for name, field in Config.model_fields.items()
    }
    return create_model(name, __base__=Settings, **fields)


class _Changes(_any_settings("AnySettings")):  # type: ignore[misc]
    def changes(self) -> dict[str, Any]:
        """The settings that were sent."""
        return {
            name: getattr(self, name) for name in self.model_fields_set & set(Config.model_fields)
        }


class AmendBody(_Changes):
    """The settings to replace. A list, such as `metrics`, is sent whole."""

    model_config = _example(carryover="1h", reason="Trips take up to an hour.")

    reason: Reason


class CopyBody(_Changes):
    """The copy's `id`, and any settings in which it differs."""

    model_config = _example(id="pricing-2", period="2d")

    id: Name
    history: Switch = True
    """Copy the days of history too."""


class ExclusionBody(Settings):
    model_config = _example(reason="Payments were down from noon.")

    market: Name | None = None
    reason: Reason


class ViewQuery(Settings):
    market: Name | None = None
    """One market; all of them unless given."""
    min_version: Version = 0
    """Never answer from an older version than this."""


class LevelQuery(ViewQuery):
    level: Level = 0.95
    """The confidence level of the intervals."""


class LedgerQuery(ViewQuery):
    offset: int = Field(0, ge=0, le=10**9)
    limit: int = Field(500, ge=1, le=500)


class AteQuery(LevelQuery):
    experiment: Name = Field(examples=["pricing"])
