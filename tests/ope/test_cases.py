"""Logs that break off-policy code: extreme weights, uneven episodes and bad input."""

import json
from fractions import Fraction

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from dayflip import ope
from dayflip.errors import InvalidError
from tests.ope.reference import World, ragged

WORLD = World(1, stop=0.2)


def warned(estimate, words):
    return any(words in warning for warning in estimate.warnings)


def test_products_of_1100_probabilities_do_not_underflow():
    rng = np.random.default_rng(0)
    actions, rewards = rng.integers(2, size=(3, 1100)), rng.integers(1, 9, size=(3, 1100))
    results = ope.evaluate(
        0 * actions, actions, rewards, np.full((3, 1100), 0.5), [[1 / 64, 63 / 64]]
    )
    # Exact arithmetic. The last weights are near 1e-660, far below the smallest float.
    products, plain, normalised = [Fraction(1)] * 3, 0, 0.0
    for taken, earned in zip(actions.T.tolist(), rewards.T.tolist(), strict=True):
        products = [w * Fraction(1 + 62 * a, 32) for w, a in zip(products, taken, strict=True)]
        weighted = sum(w * r for w, r in zip(products, earned, strict=True))
        plain, normalised = plain + weighted / 3, normalised + float(weighted / sum(products))
    assert results["is"].value == pytest.approx(float(plain), rel=1e-10)
    assert results["wis"].value == pytest.approx(normalised, rel=1e-10)
    assert np.isfinite([[each.value, *each.ci, each.ess] for each in results.values()]).all()


def test_weights_that_sum_to_1e_minus_30_give_the_exact_ratio():
    target = [[1e-31, 4e-31, 1]]
    log = {"states": [[0, 1], [0, 2]], "actions": [[0, 0], [1, 0]], "propensities": [[0.5, 1]] * 2}
    found = ope.values(**log, rewards=[[0, 10], [0, 20]], target=target + [[1, 0, 0]] * 2)
    for name in ("wis", "w-mis", "tmis"):
        assert found[name] == pytest.approx(18, rel=1e-12)
    assert found["is"] == pytest.approx(9e-30, rel=1e-12, abs=0)


def test_weights_that_overflow_leave_the_normalised_estimators_right():
    ones = np.ones((2, 1100), dtype=int)
    results = ope.evaluate(0 * ones, ones, ones, ones / 2, [[0, 1]])
    assert results["wis"].value == pytest.approx(1100)
    assert warned(results["is"], "overflow")
    assert (
        json.loads(json.dumps(results.to_dict(), allow_nan=False))["estimates"]["is"]["value"]
        is None
    )


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (0, "rounded"),
        (-0.69, "log-probability"),
        (50, "percentage"),
        (None, "absent"),
        (np.nan, "absent"),
    ],
)
def test_a_bad_propensity_is_refused_with_its_place_and_cause(value, cause):
    propensities = [[0.5], [0.5, 0.5, value]]
    with pytest.raises(InvalidError, match=f"episode 1, step 2 .*{cause}") as caught:
        ope.evaluate([[0], [0, 0, 0]], [[0], [0, 1, 0]], [[1], [1, 1, 1]], propensities, [[1, 0]])
    assert caught.value.field == "propensities"


def test_uneven_episodes_equal_the_padded_log():
    log = WORLD.log(60)
    uneven = ope.evaluate(**ragged(log), target=WORLD.target)
    assert uneven == ope.evaluate(**log, target=WORLD.target)
    arrays = {name: list(map(np.array, rows)) for name, rows in ragged(log).items()}
    assert uneven == ope.evaluate(**arrays, target=WORLD.target)
    nones = {name: [row + [None] * (5 - len(row)) for row in v] for name, v in ragged(log).items()}
    assert uneven == ope.evaluate(**nones, lengths=log["lengths"], target=WORLD.target)

    live = np.arange(5) < log["lengths"][:, None]
    ending = {"states": 3, "actions": 0, "rewards": 0, "propensities": 1}
    by_hand = {name: np.where(live, log[name], fill) for name, fill in ending.items()}
    padded = ope.evaluate(**by_hand, target=[*WORLD.target, [1, 0]])
    for name in ("is", "wis", "mis", "w-mis", "tmis"):
        assert padded[name].ci == pytest.approx(uneven[name].ci)


def test_one_long_episode_among_short_ones_needs_no_padding():
    # Padded, this would be 600 million steps.
    zeros = [[0]] * 200_000 + [[0] * 3000]
    ones = [[1]] * 200_000 + [[1] * 3000]
    assert ope.evaluate(zeros, zeros, ones, ones, [[1]], estimators="w-mdr").best.value == (
        pytest.approx(203_000 / 200_001, rel=1e-2)
    )


