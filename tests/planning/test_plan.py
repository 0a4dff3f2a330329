from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from scipy import stats

import dayflip
from dayflip.design.periods import rhythm_of
from dayflip.errors import InvalidError, TooLargeError
from dayflip.experiments.config import Config
from dayflip.planning.goal import Goal
from dayflip.planning.past import Past
from dayflip.planning.plan import make_plan
from dayflip.planning.power import days_to_detect

CONFIG = Config(id="x", steps=1, seed=1)
FIRST = date(2025, 1, 1)


def daily(*columns):
    rows = np.transpose(columns)[:, :, None]
    return {"default": {FIRST + timedelta(n): row for n, row in enumerate(rows)}}


def hourly(days=60, shared=0.1, own=0.03):
    """A market whose noise is mostly shared by the hours of a day."""
    rng, hours = np.random.default_rng(5), np.arange(days * 24)
    noise = rng.normal(1, shared, days).repeat(24) * rng.normal(1, own, len(hours))
    times = np.datetime64(FIRST, "us") + hours * np.timedelta64(1, "h")
    return pl.DataFrame({"time": times, "sales": (100 + 50 * np.sin(hours * np.pi / 12)) * noise})


@pytest.mark.parametrize(("period", "arms"), [("1d", 2), ("2d", 3), ("6h", 2), ("6h", 4)])
def test_a_replay_lifts_only_the_second_arms_reward(period, arms):
    config = Config(id="x", steps=4, covariates=["rain"], period=period, carryover="0")
    days = {FIRST + timedelta(n): np.array([[10.0] * 4, [n] * 4]) for n in range(60) if n != 8}
    past = Past.of(config, {"default": days}).under(arms=Goal(arms=arms).arm_names)
    rng = np.random.default_rng(0)
    panel = past.replay(rhythm_of(config), 10, rng, days=48, history=4, lift=0.5)
    actions = panel.randomisation.actions
    assert panel.values[:, 1, 0].tolist() == [n for n in range(6, 58) if n != 8]
    assert panel.live.tolist() == [False] * 3 + [True] * 48
    assert (panel.values[:, 0] == np.where(actions == 1, 15, 10)).all()
    shares = np.bincount(actions[3:].ravel()) / actions[3:].size
    assert shares == pytest.approx([1 / arms] * arms, abs=0.08 * (period == "6h"))


def test_on_independent_days_a_plan_agrees_with_the_textbook():
    noise = np.random.default_rng(1).normal(size=4000)
    ticks, goal = [], Goal(lift="5%", runs=40, history_days=0, carryover=0)
    plan = make_plan(CONFIG, daily(100 + 10 * noise), goal, lambda *both: ticks.append(both))
    textbook = (2 * 0.1 * stats.norm.ppf([0.975, 0.8]).sum() / 0.05) ** 2
    assert plan.plain_days_needed == pytest.approx(textbook, rel=0.2)
    assert plan.days_needed == pytest.approx(textbook, rel=0.3)
    assert ticks[-1][0] == ticks[-1][1]


def test_an_unstated_carry_over_and_more_arms_cost_days():
    series = daily(np.random.default_rng(6).normal(100, 5, 60))
    stated, unstated, four = (
        make_plan(CONFIG, series, Goal(runs=15, **options))
        for options in ({"carryover": "0"}, {}, {"carryover": "0", "arms": 4})
    )
    # In theory, four times the variance; and twice the days, with a wider interval on top.
    assert 2.5 < unstated.days_needed / stated.days_needed < 7
    assert 1.7 < four.days_needed / stated.days_needed < 4
    assert four.days_needed % 4 == 0
    assert "none was stated" in unstated.sentence
    assert unstated.carryovers[1].days_needed == pytest.approx(stated.days_needed, rel=0.4)


def test_a_plan_compares_periods_and_its_settings_make_the_test_that_it_promised():
    frame = hourly()
    plan = dayflip.plan(frame, lift=0.01, carryover="1h", runs=16, covariates=[], country="FR")
    by_period = {row.period: row.days_needed for row in plan.periods}
    assert by_period[plan.period] == plan.days_needed < by_period["1d"] / 10
    assert plan.days_needed == min(by_period.values())
    assert [row.carryover for row in plan.carryovers] == ["0", "1h", "2h", "3h", "1d"]
    assert plan.carryovers[0].error < 1 < plan.carryovers[3].error < plan.carryovers[4].error
    assert str(plan).startswith(f"Run {plan.days_needed} days, switching in periods of")

    config = Config(id="x", **plan.settings)
    assert (config.planned_days, config.country) == (plan.days_needed, "FR")


