"""What an experiment is, as its creator states it."""

import re
import unicodedata
from collections import Counter
from datetime import date, time
from functools import cache, cached_property
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from dayflip.errors import InvalidError, NotFoundError
from dayflip.experiments.clock import Clock
from dayflip.stats.values import Design

MINUTES_A_DAY = 1440
MAX_MARKETS = 1000
MAX_STATES = 8
MAX_COVARIATES = 32
MAX_METRICS = 16
MAX_FIELDS = 128
CLOCK_TIME = r"^([01][0-9]|2[0-3]):[0-5][0-9]$"
FIRST_DAY, LAST_DAY = date(1970, 1, 1), date(2199, 12, 31)

_zones = cache(available_timezones)


def _plain(name: str) -> str:
    if any(unicodedata.category(letter) in ("Cc", "Cs") for letter in name):
        raise ValueError("a name cannot hold control characters")
    if name != name.strip() or name in (".", ".."):
        raise ValueError("a name cannot start or end with a space, or be '.' or '..'")
    return name


def _zone(name: str) -> str:
    if name not in _zones() or name == "localtime":
        raise ValueError("unknown time zone; use an IANA name such as America/New_York")
    return name


def _clock_time(text: str) -> str:
    if not re.fullmatch(CLOCK_TIME, text):
        raise ValueError("write a time of day from 00:00 to 23:59, such as 04:00")
    return text


Name = Annotated[str, Field(min_length=1, max_length=100), AfterValidator(_plain)]
Zone = Annotated[str, Field(max_length=64), AfterValidator(_zone)]
ClockTime = Annotated[
    str, Field(json_schema_extra={"pattern": CLOCK_TIME}), AfterValidator(_clock_time)
]
Date = Annotated[date, Field(ge=FIRST_DAY, le=LAST_DAY)]
Direction = Literal["higher", "lower"]
Arm = Literal["control", "treatment"]
ARMS: tuple[Arm, Arm] = ("control", "treatment")
"""In the order of their actions, 0 and 1."""


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

    @model_validator(mode="before")
    @classmethod
    def _few_fields(cls, given: Any) -> Any:
        # Each unknown field would get an error of its own, at a kilobyte apiece.
        if isinstance(given, dict) and len(given) > MAX_FIELDS:
            raise ValueError(f"the only fields are {', '.join(cls.model_fields)}")
        return given


class Market(Settings):
    id: Name
    timezone: Zone | None = None
    """The experiment's, unless given."""
    day_starts_at: ClockTime | None = None
    """The experiment's, unless given."""


class Metric(Settings):
    """The mean of a column, or a ratio of two, reported beside the reward."""

    id: Name
    column: Name | None = None
    """The column to average, or the top of the ratio; `id` unless given."""
    per: Name | None = None
    """The bottom of the ratio: `trips` per `requests`."""
    direction: Direction = "higher"
    """Which way is better."""
    margin: float | None = Field(None, gt=0, le=10)
    """Makes this a guardrail: the largest harm to accept, as a share of control (0.02 is 2%)."""

    @property
    def top(self) -> str:
        return self.column or self.id


