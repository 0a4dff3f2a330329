"""A few seeded runs of each market in benchmarks/verdict.py, which has the rates."""

from collections import Counter
from datetime import timedelta

import numpy as np
import pytest

from dayflip.experiments.config import Config
from dayflip.experiments.local import LocalExperiment
from dayflip_sim import traps
from dayflip_sim.traps import HISTORY, demand, lifted

RUNS = 10


def results(build, runs=RUNS, **settings):
    rng = np.random.default_rng(0)
    return [build(rng).with_settings(**settings).run(rng).ate() for _ in range(runs)]


def actions(found):
    return Counter(result.verdict.action for result in found)


def depending_on(code, found):
    return sum(code in [one.code for one in result.verdict.depends_on] for result in found)


def test_an_honest_effect_ships():
    found = results(lambda rng: traps.through_covariate(rng, 0, 0.04), runs=20)
    assert actions(found)["ship"] >= 18


def test_a_gain_borrowed_from_tomorrow_gets_only_a_conditional_answer():
    found = results(lambda rng: traps.borrowing(demand(rng), 0.03, -0.03), carryover=None)
    assert actions(found)["ship"] <= 1
    assert sum("ship if it cannot affect the next day" in r.verdict.sentence for r in found) >= 8
    assert all(r.verdict.rests_on == "lasting" for r in found)
    assert all(r.verdict.ci == r.lasting.ci for r in found)


def test_a_short_test_without_history_is_seldom_said_to_carry_over():
    """Weekdays use up nearly all of twelve days, which leaves little to judge the noise by."""
    rng, warned = np.random.default_rng(0), 0
    for seed in range(50):
        experiment = LocalExperiment(Config(id="short", steps=24, carryover="0", seed=seed))
        for day in (traps.START + timedelta(number) for number in range(12)):
            experiment.assign(day)
            experiment.observe(day, {"reward": rng.normal(100, 1, 24)})
        warned += "carry_over" in [warning.code for warning in experiment.ate().warnings]
    assert warned <= 4


def test_a_gain_that_arrives_tomorrow_is_not_turned_down():
    found = results(lambda rng: traps.borrowing(demand(rng), 0, 0.05), carryover=None)
    assert not actions(found)["do_not_ship"]


@pytest.mark.parametrize(
    ("period", "lags", "needed"),
    [
        ("1d", range(24, 25), "1d"),
        ("1d", range(1, 4), "1d"),
        ("1h", range(1, 4), "3h"),
        ("1h", range(1, 7), "6h"),
        ("1h", range(24, 25), "1d"),
    ],
)
def test_data_that_contradict_the_stated_carryover_move_the_verdict_to_lasting(
    period, lags, needed
):
    found = results(lambda rng: traps.borrowing(demand(rng), 0.3, -0.3, lags), 5, period=period)
    assert actions(found)["ship"] <= 1
    assert all(result.verdict.rests_on == "lasting" for result in found)
    assert all(
        f"State carryover as {needed} or more" in result.verdict.sentence for result in found
    )


@pytest.mark.parametrize("period", ["1d", "2h"])
@pytest.mark.parametrize(("requests", "conversion"), [(-0.05, 0.02), (0.05, 0)])
def test_a_covariate_that_the_policy_moves_holds_the_verdict_back(period, requests, conversion):
    found = results(
        lambda rng: traps.through_covariate(rng, requests, conversion),
        runs=5,
        min_effect=0.01,
        period=period,
    )
    assert actions(found)["inconclusive"] == depending_on("covariate", found) == 5


@pytest.mark.parametrize("period", ["1d", "2h"])
def test_a_crash_sent_as_nulls_does_not_ship(period):
    found = results(lambda rng: traps.crashing(rng, 0.03, 0.25, 6), period=period)
    assert actions(found)["ship"] <= 1
    assert depending_on("missing_steps", found) >= 7


def test_reports_that_are_lost_whatever_the_arm_hold_nothing_back():
    found = results(lambda rng: traps.crashing(rng, 0.06, 0.25, 6, any_arm=True))
    assert actions(found)["ship"] >= 9


def test_harm_after_the_planned_end_withdraws_a_ship():
    rng = np.random.default_rng(0)
    trial = traps.souring(rng, 0.06, -0.15, 28)
    at_end, soon, later = (
        experiment.ate()
        for days, experiment in enumerate(trial.days(rng), 1)
        if days in (28, 36, 56)
    )
    assert at_end.verdict.action == "ship" != soon.verdict.action
    assert later.verdict.action == "do_not_ship"
    assert later.verdict.first_day > later.verdict.planned_end
    assert later.verdict.relative.estimate == pytest.approx(-0.15, abs=0.03)
    assert any("reverse" in warning.message for warning in later.warnings)


def test_an_effect_that_reverses_with_no_planned_end_does_not_ship():
    found = results(lambda rng: traps.souring(rng, 0.15, -0.08, 16, turn=60), 3, planned_days=None)
    assert all(result.sequential.decision == "better" for result in found)
    assert not actions(found)["ship"]


def test_a_guardrail_that_breaks_after_the_planned_end_fails():
    for result in results(lambda rng: traps.breaking_later(rng, 0.3, 14), runs=3):
        assert (result.verdict.action, result.metrics[0].guardrail) == ("do_not_ship", "failed")


def test_a_guardrail_is_judged_in_each_market():
    for result in results(lambda rng: traps.harming_one_city(rng, 0.23), runs=3):
        assert result.metrics[0].relative.ci[0] > -0.05
        assert "Do not ship: the treatment harms completion in city 2" in result.verdict.sentence


