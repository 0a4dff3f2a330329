"""The mean of daily scores, with an interval for one reading and one for any number of them."""

import math
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from dayflip.stats.arrays import Floats, Ints, divide

PULL = 0.3
"""Whatever is more precise but rests on an assumption may move an unbiased estimate by this many
standard errors, which bounds its bias."""
BY_CHANCE = 2
"""A move of more than this many of its own standard errors looks like bias rather than noise. It
is then cut back, to nothing at one error more."""


class Mean(NamedTuple):
    """An estimate with a t distribution."""

    value: float
    se: float
    freedom: float

    @classmethod
    def of_cells(cls, totals: Floats, mass: Floats) -> Self:
        """From (markets, blocks) weighted sums of scores, and sums of their weights.

        Residuals are taken within each market and corrected for leverage (Bell and McCaffrey,
        2002). Degrees of freedom fall, by Satterthwaite's rule, when a market with few blocks
        carries the variance.
        """
        share, whole = divide(mass, mass.sum(1, keepdims=True)), mass.sum()
        residual = totals - share * totals.sum(1, keepdims=True)
        residual /= np.sqrt(1 - np.minimum(share, 0.99)) * whole
        freedom = max(mass.shape[1] - 1, 1)
        own = np.square(residual).sum(1)
        if len(own) > 1 and own.any():
            own_freedom = np.maximum((mass > 0).sum(1) - 1, 1)
            freedom = min(freedom, 1 / (np.square(own / own.sum()) / own_freedom).sum())
        return cls(float(totals.sum() / whole), math.hypot(*residual.sum(0)), float(freedom))

    def interval(self, level: float) -> tuple[float, float]:
        radius = -float(special.stdtrit(self.freedom, (1 - level) / 2)) * self.se
        return self.value - radius, self.value + radius

    @property
    def p_value(self) -> float:
        """Two-sided, against zero."""
        if not self.se:
            return float(not self.value)
        return float(2 * special.stdtr(self.freedom, -abs(self.value) / self.se))


