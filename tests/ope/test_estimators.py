import numpy as np
import pytest

from dayflip import ope
from dayflip.ope import model
from tests.ope.reference import World, estimate, ragged

NAMES = list(ope.ESTIMATORS)


def varied(stop, episodes=40):
    """A log whose target and Q differ from row to row, so that no two estimators coincide."""
    log, rng = World(1, stop=stop).log(episodes), np.random.default_rng(2)
    return log, rng.dirichlet([3, 3], (episodes, 5)), rng.normal(size=(episodes, 5, 2))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("stop", "gamma", "averaged"), [(0, 1, False), (0.25, 0.8, True)])
def test_value_and_error_match_plain_loops(name, stop, gamma, averaged):
    log, target, q = varied(stop, 24)
    found = ope.evaluate(**log, target=target, q=q, gamma=gamma, average_rewards=averaged)[name]

    def plain(shares=None):
        return estimate(name, log, target, q, gamma, shares, averaged)

    assert found.value == pytest.approx(plain(), rel=1e-12)
    # The infinitesimal jackknife, by finite differences.
    slopes = [(plain(1 + nudge) - plain(1 - nudge)) / 2e-5 for nudge in 1e-5 * np.eye(24)]
    assert found.se == pytest.approx(np.std(slopes, ddof=1) * np.sqrt(24), rel=1e-6)


def test_tables_by_state_equal_arrays_by_step():
    world = World(3, stop=0.1)
    log, q = world.log(200), world.q(world.target)[0]
    states = log["states"]
    for models in ([None], [q, q[states]]):
        first, *others = (
            ope.evaluate(**log, target=target, q=each)
            for target in (world.target, world.target[states])
            for each in models
        )
        for other in others:
            for name in NAMES:
                assert other[name].ci == pytest.approx(first[name].ci)


def test_values_are_those_of_evaluate():
    log, target, _ = varied(0.2)
    results = ope.evaluate(**log, target=target, gamma=0.9)
    assert ope.values(**log, target=target, gamma=0.9) == {k: v.value for k, v in results.items()}


def test_averaged_rewards_change_only_the_marginalized_estimators():
    log, target, _ = varied(0)
    plain, averaged = (ope.values(**log, target=target, average_rewards=on) for on in (False, True))
    assert {n for n in NAMES if plain[n] != averaged[n]} == {"mis", "w-mis", "mdr", "w-mdr"}


def test_the_logging_policy_scores_its_own_mean_return():
    world = World(4, stop=0.2)
    log = world.log(100)
    results = ope.evaluate(**log, target=world.logging)
    mean = np.mean([sum(episode) for episode in ragged(log)["rewards"]])
    for name in ("is", "wis", "mis", "w-mis"):
        assert results[name].value == pytest.approx(mean)
        assert results[name].ess == pytest.approx(100)
    assert results.logged == pytest.approx(mean)


def test_intervals_cover_and_warnings_are_rare():
    world, runs = World(5, stop=0.15), 300
    truths = world.truth(world.target, 0.9), world.truth(world.other, 0.9)
    found = [
        ope.compare(**world.log(300, run), target=world.target, baseline=world.other, gamma=0.9)
        for run in range(runs)
    ]
    for side, truth in (("target", truths[0]), ("difference", truths[0] - truths[1])):
        for name in NAMES:
            low, high = np.transpose([getattr(each, side)[name].ci for each in found])
            # Three Monte Carlo standard errors around 95%.
            assert 0.912 <= np.mean((low <= truth) & (truth <= high)) <= 0.988, (side, name)
    assert np.mean([bool(each.difference["w-mdr"].warnings) for each in found]) < 0.03


def test_a_difference_cancels_shared_luck():
    world = World(6)
    log, near = world.log(500), 0.95 * world.target + 0.05 * world.other
    close = ope.compare(**log, target=world.target, baseline=near)
    assert close.difference.best.se < 0.1 * close.target.best.se
    against_log = ope.compare(**log, target=world.logging, estimators=["wis"]).difference["wis"]
    assert against_log.ci == pytest.approx((0, 0), abs=1e-12)


def test_cross_fitting_leaves_the_doubly_robust_estimate_unbiased_on_tiny_logs():
    world = World(7, states=4, steps=3, stop=0.2)
    values = [
        ope.values(**world.log(8, run), target=world.target, estimators="dr")["dr"]
        for run in range(1000)
    ]
    assert abs(np.mean(values) - world.truth(world.target)) < 3 * np.std(values) / np.sqrt(1000)


def test_an_episode_never_sees_its_own_reward():
    # Only the first episode earns anything. Its own Q is then 0, so its correction is all of it.
    log = {"states": [[0]] * 4, "actions": [[0], [1], [1], [1]], "propensities": [[0.5]] * 4}
    found = ope.values(**log, rewards=[[8], [0], [0], [0]], target=[[1, 0]], estimators="dr")
    assert found["dr"] > 2 * 8 / 4


@pytest.mark.parametrize("budget", [model.POOLING_BUDGET, 0])
def test_the_fitted_model_is_about_as_good_as_the_true_one(monkeypatch, budget):
    monkeypatch.setattr(model, "POOLING_BUDGET", budget)
    world = World(8, states=12, steps=8, stop=0.1)
    log = world.log(2000)
    true_q = world.q(world.target)[np.arange(8), log["states"]]
    fitted, exact = (ope.evaluate(**log, target=world.target, q=q) for q in (None, true_q))
    assert fitted["w-mdr"].se < 1.05 * exact["w-mdr"].se
    assert fitted["mdr"].se < 0.7 * fitted["mis"].se


def test_a_propensity_that_depends_on_more_than_the_state_does_not_confound():
    rng = np.random.default_rng(9)
    busy = rng.random((20_000, 1)) < 0.5
    chance = np.where(busy, 0.9, 0.2)
    actions = rng.random(busy.shape) < chance
    rewards = 10.0 * busy + actions
    propensities = np.where(actions, chance, 1 - chance)
    for found in ope.evaluate(0 * actions, actions, rewards, propensities, [[0, 1]]).values():
        assert found.value == pytest.approx(6, abs=4 * found.se)
        assert found.se < 0.1
