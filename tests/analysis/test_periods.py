"""The estimator at periods other than a day, on markets whose effect is known."""

import json
from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dayflip.analysis.engine import Analysis
from dayflip.analysis.measures import Measures
from dayflip.analysis.panel import Panel
from dayflip.design.periods import rhythm_of
from dayflip.design.setup import Setup
from dayflip.errors import InvalidError
from dayflip.experiments.config import Config
from dayflip.experiments.local import LocalExperiment
from dayflip.planning.past import Past
from dayflip_sim.traps import demand

HISTORY = 28
MONDAY = date(2026, 1, 5)


def market(rng, days):
    """(days, hours), with noise that neighbouring hours share."""
    reward = demand(rng, max(days - 56, 0))[0, :days]
    return reward * (1 + 0.1 * np.sin(rng.normal(0, 0.3, reward.size).cumsum()).reshape(-1, 24))


def drawn(rng, days=14, history=HISTORY, reward=None, **stated):
    reward = market(rng, history + days) if reward is None else reward
    setup = Setup(id="x", steps=reward.shape[1], **stated)
    values = np.tile(reward[None, :, None], (1, 1, len(setup.columns), 1))
    past = Past(setup, MONDAY, values, np.ones(values.shape[:2], bool))
    return past.replay(rhythm_of(setup), history, rng, days=days, history=history, lift=0)


def lifted(panel, lags, hours=1.0, arm=1):
    """With `lags` as the shares that an arm adds to its own hour and those after, and the truth."""
    values, ran = panel.values.copy(), (panel.randomisation.actions == arm).ravel()
    gain = values[:, 0] * hours
    values[:, 0] += gain * np.convolve(ran, lags)[: ran.size].reshape(gain.shape)
    return replace(panel, values=values), sum(lags) * np.nanmean(gain[panel.live])


def reward_of(panel):
    return Measures(panel, detail=False).reward


PEAK = np.isin(np.arange(24), range(16, 20)) * 4.0


@pytest.mark.parametrize(
    ("period", "carryover", "lags", "hours"),
    [
        ("1h", "0", [0.05], PEAK),
        ("5h", "2h", [0, 0.025, 0.025], 1.0),
        ("3h", "2h", [0.08, -0.015, -0.015], PEAK),
        ("1d", "6h", [0.01] * 7, 1.0),
        ("2d", "1d", [0.05, *[0] * 23, 0.05], 1.0),
    ],
)
def test_the_interval_covers_and_the_bias_is_small(period, carryover, lags, hours):
    rng, errors, covered = np.random.default_rng(0), [], []
    for _ in range(150):
        panel, truth = lifted(drawn(rng, 16, period=period, carryover=carryover), lags, hours)
        found = reward_of(panel).estimate()
        low, high = found.interval(0.95)
        errors.append(found.mean.value - truth)
        covered.append(low <= truth <= high)
    # Each bound is its target, 95% and a third, less or more two errors of 150 runs.
    assert np.mean(covered) > 0.914
    assert abs(np.mean(errors)) / np.std(errors) < 1 / 3 + 2 / np.sqrt(150)


def test_hours_cancel_noise_that_whole_days_cannot():
    errors = [
        reward_of(drawn(np.random.default_rng(1), period=period, carryover="0")).estimate().mean.se
        for period in ("1h", "1d")
    ]
    assert errors[0] < errors[1] / 3


def test_the_effect_is_found_by_hour_and_by_time_since_a_switch():
    rng = np.random.default_rng(2)
    panel = drawn(rng, 42, period="3h", carryover="2h")
    peaked = Analysis(lifted(panel, [0.1], PEAK)[0]).result()
    by_hour = np.array([point.estimate for point in peaked.by_hour])
    expected = 0.1 * PEAK * panel.values[panel.live, 0].mean(0)
    assert np.abs(by_hour - expected).max() < 0.15 * expected.max()
    building = Analysis(lifted(panel, [0.1, 0.1, 0.1])[0]).result()
    assert [point.minutes for point in building.since_switch] == [0, 60, 120, 180, 240, 300]
    shares = [point.estimate / building.baseline for point in building.since_switch]
    assert shares == pytest.approx([0.1, 0.2, 0.3, 0.3, 0.3, 0.3], abs=0.03)


