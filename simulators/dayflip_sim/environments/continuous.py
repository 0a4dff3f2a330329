"""A stand-in for Example 5.2 of Li et al., with its knobs but equations of our own."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from pydantic import Field
from pydantic.dataclasses import dataclass

from dayflip.stats.arrays import Floats
from dayflip_sim.environments.base import Day, Delta, Environment, Policy, Steps, Trajectory, Truth

COLUMNS = ["o1", "o2", "o3"]
TRANSITION = np.array([[0.5, 0.1, 0.0], [0.0, 0.4, 0.1], [0.1, 0.0, 0.3]])
PUSH = np.array([0.3, 0.2, -0.1])
PAYOFF = np.array([0.3, 0.2, 0.2])


@dataclass(frozen=True)
class Continuous(Environment):
    """O′ = ΦO + bA + (1 + δₛA)ε and R = 10 + 2A + w·O + (1 + δA)ξ.

    The first state, ε and ξ are standard normal; Φ, b and w are TRANSITION, PUSH and PAYOFF.
    """

    steps: Steps = 10
    delta: Delta = 3.0
    delta_s: float = Field(
        default=0.0, ge=0, le=1e6, description="Treatment's state SD is 1 + delta-s."
    )

    def settings(self) -> dict[str, Any]:
        return {"steps": self.steps, "state": COLUMNS}

    def days(self, rng: np.random.Generator) -> Iterator[Day]:
        while True:
            shocks, noise = rng.standard_normal((self.steps, 3)), rng.standard_normal(self.steps)
            first = dict(zip(COLUMNS, shocks[0].tolist(), strict=True))
            yield Day(self.steps, first, partial(self._play, shocks, noise))

    def _play(self, shocks: Floats, noise: Floats, policy: Policy) -> Trajectory:
        state, arms = shocks.copy(), np.empty(self.steps)
        pushed = PUSH + (1 + self.delta_s) * shocks
        for step in range(self.steps):
            if step:
                jolt = (pushed if arms[step - 1] else shocks)[step]
                state[step] = TRANSITION @ state[step - 1] + jolt
            arms[step] = policy(step, state[step])
        reward = 10 + 2 * arms + state @ PAYOFF + (1 + self.delta * arms) * noise
        return {"reward": reward, **dict(zip(COLUMNS, state.T, strict=True))}

    def _gradients(self) -> Floats:
        """What a unit of state adds to the rest of the day, for each step but the first."""
        gradients = np.zeros((self.steps, 3))
        for left in range(1, self.steps):
            gradients[left] = PAYOFF + gradients[left - 1] @ TRANSITION
        return gradients[1:]

    def truth(self) -> Truth:
        return Truth(2 + float(np.sum(self._gradients() @ PUSH)) / self.steps)

    def bound(self, days: int) -> float:
        """(σ₁ + σ₀)²/(nT²), with σ² the summed variance of the temporal-difference errors."""
        from_state = np.sum(self._gradients() ** 2)
        treated = self.steps * (1 + self.delta) ** 2 + from_state * (1 + self.delta_s) ** 2
        control = self.steps + from_state
        return float(np.sqrt(treated) + np.sqrt(control)) ** 2 / (days * self.steps**2)