@pytest.mark.parametrize("by_step", [False, True])
def test_an_action_that_the_log_never_takes_is_reported(by_step):
    log, target = WORLD.log(400), np.column_stack([0.7 * WORLD.target, [0.3] * 3])
    results = ope.evaluate(**log, target=target[log["states"]] if by_step else target)
    for estimate in results.values():
        assert estimate.unsupported == pytest.approx(0.3)
        assert warned(estimate, "30.0% of the target's decisions")
    assert ope.evaluate(**log, target=WORLD.target).best.unsupported == 0


def test_the_unsupported_share_follows_the_target_into_states_that_the_log_seldom_sees():
    first = np.arange(100) < 10
    states, actions = np.column_stack([0 * first, 1 + first]), np.column_stack([first, 0 * first])
    propensities = np.column_stack([np.where(first, 0.1, 0.9), np.ones(100)])
    found = ope.evaluate(states, actions, actions, propensities, [[0, 1], [1, 0], [0, 1]])
    assert found["w-mdr"].unsupported == pytest.approx(0.5)


def test_a_target_that_no_episode_follows_has_no_interval():
    results = ope.evaluate([[0]] * 50, [[0]] * 50, [[1]] * 50, [[1]] * 50, [[0, 1]])
    assert results["wis"].ess == 0
    assert results["wis"].to_dict()["ci"] is None
    assert all(each.unsupported == 1 and each.warnings for each in results.values())


def test_600_000_one_step_episodes():
    world = World(2, states=10, actions=4, steps=1)
    for found in ope.evaluate(**world.log(600_000), target=world.target).values():
        assert found.value == pytest.approx(world.truth(world.target), abs=4 * found.se)
        assert found.se < 0.003


def test_gamma_may_be_0_or_the_integer_1():
    log = WORLD.log(50)
    assert ope.evaluate(**log, target=WORLD.target, gamma=1) == ope.evaluate(
        **log, target=WORLD.target
    )
    first = {name: rows[:, :1] for name, rows in log.items() if name != "lengths"}
    q = WORLD.means[0]
    myopic = ope.evaluate(**log, target=WORLD.target, gamma=0, q=q)
    for name, expected in ope.evaluate(**first, target=WORLD.target, q=q).items():
        assert myopic[name].ci == pytest.approx(expected.ci)


def test_one_episode_has_a_value_and_no_interval():
    results = ope.evaluate([[0, 0]], [[0, 1]], [[1, 2]], [[0.5, 0.5]], [[0.5, 0.5]])
    assert results["wis"].value == 3
    assert all(each.to_dict()["ci"] is None and each.warnings for each in results.values())


def test_states_may_be_any_labels_when_the_target_is_by_step():
    log = WORLD.log(50)
    target = WORLD.target[log["states"]]
    expected = ope.values(**log, target=target)
    for names in (["a", "b", "c"], [-5, 0, 10**15], [0.0, 1.0, 2.0]):
        relabelled = log | {"states": np.take(names, log["states"]).tolist()}
        assert ope.values(**relabelled, target=target) == pytest.approx(expected)


@pytest.mark.parametrize("convert", [lambda lists: pd.Series(lists, ["b", "a"]), pa.array, iter])
def test_episodes_may_come_from_a_groupby(convert):
    log = [[0, 1], [0]], [[0, 1], [1]], [[1.0, 2.0], [4.0]], [[0.5, 0.5], [0.5]]
    target = [[0.2, 0.8], [0.5, 0.5]]
    assert ope.values(*map(convert, (*log, target))) == ope.values(*log, target)


def test_the_callers_arrays_are_left_alone():
    log = World(3, steps=1).log(30) | {"target": WORLD.target, "q": WORLD.means[0]}
    del log["lengths"]
    for array in log.values():
        array.flags.writeable = False
    assert ope.evaluate(**log, gamma=0.5) == ope.evaluate(**log, gamma=0.5)


def test_a_state_that_hides_the_past_is_noticed_and_wdr_recommended():
    actions = np.random.default_rng(4).integers(2, size=(2000, 2))
    rewards = np.column_stack([np.zeros(2000), 1.0 * actions[:, 0]])
    results = ope.evaluate(0 * actions, actions, rewards, np.full((2000, 2), 0.5), [[0.2, 0.8]])
    assert results["w-mdr"].value == pytest.approx(0.5, abs=0.05)
    assert warned(results["w-mdr"], "Earlier actions")
    assert results.recommended == "wdr"
    assert results.best.value == pytest.approx(0.8, abs=0.03)


