"""Example 5.3 of Li et al.: order dispatch on a 9×9 grid, with a morning and an evening peak."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import BeforeValidator, Field
from pydantic.dataclasses import dataclass
from scipy.special import ndtr

from dayflip.stats.arrays import Floats, Ints
from dayflip_sim.environments.base import (
    Day,
    Environment,
    Policy,
    Trajectory,
    Truth,
    simulated_truth,
)
from dayflip_sim.environments.matching import Moves, learn_values, match, worth

SIDE, STEPS, ORDERS, RADIUS = 9, 20, 100, 2
CELLS = SIDE * SIDE
LEARNING_DAYS, TRUTH_DAYS = 300, 1500


def _whole_normal(mean: float, sd: float, size: int) -> Floats:
    """The chances of 0 to `size` − 1 for a normal draw, cut to that range and then rounded."""
    edges = np.clip(np.arange(size + 1) - 0.5, 0, size - 1)
    mass: Floats = np.diff(ndtr((edges - mean) / sd))
    return mass / np.sum(mass)


def _peak(place: float, step: float) -> Floats:
    side = _whole_normal(place, 2, SIDE)
    return np.outer(_whole_normal(step, 3, STEPS), np.outer(side, side)).ravel()


_X, _Y = np.divmod(np.arange(CELLS), SIDE)
DISTANCE = abs(_X[:, None] - _X) + abs(_Y[:, None] - _Y)
DEMAND = _peak(3, 2) / 3 + _peak(6, 15) * 2 / 3
PATIENCE = _whole_normal(2.5, 2, 6)


def _fleet(value: Any) -> tuple[int, int]:
    ends = value if isinstance(value, tuple) else str(value).split("-", 1)
    if (
        not all(str(end).isdecimal() for end in ends)
        or not 1 <= int(ends[0]) <= int(ends[-1]) <= 1000
    ):
        raise ValueError("give a number from 1 to 1000, or a range such as 25-30")
    return int(ends[0]), int(ends[-1])


Fleet = Annotated[tuple[int, int], BeforeValidator(_fleet)]


class Draws(NamedTuple):
    """A day's chance events: where the drivers start, and then one entry an order."""

    drivers: Ints
    placed: Ints
    last_step: Ints
    origin: Ints
    destination: Ints


@dataclass(frozen=True)
class Dispatch(Environment):
    """Control matches by pickup distance and treatment by advantage.

    A step's reward is the trip distance matched. Its state, taken before matching, is the open
    `orders` and the idle `drivers`. The covariates are the trip distance ordered in each half of
    the day, repeated at every step: drivers run short in the evening, so an order then adds less.
    Each day's fleet is uniform on `drivers`, both ends included.

    >>> day = next(Dispatch(drivers=(25, 25)).days(np.random.default_rng(0)))
    >>> day.state["drivers"], day.play([0, 1] * 10)["reward"].shape
    (25.0, (20,))
    """

    drivers: Fleet = Field(default=(50, 50), description="A number, or a range such as 25-30.")

    def settings(self) -> dict[str, Any]:
        return {
            "steps": STEPS,
            "state": ["orders", "drivers"],
            "covariates": ["morning_demand", "evening_demand"],
        }

    def days(self, rng: np.random.Generator) -> Iterator[Day]:
        values = _values(self)
        while True:
            draws = self.draw(rng)
            first = {
                "orders": float(np.sum(draws.placed == 0)),
                "drivers": float(len(draws.drivers)),
            }
            yield Day(STEPS, first, partial(play, draws, values))

    def draw(self, rng: np.random.Generator) -> Draws:
        drivers = rng.integers(CELLS, size=rng.integers(*self.drivers, endpoint=True))
        placed, origin = np.divmod(rng.choice(len(DEMAND), ORDERS, p=DEMAND), CELLS)
        last_step = placed + rng.choice(len(PATIENCE), ORDERS, p=PATIENCE)
        return Draws(drivers, placed, last_step, origin, rng.integers(CELLS, size=ORDERS))

    def truth(self) -> Truth:
        return simulated_truth(self, TRUTH_DAYS)


def play(
    draws: Draws, values: Floats, policy: Policy, log: list[Moves] | None = None
) -> Trajectory:
    """Run the day, and add to `log` what the idle drivers did at each step."""
    cell, free_at = draws.drivers.copy(), np.zeros_like(draws.drivers)
    last_step, trip = draws.last_step.copy(), DISTANCE[draws.origin, draws.destination]
    reward, open_orders, idle_drivers = np.zeros((3, STEPS))
    for step in range(STEPS):
        (idle,) = (free_at <= step).nonzero()
        (waiting,) = ((draws.placed <= step) & (step <= last_step)).nonzero()
        here, length = cell[idle], trip[waiting]
        pickup = DISTANCE[here[:, None], draws.origin[waiting]]
        duration, cost = 1 + pickup + length, pickup
        if policy(step, (len(waiting), len(idle))):
            ride = worth(values, step, draws.destination[waiting], duration, 1.0 + length)
            cost = values[step, here, None] - ride
        rows, columns = match(cost, pickup <= RADIUS)
        drivers, orders = idle[rows], waiting[columns]
        cell[drivers] = draws.destination[orders]
        free_at[drivers] = step + duration[rows, columns]
        last_step[orders] = -1
        reward[step] = trip[orders].sum()
        open_orders[step], idle_drivers[step] = len(waiting), len(idle)
        if log is not None:
            fare = np.bincount(rows, 1.0 + trip[orders], minlength=len(idle)).astype(float)
            log.append(Moves(here, cell[idle], np.maximum(free_at[idle] - step, 1), fare))
    morning, evening = np.bincount(draws.placed >= STEPS // 2, trip, minlength=2)
    return {
        "reward": reward,
        "orders": open_orders,
        "drivers": idle_drivers,
        "morning_demand": np.full(STEPS, float(morning)),
        "evening_demand": np.full(STEPS, float(evening)),
    }


@cache
def _values(market: Dispatch) -> Floats:
    return learn_values(market.draw, play, (STEPS, CELLS), LEARNING_DAYS)