@pytest.mark.parametrize(("period", "lag"), [("2h", 2), ("2h", 24), ("1d", 24)])
def test_lasting_holds_what_the_stated_carryover_leaves_out(period, lag):
    panel = drawn(np.random.default_rng(3), 42, period=period, carryover="0")
    result = Analysis(lifted(panel, [0.3, *[0] * (lag - 1), -0.3])[0]).result()
    assert result.lasting.ci[0] < 0 < result.lasting.ci[1] < result.ci[0]


@pytest.mark.parametrize("period", ["2h", "1d"])
def test_each_of_three_arms_is_held_against_the_baseline(period):
    panel = drawn(np.random.default_rng(4), 30, period=period, carryover="0", arms=list("ABC"))
    result = Analysis(lifted(lifted(panel, [-0.1])[0], [0.2], arm=2)[0]).result()
    for arm, share in zip(result.arms, (-0.1, 0.2), strict=True):
        truth = share * panel.values[panel.live, 0].mean()
        assert abs(arm.estimate - truth) < 3 * arm.se < abs(truth)
    assert (result.arm, result.estimate) == ("C", result.arms[1].estimate)
    assert sum(result.days.by_arm.values()) == 30


@pytest.mark.parametrize("period", ["1h", "1d"])
def test_a_ratio_reward_is_that_of_the_totals(period):
    """Each hour's rate rises, but volume moves to the hours in which the rate is low."""
    panel = drawn(np.random.default_rng(5), 28, period=period, carryover="0", per="requests")
    rate, shift = np.where(PEAK, 0.4, 0.9), np.where(PEAK, 2.0, 1.0)
    values, treated = panel.values.copy(), panel.randomisation.actions
    values[:, 1] *= shift**treated
    values[:, 0] = values[:, 1] * (rate + 0.01 * treated)
    requests = panel.values[panel.live, 1]
    truth = np.average(rate + 0.01, weights=(requests * shift).sum(0))
    truth -= np.average(rate, weights=requests.sum(0))
    assert reward_of(replace(panel, values=values)).estimate().mean.value == pytest.approx(
        truth, rel=0.1
    )


def test_missing_steps_and_days_are_not_zeros():
    rng = np.random.default_rng(6)
    panel, truth = lifted(drawn(rng, 28, period="1h", carryover="0"), [0.1])
    panel.values[rng.random(panel.values.shape) < 0.2] = np.nan
    found = reward_of(panel.take(np.arange(len(panel.dates)) % 5 > 0)).estimate()
    assert abs(found.mean.value - truth) < 3 * found.mean.se < 0.15 * truth


def test_fine_steps_give_what_their_hours_do():
    rng = np.random.default_rng(7)
    hourly = lifted(drawn(rng, period="2h", carryover="0"), [0.05])[0]
    actions = np.where(hourly.live[:, None], hourly.randomisation.actions, -1)
    found = [
        reward_of(
            Panel.of_schedule(
                Setup(id="x", steps=24 * split, period="2h", carryover="0"),
                hourly.market,
                hourly.dates,
                hourly.values.repeat(split, 2),
                actions.repeat(split, 1),
                2 * split,
                "independent",
            )
        ).estimate()
        for split in (1, 60)
    ]
    assert found[1].mean.value == pytest.approx(found[0].mean.value, abs=found[0].mean.se)


