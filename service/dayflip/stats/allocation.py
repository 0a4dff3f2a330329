"""Neyman allocation that moves from 1/2 only on evidence."""

from typing import NamedTuple

import numpy as np
from scipy import special

from dayflip.stats.values import Fit

NOISE = 2.5
"""A ratio of the two σ² within this many standard errors of 1 is taken to be 1."""


class Allocation(NamedTuple):
    probability: float
    sigma: tuple[float, float]
    """Control's, then treatment's."""


def neyman(sigma: tuple[float, float], floor: float) -> Allocation:
    """σ₁ / (σ₁ + σ₀), held within the floor (Li et al., equation S2).

    >>> neyman((1.0, 4.0), floor=0.1).probability
    0.8
    """
    share = sigma[1] / sum(sigma) if sum(sigma) else 0.5
    return Allocation(min(max(share, floor), 1 - floor), sigma)


def allocate(control: Fit, treatment: Fit, floor: float) -> Allocation:
    """Neyman allocation on the two σ̂, shrunk toward each other.

    Pairs cancel drift in full only at 1/2, so a needless tilt costs more than a late one. The
    log ratio is multiplied by max(0, 1 − (NOISE / z)²), with z the normal score of its F test.
    """
    low, high = sorted((control, treatment), key=lambda fit: fit.variance)
    if not (high.variance and low.freedom and high.freedom):
        return neyman((high.variance**0.5,) * 2, floor)
    # An arm that has not varied may only be waiting for a rare event: allow it one of the other's.
    ratio = high.variance / low.variance if low.variance > high.variance * 1e-12 else high.freedom
    score = -special.ndtri(special.fdtrc(high.freedom, low.freedom, ratio))
    kept = 1 - (NOISE / score) ** 2 if score > NOISE else 0.0
    middle, half = np.sqrt(high.variance / np.sqrt(ratio)), ratio ** (kept / 4)
    sigma = float(middle / half), float(middle * half)
    return neyman(sigma if high is treatment else (sigma[1], sigma[0]), floor)
