from dataclasses import replace
from datetime import UTC, datetime, time, timedelta

import numpy as np
import pytest

from dayflip.experiments.config import Config
from dayflip.experiments.local import LocalExperiment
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
        settings=world.settings | {"carryover": "0"} | settings,
    ).days(rng)


def drop(experiment, unwanted):
    for key, day in list(experiment.days.items()):
        if unwanted(day):
            del experiment.days[key]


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


def test_an_aa_test_is_told_to_run_control_whatever_its_labels():
    result = last(0.2, aa=True, min_effect=0.5)
    assert (result.verdict.action, result.verdict.aa_failed) == ("keep_going", False)
    assert result.ci[0] < 0 < result.ci[1]


@pytest.mark.parametrize("factor", [1.3, 0.7])
def test_an_aa_test_whose_labels_differ_has_failed(factor):
    *_, experiment = results(0, aa=True)
    result = rewrite(experiment, lambda _, label, values: values * [[factor**label], [1]])
    assert (result.verdict.action, result.verdict.aa_failed) == ("inconclusive", True)
    assert result.verdict.sentence.startswith("A/A test failed")
    assert "aa_failed" in [warning.code for warning in result.warnings]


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
    drop(experiment, lambda day: not day.draw)
    result = rewrite(experiment, lambda _, action, v: v * [[1], [1], [treated * action]])
    assert result.metrics[0].guardrail == guardrail
    assert ("wait was 0 throughout" in result.verdict.sentence) == (not treated)


def test_a_margin_that_was_probably_meant_in_percent_is_spelt_out():
    result = last(0.2, wait=1.3, metrics=[{"id": "wait", "direction": "lower", "margin": 2}])
    assert "every guardrail holds (by a margin of 200% for wait)" in result.verdict.sentence


def test_a_ratio_needs_a_bottom_in_each_arm():
    *_, experiment = results(0.2, metrics=[{"id": "rate", "column": "reward", "per": "wait"}])
    result = rewrite(experiment, lambda _, action, v: v * [[1], [1], [action]])
    assert "bottom of the ratio is zero" in result.metrics[0].reason


@pytest.mark.parametrize("offsets", [[-30], [-10], [-4], [-31, -30], [12], [40], [365], [365, 366]])
@pytest.mark.parametrize("reported", [False, True])
def test_a_stray_date_neither_starts_nor_ends_the_planned_days(offsets, reported):
    rng = np.random.default_rng(0)
    experiment = LocalExperiment(Config(id="x", steps=1, planned_days=8, carryover="0", seed=1))

    def play(offset, reported=True):
        experiment.assign(START + timedelta(offset))
        if reported:
            experiment.observe(START + timedelta(offset), {"reward": [rng.normal(100)]})
        return experiment.ate().verdict

    verdicts = []
    for offset in range(8):
        for stray in offsets:
            if offset == (0 if stray < 0 else 3):
                play(stray, reported)
        verdicts.append(play(offset))
    assert [verdict.final for verdict in verdicts] == [False] * 7 + [True]
    assert [verdict.days_remaining for verdict in verdicts[2:]] == [5, 4, 3, 2, 1, 0]
    assert verdicts[-1].planned_end == verdicts[-1].last_day == START + timedelta(7)


def test_past_the_planned_end_the_verdict_returns_the_figures_of_the_planned_days():
    readings = [one.ate() for one in results(0.1, days=20, planned_days=14)]
    at_end, later = readings[13], readings[-1]
    assert later.verdict == at_end.verdict
    assert (later.verdict.estimate, later.verdict.ci) == (at_end.estimate, at_end.ci)
    assert later.verdict.relative == at_end.relative != later.relative
    assert (later.verdict.first_day, later.verdict.last_day) == (START, START + timedelta(13))
    assert (later.verdict.interval, readings[12].verdict.interval) == ("fixed", "sequential")


@pytest.mark.parametrize("stopped", [False, True])
def test_a_verdict_that_waits_for_a_day_names_it(stopped):
    end = START + timedelta(7)
    now = datetime.combine(end + timedelta(1), time(9), UTC)
    experiment = LocalExperiment(
        Config(id="x", steps=1, planned_days=8, carryover="0", seed=1), lambda: now
    )
    for offset, day in enumerate(START + timedelta(n) for n in range(8)):
        reward = {"reward": [100 + 20 * experiment.assign(day).action + offset % 3]}
        if day < end:
            experiment.observe(day, reward)
    if stopped:
        experiment.stop()
    verdict = experiment.ate().verdict
    assert (verdict.action, [one.day for one in verdict.awaits]) == ("keep_going", [end])
    assert str(end) in verdict.sentence
    assert [one.code for one in verdict.depends_on] == ["missing_days"]
    experiment.observe(end, reward)
    assert (experiment.ate().verdict.action, experiment.ate().verdict.awaits) == ("ship", [])


def test_an_extension_after_results_keeps_to_the_sequential_interval():
    for days, experiment in enumerate(results(0.3, days=8, planned_days=6), 1):
        if days == 6:
            experiment.amend("to be sure", planned_days=8)
    result = experiment.ate()
    assert result.ci[0] > 0
    assert (result.verdict.action, result.verdict.interval) == ("inconclusive", "sequential")


def test_excluded_days_put_back_have_their_own_verdict_and_guardrails():
    *_, experiment = results(0.2, days=28, planned_days=28, metrics=GUARDED)
    broken = next(day.day for day in experiment.days.values() if day.draw and day.draw.action)
    rewrite(experiment, lambda n, _, v: v * [[1], [1], [5 if n == (broken - START).days else 1]])
    experiment.exclude(broken, "an outage")
    result = experiment.ate()
    back = result.without_exclusions
    assert (result.verdict.action, result.metrics[0].guardrail) == ("ship", "passed")
    assert (back.verdict.action, back.metrics[0].guardrail) == ("inconclusive", "undecided")
    assert "excluded days put back" in result.verdict.sentence


def test_a_guardrail_that_was_never_sent_is_named():
    *_, experiment = results(0.2, metrics=GUARDED)
    result = rewrite(experiment, lambda _, __, values: values * [[1], [1], [np.nan]])
    assert "metric_missing" in [warning.code for warning in result.warnings]
    assert "Harm to wait is not ruled out" in result.verdict.depends_on[0].message


@pytest.mark.parametrize(
    ("control", "effect", "words"),
    [
        (100, -0.03, "Do not ship: the treatment lowers reward by about 0.03%."),
        (0, 4012, "Ship: the treatment raises reward by about 4,012."),
        (100, 1.6, "raises reward by about 1.6%, and an improvement as large as 3% is ruled out."),
    ],
)
def test_a_sentence_gives_its_figure_plainly(control, effect, words):
    *_, experiment = results(0, days=28, planned_days=28, min_effect=0.03)
    drop(experiment, lambda day: not day.draw)
    result = rewrite(experiment, lambda _, action, values: 0 * values + control + effect * action)
    assert result.verdict.sentence.endswith(words)


def test_a_test_on_weekdays_ends_on_its_last_friday():
    *_, experiment = results(0, days=19, planned_days=21)
    assert experiment.ate().verdict.action == "keep_going"
    drop(experiment, lambda day: day.day.weekday() >= 5)
    assert experiment.ate().verdict.action == "inconclusive"
