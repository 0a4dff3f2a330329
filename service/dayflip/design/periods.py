"""How often the arm changes, and the draw of the periods within one day."""

import math
from datetime import date, timedelta
from typing import NamedTuple

import numpy as np

from dayflip.design.setup import Setup
from dayflip.errors import InvalidError
from dayflip.fields import MINUTES_A_DAY, duration_of, minutes_of
from dayflip.stats.arrays import Floats, Ints

MAX_PERIOD_DAYS = 28
MAX_CARRIED_PERIODS = 24
"""The most periods within a day that a carry-over may span."""
CHAIN = 48
"""The arm is drawn afresh at the day's start and after this many periods, which bounds the size of
the equations that the analysis solves."""
STAY, STAY_WITH_CARRYOVER, STAY_BY_CHANCE = 0.2, 0.7, 1.0
"""How often a boundary keeps the arm, as a share of what chance alone would give. Switching cancels
slow noise, but only runs of one arm show what that arm does when it lasts."""


class Rhythm(NamedTuple):
    """A period in steps, with its chance of repeating an arm. It is fixed at the first draw."""

    steps: int
    """In one period. A period of whole days has a multiple of the day's steps."""
    day_steps: int
    stay: float = 1.0

    @property
    def days(self) -> int:
        """In one period; 0 unless a period is whole days."""
        return 0 if self.steps % self.day_steps else self.steps // self.day_steps

    @property
    def straddles(self) -> bool:
        """Longer than a day but not whole days, as 36h is, so periods run on across the days."""
        return self.steps > self.day_steps and not self.days

    @property
    def part(self) -> int:
        """The steps for which a day's draw has one action. A straddling period has several."""
        return math.gcd(self.steps, self.day_steps) if self.straddles else self.steps

    @property
    def periods_a_day(self) -> int:
        """The actions in a day's draw. The last lasts less if it does not divide the day."""
        return math.ceil(self.day_steps / self.part)

    def by_step(self, actions: tuple[int, ...]) -> Ints:
        """The actions of a day's draw, at each step of an ordinary day."""
        return np.array(actions)[np.arange(self.day_steps) // self.part]

    def numbers(self, elapsed: Ints | int) -> Ints:
        """(..., steps): the period of each step of the days that are `elapsed` after the anchor."""
        day, step = np.asarray(elapsed)[..., None], np.arange(self.day_steps)
        if self.steps < self.day_steps:
            return np.asarray(day * self.periods_a_day + step // self.steps)
        return np.asarray((day * self.day_steps + step) // self.steps)

    def start(self, number: int, anchor: date) -> tuple[date, int]:
        """The day and step at which a period of a day or more starts."""
        days, step = divmod(number * self.steps, self.day_steps)
        return anchor + timedelta(days), step

    def correlation(self, arms: int) -> float:
        """Between the arms of neighbouring periods within a day."""
        return (self.stay - 1) / (arms - 1)

    def duration(self, setup: Setup) -> str:
        return duration_of(self.days * MINUTES_A_DAY or self.steps * setup.step_length)


def rhythm_of(setup: Setup, period: str | None = None) -> Rhythm:
    """The rhythm for `period`, which is the setup's unless given, and is not `auto`.

    >>> rhythm_of(Setup(id="pricing", steps=24, period="2h", carryover="0")).periods_a_day
    12
    """
    minutes = minutes_of(period or setup.period)
    days, steps = minutes / MINUTES_A_DAY, minutes / setup.step_length
    if days.is_integer() and 1 <= days <= MAX_PERIOD_DAYS:
        return Rhythm(int(days) * setup.steps, setup.steps)
    # Steps that cover only part of the day cannot be counted on into the next.
    all_day = math.isclose(setup.steps * setup.step_length, MINUTES_A_DAY)
    most = setup.steps * (MAX_PERIOD_DAYS if all_day else 1)
    if abs(steps - round(steps)) > 1e-3 or not 1 <= round(steps) <= most:
        raise InvalidError(
            f"it must be a multiple of {duration_of(setup.step_length)}, the time between values"
            f"{'' if all_day else ', within one day'}, or whole days up to {MAX_PERIOD_DAYS}d",
            "period",
        )
    if round(steps) > setup.steps:
        return Rhythm(round(steps), setup.steps)
    check_carryover(setup, round(steps))
    stay = STAY_WITH_CARRYOVER if setup.carryover_minutes else STAY
    return Rhythm(round(steps), setup.steps, stay)


def check_carryover(setup: Setup, period_steps: int) -> None:
    """Refuse a carry-over too long for periods within the day to tell the arms apart."""
    if period_steps < setup.steps and setup.carryover_steps > MAX_CARRIED_PERIODS * period_steps:
        raise InvalidError(
            f"the carry-over may span at most {MAX_CARRIED_PERIODS} periods of"
            f" {duration_of(period_steps * setup.step_length)}; a longer one needs longer periods",
            "carryover",
        )


def switching(uniforms: Floats, arms: int, stay: float) -> Ints:
    """The arms of a day's periods, from one uniform for each along the last axis.

    Every period has each arm with probability 1 / `arms`, whatever came before the day.

    >>> switching(np.array([0.7, 0.5, 0.05, 0.5]), arms=2, stay=0.2).tolist()
    [1, 0, 0, 1]
    """
    kept = stay / arms
    moves = np.where(uniforms < kept, 0, 1 + (uniforms - kept) / (1 - kept) * (arms - 1))
    moves[..., ::CHAIN] = uniforms[..., ::CHAIN] * arms
    return np.asarray(moves.astype(np.int64).cumsum(-1) % arms)


def trial_actions(
    rhythm: Rhythm, arms: int, markets: int, days: int, rng: np.random.Generator
) -> Ints:
    """(markets, days, periods a day) actions, by the law of `design.draws`, but from `rng`."""
    if rhythm.straddles:
        numbers = rhythm.numbers(np.arange(days))[:, :: rhythm.part]
        return rng.integers(arms, size=(markets, days))[:, numbers]
    if not rhythm.days:
        return switching(rng.random((markets, days, rhythm.periods_a_day)), arms, rhythm.stay)
    blocks = rng.random((markets, -(-days // (arms * rhythm.days)), arms)).argsort()
    return blocks.reshape(markets, -1).repeat(rhythm.days, 1)[:, :days, None]
