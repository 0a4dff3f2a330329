"""Checks that say when to distrust a result."""

from collections.abc import Iterator

import numpy as np

from dayflip.analysis.balance import Covariates, difference
from dayflip.analysis.carryover import more_carryover
from dayflip.analysis.estimates import Estimate, NotReady
from dayflip.analysis.measures import Measure, Measures
from dayflip.analysis.outlying import outlying_days
from dayflip.analysis.panel import Panel
from dayflip.analysis.results import HealthWarning
from dayflip.analysis.wording import named, number, places
from dayflip.stats import checks
from dayflip.stats.arrays import Bools, Floats, Ints, divide

ALPHA = 0.015
"""The false alarm rate of each statistical check."""
MISSING_ALPHA = 0.03
"""Higher for missing data, which most experiments have too little of to raise any alarm."""
METRIC_GAPS = 0.2
CLEAR = 0.05
"""The p-value under which an early effect counts as clear."""
FEWEST_BLOCKS_FOR_TREND = 6


def warnings(
    measures: Measures, within: Bools, reward: Estimate | NotReady, *, aa_failed: bool
) -> list[HealthWarning]:
    panel = measures.panel
    found = [*_records(panel, within), *_missing_by_arm(panel, within)]
    if isinstance(reward, Estimate):
        for check in (_covariate_moved, _carry_over, _fading_effect, _outlying_day):
            found += check(reward)
    found += (
        HealthWarning(
            code="metric_missing",
            message=f"{metric.id!r} is missing on many of the days that have a reward, or on"
            " those of one arm or market.",
            action="Its result may not speak for the whole experiment, and as a guardrail it cannot"
            " pass. Backfill it with revise.",
        )
        for metric, measure in zip(panel.setup.metrics, measures.metrics, strict=True)
        if has_gaps(measure, reward)
    )
    if aa_failed:
        found.append(
            HealthWarning(
                code="aa_failed",
                message="The labels of this A/A test differ, though every day ran the baseline.",
                action="One test in twenty fails by chance. Check that days are reported under the"
                " right date and market, and that nothing acts on the label.",
            )
        )
    return found


def has_gaps(metric: Measure, reward: Estimate | NotReady) -> bool:
    """Whether a metric lacks too many of the reward's days, a whole market, or days by arm."""
    if isinstance(reward, NotReady):
        return False
    gone = np.isnan(metric.outcome)[:, None] * 1.0
    return bool(
        gone[reward.rows].mean() > METRIC_GAPS
        or reward.clusters.market_means(gone[reward.rows, 0]).max() == 1
        or _by_arm(metric.panel, gone, reward.rows, reward.arm) < MISSING_ALPHA
    )


def _by_arm(panel: Panel, missing: Floats, rows: Ints, arm: int) -> float:
    """The p-value for an arm's part in (days, steps) gaps; one column stands for every step."""
    if not missing[rows].any():
        return 1.0
    if panel.randomisation.whole_days:
        return checks.by_design(
            missing[rows].mean(1), panel.draws.take(rows), panel.market[rows], arm
        )
    if len(np.unique(panel.draws.block[rows])) < 2:
        return 1.0
    centred = np.broadcast_to(missing - missing[rows].mean(), panel.randomisation.actions.shape)
    return difference(panel, centred[None], rows, arm)[0].p_value


def _records(panel: Panel, within: Bools) -> Iterator[HealthWarning]:
    counted = within & panel.live & ~panel.excluded
    if (wrong := counted & panel.wrong_arm).any():
        yield HealthWarning(
            code="wrong_arm",
            message=f"The platform ran another arm on {named(panel, wrong)}.",
            action="These days are analysed as assigned, which pulls the estimate toward zero."
            " Find out why the assignment was not followed.",
            days=places(panel, wrong),
        )
    if (late := counted & panel.overdue).any():
        yield HealthWarning(
            code="overdue",
            message=f"No data after {panel.setup.deadline_days} days for {named(panel, late)}.",
            action="Send these days to /observe. They count as missing until they arrive.",
            days=places(panel, late),
        )
    if (sparse := counted & panel.sparse).any():
        yield HealthWarning(
            code="mostly_missing",
            message=f"Left out, with over half of their values missing: {named(panel, sparse)}.",
            action="Backfill these days with revise if the data exists.",
            days=places(panel, sparse),
        )


