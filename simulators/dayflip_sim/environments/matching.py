"""The two dispatch policies, for any map: nearest driver, and advantage (Xu et al. 2018)."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np
from scipy.optimize import linear_sum_assignment

from dayflip.stats.arrays import Bools, Floats, Ints
from dayflip_sim.environments.base import Policy

DISCOUNT = 0.9
# Dearer than any set of allowed pairs, so as many orders as possible are served.
FORBIDDEN = 1e6

Draws = TypeVar("Draws")


class Moves(NamedTuple):
    """What each free driver did at one step: a ride, or a wait of one step that pays nothing."""

    origin: Ints
    destination: Ints
    duration: Ints
    fare: Floats


def match(cost: Floats | Ints, allowed: Bools) -> tuple[Ints, Ints]:
    """The rows and columns of the cheapest among the largest matchings of allowed pairs."""
    rows, columns = linear_sum_assignment(np.where(allowed, cost, FORBIDDEN))
    kept = allowed[rows, columns]
    return rows[kept], columns[kept]


def worth(values: Floats, step: int, destination: Ints, duration: Ints, fare: Floats) -> Floats:
    """The fare, spread over the ride and discounted, plus the value of where and when it ends."""
    discount = DISCOUNT**duration
    later = values[np.minimum(step + duration, len(values) - 1), destination]
    total: Floats = fare / duration * (1 - discount) / (1 - DISCOUNT) + discount * later
    return total


def learn_values(
    draw: Callable[[np.random.Generator], Draws],
    play: Callable[[Draws, Floats, Policy, list[Moves]], object],
    shape: tuple[int, int],
    days: int,
) -> Floats:
    """A free driver's value by step and cell, from control days. An extra last row is 0.

    The seed is fixed because the table is part of the policy, and so of the true effect.
    """
    (steps, cells), rng = shape, np.random.default_rng([0, days])
    values = np.zeros((steps + 1, cells))
    logs: list[list[Moves]] = [[] for _ in range(days)]
    for log in logs:
        play(draw(rng), values, lambda step, state: 0, log)
    for step in reversed(range(steps)):
        origin, *ride = map(np.concatenate, zip(*(log[step] for log in logs), strict=True))
        totals = np.bincount(origin, worth(values, step, *ride), minlength=cells)
        values[step] = totals / np.maximum(np.bincount(origin, minlength=cells), 1)
    return values
