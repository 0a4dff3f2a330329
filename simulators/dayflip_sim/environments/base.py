"""What every simulated market offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date
from itertools import islice
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from dayflip.stats.arrays import Floats

FIRST_DATE = date(2026, 1, 5)
"""Fixed, because a day's draw depends on its date as well as on the seed."""

Trajectory = dict[str, Floats]
Policy = Callable[[int, ArrayLike], int]
"""From a step and its state, in the order of the experiment's `state`, to an action."""

Steps = Annotated[int, Field(ge=1, le=1440, description="Steps a day.")]
Delta = Annotated[float, Field(ge=0, le=1e6, description="Treatment's reward SD is 1 + delta.")]


class Truth(NamedTuple):
    """The true ATE. `se` is its Monte Carlo error, and 0 where it has a closed form."""

    effect: float
    se: float = 0.0


@dataclass(frozen=True)
class Day:
    """A day whose chance events are already drawn, so each arm would meet the same ones."""

    steps: int
    state: dict[str, float]
    follow: Callable[[Policy], Trajectory]

    def play(self, arms: ArrayLike) -> Trajectory:
        """Run one action (0 or 1) all day, or one for each step."""
        actions: list[int] = np.full(self.steps, arms, dtype=int).tolist()
        return self.follow(lambda step, _: actions[step])


class Environment(ABC):
    """Each is a pydantic dataclass, whose fields become options of `simulate` and `study`."""

    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """The fields of an experiment that describe this market: its steps and columns."""

    @abstractmethod
    def days(self, rng: np.random.Generator) -> Iterator[Day]:
        """Consecutive days, without end. Play each before asking for the next."""

    @abstractmethod
    def truth(self) -> Truth:
        """The mean reward per step under all-day treatment, less that under all-day control."""

    def bound(self, days: int) -> float | None:
        """The least MSE that `days` days allow, where theory gives it."""
        return None


def simulated_truth(environment: Environment, days: int) -> Truth:
    """Play the same days under both arms. Their shared luck cancels in the difference."""
    rng = np.random.default_rng([0, days])
    gaps = [
        day.play(1)["reward"].mean() - day.play(0)["reward"].mean()
        for day in islice(environment.days(rng), days)
    ]
    return Truth(float(np.mean(gaps)), float(np.std(gaps, ddof=1) / np.sqrt(days)))
