"""What an experiment measures, where, and by which clock. The draw and the analysis share it."""

import math
from collections import Counter
from datetime import time
from functools import cached_property
from operator import not_
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from dayflip.design.clock import Clock
from dayflip.design.events import Events, check_means, with_counts
from dayflip.errors import InvalidError, NotFoundError
from dayflip.fields import (
    MINUTES_A_DAY,
    ClockTime,
    Duration,
    Name,
    Period,
    Settings,
    Zone,
    minutes_of,
)
from dayflip.zones import zone_named

MAX_MARKETS = 1000
MAX_STATES = 8
MAX_COVARIATES = 32
MAX_METRICS = 16
MAX_ARMS = 6
MAX_CARRYOVER_DAYS = 14
MAX_EXTENSIONS = 20

Design = Literal["nmdp", "tmdp", "mdp"]
Direction = Literal["higher", "lower"]


def _country(code: str) -> str:
    # Imported here because it takes a tenth of a second, and most callers name no country.
    import holidays

    if code.upper() not in holidays.list_supported_countries():
        raise ValueError("unknown country; use an ISO 3166 code such as US or FR")
    return code.upper()


Country = Annotated[str, Field(max_length=3), AfterValidator(_country)]


class Market(Settings):
    id: Name
    timezone: Zone | None = None
    """The experiment's, unless given."""
    day_starts_at: ClockTime | None = None
    """The experiment's, unless given."""
    # Left out of replies unless given, since the client of 0.1 refuses a field that it lacks here.
    country: Country | None = Field(None, exclude_if=not_)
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


