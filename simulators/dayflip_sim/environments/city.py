"""The mechanics of Example 5.4 of Li et al., on generated demand: the paper's data are private."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from pydantic.dataclasses import dataclass
from scipy.special import expit

from dayflip.stats.arrays import Bools, Floats, Ints
from dayflip_sim.environments.base import (
    Day,
    Environment,
    Policy,
    Trajectory,
    Truth,
    simulated_truth,
)
from dayflip_sim.environments.matching import Moves, learn_values, match, worth

FIRST_HOUR, STEPS = 4, 20
ROSTER, ORDERS, RADIUS = 120, 1200, 2
HEXAGONS_AN_HOUR, PATIENCE, REPOSITIONED = 6, 1, 0.3
DEMAND_SD = 0.12
LEARNING_DAYS, TRUTH_DAYS = 100, 300

# In axial coordinates, exactly 85 hexagons lie within √21 of the centre.
_Q, _R = np.array(
    [(q, r) for q in range(-5, 6) for r in range(-5, 6) if q * q + q * r + r * r <= 21]
).T
_DQ, _DR = _Q[:, None] - _Q, _R[:, None] - _R
DISTANCE = (abs(_DQ) + abs(_DR) + abs(_DQ + _DR)) // 2
CELLS = len(DISTANCE)
# Each hexagon and its neighbours. One at the edge repeats some, to fill the row.
AROUND = np.array([np.resize(np.flatnonzero(row <= 1), 7) for row in DISTANCE])


def _shares(weights: Floats) -> Floats:
    shares: Floats = weights / weights.sum()
    return shares


def _rush(hour: float, width: float) -> Floats:
    return _shares(np.exp(-0.5 * ((FIRST_HOUR + np.arange(STEPS) - hour) / width) ** 2))


_FROM_CENTRE = np.sqrt(_Q**2 + _Q * _R + _R**2)
OFFICES = _shares(np.exp(-0.5 * (_FROM_CENTRE / 1.5) ** 2))
HOMES = _shares(np.exp(-0.5 * ((_FROM_CENTRE - 3.5) / 1.2) ** 2))
# Each flow has its share of the day's orders by step, its origins and its destinations.
FLOWS = [
    (0.25 * _rush(8, 1.2), HOMES, OFFICES),
    (0.30 * _rush(18, 1.8), OFFICES, HOMES),
    (0.45 * _rush(15, 6), (HOMES + OFFICES) / 2, (HOMES + OFFICES) / 2),
]
FORECAST = np.sum([np.outer(when, origins) for when, origins, _ in FLOWS], axis=0)
# Where the platform sends an idle driver: the hexagon around with most demand in the next step.
HOTSPOT = AROUND[np.arange(CELLS), np.roll(FORECAST, -1, axis=0)[:, AROUND].argmax(axis=2)]


class Draws(NamedTuple):
    """A day's chance events: one entry a driver, one an order, then one a step and driver."""

    home: Ints
    online: Ints
    offline: Ints
    placed: Ints
    origin: Ints
    destination: Ints
    fare: Floats
    reluctance: Floats
    repositioned: Bools
    drift: Ints


@dataclass(frozen=True)
class City(Environment):
    """85 hexagons and 20 hourly steps from 04:00. The policies are those of `Dispatch`.

    A step's reward is the GMV of the orders that drivers accepted. Its state is the open `orders`
    and the idle `drivers`, and `requested` is the GMV ordered in it.
    """

    def settings(self) -> dict[str, Any]:
        return {
            "steps": STEPS,
            "day_starts_at": f"{FIRST_HOUR:02}:00",
            "step_minutes": 60,
            "state": ["orders", "drivers"],
            "covariates": ["requested"],
        }

    def days(self, rng: np.random.Generator) -> Iterator[Day]:
        values = _values()
        while True:
            draws = draw(rng)
            first = {
                "orders": float(np.sum(draws.placed == 0)),
                "drivers": float(np.sum(draws.online <= 0)),
            }
            yield Day(STEPS, first, partial(play, draws, values))

    def truth(self) -> Truth:
        return simulated_truth(self, TRUTH_DAYS)


