import numpy as np
import pytest
from numpy.testing import assert_allclose

from dayflip.stats.allocation import allocate
from dayflip.stats.values import ArmModel, Fit

MEMORY, GAIN = 0.6, 2.0


def autoregressive(rng, days, steps):
    """The state keeps `MEMORY` of itself, and the reward is `GAIN` times it, plus unit noise."""
    state = rng.normal(size=(days, steps))
    state[:, 0] /= np.sqrt(1 - MEMORY**2)
    for step in range(1, steps):
        state[:, step] += MEMORY * state[:, step - 1]
    return 10 + GAIN * state + rng.normal(size=state.shape), state[:, :, None]


def learn(design, rewards, states, washout=0):
    model = ArmModel.empty(design, rewards.shape[1], states.shape[2], washout)
    for reward, state in zip(rewards, states, strict=True):
        model = model.add(reward, state)
    return model


@pytest.fixture(scope="module")
def days():
    return autoregressive(np.random.default_rng(0), 1500, 12)


@pytest.mark.parametrize("design", ["nmdp", "tmdp", "mdp"])
def test_value_and_variance_approach_their_closed_forms(design, days):
    slopes = GAIN * (1 - MEMORY ** np.arange(12, 0, -1)) / (1 - MEMORY)
    following = np.append(slopes[1:], 0) if design != "mdp" else GAIN / (1 - MEMORY)
    fit = learn(design, *days).fit()
    assert_allclose(fit.value.slope, slopes[0] / 12, rtol=0.15 if design == "nmdp" else 0.05)
    assert_allclose(fit.variance, 1 + np.mean(following**2), rtol=0.08)
    assert_allclose(fit.value.level, days[0].mean())


def test_tmdp_equals_ridge_regressions_on_the_raw_days(days):
    rewards, states = days
    value, variance = np.zeros(len(rewards)), 0
    for step in reversed(range(12)):
        target = rewards[:, step] + value
        state = states[:, step, 0] - states[:, step, 0].mean()
        value = target.mean() + state * (state @ target) / (state @ state + 3 * state.var())
        variance += (target - value).var(ddof=2)
    assert_allclose(learn("tmdp", *days).fit().variance, variance / 12, rtol=1e-6)


def test_mdp_equals_least_squares_temporal_differences(days):
    rewards, states = days
    now, following = states[:, :-1].ravel(), states[:, 1:].ravel()
    instruments, reward = np.array([np.ones(len(now)), now]), rewards[:, :-1].ravel()
    columns = np.column_stack([np.ones(len(now)), now - following])
    solution = np.linalg.solve(instruments @ columns, instruments @ reward)
    errors = reward - columns @ solution
    assert_allclose(learn("mdp", *days).fit().variance, errors.var(), rtol=0.01)


def test_nmdp_variance_follows_the_first_state():
    rng = np.random.default_rng(1)
    first = rng.integers(0, 2, (2000, 1, 1)).astype(float)
    model = learn("nmdp", rng.normal(0, 1 + first[:, 0]), first)
    assert_allclose([model.fit(np.array([s])).variance for s in (0, 1)], [1, 4], rtol=0.15)


@pytest.mark.parametrize("design", ["nmdp", "tmdp", "mdp"])
def test_neither_the_level_nor_the_order_of_days_matters(design, days):
    rewards, states = days[0][:12], days[1][:12]
    plain, moved = learn(design, rewards, states), learn(design, rewards[::-1] + 1e9, states[::-1])
    assert_allclose(moved.fit().variance, plain.fit().variance, rtol=1e-4)


@pytest.mark.parametrize("design", ["nmdp", "tmdp", "mdp"])
def test_rewards_in_the_washout_are_ignored(design, days):
    rewards, states = days[0][:12], days[1][:12]
    spoiled = rewards * np.where(np.arange(12) < 3, 100, 1)
    clean, other = (learn(design, r, states, washout=3).fit() for r in (rewards, spoiled))
    assert other.variance == clean.variance
    assert_allclose(other.value.level, rewards[:, 3:].mean())


def test_variance_from_four_days_is_not_too_small():
    rng = np.random.default_rng(2)
    variances = [
        learn("tmdp", rng.normal(size=(4, 10)), rng.normal(size=(4, 10, 2))).fit().variance
        for _ in range(200)
    ]
    assert 0.95 < np.mean(variances) < 1.2


def test_equal_arms_stay_at_one_half_though_a_days_steps_move_together():
    rng = np.random.default_rng(3)

    def fit():
        rewards = rng.normal(size=(6, 1)) + 0.5 * rng.normal(size=(6, 24))
        return learn("tmdp", rewards, np.empty((6, 24, 0))).fit()

    assert np.mean([allocate([fit(), fit()], 0.1).probability != 0.5 for _ in range(200)]) < 0.08


@pytest.mark.parametrize(
    ("variances", "freedom", "probability"),
    [
        ((1, 16), 5000, 0.8),
        ((16, 1), 5000, 0.2),
        ((1, 400), 5000, 0.9),
        ((1, 2), 10, 0.5),
        ((0, 0), 10, 0.5),
        ((0, 1), 3, 0.5),
        ((0, 1), 500, 0.9),
    ],
)
def test_allocation(variances, freedom, probability):
    fits = (Fit(None, variance, freedom) for variance in variances)
    assert allocate(list(fits), floor=0.1).probability == pytest.approx(probability, abs=0.005)
