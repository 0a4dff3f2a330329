"""What every estimator hands to the rest of the analysis: for each arm, a score for each day.

A score is unbiased for the day's mean outcome had the arm run throughout. Scores are linear in the
outcome, so those of a ratio's top and bottom combine.
"""

from typing import NamedTuple, Protocol, Self

import numpy as np

from dayflip.stats.arrays import Floats, Ints

DAY_PARTS = 24
"""The effect through the day is given for at most this many parts of it."""


class Scores(NamedTuple):
    """(arms, days), NaN for a day that has none."""

    headline: Floats
    forward: Floats
    """For the sequential interval."""
    trusting: Floats
    """With less noise, but biased if the model has the form of the effect wrong."""

    def plus(self, other: Self, factor: Floats | float = 1.0) -> Self:
        return type(self)(*(own + factor * more for own, more in zip(self, other, strict=True)))


class Detail(NamedTuple):
    """What is worked out for the reward alone. The last two axes are always (arms, days)."""

    lasting: Scores
    beyond: Floats
    """Contrasts, each with mean zero unless the arm carries over for longer than was stated."""
    since_switch: Floats
    """The effect at each of the scorer's `since_minutes`."""
    by_part: Floats
    """The effect in each of the day's parts."""

    def plus(self, other: Self, factor: Floats) -> Self:
        rest = (own + factor * more for own, more in zip(self[1:], other[1:], strict=True))
        return type(self)(self.lasting.plus(other.lasting, factor), *rest)


class Scored(NamedTuple):
    stated: Scores
    """Allowing for the stated carry-over."""
    detail: Detail | None
    residual: Floats
    """The day's mean, less a prediction that did not see it."""
    weight: Floats
    """The predicted precision of the day's score."""
    freak_evidence: float = 0.0
    """`Tails.evidence` from before the experiment; 0 if the estimator makes no use of it."""


class Scorer(Protocol):
    """An estimator for one panel."""

    lasting_minutes: float
    """The carry-over that `lasting` allows for; 0 if the design cannot show more than is stated."""
    since_minutes: Floats
    beyond_minutes: Floats
    """The carry-over that each of `Detail.beyond` looks for."""

    def score(self, steps: Floats, size: Floats | None, *, detail: bool) -> Scored:
        """Score (days, steps) values, with NaN for a gap. `size` is a ratio's bottom."""


def day_parts(steps: int) -> Ints:
    """The first step of each part of the day."""
    count = min(steps, DAY_PARTS)
    return np.arange(count) * steps // count


def part_means(values: Floats) -> Floats:
    """Steps, along the last axis, averaged into the day's parts."""
    starts = day_parts(values.shape[-1])
    return np.asarray(
        np.add.reduceat(values, starts, -1) / np.diff(starts, append=values.shape[-1])
    )
