from dataclasses import replace

import numpy as np
import pytest

from dayflip_sim.scenarios import ordinary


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
