"""The rules of the daily loop, free of storage: what a market has learned, and a day's draw."""

import hmac
import secrets
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import lru_cache
from typing import Literal, NamedTuple, Self

import numpy as np

from dayflip.experiments.config import Config
from dayflip.experiments.trajectory import aligned, mostly_missing
from dayflip.stats.allocation import Allocation, allocate
from dayflip.stats.arrays import Floats, divide
from dayflip.stats.moments import Moments
from dayflip.stats.profile import fill_steps
from dayflip.stats.values import ArmModel, Design

Phase = Literal["burn_in", "adaptive"]


class Draw(NamedTuple):
    """A day's assignment, with all that its block fixed when it opened. It never changes."""

    action: int
    probability: float
    paired: bool
    sigma: tuple[float, float] | None
    """Control's, then treatment's; None in the burn-in."""
    values: Floats
    """Flat: each arm's value function, as level, centre and slope. Empty in the burn-in."""
    state: Floats
    """The first state sent with the day's first call, NaN where it was not."""

    @property
    def phase(self) -> Phase:
        return "burn_in" if self.sigma is None else "adaptive"


class Day(NamedTuple):
    """All that is on record about one day of one market."""

    market: str
    day: date
    draw: Draw | None
    """None for a day of history."""
    trajectory: Floats | None = None
    """None until it is observed."""
    ran: int | None = None
    """The action that the platform says it ran, if it said."""
    excluded: str | None = None
    """The reason for which an analyst left the day out."""
    revisions: int = 0
    interrupted: bool = False
    """An immediate stop overrode the assignment."""


@dataclass(frozen=True)
class Learned:
    """A market's running statistics. Their size does not grow with its days."""

    arms: tuple[ArmModel, ArmModel]
    profile: Moments
    """The reward at each step, over both arms."""

    @classmethod
    def empty(cls, config: Config) -> Self:
        return cls(*_blank(config.design, config.steps, len(config.state), config.washout))

    def add(self, config: Config, day: Day) -> Self:
        """Learn from an observed day. History, excluded and mostly missing days teach nothing."""
        if day.draw is None or day.trajectory is None or day.excluded is not None:
            return self
        columns = aligned(config, day.market, day.day, day.trajectory)
        reward, state = columns[0], columns[config.state_rows].T.copy()
        if mostly_missing(config, reward):
            return self
        state[0] = first_state(day.draw.state, state[0])
        usual = divide(self.profile.mean[:, 0], self.profile.count > 0, np.nan)
        filled = fill_steps(reward[None], usual)[0]
        arms = list(self.arms)
        arms[day.draw.action] = arms[day.draw.action].add(reward, state, filled)
        return type(self)((arms[0], arms[1]), self.profile.add(reward[:, None]))

    def flat(self) -> Floats:
        """The stored form, which `from_flat` reads."""
        return np.concatenate([array for part in self._parts() for array in part.arrays()], None)

    @classmethod
    def from_flat(cls, config: Config, flat: Floats) -> Self:
        blank, parts, start = cls.empty(config), [], 0
        for part in blank._parts():
            arrays = []
            for array in part.arrays():
                arrays.append(flat[start : start + array.size].reshape(array.shape))
                start += array.size
            parts.append(Moments(*arrays))
        control, treatment = (
            replace(blank.arms[0], parts=parts[at], tails=parts[at + 1], rows=parts[at + 2])
            for at in (0, 3)
        )
        return cls((control, treatment), parts[6])

    def _parts(self) -> list[Moments]:
        own = (part for arm in self.arms for part in (arm.parts, arm.tails, arm.rows))
        return [*own, self.profile]

    def allocation(
        self, config: Config, assigned: int, state: Floats | None = None
    ) -> tuple[Allocation, Floats] | None:
        """The allocation and value functions for a block opened now; None in the burn-in."""
        if assigned < 2 * config.burn_in or min(arm.days for arm in self.arms) < 2:
            return None
        control, treatment = (arm.fit(state) for arm in self.arms)
        values = np.append(control.value.flat(), treatment.value.flat())
        return allocate(control, treatment, config.min_probability), values


@lru_cache(8)
def _blank(
    design: Design, steps: int, states: int, washout: int
) -> tuple[tuple[ArmModel, ArmModel], Moments]:
    """Shared, since nothing changes an array in place and every stored model is read through it."""
    arm = ArmModel.empty(design, steps, states, washout)
    return (arm, arm), Moments.empty((steps,), 1)


def first_state(sent: Floats, observed: Floats) -> Floats:
    """The state sent to /assign, which no arm can have touched, or else the trajectory's first."""
    return np.where(np.isnan(sent), observed, sent)


def draw_key(config: Config) -> bytes:
    """The secret behind a new experiment's draws."""
    return secrets.token_bytes(32) if config.seed is None else str(config.seed).encode()


def partner_of(day: date, anchor: date) -> date:
    """The other date of the pair, counted from the experiment's first assigned date."""
    return day + timedelta(-1 if (day - anchor).days % 2 else 1)


def draw_day(
    config: Config,
    key: bytes,
    market: str,
    day: date,
    state: Floats,
    *,
    anchor: date,
    partner: Draw | None,
    assigned: int,
    learned: Learned,
) -> Draw:
    """Draw a day that has no assignment yet.

    `partner` is the draw of `partner_of(day, anchor)`, if it has one, and `assigned` counts the
    market's assigned days. One uniform u serves a pair: its first day is treated if u < p and its
    second if 1 − u < p, so each has probability p exactly.
    """
    if partner is not None and partner.paired:
        block = partner
    else:
        paired = config.paired and partner is None
        block = Draw(0, 0.5, paired, None, np.empty(0), state)
        if adaptive := learned.allocation(config, assigned, state):
            (probability, sigma), values = adaptive
            block = Draw(0, probability, paired and config.design != "nmdp", sigma, values, state)
    opening = min(day, partner_of(day, anchor)) if block.paired else day
    digest = hmac.digest(key, f"{opening} {market}".encode(), "sha256")
    uniform = (int.from_bytes(digest[:6]) + 0.5) / 2**48
    treated = (uniform if day == opening else 1 - uniform) < block.probability
    return block._replace(action=int(treated), state=state)
