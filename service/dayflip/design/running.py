"""What a market's days have shown so far, which sets its next probabilities."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np

from dayflip.design.days import Day, first_state
from dayflip.design.setup import Design, Setup
from dayflip.design.trajectory import aligned, mostly_missing
from dayflip.stats.allocation import Allocation, allocate
from dayflip.stats.arrays import Floats, divide
from dayflip.stats.moments import Moments
from dayflip.stats.profile import fill_steps
from dayflip.stats.values import ArmModel


@dataclass(frozen=True)
class RunningStatistics:
    """A market's running statistics. Their size does not grow with its days."""

    arms: tuple[ArmModel, ...]
    profile: Moments
    """The reward at each step, over all arms."""

    @classmethod
    def empty(cls, setup: Setup) -> Self:
        arm, profile = _blank(setup.design, setup.steps, len(setup.state), setup.washout)
        return cls((arm,) * len(setup.arms), profile)

    def add(self, setup: Setup, day: Day) -> Self:
        """Learn from an observed day. One that is excluded, cut or mostly missing is no guide."""
        if day.draw is None or day.trajectory is None or day.excluded is not None:
            return self
        if day.cut_at is not None or day.draw.action in dict(day.dropped):
            return self
        columns = aligned(setup, day.market, day.day, day.trajectory)
        reward, state = columns[0], columns[setup.state_rows].T.copy()
        if mostly_missing(setup, reward):
            return self
        state[0] = first_state(day.draw.state, state[0])
        usual = divide(self.profile.mean[:, 0], self.profile.count > 0, np.nan)
        filled = fill_steps(reward[None], usual)[0]
        arms = list(self.arms)
        arms[day.draw.action] = arms[day.draw.action].add(reward, state, filled)
        return type(self)(tuple(arms), self.profile.add(reward[:, None]))

    def flat(self) -> Floats:
        """The stored form, which `from_flat` reads."""
        return np.concatenate([array for part in self._parts() for array in part.arrays()], None)

    @classmethod
    def from_flat(cls, setup: Setup, flat: Floats) -> Self:
        blank, parts, start = cls.empty(setup), [], 0
        for part in blank._parts():
            arrays = []
            for array in part.arrays():
                arrays.append(flat[start : start + array.size].reshape(array.shape))
                start += array.size
            parts.append(Moments(*arrays))
        arms = tuple(
            replace(blank.arms[0], parts=parts[at], tails=parts[at + 1], rows=parts[at + 2])
            for at in range(0, len(parts) - 1, 3)
        )
        return cls(arms, parts[-1])

    def _parts(self) -> list[Moments]:
        own = (part for arm in self.arms for part in (arm.parts, arm.tails, arm.rows))
        return [*own, self.profile]

    def allocation(
        self, setup: Setup, assigned: int, state: Floats | None = None
    ) -> tuple[Allocation, Floats] | None:
        """The allocation and value functions for a block opened now; None in the burn-in."""
        live = setup.live_actions
        if assigned < len(self.arms) * setup.burn_in or min(self.arms[a].days for a in live) < 2:
            return None
        fits = [arm.fit(state) for arm in self.arms]
        shares, spreads = allocate([fits[action] for action in live], setup.min_probability)
        probabilities, sigma = np.zeros(len(fits)), np.sqrt([fit.variance for fit in fits])
        probabilities[live], sigma[live] = shares, spreads
        values = np.concatenate([fit.value.flat() for fit in fits])
        return Allocation(tuple(probabilities.tolist()), tuple(sigma.tolist())), values


@lru_cache(8)
def _blank(design: Design, steps: int, states: int, washout: int) -> tuple[ArmModel, Moments]:
    """Shared, since nothing changes an array in place and every stored model is read through it."""
    return ArmModel.empty(design, steps, states, washout), Moments.empty((steps,), 1)