def draw(rng: np.random.Generator) -> Draws:
    fleet, demand = rng.binomial(ROSTER, 0.9), ORDERS * rng.lognormal(0, DEMAND_SD)
    online = rng.choice([2, 10], fleet) + rng.integers(-3, 4, fleet)
    flows = []
    for when, origins, destinations in FLOWS:
        placed = np.repeat(np.arange(STEPS), rng.poisson(demand * when))
        ends = [rng.choice(CELLS, len(placed), p=p) for p in (origins, destinations)]
        flows.append([placed, *ends])
    # Shuffled, or ties in the matching would favour the first flow.
    placed, origin, destination = rng.permutation(np.hstack(flows), axis=1)
    return Draws(
        home=rng.choice(CELLS, fleet, p=HOMES),
        online=online,
        offline=online + rng.integers(7, 13, fleet),
        placed=placed,
        origin=origin,
        destination=destination,
        fare=(8 + 3 * DISTANCE[origin, destination]) * rng.lognormal(0, 0.15, len(placed)),
        reluctance=rng.random((STEPS, fleet)),
        repositioned=rng.random((STEPS, fleet)) < REPOSITIONED,
        drift=rng.integers(7, size=(STEPS, fleet)),
    )


def acceptance(fare: Floats, pickup: Ints) -> Floats:
    """The chance that a driver takes an order: higher for a good fare and a short pickup."""
    chance: Floats = expit(1.5 + 0.05 * fare - 0.5 * pickup)
    return chance


def play(
    draws: Draws, values: Floats, policy: Policy, log: list[Moves] | None = None
) -> Trajectory:
    """Run the day, and add to `log` what the idle drivers did at each step."""
    cell, free_at = draws.home.copy(), draws.online.copy()
    last_step, trip = draws.placed + PATIENCE, DISTANCE[draws.origin, draws.destination]
    reward, open_orders, idle_drivers = np.zeros((3, STEPS))
    for step in range(STEPS):
        (idle,) = ((free_at <= step) & (step < draws.offline)).nonzero()
        (waiting,) = ((draws.placed <= step) & (step <= last_step)).nonzero()
        here, fares = cell[idle], draws.fare[waiting]
        pickup = DISTANCE[here[:, None], draws.origin[waiting]]
        duration, cost = 1 + (pickup + trip[waiting]) // HEXAGONS_AN_HOUR, pickup
        if policy(step, (len(waiting), len(idle))):
            ride = worth(values, step, draws.destination[waiting], duration, fares)
            cost = (values[step, here, None] - ride) * acceptance(fares, pickup)
        rows, columns = match(cost, pickup <= RADIUS)
        willing = acceptance(fares[columns], pickup[rows, columns])
        accepted = draws.reluctance[step, idle[rows]] < willing
        rows, columns = rows[accepted], columns[accepted]
        drivers, orders = idle[rows], waiting[columns]
        wandered = AROUND[here, draws.drift[step, idle]]
        cell[idle] = np.where(draws.repositioned[step, idle], HOTSPOT[step, here], wandered)
        cell[drivers] = draws.destination[orders]
        free_at[drivers] = step + duration[rows, columns]
        last_step[orders] = -1
        reward[step] = fares[columns].sum()
        open_orders[step], idle_drivers[step] = len(waiting), len(idle)
        if log is not None:
            earned = np.bincount(rows, fares[columns], minlength=len(idle)).astype(float)
            log.append(Moves(here, cell[idle], np.maximum(free_at[idle] - step, 1), earned))
    return {
        "reward": reward,
        "orders": open_orders,
        "drivers": idle_drivers,
        "requested": np.bincount(draws.placed, draws.fare, minlength=STEPS).astype(float),
    }


@cache
def _values() -> Floats:
    return learn_values(draw, play, (STEPS, CELLS), LEARNING_DAYS)
