"""Tests of what the draws should have left alone. Most return a p-value."""

import numpy as np
from scipy import special

from dayflip.stats.arrays import Bools, Floats, Ints, divide
from dayflip.stats.intervals import Mean
from dayflip.stats.scores import Draws

LOG_SPREADS = 3.5


def by_design(values: Floats, draws: Draws, market: Ints, arm: int = 1) -> float:
    """Whether whole days' `values` depend on the arm, with the variance that the draws alone imply.

    It needs no estimated variance, so it suits rare events such as a missing day.
    """
    centred, p = values - values.mean(), draws.probability
    scaled = centred * np.sqrt(divide(1, p[:, 0]) + divide(1, p[:, arm]))
    block, period = (
        np.unique(number * (market.max() + 1) + market, return_inverse=True)[1]
        for number in (draws.block, draws.period)
    )
    in_block, in_period = (np.bincount(group, scaled)[group] for group in (block, period))
    variance = scaled @ (in_period + draws.correlation * (in_block - in_period))
    score = divide(abs(centred @ draws.sign(arm)), np.sqrt(max(variance, 0)))
    return float(2 * special.ndtr(-score))


def first_slope(values: Floats, columns: Floats, block: Ints, absorbed: int) -> Mean:
    """The least-squares slope on the first of (columns, rows), with an error clustered by block.

    `absorbed` counts the group means that were taken out of both beforehand. With few rows to
    spare the clustered error can be near zero by chance, so the plain one is its floor.
    """
    freedom = len(values) - len(columns) - absorbed
    if freedom < 1 or np.linalg.matrix_rank(columns) == np.linalg.matrix_rank(columns[1:]):
        return Mean(0.0, 0.0, 1)
    levers = np.linalg.pinv(columns.T)
    slopes = levers @ values
    residuals = values - slopes @ columns
    errors = np.bincount(block - block.min(), levers[0] * residuals)
    clustered = len(values) * (errors @ errors)
    plain = (residuals @ residuals) * (levers[0] @ levers[0])
    se = np.sqrt(max(clustered, plain) / freedom)
    return Mean(float(slopes[0]), float(se), min(len(np.unique(block)) - 1, freedom))


def trend(means: Floats) -> Mean:
    """The slope of a sequence, with the larger of its plain and its robust (HC2) error."""
    time = np.arange(len(means)) - (len(means) - 1) / 2
    lever = time / (time @ time)
    slope = lever @ means
    squares = np.square(means - means.mean() - slope * time)
    plain = squares.sum() / (len(means) - 2) * (lever @ lever)
    robust = lever**2 @ (squares / (1 - 1 / len(means) - lever * time))
    return Mean(float(slope), float(np.sqrt(max(plain, robust))), len(means) - 2)


def before_and_after(means: Floats) -> tuple[Mean, Mean]:
    """A sequence's two parts, cut where their means differ most, with two values or more each.

    >>> [part.value for part in before_and_after(np.array([4.0, 4, -15, -15, -15, -15]))]
    [4.0, -15.0]
    """
    drift = np.abs((means - means.mean()).cumsum())
    before, after = (
        Mean(float(part.mean()), float(part.std(ddof=1) / np.sqrt(len(part))), len(part) - 1)
        for part in np.split(means, [2 + int(drift[1:-2].argmax())])
    )
    return before, after


def centred_within(values: Floats, group: Ints) -> Floats:
    """`values` less the mean of their group."""
    return np.asarray(values - np.bincount(group, values)[group] / np.bincount(group)[group])


def standard_within(values: Floats, group: Ints) -> Floats:
    """`values` with mean 0 and variance 1 in each group; 0 in a group that does not vary."""
    count, centred = np.bincount(group)[group], centred_within(values, group)
    spread = np.sqrt(np.bincount(group, centred**2)[group] / count)
    return divide(centred, spread * (spread > 1e-13 * np.abs(values)))


def outlying(residuals: Floats, group: Ints, alpha: float, least: float) -> Bools:
    """Which residuals are too large for the rest of their group.

    The bar is the t quantile that `alpha`, shared among all residuals, calls for, and never
    below `least` spreads, because real markets have heavier tails than a t distribution.
    """
    size, freedom = _in_spreads(residuals, group)
    found = (size > least) & (freedom > 2)
    found[found] = 2 * special.stdtr(freedom[found], -size[found]) * len(residuals) < alpha
    return found


def beyond_skew(outcome: Floats, predicted: Floats, market: Ints) -> Bools:
    """False for a day that only lies in the long tail of a skewed or often idle market."""
    signed, idle = (np.bincount(market, of)[market] for of in (outcome < 0, outcome == 0))
    positive = (outcome > 0) & (predicted > 0)
    size, others = _in_spreads(np.log(divide(outcome, predicted * positive, 1.0)), market)
    return np.asarray(
        (signed > 0) | (((size > LOG_SPREADS) | (outcome == 0)) & (idle < others / 4))
    )


def _in_spreads(residuals: Floats, group: Ints) -> tuple[Floats, Ints]:
    """Each residual's size over the root mean square of the rest of its group, and their number."""
    others = np.bincount(group)[group] - 1
    rest = np.maximum(np.bincount(group, residuals**2)[group] - residuals**2, 0)
    return np.abs(divide(residuals, np.sqrt(divide(rest, others)))), others
