"""Doubly robust scores, and the draws that they are weighted by."""

from typing import NamedTuple, Self

import numpy as np

from dayflip.stats.arrays import Bools, Floats, Ints, divide


class Draws(NamedTuple):
    """How each day came by its arm. A day of history has arm 0, with nominal equal shares."""

    action: Ints
    """At the day's first step."""
    probability: Floats
    """(days, arms)."""
    period: Ints
    """The number of the period that holds the day's first step."""
    block: Ints
    """Draws in different blocks are independent. All markets share the numbers."""
    correlation: Floats
    """Between the arms of neighbouring periods in the day's block; 0 if each is drawn alone."""
    adaptive: Bools
    """The probabilities followed the arms' spreads."""
    live: Bools
    """False for history."""

    def take(self, rows: slice | Ints | Bools) -> Self:
        return self._replace(**{name: of[rows] for name, of in self._asdict().items()})

    @property
    def arms(self) -> int:
        return int(self.probability.shape[1])

    @property
    def surprise(self) -> Floats:
        """(arms, days): 1{A = a}/pₐ − 1, whose mean over the draw is zero."""
        return surprise(self.action, self.probability)

    def sign(self, arm: int = 1) -> Floats:
        """1{A = arm}/p − 1{A = 0}/p₀, which weighs a day into the contrast with the baseline."""
        both = self.surprise
        return np.asarray(both[arm] - both[0])


def surprise(action: Ints, probability: Floats) -> Floats:
    """1{A = a}/pₐ − 1, with the arms along a new first axis; 0 for an arm that was not on offer.

    >>> surprise(np.array([1, 0]), np.array([[0.5, 0.5], [0.25, 0.75]])).tolist()
    [[-1.0, 3.0], [1.0, -1.0]]
    """
    ran = action[..., None] == np.arange(probability.shape[-1])
    return np.moveaxis(divide(ran - probability, probability), -1, 0)


def arm_scores(outcome: Floats, draws: Draws, predicted: Floats) -> Floats:
    """(arms, days) scores vₐ + 1{A = a}(y − vₐ)/pₐ, each unbiased for the day under arm a.

    The difference of two is the doubly robust score of Li et al. (2023).
    """
    return np.asarray(predicted + (draws.surprise + 1) * (outcome - predicted))
