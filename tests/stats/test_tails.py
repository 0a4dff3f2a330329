import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from dayflip.stats.tails import FREEDOM, Tails


@pytest.mark.parametrize("freedom", [2, 5, 100])
def test_the_evidence_is_the_likelihood_ratio_that_scipy_finds(freedom):
    values = 1e6 + 40 * np.random.default_rng(freedom).standard_t(freedom, 60)
    heavy = stats.t.fit(values, fdf=FREEDOM, loc=1e6, scale=40)
    ratio = stats.t.logpdf(values, *heavy) - stats.norm.logpdf(values, *stats.norm.fit(values))
    assert Tails.of(values, np.ones(60)).evidence == pytest.approx(ratio.sum(), abs=0.05)


def test_a_day_that_was_expected_to_be_noisy_is_no_freak():
    noise, spread = np.random.default_rng(0).normal(size=40), np.repeat([1.0, 20], [36, 4])
    assert Tails.of(noise * spread, np.ones(40)).evidence > 5
    assert Tails.of(noise * spread, spread**-2).evidence < 0


def test_rare_events_all_count():
    assert_allclose(Tails.of(np.repeat([0.0, 1], [25, 3]), np.ones(28)).weights(9), 1)