class Setup(Settings):
    """The settings that decide how days are drawn and analysed."""

    id: Name
    steps: int = Field(ge=1, le=MINUTES_A_DAY, strict=True)
    """Steps a day; 1 for daily totals."""
    timezone: Zone = "UTC"
    """The IANA zone in which a day starts and ends."""
    day_starts_at: ClockTime = "00:00"
    """Local time at which the day turns. A quiet hour makes carry-over cheap to allow for."""
    step_minutes: float | None = Field(None, ge=1, le=MINUTES_A_DAY)
    """The length of a step by the local clock; 1440 / `steps` unless given."""
    period: Period = "1d"
    """How long a market keeps one arm: a whole number of steps or of days, such as `2h` or `3d`.
    `auto` chooses it from `carryover` and the history, at the first draw."""
    carryover: Duration | None = None
    """The longest that an arm can still affect the market after a switch, such as `0` or `90m`.
    Required unless `period` is `1d`."""
    arms: list[Name] = Field(["control", "treatment"], min_length=2, max_length=MAX_ARMS)
    """The first is the baseline. An `action` is an index into them."""
    dropped: list[Name] = Field([], max_length=MAX_ARMS)
    """Arms that are no longer drawn or served. They keep their place in `arms`."""
    country: Country | None = None
    """An ISO 3166 code. Its public holidays become a covariate."""
    design: Design = "tmdp"
    """How each arm's spread is modelled: from the day's total (`nmdp`), step by step (`tmdp`), or
    with one model for all steps (`mdp`)."""
    reward: Name = "reward"
    """The column that drives allocation and the headline result."""
    per: Name | None = None
    """Makes the reward a ratio of totals: `trips` per `requests`."""
    direction: Direction = "higher"
    """Which way the reward is better."""
    state: list[Name] = Field([], max_length=MAX_STATES)
    """Columns that the policy may change, such as idle drivers."""
    covariates: list[Name] = Field([], max_length=MAX_COVARIATES)
    """Columns that the policy cannot change, such as rain."""
    burn_in: int = Field(4, ge=0, le=10_000, strict=True)
    """Each market's first `burn_in` assigned days for each arm are drawn with equal shares."""
    min_probability: float = Field(0.1, ge=0.01, le=0.5)
    """Each arm's floor; 0.5 turns adaptation off."""
    paired: bool = True
    """Draw whole days in blocks that hold each arm once, so that drift cancels."""
    washout: int = Field(0, ge=0, strict=True)
    """Leading steps of every day left out of the result, to let yesterday's policy wear off."""
    seed: int | None = Field(None, ge=-(2**63), lt=2**64, strict=True, exclude=True, repr=False)
    """Makes draws reproducible; secret and random unless given. No route returns it."""
    markets: list[Market] = Field(
        [Market(id="default")], min_length=1, max_length=MAX_MARKETS, fail_fast=True
    )
    default_market: Name | None = None
    """The market of a call that names none. Adding a second market after launch makes it the
    first, so that callers which never named a market go on working."""
    metrics: list[Metric] = Field([], max_length=MAX_METRICS)
    events: Events | None = None
    """How rows of orders become columns, such as `{"revenue": {"sum": "fare"}}`."""
    planned_days: int | None = Field(None, ge=4, le=10_000, strict=True)
    """The day, counted from the experiment's first, on which the verdict becomes final."""
    earlier_planned_days: list[Annotated[int, Field(ge=4)]] = Field([], max_length=MAX_EXTENSIONS)
    """Planned ends that were put off after results could be seen. An amendment adds to them."""
    min_effect: float | None = Field(None, gt=0, le=10)
    """The smallest effect of interest, as a share of control (0.02 is 2%)."""
    deadline_days: int = Field(7, ge=1, le=365, strict=True)
    """A day still unreported after this many days counts as missing until it arrives."""
    aa: bool = False
    """An A/A test: days are drawn and analysed as usual, but every day is told to run control."""

    @model_validator(mode="before")
    @classmethod
    def _means_are_ratios(cls, given: Any) -> Any:
        return with_counts(given) if isinstance(given, dict) and given.get("events") else given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        check_means(self.events or {}, self.ratios, [*self.state, *self.covariates])
        if self.washout >= self.steps:
            raise InvalidError(f"`washout` must be less than `steps` ({self.steps})", "washout")
        if self.steps * (self.step_minutes or 0) > MINUTES_A_DAY + 1e-6:
            raise InvalidError(
                "`steps` × `step_minutes` must not exceed the 1440 minutes of a day", "step_minutes"
            )
        if self.carryover_minutes is None and not self.switches_daily:
            raise InvalidError(
                "state the longest that an arm can affect the market after a switch (such as 0"
                " or 1h); it is required unless `period` is 1d",
                "carryover",
            )
        if (self.carryover_minutes or 0) > MAX_CARRYOVER_DAYS * MINUTES_A_DAY:
            raise InvalidError(f"it must be at most {MAX_CARRYOVER_DAYS}d", "carryover")
        if not set(self.dropped) < set(self.arms[1:]):
            raise ValueError("dropped must name arms, and leave the baseline and one other")
        if self.default_market not in (None, *(market.id for market in self.markets)):
            raise InvalidError("it must be the id of one of the `markets`", "default_market")
        outcomes = [self.reward, *(metric.top for metric in self.metrics)]
        for place, names in {
            "arms": self.arms,
            "dropped": self.dropped,
            "reward and per": [self.reward, self.per or ""],
            "markets": [market.id for market in self.markets],
            "metrics": [metric.id for metric in self.metrics],
            "reward, state and covariates": [self.reward, *self.state, *self.covariates],
            "covariates and the columns of metrics": [*self.covariates, *set(outcomes)],
        }.items():
            for name, count in Counter(names).items():
                if count > 1:
                    first = place.replace(",", " ").split()[0]
                    raise InvalidError(f"{name!r} appears twice in {place}; keep one", first)
        return self

    @property
    def ratios(self) -> list[tuple[str, str | None]]:
        """The top and any bottom of the reward and of each metric."""
        return [(self.reward, self.per), *((one.top, one.per) for one in self.metrics)]

    @property
    def step_length(self) -> float:
        """In minutes."""
        return self.step_minutes or MINUTES_A_DAY / self.steps

    @property
    def switches_daily(self) -> bool:
        return self.period != "auto" and minutes_of(self.period) == MINUTES_A_DAY

    @property
    def carryover_minutes(self) -> float | None:
        """As stated by `carryover`, or else by `washout`. None if neither states it."""
        if self.carryover is not None:
            return minutes_of(self.carryover)
        return self.washout * self.step_length or None

    @property
    def carryover_steps(self) -> int:
        """The steps after a switch that the last arm can still reach; 0 if that is not stated."""
        return math.ceil(round((self.carryover_minutes or 0) / self.step_length, 6))

    @cached_property
    def columns(self) -> dict[str, int]:
        """Each column's row in a trajectory: the reward, state, covariates, then the rest."""
        further = [
            self.per,
            *(name for metric in self.metrics for name in (metric.top, metric.per)),
        ]
        names = dict.fromkeys([self.reward, *self.state, *self.covariates, *filter(None, further)])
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
                zone_named(market.timezone or self.timezone),
                time.fromisoformat(market.day_starts_at or self.day_starts_at),
                self.steps,
                self.step_length,
            )
            for market in self.markets
        }

    def country_of(self, market: int) -> str | None:
        """By the market's index."""
        return self.markets[market].country or self.country

    @cached_property
    def live_actions(self) -> list[int]:
        """Those of the arms that have not been dropped."""
        return [action for action, arm in enumerate(self.arms) if arm not in self.dropped]

    def action_of(self, arm: str, field: str = "arm") -> int:
        if arm not in self.arms:
            known = ", ".join(map(repr, self.arms))
            raise InvalidError(f"There is no arm {arm!r}; the experiment has {known}.", field)
        return self.arms.index(arm)

    def market_index(self, market: str) -> int:
        return list(self.clocks).index(self.market_id(market))

    def market_id(self, market: str | None) -> str:
        """The market that a caller means; it may be left out if there is one, or a default."""
        if market in self.clocks:
            return market
        if market is None and (self.default_market or len(self.markets) == 1):
            return self.default_market or self.markets[0].id
        known = ", ".join(repr(one.id) for one in self.markets[:10])
        known += ", …" * (len(self.markets) > 10)
        if market is None:
            raise InvalidError(f"Name one of this experiment's markets: {known}.", "market")
        raise NotFoundError(f"There is no market {market!r}; the experiment has {known}.", "market")
