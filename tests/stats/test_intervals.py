import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

from dayflip.stats import checks
from dayflip.stats.intervals import (
    PULL,
    Clusters,
    blocks_to_decide,
    running_intervals,
    shared_level,
    shared_p_value,
)
from dayflip.stats.scores import Draws, arm_scores


def test_one_market_gives_the_t_test_on_pair_means():
    scores = np.random.default_rng(0).normal(1, 2, 14)
    mean = Clusters.of(np.zeros(14, int), np.arange(14) // 2).mean(scores)
    reference = stats.ttest_1samp(scores.reshape(7, 2).mean(1), 0)
    assert_allclose(mean.interval(0.9), reference.confidence_interval(0.9))
    assert_allclose(mean.p_value, reference.pvalue)


def test_markets_that_move_as_one_are_no_more_certain_than_one():
    scores = np.random.default_rng(1).normal(size=12)
    one = Clusters.of(np.zeros(12, int), np.arange(12) // 2).mean(scores)
    many = Clusters.of(np.arange(60) // 12, np.arange(60) % 12 // 2).mean(np.tile(scores, 5))
    assert_allclose(many, one)


def test_a_large_market_that_joins_late_sets_the_degrees_of_freedom():
    market, pair = np.repeat([0, 1], [20, 3]), np.r_[0:20, 17:20]
    scores = np.random.default_rng(2).normal(size=23) * 1000**market
    assert Clusters.of(market, pair).mean(scores).freedom == pytest.approx(2, abs=0.01)


def test_weights_move_the_mean_by_a_bounded_share_of_its_error():
    rng, clusters = np.random.default_rng(3), Clusters.of(np.zeros(20, int), np.arange(20))
    weight = np.repeat([0.2, 1.2], [4, 16])
    moves = []
    for _ in range(200):
        scores = rng.normal(size=20) / np.sqrt(weight)
        plain, weighted = (
            clusters.mean(scores),
            clusters.mean(scores, clusters.bounded(scores, weight)),
        )
        moves.append(abs(weighted.value - plain.value) / plain.se)
    assert max(moves) == pytest.approx(PULL)


def test_weights_are_given_up_when_the_effect_plainly_follows_them():
    weight = np.repeat([0.4, 1.2], [25, 75])
    scores = 10.0 * (weight < 1) + np.random.default_rng(4).normal(size=100)
    assert_allclose(Clusters.of(np.zeros(100, int), np.arange(100)).bounded(scores, weight), 1)


@pytest.mark.parametrize("p", [0.5, 0.8])
def test_scores_are_unbiased_whatever_the_predictions(p):
    action = np.array([0, 1])
    draws = Draws(action, np.tile([1 - p, p], (2, 1)), *[np.zeros(2, int)] * 5)
    scores = arm_scores(np.array([3.0, 7.0]), draws, np.array([[-40.0], [11.0]]))
    assert_allclose(scores @ [1 - p, p], [3, 7])


def test_the_running_interval_ends_where_the_bayes_factor_reaches_twenty():
    means = np.random.default_rng(5).normal(1, 2, 9)
    centre, radius = running_intervals(means, np.ones(9), 0.95)
    gaps = means - (centre[-1] + radius[-1])

    def evidence(covariance):
        def density(log_sigma):
            return stats.multivariate_normal.pdf(gaps, cov=np.exp(2 * log_sigma) * covariance)

        return integrate.quad(density, -3, 6, epsabs=0)[0]

    assert evidence(np.eye(9) + 1) / evidence(np.eye(9)) == pytest.approx(20)
    assert np.isinf(radius).tolist() == [True] * 4 + [False] * 5


@pytest.mark.parametrize("noise", ["normal", "heavy", "shrinking"])
def test_running_intervals_rarely_ever_miss(noise):
    rng = np.random.default_rng(6)
    runs = rng.standard_t(2, (2000, 100)) if noise == "heavy" else rng.normal(size=(2000, 100))
    if noise == "shrinking":
        runs *= 1 + 3 / np.arange(1, 101)
    intervals = (running_intervals(run, np.ones(100), 0.95) for run in runs)
    assert np.mean([(np.abs(centre) > radius).any() for centre, radius in intervals]) < 0.05


def test_blocks_to_decide_is_when_such_pairs_would_decide():
    means = np.tile([1.0, -1.0], 100)
    radius = running_intervals(means, np.ones(200), 0.95)[1]
    assert 40 + blocks_to_decide(means[:40], 0.35, 0.95) == pytest.approx(
        np.argmax(radius < 0.35), abs=4
    )
    assert blocks_to_decide(means[:40], 0.001, 0.95) is None


def test_the_design_variance_equals_that_over_all_draws():
    values, p = np.array([1.0, 0, 0, 0.5, 1, 1]), np.repeat([0.5, 0.8, 0.3], 2)
    centred, pair, yes = values - values.mean(), np.arange(6) // 2, np.ones(6, bool)

    def draws(uniforms):
        u = np.repeat(uniforms, 2)
        action = (np.where(np.arange(6) % 2, 1 - u, u) < p) * 1
        both = np.column_stack([1 - p, p])
        return Draws(action, both, np.arange(6), pair, -both.min(1) / both.max(1), yes, yes)

    grid = itertools.product(np.arange(0.05, 1, 0.1), repeat=3)
    spread = np.std([centred @ draws(uniforms).sign() for uniforms in grid])
    seen = draws([0.1, 0.1, 0.1])
    expected = 2 * stats.norm.sf(abs(centred @ seen.sign()) / spread)
    assert checks.by_design(values, seen, np.zeros(6, int)) == pytest.approx(expected)


def test_trend_is_the_least_squares_slope_with_no_smaller_error():
    means = np.random.default_rng(7).normal(size=15) + np.arange(15)
    slope, reference = checks.trend(means), stats.linregress(np.arange(15), means)
    assert slope.value == pytest.approx(reference.slope)
    assert reference.stderr * 0.9999 < slope.se < reference.stderr * 1.5


@pytest.mark.parametrize("comparisons", [2, 5])
def test_the_shared_level_is_dunnetts(comparisons):
    arms = np.random.default_rng(8).normal(size=(comparisons + 1, 100_000))
    largest = np.abs(arms[1:] - arms[0]).max(0) / np.sqrt(2)
    each = shared_level(0.95, comparisons)
    assert np.mean(largest < stats.norm.ppf((1 + each) / 2)) == pytest.approx(0.95, abs=0.002)
    assert shared_p_value(1 - each, comparisons) == pytest.approx(0.05, abs=1e-4)