@pytest.mark.parametrize("period", ["1h", "1d"])
def test_another_experiments_arm_is_allowed_for_and_their_interaction_found(period):
    rng = np.random.default_rng(8)
    alone = drawn(rng, 56, period=period, carryover="0")
    other = drawn(rng, 56, period=period, carryover="0").randomisation.actions * 1.0
    values = alone.values * (1 + 0.1 * other)[:, None]
    beside = replace(alone, values=values, overlaps={"other": other})
    assert reward_of(beside).estimate().mean.se < 1.2 * reward_of(alone).estimate().mean.se
    values = values + 200 * (other * alone.randomisation.actions)[:, None]
    (found,) = Analysis(replace(beside, values=values)).result().overlaps
    assert found.estimate == pytest.approx(200, rel=0.35)
    assert found.ci[0] > 0


def test_the_sequential_interval_holds_however_often_it_is_read():
    rng, alarms = np.random.default_rng(9), 0
    for _ in range(40):
        panel = drawn(rng, 16, history=7, period="2h", carryover="1h")
        readings = (reward_of(panel.take(np.arange(7 + day))).estimate() for day in range(5, 17))
        alarms += any(found.sequential(0.95).decision != "continue" for found in readings)
    # Over four of 40 would come by chance one time in 20, at a rate of 5%.
    assert alarms <= 4


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    pool=st.lists(st.sampled_from([0, 1, -1, 1e-20, 1e18, 3.5, np.nan]), min_size=1, max_size=4),
    period=st.sampled_from(["4h", "12h", "20h", "2d"]),
    carryover=st.sampled_from(["0", "4h", "2d"]),
    days=st.integers(1, 9),
    history=st.sampled_from([0, 1, 8]),
    per=st.sampled_from([None, "bottom"]),
)
def test_any_accepted_numbers_give_finite_answers(pool, period, carryover, days, history, per):
    rng = np.random.default_rng(0)
    stated = {"period": period, "carryover": carryover, "per": per, "covariates": ["rain"]}
    panel = drawn(rng, days, history, np.ones((history + days, 6)), **stated)
    analysis = Analysis(
        replace(panel, values=rng.choice(np.array(pool, float), panel.values.shape))
    )
    for record in (analysis.result(), *analysis.timeline()):
        json.dumps(record.model_dump(), allow_nan=False, default=str)


def chosen(reward, carryover):
    experiment = LocalExperiment(Config(id="x", steps=24, period="auto", carryover=carryover))
    days = [MONDAY + timedelta(number) for number in range(len(reward) + 1)]
    if len(reward):
        experiment.add_history([(d, {"reward": r}) for d, r in zip(days, reward, strict=False)])
    assert experiment.ate().period is None
    experiment.schedule(days[-1], days[-1])
    return experiment.ate().period


def test_auto_takes_short_periods_for_shared_noise_and_long_ones_for_sparse_counts():
    rng = np.random.default_rng(10)
    busy = market(rng, 56) * rng.lognormal(0, 0.2, (56, 1))
    assert chosen(busy, "1h") in ("1h", "2h", "3h", "4h")
    assert chosen(rng.poisson(3, (56, 24)), "3h") in ("12h", "1d")


@pytest.mark.parametrize(
    ("carryover", "period"), [("0", "1h"), ("90m", "3h"), ("8h", "1d"), ("1d", "2d"), ("3d", "6d")]
)
def test_auto_without_history_takes_twice_the_carryover(carryover, period):
    assert chosen([], carryover) == period


def test_a_carryover_of_too_many_periods_is_refused():
    with pytest.raises(InvalidError, match="at most 24 periods of 1h"):
        rhythm_of(Setup(id="x", steps=24, period="1h", carryover="2d"))


def test_auto_passes_over_broken_days_of_history():
    reward = market(np.random.default_rng(11), 56)
    reward[10:50:3] *= np.geomspace(1.5, 100, 14)[:, None]
    assert chosen(reward, "0") == "1h"


def test_markets_of_few_days_and_many_steps_are_not_stacked_without_bound():
    panel = drawn(np.random.default_rng(0), 2, 0, np.ones((2, 288)), period="1h", carryover="0")
    assert max(map(len, panel.alike([np.arange(2)] * 100))) == 1