def test_a_period_that_was_asked_for_is_kept_and_a_quicker_one_named():
    frame = hourly(40).group_by_dynamic("time", every="6h").agg(pl.sum("sales"))
    plan = dayflip.plan(frame, period=timedelta(1), carryover="0 min", runs=10, seed=None)
    best = min(plan.periods, key=lambda row: row.days_needed)
    assert (plan.period, best.period) == ("1d", "6h")
    assert f"about {best.days_needed} days, in periods of 6h" in plan.sentence


def test_a_ratio_is_planned_for_as_a_ratio():
    rng = np.random.default_rng(7)
    requests = rng.normal(1000, 200, 40)
    days = [FIRST + timedelta(n) for n in range(40)]
    frame = {"day": days, "trips": requests * rng.normal(0.8, 0.008, 40), "requests": requests}
    plan = dayflip.plan(frame, reward="trips", per="requests", carryover="0", runs=10)
    assert (plan.days_needed, plan.plain_days_needed, plan.settings["per"]) == (8, 8, "requests")


def test_a_covariate_saves_days():
    rain, noise = np.random.default_rng(2).normal(size=(2, 100))
    reward = 100 + 10 * rain + 3 * noise
    config = Config(id="x", steps=1, covariates=["rain"])
    plan = make_plan(config, daily(reward, rain), Goal(lift=0.1, runs=15, carryover="0"))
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


def test_a_constant_history_needs_the_shortest_test():
    assert make_plan(CONFIG, daily(np.full(30, 5.0)), Goal(runs=10)).days_needed == 8


def test_a_reward_of_zero_is_named_as_the_obstacle():
    with pytest.raises(InvalidError, match="'reward' does not average zero"):
        make_plan(CONFIG, daily(np.zeros(30)), Goal(runs=10))


def test_a_stray_date_changes_only_the_count_of_days():
    series = daily(np.random.default_rng(3).normal(100, 5, 30))
    stray = {"default": {date(2005, 1, 1): np.ones((1, 1))} | series["default"]}
    plan, clean = (make_plan(CONFIG, days, Goal(runs=10)) for days in (stray, series))
    assert (plan.first, plan.days_used, plan.days_in_file) == (FIRST, 30, 31)
    assert plan.model_copy(update={"days_in_file": 30}) == clean


def test_days_that_are_all_discarded_are_named_as_the_obstacle():
    days = {FIRST + timedelta(n): np.array([[1, np.nan, np.nan]]) for n in range(40)}
    with pytest.raises(InvalidError, match="40 of the file's 40 days were discarded"):
        make_plan(Config(id="x", steps=3), {"default": days}, Goal())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"period": "2h"}, "carryover: state the longest"),
        ({"period": "90m", "carryover": "0"}, "a multiple of 1h"),
        ({"period": "7d", "carryover": "2d"}, "at least 56 days"),
        ({"arms": 7}, "from 2 to 6 arms"),
        ({"arms": "a,a"}, "appears twice"),
        ({"country": "XX"}, "unknown country"),
        ({"lift": 3}, "write 3% or 0.03"),
        ({"lift": "some"}, "write a share"),
    ],
)
def test_a_goal_that_cannot_be_planned_is_refused(options, cause):
    with pytest.raises(InvalidError, match=cause):
        dayflip.plan(hourly(40), **options)


def test_too_much_work_is_refused_before_any_replay():
    with pytest.raises(TooLargeError, match="market-days"):
        make_plan(CONFIG, daily(np.ones(40)), Goal(), pytest.fail, max_work=1000)


def test_a_short_history_is_refused():
    with pytest.raises(InvalidError, match="at least 28 days"):
        make_plan(CONFIG, daily(np.ones(27)), Goal())


def test_a_lucky_short_duration_does_not_count():
    assert days_to_detect(0.1, [8, 14, 28], [0.09, 0.2, 0.1]) == 28
    assert days_to_detect(0.1, [8, 14], [None, 0.05]) == 14
    assert days_to_detect(0.001, [8, 14], [0.2, 0.1]) is None
