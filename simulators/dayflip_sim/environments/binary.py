"""Example 5.1 of Li et al.: a binary state, and a treatment that widens the reward's spread."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dayflip_sim.environments.base import Day, Environment, Floats, Ints, Trajectory, Truth


@dataclass(frozen=True)
class Binary(Environment):
    """R = 10 + 2A + 0.25·O·A·(0.04 + 0.02·O) + (1 + δA)ξ, with ξ standard normal.

    The first state O is a fair coin. The next is 1 with probability `p_s` after treatment and
    1 − `p_s` after control.

    >>> Binary().truth().effect
    2.0075
    """

    steps: int = 10
    delta: float = 3.0
    p_s: float = 0.5

    def settings(self) -> dict[str, Any]:
        return {"steps": self.steps, "state": ["o"]}

    def days(self, rng: np.random.Generator) -> Iterator[Day]:
        while True:
            coins, noise = rng.random(self.steps), rng.standard_normal(self.steps)
            yield Day(self.steps, {"o": float(coins[0] < 0.5)}, partial(self._play, coins, noise))

    def _play(self, coins: Floats, noise: Floats, arms: Ints) -> Trajectory:
        chance = np.append(0.5, np.where(arms[:-1], self.p_s, 1 - self.p_s))
        state = (coins < chance).astype(float)
        mean = 10 + 2 * arms + 0.25 * state * arms * (0.04 + 0.02 * state)
        return {"reward": mean + (1 + self.delta * arms) * noise, "o": state}

    def truth(self) -> Truth:
        return Truth(2 + 0.015 * (0.5 + (self.steps - 1) * self.p_s) / self.steps)

    def bound(self, days: int) -> float:
        # The state adds under 0.0001 to a step's variance, which is left out.
        return (2 + self.delta) ** 2 / (days * self.steps)
