from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose

from dayflip.design.periods import switching
from dayflip.stats.calendar import Calendar
from dayflip.stats.expected import Expected, usual
from dayflip.stats.noise import Noise
from dayflip.stats.ridge import jackknife
from dayflip.stats.scores import surprise
from dayflip.stats.switches import Grid, Periods, period_totals, variance_over_draws

GRID = Grid(np.arange(9), step_hours=3)
STARTS = np.array([8, 10, 12, 14])


def noise():
    volume = np.random.default_rng(0).uniform(0.2, 3, (1, 7, 8))
    return Noise(volume, np.arange(7), GRID.hours)


def every_draw(arms, stay):
    """One day's four periods in every order, each with its probability."""
    for actions in map(np.array, product(range(arms), repeat=4)):
        moves = np.where(np.diff(actions) == 0, stay / arms, (1 - stay / arms) / (arms - 1))
        yield actions, moves.prod() / arms


def periods(arms, stay):
    one = np.zeros(4, int)
    return Periods(one, STARTS, STARTS + 2, one, np.full(4, (stay - 1) / (arms - 1)))


@pytest.mark.parametrize(("arms", "stay", "carryover"), [(2, 0.2, 0), (2, 0.7, 3), (3, 0.7, 1)])
def test_over_all_draws_the_correction_is_the_effect_whatever_its_shape(arms, stay, carryover):
    rng = np.random.default_rng(1)
    base, weights = rng.normal(size=24), rng.uniform(size=(1, 8))
    step = np.arange(24)[:, None]
    reached = (step >= STARTS) & (step < STARTS + 2 + carryover)
    effects = rng.normal(size=(arms, 24, 4)) * reached
    mean = np.zeros(arms)
    for actions, chance in every_draw(arms, stay):
        residuals = base + effects[actions, :, np.arange(4)].sum(0)
        residuals[11] = np.nan
        totals = period_totals(
            periods(arms, stay), GRID, noise(), residuals[None], weights, carryover
        )
        mean += chance * surprise(actions, np.full(arms, 1 / arms)) @ totals[0]
    truth = effects.sum(2) @ (np.tile(weights[0], 3) * (np.arange(24) != 11))
    assert_allclose(mean - mean[0], truth - truth[0])


def test_the_closed_form_is_the_variance_over_all_draws():
    totals = np.array([1.0, -2, 0.5, 3])
    variance = sum(chance * (totals @ (2 * a - 1)) ** 2 for a, chance in every_draw(2, 0.3))
    assert variance_over_draws(periods(2, 0.3), totals) == pytest.approx(variance)


@pytest.mark.parametrize("arms", [2, 3])
def test_the_draw_has_the_law_that_the_correction_assumes(arms):
    drawn = switching(np.random.default_rng(2).random((200_000, 4)), arms, 0.7)
    seen = np.bincount(drawn @ arms ** np.arange(4)[::-1], minlength=arms**4) / len(drawn)
    assert_allclose(seen, [chance for _, chance in every_draw(arms, 0.7)], atol=0.003)


def test_a_day_has_no_part_in_what_is_usual_for_it():
    rng, dates = np.random.default_rng(3), 739_700 + np.arange(20)
    values = rng.uniform(1, 2, (20, 8))
    calendar, changed = Calendar.of(dates, values), values + 5 * (dates == dates[9])[:, None]
    same = np.isclose(*usual(np.array([values, changed]), calendar)).all(1)
    assert np.flatnonzero(same).tolist() == [9]


@pytest.mark.parametrize("days", [70, 400])
def test_a_busy_markets_weekdays_are_learned_and_sparse_counts_are_pooled(days):
    rng, dates = np.random.default_rng(4), 739_700 + np.arange(days)
    for mean, allowed in ((1000 * rng.uniform(1, 2, (7, 24)), 1.0), (np.full((7, 24), 3.0), 0.07)):
        truth = mean[dates % 7]
        values = rng.poisson(truth) * 1.0
        level = values.mean(1)[None, :, None]
        (predicted,) = Expected(dates, Calendar.of(dates, values)).of(
            values[None], level, tune=True
        )
        # In units of the noise. One profile for the busy market would miss by 45, and a mean of
        # each weekday's nine other days would miss the sparse one by 0.11.
        assert np.mean((predicted - truth) ** 2 / truth) < allowed


def test_the_jackknife_equals_refitting_without_each_day():
    data = np.random.default_rng(5).normal(size=(6, 10, 3))

    def fit(days):
        rows = days.reshape(-1, 3)
        return np.linalg.lstsq(rows[:, :2], rows[:, 2])[0]

    without = np.array([fit(np.delete(data, day, 0)) for day in range(6)])
    assert_allclose(jackknife(data.mT @ data), fit(data) + 5 * (without.mean(0) - without), 1e-6)