def test_a_market_whose_reward_is_harmed_is_named():
    lifts = np.array([0.08, 0.08, -0.1])[:, None, None]
    (result,) = results(lambda rng: lifted(demand(rng, sizes=(10, 4, 0.5)), lifts), runs=1)
    assert (result.verdict.action, result.verdict.harmed_markets) == ("ship", ["city 2"])
    assert "city 2" in result.verdict.sentence


@pytest.mark.parametrize(("share", "effect", "days"), [(0.97, -0.05, 3), (0.5, -0.12, 4)])
def test_a_large_market_that_joins_late_is_waited_for(share, effect, days):
    found = results(lambda rng: traps.joining_late(rng, share, effect, days), runs=5)
    assert not actions(found)["ship"]
    assert depending_on("market", found)


def test_a_small_market_that_joins_late_is_said_to_be_left_out():
    (result,) = results(lambda rng: traps.joining_late(rng, 0.05, 0, 3), runs=1)
    assert result.verdict.action == "ship"
    assert result.verdict.sentence.endswith("Left out, with too few days: city 2.")


def test_a_ratio_as_the_reward_follows_the_totals():
    assert actions(results(lambda rng: traps.shifting_mix(rng, 0.05), runs=3))["do_not_ship"] == 3


def test_rare_events_seldom_rule_out_a_real_effect():
    assert actions(results(lambda rng: traps.rare_events(rng, 0.5, 1), runs=40))["no_effect"] <= 3


@pytest.mark.parametrize("value", [1e6, 1e8, 2147483647, 1e12, -1e9])
def test_one_absurd_step_is_named(value):
    rng = np.random.default_rng(0)
    reward = demand(rng)
    reward[0, HISTORY + 9, 5] = value
    result = lifted(reward, 0.06).run(rng).ate()
    (warning,) = (one for one in result.warnings if one.code == "outlying_day")
    assert [(one.day - traps.START).days for one in warning.days] == [9]
    assert depending_on("outlying_day", [result])


@pytest.mark.parametrize(
    ("lifts", "settings", "action", "running"),
    [
        ((0, 0.2, 0.08), {}, "ship", ["B"]),
        ((0.2, 0.2, 0), {}, "ship", ["A", "B"]),
        ((0, -0.2, 0), {}, "inconclusive", ["A", "C"]),
        ((-0.2, -0.2), {}, "do_not_ship", []),
        ((0.1, 0.3), {"period": "2h"}, "ship", ["B"]),
    ],
)
def test_several_arms_have_a_winner_or_those_in_the_running(lifts, settings, action, running):
    (result,) = results(lambda rng: lifted(demand(rng), *lifts), runs=1, **settings)
    assert (result.verdict.action, sorted(result.verdict.in_the_running)) == (action, running)
    assert ("The winner is B" in result.verdict.sentence) == (running == ["B"])


def test_a_dropped_arm_cannot_win():
    rng = np.random.default_rng(0)
    experiment = lifted(demand(rng), 0.1, 0.3).run(rng)
    experiment.amend("too costly", dropped=["B"])
    result = experiment.ate()
    verdict = result.verdict
    assert (verdict.action, verdict.in_the_running) == ("ship", ["A"])
    assert verdict.arm == result.arm == "A"


def test_arms_that_share_no_market_both_stay_in_the_running():
    rng = np.random.default_rng(0)
    experiment = lifted(demand(rng, sizes=(1, 1)), 0.1, 0.3).run(rng)
    for (market, date), day in list(experiment.days.items()):
        if day.draw and day.draw.action == {"city 0": 1, "city 1": 2}[market]:
            experiment.exclude(date, "an outage", market)
    assert sorted(experiment.ate().verdict.in_the_running) == ["A", "B"]


def test_a_contradicted_carryover_needs_a_stricter_interval_to_decide():
    found = results(lambda rng: traps.borrowing(demand(rng), 0, 0.06), runs=15)
    moved = [one for one in found if one.verdict.rests_on == "lasting" and one.lasting.ci[0] > 0]
    assert {(one.verdict.action, one.lasting.p_value < 0.0025) for one in moved} == {
        ("ship", True),
        ("inconclusive", False),
    }


def test_a_gain_borrowed_from_two_days_ahead_does_not_pass_as_lasting():
    found = results(
        lambda rng: traps.borrowing(demand(rng), 0.15, -0.15, range(48, 49)), 5, carryover=None
    )
    assert all(result.lasting.estimate > 0 for result in found)
    assert not actions(found)["ship"]


def test_a_treatment_that_never_ran_is_not_said_to_have_no_effect():
    rng = np.random.default_rng(0)
    experiment = lifted(demand(rng), 0).with_settings(min_effect=0.05).run(rng)
    assert experiment.ate().verdict.action == "no_effect"
    for key, day in experiment.days.items():
        experiment.days[key] = day._replace(ran=0)
    verdict = experiment.ate().verdict
    assert (verdict.action, verdict.depends_on[0].code) == ("inconclusive", "wrong_arm")


def test_a_guardrail_that_one_market_never_sends_cannot_pass():
    rng = np.random.default_rng(0)
    unsent = np.array([0, 0, 0, 0, 0, np.nan])[:, None, None]
    result = traps.guarded(rng, demand(rng, sizes=(1,) * 6), 0.05, unsent).run(rng).ate()
    assert (result.metrics[0].guardrail, result.verdict.action) == ("undecided", "inconclusive")
