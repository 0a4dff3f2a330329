from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest

from dayflip_sim.scenarios import START, ordinary


def results(lift, days=40, wait=1.0, **settings):
    """The experiment after each day, with a `wait` column that treatment multiplies."""
    rng = np.random.default_rng(0)
    world = ordinary(rng, days, history=28, lift=lift)
    waits = rng.normal(5, 0.3, world.reward.shape)
    return replace(
        world,
        control=world.control | {"wait": waits},
        treated=world.treated | {"wait": waits * wait},
        settings=world.settings | settings,
    ).days(rng)


def last(*arguments, **settings):
    *_, experiment = results(*arguments, **settings)
    return experiment.ate()


@pytest.mark.parametrize(
    ("lift", "direction", "decision", "opening"),
    [
        (0.2, "higher", "better", "Ship: the treatment raises reward"),
        (0.2, "lower", "worse", "Do not ship: the treatment raises reward"),
        (-0.2, "higher", "worse", "Do not ship: the treatment lowers reward"),
        (-0.2, "lower", "better", "Ship: the treatment lowers reward"),
        (0, "higher", "continue", "Keep going"),
    ],
)
def test_the_direction_decides(lift, direction, decision, opening):
    result = last(lift, direction=direction)
    assert result.sequential.decision == decision
    assert result.verdict.sentence.startswith(opening)


@pytest.mark.parametrize(
    ("wait", "guardrail", "action"),
    [(1.0, "passed", "ship"), (1.05, "undecided", "keep_going"), (1.2, "failed", "do_not_ship")],
)
def test_a_guardrail_holds_back_a_better_reward(wait, guardrail, action):
    result = last(0.2, wait=wait, metrics=[{"id": "wait", "direction": "lower", "margin": 0.05}])
    assert result.sequential.decision == "better"
    assert (result.metrics[0].guardrail, result.verdict.action) == (guardrail, action)


def test_further_metrics_share_their_error_rate():
    metrics = last(0.2, metrics=[{"id": "wait"}, {"id": "again", "column": "reward"}]).metrics
    assert [one.adjusted_p_value / one.p_value for one in metrics] == pytest.approx([1, 2])


def test_a_small_enough_effect_is_called_none():
    assert last(0, min_effect=0.15).verdict.action == "no_effect"


def test_the_planned_end_counts_down_and_is_then_final():
    verdicts = [one.ate().verdict for one in results(0, days=20, planned_days=14)]
    assert [verdict.days_remaining for verdict in verdicts[:14]] == list(range(13, -1, -1))
    assert (verdicts[12].action, verdicts[13].action) == ("keep_going", "inconclusive")
    assert verdicts[14:] == [verdicts[13]] * 6


def test_the_planned_end_decides_by_the_narrower_interval():
    result = last(0.3, days=8, planned_days=8)
    assert (result.sequential.decision, result.verdict.action) == ("continue", "ship")


def test_an_aa_test_never_ships():
    healthy, broken = last(0.2, aa=True), last(0, aa=True, min_effect=0.5)
    assert healthy.verdict.action == broken.verdict.action == "keep_going"
    assert healthy.ci[0] < 0 < healthy.ci[1]


GUARDED = [{"id": "wait", "direction": "lower", "margin": 0.05}]


def rewrite(experiment, edit):
    """Replace each observed day's (reward, rain, wait) by `edit(offset, action, trajectory)`."""
    for key, day in experiment.days.items():
        if day.draw:
            edited = edit((day.day - START).days, day.draw.action, day.trajectory.copy())
            experiment.days[key] = day._replace(trajectory=edited)
    return experiment.ate()


def test_no_decision_goes_against_the_days_behind_a_late_report():
    *_, experiment = results(0.2)

    def collapse(offset, action, values):
        values[0] *= -1 if action and offset > 32 else 1
        return None if offset == 32 else values

    result = rewrite(experiment, collapse)
    assert (result.sequential.decision, result.estimate < 0) == ("better", True)
    assert result.verdict.action == "keep_going"


@pytest.mark.parametrize("lost", [lambda n, _: n > 27, lambda n, action: action and n % 3 == 0])
def test_a_guardrail_with_gaps_cannot_pass(lost):
    *_, experiment = results(0.2, metrics=GUARDED)
    result = rewrite(experiment, lambda n, a, v: v * [[1], [1], [np.nan if lost(n, a) else 1]])
    assert (result.metrics[0].guardrail, result.verdict.action) == ("undecided", "keep_going")
    assert [warning.code for warning in result.warnings] == ["metric_missing"]


@pytest.mark.parametrize(("treated", "guardrail"), [(1, "failed"), (0, "undecided")])
def test_a_guardrail_whose_control_is_zero(treated, guardrail):
    *_, experiment = results(0.2, metrics=GUARDED)
    experiment.days = {key: day for key, day in experiment.days.items() if day.draw}
    result = rewrite(experiment, lambda _, action, v: v * [[1], [1], [treated * action]])
    assert result.metrics[0].guardrail == guardrail


def test_a_ratio_needs_a_bottom_in_each_arm():
    *_, experiment = results(0.2, metrics=[{"id": "rate", "column": "reward", "per": "wait"}])
    result = rewrite(experiment, lambda _, action, v: v * [[1], [1], [action]])
    assert "bottom of the ratio is zero" in result.metrics[0].reason


@pytest.mark.parametrize("offset", [-40, 40])
def test_a_trial_call_does_not_move_the_planned_end(offset):
    verdicts = []
    for experiment in results(0, days=14, planned_days=14):
        experiment.assign(START + timedelta(offset))
        verdicts.append(experiment.ate().verdict)
    assert [verdict.days_remaining for verdict in verdicts] == list(range(13, -1, -1))
    assert (verdicts[12].action, verdicts[13].action) == ("keep_going", "inconclusive")


def test_a_test_on_weekdays_ends_on_its_last_friday():
    *_, experiment = results(0, days=19, planned_days=21)
    assert experiment.ate().verdict.action == "keep_going"
    experiment.days = {key: day for key, day in experiment.days.items() if key[1].weekday() < 5}
    assert experiment.ate().verdict.action == "inconclusive"
