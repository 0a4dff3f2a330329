"""An hourly market in which a policy takes time to act, and lingers after a switch."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from pydantic import Field
from pydantic.dataclasses import dataclass

from dayflip.stats.arrays import Floats
from dayflip_sim.environments.base import Day, Environment, Policy, Trajectory, Truth

HOURS, QUIETEST = 24, 4
# Averages 100, from 5 at the quietest hour to 195 twelve hours later.
DEMAND: Floats = 100 - 95 * np.cos(2 * np.pi * (np.arange(HOURS) - QUIETEST) / HOURS)
STEP_SD = 0.05


@dataclass(frozen=True)
class CarryOver(Environment):
    """An hour's reward is its demand × (1 + `lift` × uptake) × noise.

    Uptake closes half its gap to the running action every `half_life` hours, across the turn of
    the day too, as when drivers take a while to notice a bonus. The truth is the effect of never
    switching, on the steps that `washout` keeps.
    """

    lift: float = Field(
        default=0.1, ge=-1, le=10, description="The full effect, as a share of control."
    )
    half_life: float = Field(default=2.0, gt=0, le=1e4, description="Hours for half of it to fade.")
    turns_at: int = Field(default=0, ge=0, lt=HOURS, description="The hour at which the day turns.")
    washout: int = Field(
        default=0, ge=0, lt=HOURS, description="Leading hours left out of the result."
    )
    day_sd: float = Field(
        default=0.02, ge=0, le=0.3, description="The noise that a day's hours share, as a share."
    )

    def settings(self) -> dict[str, Any]:
        return {"steps": HOURS, "day_starts_at": f"{self.turns_at:02}:00", "washout": self.washout}

    @property
    def demand(self) -> Floats:
        return np.roll(DEMAND, -self.turns_at)

    def days(self, rng: np.random.Generator) -> Iterator[Day]:
        kept, uptake = 0.5 ** (1 / self.half_life), 0.0

        def play(noise: Floats, level: float, policy: Policy) -> Trajectory:
            nonlocal uptake
            levels = np.empty(HOURS)
            for step in range(HOURS):
                arm = policy(step, ())
                levels[step] = uptake = level = arm + kept * (level - arm)
            return {"reward": self.demand * (1 + self.lift * levels) * noise}

        while True:
            noise = rng.normal(1, self.day_sd) * rng.normal(1, STEP_SD, HOURS)
            yield Day(HOURS, {}, partial(play, noise, uptake))

    def truth(self) -> Truth:
        return Truth(self.lift * float(self.demand[self.washout :].mean()))
