"""ModelWin and ModelFail (Thomas and Brunskill 2016), as Xie et al. set them up."""

from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np

# The keyword arguments of `dayflip.ope.evaluate` that describe a log and its target.
Logged = dict[str, Any]


class Domain(Protocol):
    def log(self, episodes: int, rng: np.random.Generator) -> Logged:
        """Episodes under the logging policy, with the target to score."""

    def truth(self) -> float:
        """The target's mean return."""

    def bound(self, episodes: int) -> float:
        """A lower bound on the RMSE."""


@dataclass(frozen=True)
class ModelWin:
    """From state 0, action 0 leads to state 1 with chance 0.4, and action 1 with chance 0.6.

    Otherwise the move is to state 2. Reaching state 1 pays 1 and reaching state 2 costs 1. Both
    lead back to state 0. The log's actions are fair coins; the target's are 0.2 and 0.8.

    >>> round(ModelWin(64).truth(), 2), round(ModelWin(64).bound(1024), 3)
    (3.84, 0.202)
    """

    horizon: int
    chance: ClassVar[float] = 0.4
    delay: ClassVar[int] = 0
    target: ClassVar[tuple[float, float]] = (0.2, 0.8)

    def log(self, episodes: int, rng: np.random.Generator) -> Logged:
        shape = (episodes, self.horizon)
        actions = rng.integers(2, size=shape, dtype=np.int8)
        choices = actions[:, ::2]
        won = (rng.random(choices.shape) < self.chance) ^ (choices == 1)
        states, rewards = np.zeros(shape, dtype=np.int8), np.zeros(shape)
        states[:, 1::2] = 2 - won[:, : self.horizon // 2].view(np.int8)
        rewards[:, self.delay :: 2] = 2.0 * won[:, : self._payouts] - 1
        return {
            "states": states,
            "actions": actions,
            "rewards": rewards,
            "propensities": np.full(shape, 0.5),
            "target": np.tile(self.target, (3, 1)),
        }

    @property
    def _payouts(self) -> int:
        return (self.horizon + 1 - self.delay) // 2

    def truth(self) -> float:
        return self._payouts * (self.target[0] - self.target[1]) * (2 * self.chance - 1)

    def bound(self, episodes: int) -> float:
        """The least RMSE of an unbiased estimator (Jiang and Li 2016): E[ρ²]·Var(r) a choice."""
        squared_ratio = sum(share**2 / 0.5 for share in self.target)
        variance = 4 * self.chance * (1 - self.chance)
        return float(np.sqrt(self._payouts * squared_ratio * variance / episodes))


@dataclass(frozen=True)
class ModelFail(ModelWin):
    """ModelWin with certain moves, whose reward comes a step late, on the return to state 0.

    >>> round(ModelFail(64).truth(), 2)
    -19.2
    """

    chance: ClassVar[float] = 1.0
    delay: ClassVar[int] = 1