def _missing_by_arm(panel: Panel, within: Bools) -> Iterator[HealthWarning]:
    # Judged by date alone: counting recent days only once they report would favour the faster arm.
    due = panel.dates < panel.present - panel.setup.deadline_days
    waiting = np.isin(panel.draws.block, panel.draws.block[panel.pending & ~due])
    rows = np.flatnonzero(within & panel.live & (panel.observed | panel.overdue) & (due | ~waiting))
    gone = panel.overdue | panel.sparse | panel.excluded
    missing = gone[:, None] | (np.isnan(panel.values[:, 0]) & (panel.missing_steps > 0)[:, None])
    names = panel.setup.arms
    for arm in range(1, len(names)):
        if _by_arm(panel, missing.astype(float), rows, arm) < MISSING_ALPHA / (len(names) - 1):
            ran = panel.randomisation.actions[rows] == np.array([arm, 0])[:, None, None]
            own, baseline = divide((ran & missing[rows]).sum((1, 2)), ran.sum((1, 2))).tolist()
            yield HealthWarning(
                code="missing_by_arm",
                message=f"{own:.0%} of {names[arm]}'s data is missing or excluded, against"
                f" {baseline:.0%} of {names[0]}'s.",
                action="The days that are left may not be comparable. Find out whether a policy"
                " breaks the reporting, and backfill before deciding.",
            )


def _covariate_moved(reward: Estimate) -> Iterator[HealthWarning]:
    if (moved := reward.once(Covariates.of)) is None:
        return
    for name, own in zip(moved.names, moved.own, strict=True):
        if own.p_value < ALPHA / len(moved.names):
            first = "the first step of " * (name in reward.measure.panel.setup.state)
            yield HealthWarning(
                code="covariate_moved",
                message=f"The policy seems to move {first}{name!r}, which the result is"
                " adjusted for.",
                action="If it can, the estimate misses part of the effect. Declare such a column as"
                " state, measured at the start of each step, in a new experiment.",
            )


def _carry_over(reward: Estimate) -> Iterator[HealthWarning]:
    if reward.once(more_carryover).p_value < ALPHA:
        stated = reward.measure.panel.setup.carryover_minutes
        yield HealthWarning(
            code="carry_over",
            message="An arm seems to affect the reward after a switch"
            + (", for longer than was stated." if stated else "."),
            action="The estimate then misses part of the effect. Go by the lasting effect, and"
            " state a longer carryover.",
        )


def _fading_effect(reward: Estimate) -> Iterator[HealthWarning]:
    """The trend runs against the effect as a whole, or against a clear early one."""
    # Within markets, so that a large one joining late does not look like a change.
    scores = reward.scores - reward.clusters.market_means(reward.scores)
    means = reward.clusters.sums(scores).sum(0) / reward.clusters.sizes.sum(0)
    if len(means) < FEWEST_BLOCKS_FOR_TREND:
        return
    slope = checks.trend(means)
    early, late = checks.before_and_after(reward.mean.value + means)
    was = early.value if early.p_value < CLEAR else reward.mean.value
    if slope.value * was < 0 and slope.p_value / 2 < ALPHA:
        reversed_ = early.value * late.value < 0
        yield HealthWarning(
            code="fading_effect",
            message=f"The effect seems to {'reverse' if reversed_ else 'fade'}: it was"
            f" {number(early.value)} at first and {number(late.value)} later.",
            action="The estimate is the average so far. Run on until the effect settles before"
            " counting on it.",
        )


def _outlying_day(reward: Estimate) -> Iterator[HealthWarning]:
    if (odd := reward.once(outlying_days)).any():
        panel = reward.measure.panel
        yield HealthWarning(
            code="outlying_day",
            message=f"Far from its prediction, and moving the estimate: {named(panel, odd)}.",
            action="Check the data, and revise it if it is wrong. Exclude a day only for a cause"
            " that the policy cannot have had a part in.",
            days=places(panel, odd),
        )
