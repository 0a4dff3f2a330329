"""Doubly robust scores, and the draws that they are weighted by."""

from typing import NamedTuple, Self

import numpy as np

from dayflip.stats.arrays import Bools, Floats, Ints


class Draws(NamedTuple):
    """How each day came by its arm. A day of history is control, with a nominal 1/2."""

    action: Ints
    probability: Floats
    paired: Bools
    pair: Ints
    """The number of the day's pair of dates, which all markets share."""
    live: Bools
    """False for history."""

    def take(self, rows: slice | Ints | Bools) -> Self:
        action, probability, paired, pair, live = self
        return type(self)(action[rows], probability[rows], paired[rows], pair[rows], live[rows])

    @property
    def sign(self) -> Floats:
        """A/p − (1 − A)/(1 − p), whose mean over the draw is zero."""
        return np.where(self.action, 1 / self.probability, -1 / (1 - self.probability))


def pair_partner(pair: Ints) -> Ints:
    """For days in date order, the row of the other day of each one's pair, or else its own."""
    joined = np.diff(pair) == 0
    partner = np.arange(len(pair))
    partner[:-1] += joined
    partner[1:] -= joined
    return partner


def arm_scores(outcome: Floats, draws: Draws, control: Floats, treatment: Floats) -> Floats:
    """(2, days) scores vₐ + 1{A = a}(y − vₐ)/pₐ, each unbiased for the day under arm a.

    Their difference is the doubly robust score of Li et al. (2023).
    """
    predicted = np.array([control, treatment])
    ran = np.array([1 - draws.action, draws.action])
    return np.asarray(predicted + ran * np.abs(draws.sign) * (outcome - predicted))
