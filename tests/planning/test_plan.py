from datetime import date, timedelta

import numpy as np
import pytest
from scipy import stats

from dayflip.errors import InvalidError
from dayflip.experiments.config import Config
from dayflip.planning.plan import Goal, days_to_detect, make_plan
from dayflip.planning.replay import replay

CONFIG = Config(id="x", steps=1, seed=1)
FIRST = date(2025, 1, 1)


def daily(*columns):
    rows = np.transpose(columns)[:, :, None]
    return {"default": {FIRST + timedelta(n): row for n, row in enumerate(rows)}}


def test_a_replay_lifts_only_the_treated_days_reward():
    config = Config(id="x", steps=1, covariates=["rain"], seed=1)
    series = daily(np.full(30, 10.0), np.arange(30.0))
    del series["default"][FIRST + timedelta(12)]
    *_, played = replay(config, series, FIRST + timedelta(10), days=10, history=4, lift=0.5)
    days = played.days.values()
    assert [day.trajectory[1, 0] for day in days] == [n for n in range(6, 20) if n != 12]
    rewards = {(day.draw and day.draw.action, day.trajectory[0, 0]) for day in days}
    assert rewards == {(None, 10), (0, 10), (1, 15)}


def test_on_independent_days_a_plan_agrees_with_the_textbook():
    noise = np.random.default_rng(1).normal(size=4000)
    ticks, goal = [], Goal(lift="5%", runs=40, history_days=0)
    plan = make_plan(CONFIG, daily(100 + 10 * noise), goal, lambda done, _: ticks.append(done))
    textbook = (2 * 0.1 * stats.norm.ppf([0.975, 0.8]).sum() / 0.05) ** 2
    assert plan.plain_days_needed == pytest.approx(textbook, rel=0.2)
    assert plan.days_needed == pytest.approx(textbook, rel=0.3)
    assert ticks == list(range(1, 41))


def test_a_covariate_saves_days():
    rain, noise = np.random.default_rng(2).normal(size=(2, 100))
    reward = 100 + 10 * rain + 3 * noise
    config = Config(id="x", steps=1, covariates=["rain"])
    plan = make_plan(config, daily(reward, rain), Goal(lift=0.1, runs=15))
    assert plan.days_needed < plan.plain_days_needed / 2
    assert f"{plan.days_saved} days saved" in plan.sentence


def test_the_plain_test_is_a_paired_t_test():
    reward = 100 + 20 * np.sin(np.arange(150) / 20) + np.random.default_rng(4).normal(0, 4, 150)
    plan = make_plan(CONFIG, daily(reward), Goal(lift=0.05, runs=10, history_days=0))
    windows = np.lib.stride_tricks.sliding_window_view(reward, 14)
    halves, lift = (windows[:, ::2], windows[:, 1::2]), 0.05 * windows.mean(1, keepdims=True)
    found = [
        stats.ttest_rel(a + lift, b, axis=1, alternative="greater").pvalue < 0.025
        for a, b in (halves, halves[::-1])
    ]
    assert 0.2 < plan.durations[1].plain_power == pytest.approx(np.mean(found))


@pytest.mark.parametrize(("level", "needed"), [(5.0, 8), (0.0, None)])
def test_a_constant_history_gives_a_plan(level, needed):
    assert make_plan(CONFIG, daily(np.full(30, level)), Goal(runs=10)).days_needed == needed


def test_a_stray_date_does_not_change_the_plan():
    series = daily(np.random.default_rng(3).normal(100, 5, 30))
    stray = {"default": {date(2005, 1, 1): np.ones((1, 1))} | series["default"]}
    assert make_plan(CONFIG, stray, Goal(runs=10)) == make_plan(CONFIG, series, Goal(runs=10))


def test_a_short_history_is_refused():
    with pytest.raises(InvalidError, match="at least 28 days"):
        make_plan(CONFIG, daily(np.ones(27)), Goal())


def test_a_lucky_short_duration_does_not_count():
    assert days_to_detect(0.1, [8, 14, 28], [0.09, 0.2, 0.1]) == 28
    assert days_to_detect(0.1, [8, 14], [None, 0.05]) == 14
    assert days_to_detect(0.001, [8, 14], [0.2, 0.1]) is None