class Config(Settings):
    """An experiment's settings, fixed once it is created."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {"id": "pricing", "steps": 2, "state": ["drivers"], "covariates": ["rain"]}
            ]
        }
    )

    id: Name
    steps: int = Field(ge=1, le=MINUTES_A_DAY, strict=True)
    """Steps a day; 1 for daily totals."""
    timezone: Zone = "UTC"
    """The IANA zone in which a day starts and ends."""
    day_starts_at: ClockTime = "00:00"
    """Local time at which the day turns. Choose a quiet hour: whatever a day's policy carries
    into the next day biases the result."""
    step_minutes: float | None = Field(None, ge=1, le=MINUTES_A_DAY)
    """The length of a step by the local clock; 1440 / `steps` unless given."""
    design: Design = "tmdp"
    """How each arm's spread is modelled: from the day's total (`nmdp`), step by step (`tmdp`), or
    with one model for all steps (`mdp`)."""
    reward: Name = "reward"
    """The column that drives allocation and the headline result."""
    direction: Direction = "higher"
    """Which way the reward is better."""
    state: list[Name] = Field([], max_length=MAX_STATES)
    """Columns that the policy may change, such as idle drivers."""
    covariates: list[Name] = Field([], max_length=MAX_COVARIATES)
    """Columns that the policy cannot change, such as rain."""
    burn_in: int = Field(4, ge=0, le=10_000, strict=True)
    """The first 2 × `burn_in` assigned days of each market have probability 1/2."""
    min_probability: float = Field(0.1, ge=0.01, le=0.5)
    """Each arm's floor; 0.5 turns adaptation off."""
    paired: bool = True
    """Draw days two at a time, so that drift cancels. If a policy adds τ today and γ tomorrow,
    pairs estimate τ − γ/2 and single days τ, where the truth is τ + γ."""
    washout: int = Field(0, ge=0, strict=True)
    """Leading steps of every day left out of the result, to let yesterday's policy wear off."""
    seed: int | None = Field(None, ge=-(2**63), lt=2**64, strict=True, exclude=True, repr=False)
    """Makes draws reproducible; secret and random unless given. No route returns it."""
    markets: list[Market] = Field(
        [Market(id="default")], min_length=1, max_length=MAX_MARKETS, fail_fast=True
    )
    metrics: list[Metric] = Field([], max_length=MAX_METRICS)
    planned_days: int | None = Field(None, ge=4, le=10_000, strict=True)
    """The day, counted from the experiment's first, on which the verdict becomes final."""
    min_effect: float | None = Field(None, gt=0, le=10)
    """The smallest effect of interest, as a share of control (0.02 is 2%)."""
    deadline_days: int = Field(7, ge=1, le=365, strict=True)
    """A day still unreported after this many days counts as missing until it arrives."""
    aa: bool = False
    """An A/A test: days are drawn and analysed as usual, but every day is told to run control."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.washout >= self.steps:
            raise ValueError(f"washout must be less than steps ({self.steps})")
        if self.steps * (self.step_minutes or 0) > MINUTES_A_DAY + 1e-6:
            raise ValueError("steps × step_minutes must not exceed the 1440 minutes of a day")
        outcomes = [self.reward, *(metric.top for metric in self.metrics)]
        for place, names in {
            "markets": [market.id for market in self.markets],
            "metrics": [metric.id for metric in self.metrics],
            "reward, state and covariates": [self.reward, *self.state, *self.covariates],
            "covariates and the columns of metrics": [*self.covariates, *set(outcomes)],
        }.items():
            for name, count in Counter(names).items():
                if count > 1:
                    raise ValueError(f"{name!r} appears twice in {place}; keep one")
        return self

    @cached_property
    def columns(self) -> dict[str, int]:
        """Each column's row in a trajectory: the reward, state, covariates, then the metrics'."""
        further = [name for metric in self.metrics for name in (metric.top, metric.per) if name]
        names = dict.fromkeys([self.reward, *self.state, *self.covariates, *further])
        return {name: row for row, name in enumerate(names)}

    @property
    def state_rows(self) -> slice:
        return slice(1, 1 + len(self.state))

    @property
    def covariate_rows(self) -> slice:
        return slice(1 + len(self.state), 1 + len(self.state) + len(self.covariates))

    @cached_property
    def clocks(self) -> dict[str, Clock]:
        """Each market's clock, in the order of `markets`."""
        return {
            market.id: Clock(
                ZoneInfo(market.timezone or self.timezone),
                time.fromisoformat(market.day_starts_at or self.day_starts_at),
                self.steps,
                self.step_minutes or MINUTES_A_DAY / self.steps,
            )
            for market in self.markets
        }

    def market_index(self, market: str) -> int:
        return list(self.clocks).index(self.market_id(market))

    def market_id(self, market: str | None) -> str:
        """The market that a caller means; it may be left out when there is only one."""
        if market in self.clocks:
            return market
        if market is None and len(self.markets) == 1:
            return self.markets[0].id
        known = ", ".join(repr(one.id) for one in self.markets[:10])
        known += ", …" * (len(self.markets) > 10)
        if market is None:
            raise InvalidError(f"Name one of this experiment's markets: {known}.", "market")
        raise NotFoundError(f"There is no market {market!r}; the experiment has {known}.", "market")
