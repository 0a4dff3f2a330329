import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from dayflip.analysis.measures import Measures
from dayflip.analysis.panel import Panel
from dayflip.design.setup import Setup
from dayflip.stats import history
from dayflip.stats.calendar import Calendar, is_holiday, learn_weekend

MONDAY = 739_705
DAYS = MONDAY + np.arange(84)
LIVE = np.arange(84) >= 56
INPUTS = np.array([False, True, True])


def clean_history(values, days, live, inputs, country=None):
    columns = values.swapaxes(0, 1).copy()
    history.clean_history(columns, days, live, inputs, is_holiday(days, country))
    return columns.swapaxes(0, 1)


def market(seed, week=(1, 1, 1, 1, 1.1, 0.6, 0.5)):
    """(days, columns, steps) of a reward, a temperature and rain."""
    rng = np.random.default_rng(seed)
    reward = 900 * np.tile(week, 12)[:, None] * rng.normal(1, 0.025, (84, 1)) * [0.5, 1, 1.5]
    warmth = 15 + 3 * rng.normal(size=(84, 1)) + [-2, 3, -1]
    rain = np.maximum(rng.normal(size=(84, 1)) + rng.normal(size=(84, 3)) - 1, 0)
    return np.stack([reward, warmth, rain], 1)


def test_sound_history_is_left_alone():
    changed = [
        not np.array_equal(clean_history(market(seed), DAYS, LIVE, INPUTS), market(seed))
        for seed in range(100)
    ]
    assert np.mean(changed) <= 0.1


@pytest.mark.parametrize("factor", [0.01, 0.5, 1.2, 2, 100])
@pytest.mark.parametrize("days", [60, 84])
def test_a_reward_in_another_unit_is_converted(factor, days):
    true = market(0)[:days]
    sent = true.copy()
    sent[:56, 0] *= factor
    assert_allclose(clean_history(sent, DAYS[:days], LIVE[:days], INPUTS), true, rtol=0.04)


@pytest.mark.parametrize(("column", "factor", "shift"), [(1, 1.8, 32), (1, 100, 0), (2, 25.4, 0)])
def test_a_covariate_in_another_unit_is_converted(column, factor, shift):
    true = market(1)
    sent = true.copy()
    sent[:56, column] = factor * sent[:56, column] + shift
    cleaned = clean_history(sent, DAYS, LIVE, INPUTS)
    assert np.std(cleaned[:56, column] - true[:56, column]) < 0.5 * true[:, column].std()
    assert abs(np.mean(cleaned[:56, column] - true[:56, column])) < 0.5 * true[:, column].std()
    assert_array_equal(cleaned[56:], true[56:])


def test_broken_days_go_but_closed_weekdays_holidays_and_storms_stay():
    values = market(2, week=(1, 1, 1, 1, 1, 0, 0))
    good_friday = 4
    values[[1, good_friday, 70], 0], values[9, 0], values[10, 2] = 0, 1e8, 500
    cleaned = clean_history(values, DAYS, LIVE, INPUTS, "GB")
    assert np.argwhere(np.isnan(cleaned).any(2)).tolist() == [[1, 0], [9, 0]]


@pytest.mark.parametrize("weekend", [(4, 5), (5, 6), (4,), (6, 0)])
def test_the_weekend_is_learned_from_level_or_from_shape(weekend):
    weekday = np.arange(42) % 7
    rest, noise = np.isin(weekday, weekend)[:, None], np.random.default_rng(3).normal(size=(42, 2))
    assert learn_weekend(weekday, noise + np.where(rest, [20, 20], [30, 30])) == weekend
    assert learn_weekend(weekday, noise + np.where(rest, [20, 30], [30, 20])) == weekend


def test_noise_alone_keeps_the_countrys_weekend():
    rng = np.random.default_rng(4)
    found = [Calendar.of(DAYS[:28], rng.standard_t(3, (28, 1)), "IL") for _ in range(200)]
    assert np.mean([set(one.weekday[one.weekend]) == {4, 5} for one in found]) >= 0.98


def test_the_year_ends_quietly_only_where_it_has_a_holiday():
    days, flat = 739_600 + np.arange(40), np.ones((40, 1))
    counts = [Calendar.of(days, flat, country).year_end.sum() for country in (None, "FR", "SA")]
    assert counts == [11, 11, 0]


def mean_error(days, values, country=None):
    """The mean standard error of A/A tests on the last 28 days of each market."""
    setup = Setup(id="x", steps=3, covariates=["warmth", "rain"], country=country, carryover="0")
    errors = []
    for seed, own in enumerate(values):
        actions = np.full((len(days), 3), -1)
        actions[-28:] = np.random.default_rng(seed).permutation(28)[:, None] % 2
        panel = Panel.of_schedule(setup, 0 * days, days, own, actions, 3, "balanced")
        errors.append(Measures(panel).reward.estimate().mean.se)
    return np.mean(errors)


@pytest.mark.parametrize("factor", [0.01, 2, 100])
@pytest.mark.parametrize("columns", [slice(1), INPUTS])
def test_history_in_another_unit_beats_none(factor, columns):
    values = np.array([market(seed) for seed in range(8)])
    values[:, :, 0] *= 1 + 0.02 * (values[:, :, 1] - 15) - 0.1 * values[:, :, 2]
    values[:, :56, columns] *= factor
    assert mean_error(DAYS, values) < mean_error(DAYS[56:], values[:, 56:])


def test_a_countrys_holidays_narrow_the_interval():
    values = np.array([market(seed) for seed in range(4)])
    values[:, Calendar.of(DAYS, values[0, :, 0], "FR").holiday, 0] *= 0.3
    assert mean_error(DAYS, values, "FR") < mean_error(DAYS, values) / 2
