from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from dayflip_sim.designs import DESIGNS, RunEstimate, Setting, difference_in_means
from dayflip_sim.environments.binary import Binary
from dayflip_sim.environments.carryover import CarryOver
from dayflip_sim.environments.continuous import Continuous
from dayflip_sim.montecarlo import replicate
from dayflip_sim.stepwise import fitted_effects
from dayflip_sim.studies import Score, compare


def watch(design, market, days, seed=0):
    """Run a design, and return its estimate with the actions and rewards that the market saw."""
    actions, rewards = [], []

    class Watched(Setting):
        def play(self, rng):
            for day in super().play(rng):

                def follow(policy, day=day):
                    trajectory = day.follow(lambda *at: actions.append(policy(*at)) or actions[-1])
                    rewards.append(trajectory["reward"])
                    return trajectory

                yield replace(day, follow=follow)

    estimate = DESIGNS[design](Watched(market, days), np.random.default_rng(seed))
    return estimate, np.reshape(actions, (days, -1)), np.array(rewards)


@pytest.mark.parametrize("design", ["nmdp", "tmdp", "mdp"])
def test_a_printed_design_burns_in_in_order_then_favours_the_noisier_arm(design):
    _, actions, _ = watch(design, Binary(delta=3), 400)
    assert (actions == actions[:, :1]).all()
    assert actions[:200, 0].tolist() == [1] * 100 + [0] * 100
    assert actions[200:].mean() == pytest.approx(0.8, abs=0.09)


def test_greedy_tosses_coins_then_takes_the_better_arm_but_for_epsilon():
    _, actions, _ = watch("greedy", Binary(delta=0), 200)
    assert actions[:100].mean() == pytest.approx(0.5, abs=0.05)
    assert actions[100:].mean() == pytest.approx(0.975, abs=0.015)


def test_designs_meet_the_same_days():
    (_, one, first), (_, other, second) = (watch(d, Binary(), 12) for d in ("random", "dayflip"))
    both_control = (one == 0) & (other == 0)
    assert both_control.any()
    assert np.array_equal(first[both_control], second[both_control])


def test_the_difference_in_means_is_welchs():
    means, arms = np.random.default_rng(0).normal(size=11), np.array([0] * 4 + [1] * 7)
    welch = stats.ttest_ind(means[4:], means[:4], equal_var=False).confidence_interval()
    assert difference_in_means(means, arms)[1:] == pytest.approx(tuple(welch))


def test_fitted_values_follow_an_effect_that_acts_through_the_state():
    market = Continuous(steps=10, delta=0)
    estimate, actions, rewards = watch("random", market, 3000)
    assert estimate.value == pytest.approx(market.truth().effect, abs=0.06)
    assert (
        market.truth().effect - (rewards[actions == 1].mean() - rewards[actions == 0].mean()) > 0.1
    )


def test_a_weight_of_zero_leaves_a_day_out():
    rng = np.random.default_rng(0)
    log = rng.normal(size=(9, 4)), rng.normal(size=(9, 4, 2)), rng.integers(2, size=(9, 4))
    without = fitted_effects(*(part[1:] for part in log), np.ones((1, 8)))
    assert fitted_effects(*log, np.array([[0.0] + [1] * 8])) == pytest.approx(without)


def test_every_design_is_unbiased_and_covers_on_the_binary_example():
    (row,) = compare([({}, Setting(Binary(steps=4, delta=1), 24))], list(DESIGNS), 60, workers=1)
    for design, score in row.scores.items():
        assert abs(score.bias.value) < 3.5 * score.bias.se, design
        assert score.coverage.value > 0.85, design
        assert 0.5 < score.mse.value / row.bound < 4, design


def test_washout_and_a_quiet_hour_each_remove_most_of_the_bias_of_carry_over():
    markets = [CarryOver(turns_at=16), CarryOver(turns_at=2), CarryOver(turns_at=16, washout=8)]
    rows = compare([({}, Setting(one, 30)) for one in markets], ["dayflip"], 30, workers=1)
    busy, quiet, washed = (row.scores["dayflip"].bias.value / row.truth.effect for row in rows)
    assert busy < -0.2
    assert max(abs(quiet), abs(washed)) < -busy / 3


def test_a_score_is_the_plain_mean_of_each_runs_error():
    score = Score.of([RunEstimate(3, 2.5, 4), RunEstimate(0, -1, 3)], truth=2)
    assert np.array(score) == pytest.approx(np.array([(2.5, 1.5), (-0.5, 1.5), (0.5, 0.5)]))


def test_runs_do_not_depend_on_the_workers_or_the_other_jobs():
    jobs = [(stream, lambda rng: rng.random()) for stream in "ab"]
    serial = replicate(jobs, 25, seed=1, workers=1)
    assert len({*serial[0], *serial[1]}) == 50
    assert replicate(jobs[::-1], 25, seed=1, workers=2) == serial[::-1]
    assert replicate(jobs, 25, seed=2, workers=1) != serial