def test_a_long_horizon_recommends_w_mdr_and_warns_of_the_rest():
    world = World(5, steps=150)
    results = ope.evaluate(**world.log(300), target=world.target)
    assert (results.recommended, results.best.warnings) == ("w-mdr", ())
    assert warned(results["wis"], "effective episodes")
    assert warned(results["is"], "drift")


def test_wrong_propensities_are_noticed():
    log = WORLD.log(500)
    log["propensities"] *= 0.8
    assert warned(ope.evaluate(**log, target=WORLD.target).best, "propensities are wrong")


GOOD = {
    "states": [[0, 1], [1, 0]],
    "actions": [[0, 1], [1, 0]],
    "rewards": [[1, 2], [3, 4]],
    "propensities": [[0.5, 0.5], [0.5, 0.5]],
    "target": [[0.5, 0.5], [0.5, 0.5]],
}


@pytest.mark.parametrize(
    ("field", "value", "words"),
    [
        ("rewards", [], "needs an episode"),
        ("rewards", [1, 2], "list of lists"),
        ("rewards", [[1, None], [3, 4]], "no number at episode 0, step 1"),
        ("rewards", [[1, 2], [1e308, 4]], "episode 1, step 0"),
        ("rewards", [[1, 2], ["x", 4]], "only numbers"),
        ("rewards", [[1, 2], [[3], 4]], "differ in shape"),
        ("states", [[0, 1]], "1 episodes"),
        ("states", [[0, 1], [1]], "Episode 1 has 1 steps"),
        ("states", [[0, 0.5], [1, 0]], "discretize"),
        ("states", [[0, None], [1, 0]], "none absent"),
        ("states", [[0, 2], [1, 0]], "has 2 states"),
        ("states", [[0, -1], [1, 0]], "numbered from 0"),
        ("states", np.zeros((2, 2, 3)), "shape"),
        ("actions", [[0, 2], [1, 0]], "has 2 actions"),
        ("actions", [[0, -1], [1, 0]], "out of range"),
        ("actions", [[0, 0.5], [1, 0]], "whole number"),
        ("target", [[0.5, 0.6], [1, 0]], "state 0"),
        ("target", [[1, 0], [1.5, -0.5]], "state 1"),
        ("target", [[[1, 0], [1, 0]], [[1, 0], [None, 1]]], "episode 1, step 1"),
        ("target", [0.5, 0.5], "list of lists"),
        ("target", [], "empty"),
        ("target", [[]], "0 actions"),
        ("q", [[0, 0, 0], [0, 0, 0]], "3 actions"),
        ("q", [[0, 0], [np.inf, 0]], "state 1"),
        ("lengths", [2], "2 numbers"),
        ("lengths", [2, 3], "from 1 to 2"),
        ("gamma", 1.5, "from 0 to 1"),
        ("gamma", np.nan, "from 0 to 1"),
        ("level", 95, "between 0 and 1"),
        ("estimators", ["magic"], "no estimator 'magic'"),
        ("estimators", [], "Choose from"),
    ],
)
def test_bad_input_is_refused_with_its_cause(field, value, words):
    with pytest.raises(InvalidError, match=words):
        ope.evaluate(**GOOD | {field: value})


def test_bins_of_equal_count_and_mostly_zero_columns():
    assert np.bincount(ope.discretize(np.arange(12.0), bins=3)).tolist() == [4, 4, 4]
    assert len(set(ope.discretize([0] * 9 + [3.5], bins=2))) == 2
    with pytest.raises(InvalidError, match="increase"):
        ope.discretize([1, 2], bins=[[2, 1]])


def clicks(rng, rates, sign=1):
    """The logged policy against always taking action 0, on 3,000 one-step episodes."""
    actions = rng.integers(10, size=(3000, 1))
    rewards = sign * (rng.random(actions.shape) < np.array(rates)[actions])
    return ope.compare(0 * actions, actions, rewards, np.full(actions.shape, 0.1), np.eye(10)[:1])


@pytest.mark.parametrize(("rate", "sign"), [(0.005, 1), (0.01, 1), (0.005, -1)])
def test_intervals_cover_when_rewards_are_rare(rate, sign):
    rng = np.random.default_rng(0)
    found = [clicks(rng, [rate] * 10, sign) for _ in range(100)]
    for side, truth in (("difference", 0), ("target", sign * rate)):
        low, high = np.transpose([getattr(each, side).best.ci for each in found])
        assert np.mean((low <= truth) & (truth <= high)) >= 0.93


def test_a_real_gain_in_rare_rewards_is_still_found():
    rng = np.random.default_rng(0)
    found = [clicks(rng, [0.05] + [0.005] * 9).difference.best.ci[0] > 0 for _ in range(20)]
    assert np.mean(found) >= 0.9
