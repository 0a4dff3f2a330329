"""Neyman allocation that moves from equal shares only on evidence."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from dayflip.stats.arrays import Floats
from dayflip.stats.values import Fit

NOISE = 2.5
"""A ratio of two σ² within this many standard errors of 1 is taken to be 1."""


class Allocation(NamedTuple):
    probabilities: tuple[float, ...]
    sigma: tuple[float, ...]
    """Both have the baseline's first."""

    @property
    def probability(self) -> float:
        """That of the second arm."""
        return self.probabilities[1]


def neyman(sigma: Sequence[float], floor: float, sharing: float = 1.0) -> Allocation:
    """Shares in proportion to σ, and to σ₀ √(K − 1) for the baseline, held above the floor.

    That minimises the summed variance of the K − 1 comparisons with the baseline; for two arms it
    is equation S2 of Li et al. `sharing`, from 0 to 1, is the power to which √(K − 1) is raised.

    >>> neyman((1.0, 4.0), floor=0.1).probability
    0.8
    >>> [round(share, 3) for share in neyman((1.0,) * 5, floor=0.1).probabilities]
    [0.333, 0.167, 0.167, 0.167, 0.167]
    """
    weights = np.array(sigma if sum(sigma) else [1.0] * len(sigma))
    weights[0] *= (len(sigma) - 1) ** (sharing / 2)
    return Allocation(tuple(_floored(weights, floor).tolist()), tuple(sigma))


def allocate(fits: Sequence[Fit], floor: float) -> Allocation:
    """Neyman allocation on the arms' σ̂, shrunk toward equal shares.

    Blocks cancel drift in full only at equal shares, so a needless tilt costs more than a late one.
    Log ratios are multiplied by max(0, 1 − (NOISE / z)²), with z the normal score of the F test
    between the extreme arms, allowing for the number of pairs among which those were chosen.
    """
    lowest, *_, highest = np.argsort([fit.variance for fit in fits], kind="stable")
    low, high = fits[lowest], fits[highest]
    if not (high.variance and low.freedom and high.freedom):
        return neyman((high.variance**0.5,) * len(fits), floor, sharing=0)
    # An arm that has not varied may only be waiting for a rare event: allow it one of another's.
    ratios = np.array(
        [
            high.variance / fit.variance if fit.variance > high.variance * 1e-12 else high.freedom
            for fit in fits
        ]
    )
    chance = special.fdtrc(high.freedom, low.freedom, ratios[lowest])
    score = -special.ndtri(min(chance * math.comb(len(fits), 2), 1))
    kept = 1 - (NOISE / score) ** 2 if score > NOISE else 0.0
    logs = np.log(high.variance / ratios) / 2
    sigma = np.exp(logs.mean() + kept * (logs - logs.mean()))
    return neyman(sigma.tolist(), floor, sharing=kept)


def _floored(weights: Floats, floor: float) -> Floats:
    """Shares in proportion to `weights`, but none under `floor` or, if that is less, 1 / K."""
    if floor * len(weights) >= 1:
        return np.full(len(weights), 1 / len(weights))
    held = np.zeros(len(weights), dtype=bool)
    while True:
        shares = np.where(held, floor, weights / weights[~held].sum() * (1 - floor * held.sum()))
        if (shares >= floor).all():
            return shares
        held |= shares < floor