class Clusters(NamedTuple):
    """Days grouped by market and block, with at least two blocks in every market."""

    cell: Ints
    sizes: Floats
    """(markets, blocks) counts of days."""

    @classmethod
    def of(cls, market: Ints, block: Ints) -> Self:
        markets, row = np.unique(market, return_inverse=True)
        blocks, column = np.unique(block, return_inverse=True)
        cell = row * len(blocks) + column
        sizes = np.bincount(cell, minlength=len(markets) * len(blocks))
        return cls(cell, sizes.reshape(len(markets), len(blocks)).astype(float))

    def sums(self, values: Floats) -> Floats:
        return (
            np.bincount(self.cell, values, self.sizes.size).reshape(self.sizes.shape).astype(float)
        )

    def market_means(self, values: Floats) -> Floats:
        """For each day, the mean of its market's values."""
        means = self.sums(values).sum(1) / self.sizes.sum(1)
        return np.asarray(means[self.cell // self.sizes.shape[1]])

    def mean(self, scores: Floats, weight: Floats | None = None) -> Mean:
        """The mean over days, with an error clustered by block across all markets.

        >>> blocks = Clusters.of(np.zeros(6, int), np.array([0, 0, 1, 1, 2, 2]))
        >>> np.round(blocks.mean(np.array([0.0, 2, 1, 3, 3, 3])), 3).tolist()
        [2.0, 0.577, 2.0]
        """
        if weight is None:
            return Mean.of_cells(self.sums(scores), self.sizes)
        return Mean.of_cells(self.sums(scores * weight), self.sums(weight))

    def bounded(self, scores: Floats, weight: Floats) -> Floats:
        """`weight`, pulled toward equal until it moves the mean by at most `PULL` errors.

        Weights lower the error but estimate a weighted effect, which differs from the plain one
        if the policy works differently on unusual days. The bound holds whatever that difference,
        and the weights are given up as the difference goes from two of its own errors to three.
        """
        plain = self.mean(scores)
        return 1 + self.pull(plain, (weight - 1) * (scores - plain.value)) * (weight - 1)

    def pull(self, plain: Mean, changes: Floats, most: float = PULL) -> float:
        """The share of `changes` to the scores behind `plain` that may be made.

        They move it by at most `most` of its standard errors.
        """
        moved = self.mean(changes)
        allowed = divide(most * plain.se, abs(moved.value), 1.0)
        doubt = divide(abs(moved.value), moved.se) - BY_CHANCE
        return float(allowed.clip(0, 1) * (1 - doubt).clip(0, 1))


def running_intervals(totals: Floats, sizes: Floats, level: float) -> tuple[Floats, Floats]:
    """The centre and radius, after each block, of intervals that all hold at once.

    `totals` are sums of forward-only scores over `sizes` days. This inverts Lai's (1976) mixture
    t test, with a standard normal prior on the effect in units of a block's spread, so it needs no
    known variance. The radius is infinite for the first few blocks: four, at 95%.
    """
    means, weight = totals / sizes, sizes / sizes[0]
    mass, gap = weight.cumsum(), means - means[0]
    centre = (weight * gap).cumsum() / mass
    squares = np.maximum((weight * gap**2).cumsum() - mass * centre**2, 0)
    count = np.arange(1, len(sizes) + 1)
    return means[0] + centre, _radius(squares, mass, count, level)


def blocks_to_decide(means: Floats, gap: float, level: float, most: int = 250) -> int | None:
    """How many more blocks like those of `means` bring the running radius under `gap`.

    None if it is there already, or would take more than `most`.
    """
    count = len(means) + np.arange(most + 1)
    radius = _radius(means.var(ddof=1) * (count - 1), count.astype(float), count, level)
    return int(np.argmax(radius < gap)) or None


@lru_cache(256)
def shared_level(level: float, comparisons: int) -> float:
    """The level for each of several comparisons with one baseline, so that all hold at `level`.

    This is Dunnett's (1955) rule for arms of equal size, in its large-sample form.

    >>> round(shared_level(0.95, 1), 3), round(shared_level(0.95, 2), 3)
    (0.95, 0.973)
    """
    if comparisons == 1:
        return level
    bars = np.linspace(0.1, 6, 600)
    return float(2 * special.ndtr(np.interp(level, _all_within(bars, comparisons), bars)) - 1)


def shared_p_value(p_value: float, comparisons: int) -> float:
    """The p-value of one of several comparisons with one baseline, by the same rule."""
    if comparisons == 1:
        return p_value
    bar = -special.ndtri(np.array([p_value / 2]))
    return float(np.clip(1 - _all_within(bar, comparisons)[0], p_value, comparisons * p_value))


def _all_within(bars: Floats, comparisons: int) -> Floats:
    """The chance that all z scores lie within each bar, integrated over the baseline's error."""
    baseline, weights = np.polynomial.hermite_e.hermegauss(48)
    reach = np.sqrt(2) * bars[:, None]
    one = special.ndtr(baseline + reach) - special.ndtr(baseline - reach)
    return np.asarray(one**comparisons @ weights / weights.sum())


def holm(p_values: Floats) -> Floats:
    """Holm's adjusted p-values.

    >>> holm(np.array([0.04, 0.01, 0.5])).tolist()
    [0.08, 0.03, 0.5]
    """
    order = np.argsort(p_values)
    stepped = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.asarray(np.minimum(stepped, 1)[np.argsort(order)])


def _radius(squares: Floats, mass: Floats, count: Ints, level: float) -> Floats:
    """The radius after `count` blocks of total weight `mass` and centred sum of squares."""
    prior = 1 / (mass + 1)
    bar = ((1 - level) ** 2 * prior) ** (1 / count)
    reach = np.maximum(bar - prior, 0) * mass
    return np.sqrt(divide(squares * (1 - bar), reach, np.inf))
