"""Example 5.1 of Li et al.: a binary state, and a treatment that widens the reward's spread."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from pydantic import Field
from pydantic.dataclasses import dataclass

from dayflip.stats.arrays import Floats
from dayflip_sim.environments.base import Day, Delta, Environment, Policy, Steps, Trajectory, Truth


@dataclass(frozen=True)
class Binary(Environment):
    """R = 10 + 2A + 0.25·O·A·(0.04 + 0.02·O) + (1 + δA)ξ, with ξ standard normal.

    The first state O is a fair coin. The next is 1 with probability `p_s` after treatment and
    1 − `p_s` after control.

    >>> Binary().truth().effect
    2.0075
    """

    steps: Steps = 10
    delta: Delta = 3.0
    p_s: float = Field(default=0.5, ge=0, le=1, description="Chance of state 1 after treatment.")

    def settings(self) -> dict[str, Any]:
        return {"steps": self.steps, "state": ["o"]}

    def days(self, rng: np.random.Generator) -> Iterator[Day]:
        while True:
            coins, noise = rng.random(self.steps), rng.standard_normal(self.steps)
            yield Day(self.steps, {"o": float(coins[0] < 0.5)}, partial(self._play, coins, noise))

    def _play(self, coins: Floats, noise: Floats, policy: Policy) -> Trajectory:
        chance, states, rewards = 0.5, [], []
        for step, (coin, shock) in enumerate(zip(coins.tolist(), noise.tolist(), strict=True)):
            state = float(coin < chance)
            arm = policy(step, [state])
            mean = 10 + 2 * arm + 0.25 * state * arm * (0.04 + 0.02 * state)
            states.append(state)
            rewards.append(mean + (1 + self.delta * arm) * shock)
            chance = self.p_s if arm else 1 - self.p_s
        return {"reward": np.array(rewards), "o": np.array(states)}

    def truth(self) -> Truth:
        return Truth(2 + 0.015 * (0.5 + (self.steps - 1) * self.p_s) / self.steps)

    def bound(self, days: int) -> float:
        # The state adds under 0.0001 to a step's variance, which is left out.
        return (2 + self.delta) ** 2 / (days * self.steps)
