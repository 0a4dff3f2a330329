"""Checks that say when to distrust a result."""

from collections.abc import Iterator

import numpy as np

from dayflip.analysis.estimates import Estimate, NotReady
from dayflip.analysis.panel import Panel
from dayflip.analysis.results import HealthWarning
from dayflip.errors import listed
from dayflip.stats import checks
from dayflip.stats.arrays import Bools, Floats, Ints, present_mean

ALPHA = 0.015
"""The false alarm rate of each of the five statistical checks."""
MISSING_ALPHA = 0.03
"""Higher for missing data, which most experiments have too little of to raise any alarm."""
OUTLYING_SPREADS = 6.0
METRIC_GAPS = 0.2


def warnings(
    panel: Panel, within: Bools, reward: Estimate | NotReady, metrics: list[Estimate | NotReady]
) -> list[HealthWarning]:
    found = [*_records(panel, within), *_missing_by_arm(panel, within)]
    if isinstance(reward, Estimate):
        for check in (_covariate_moved, _carry_over, _fading_effect, _outlying_day):
            found += check(panel, reward)
    found += (
        HealthWarning(
            code="metric_missing",
            message=f"{metric.id!r} is missing on many of the days that have a reward, or on"
            " those of one arm.",
            action="Its result may not speak for the whole experiment, and as a guardrail it cannot"
            " pass. Backfill it with revise.",
        )
        for metric, estimate in zip(panel.setup.metrics, metrics, strict=True)
        if isinstance(estimate, Estimate) and has_gaps(estimate, reward)
    )
    return found


def has_gaps(metric: Estimate, reward: Estimate | NotReady) -> bool:
    """Whether a metric lacks too many of the reward's days, or lacks them by arm."""
    if isinstance(reward, NotReady):
        return False
    panel, rows = reward.measure.panel, reward.rows
    gone = np.isnan(metric.measure.outcome[rows]) * 1.0
    by_arm = checks.by_design(gone, panel.draws.take(rows), panel.market[rows]) < MISSING_ALPHA
    return bool(by_arm or gone.mean() > METRIC_GAPS)


def _named(panel: Panel, rows: Ints) -> str:
    """The first few of some days, for a message."""
    several = len(panel.spans) > 1
    names = [
        f"{day} in {market}" if several else str(day) for market, day in map(panel.place, rows)
    ]
    return listed(names, 5)


def _records(panel: Panel, within: Bools) -> Iterator[HealthWarning]:
    counted = np.flatnonzero(within & panel.live & ~panel.excluded)
    if len(wrong := counted[panel.wrong_arm[counted]]):
        yield HealthWarning(
            code="wrong_arm",
            message=f"The platform ran the other arm on {_named(panel, wrong)}.",
            action="These days are analysed as assigned, which pulls the estimate toward zero."
            " Find out why the assignment was not followed.",
        )
    if len(late := counted[panel.overdue[counted]]):
        yield HealthWarning(
            code="overdue",
            message=f"No data after {panel.setup.deadline_days} days for {_named(panel, late)}.",
            action="Send these days to /observe. They count as missing until they arrive.",
        )
    if len(sparse := counted[panel.sparse[counted]]):
        yield HealthWarning(
            code="mostly_missing",
            message=f"Left out, with over half of their steps missing: {_named(panel, sparse)}.",
            action="Backfill these days with revise if the data exists.",
        )


def _missing_by_arm(panel: Panel, within: Bools) -> Iterator[HealthWarning]:
    # Judged by date alone: counting recent days only once they report would favour the faster arm.
    due = panel.dates < panel.present - panel.setup.deadline_days
    waiting = np.isin(panel.draws.block, panel.draws.block[panel.pending & ~due])
    rows = np.flatnonzero(within & panel.live & (panel.observed | panel.overdue) & (due | ~waiting))
    gone = (panel.overdue | panel.sparse | panel.excluded)[rows]
    missing = np.where(gone, 1.0, panel.missing_steps[rows] / panel.setup.steps)
    draws = panel.draws.take(rows)
    if missing.any() and checks.by_design(missing, draws, panel.market[rows]) < MISSING_ALPHA:
        control, treatment = (present_mean(missing[draws.action == arm], 0, 0.0) for arm in (0, 1))
        yield HealthWarning(
            code="missing_by_arm",
            message=f"{treatment:.0%} of treatment's data is missing or excluded, against"
            f" {control:.0%} of control's.",
            action="The days that are left may not be comparable. Find out whether a policy breaks"
            " the reporting, and backfill before deciding.",
        )


def _covariate_moved(panel: Panel, reward: Estimate) -> Iterator[HealthWarning]:
    setup, rows = panel.setup, reward.rows
    names = [*map(repr, setup.covariates), *(f"the first step of {n!r}" for n in setup.state)]
    daily = present_mean(panel.values[:, setup.covariate_rows], 2)
    for name, column in zip(names, np.hstack([daily, panel.first_states]).T, strict=True):
        known = rows[~np.isnan(column[rows])]
        market, draws = panel.market[known], panel.draws.take(known)
        values = checks.standard_within(column[known], market)
        if checks.association(values, draws.sign(reward.arm), market, draws.block) < ALPHA / len(
            names
        ):
            yield HealthWarning(
                code="covariate_moved",
                message=f"The policy seems to move {name}, which the result is adjusted for.",
                action="If it can, the estimate misses part of the effect. Declare such a column as"
                " state, measured at the start of each step, in a new experiment.",
            )


def _carry_over(panel: Panel, reward: Estimate) -> Iterator[HealthWarning]:
    """Only a block's first day tells: on its second, yesterday's arm follows from today's."""
    draws, rows = panel.draws, reward.rows[reward.rows > 0]
    follows = (np.diff(panel.dates) == 1) & (np.diff(panel.market) == 0) & panel.live[:-1]
    rows = rows[(follows & ~((draws.correlation[1:] < 0) & (np.diff(draws.block) == 0)))[rows - 1]]
    if not len(rows):
        return
    steps, cells = panel.steps(panel.setup.reward)[rows], draws.arms * panel.market + draws.action
    signals = [_residuals(reward)[rows]]
    if steps.shape[1] >= 4:
        # What wears off within hours shows in the opening steps long before it does in the mean.
        opening = steps[:, : -(-steps.shape[1] // 8)].mean(1) - steps.mean(1)
        weekend = (panel.dates[rows] - 1) % 7 >= 5
        signals.append(checks.standard_within(opening, 2 * panel.market[rows] + weekend))
    yesterday = draws.sign(reward.arm)[rows - 1], panel.market[rows], draws.block[rows]
    least = min(
        checks.association(checks.standard_within(signal, cells[rows]), *yesterday)
        for signal in signals
    )
    if least < ALPHA / len(signals):
        yield HealthWarning(
            code="carry_over",
            message="A day's reward seems to depend on the arm of the day before.",
            action="The estimate then misses part of the effect. Run again with the day turning at"
            " a quieter hour, or with a longer washout.",
        )


def _fading_effect(panel: Panel, reward: Estimate) -> Iterator[HealthWarning]:
    # Within markets, so that a large one joining late does not look like a change.
    scores = reward.scores - reward.clusters.market_means(reward.scores)
    means = reward.clusters.sums(scores).sum(0) / reward.clusters.sizes.sum(0)
    if len(means) < 6:
        return
    slope = checks.trend(means)
    if slope.value * reward.mean.value < 0 and slope.p_value / 2 < ALPHA:
        early, late = (reward.mean.value + half.mean() for half in np.array_split(means, 2))
        yield HealthWarning(
            code="fading_effect",
            message=f"The effect seems to fade: {early:.3g} in the first half of the days and"
            f" {late:.3g} in the second.",
            action="The estimate is the average so far. Run on until the effect settles before"
            " counting on it.",
        )


def _outlying_day(panel: Panel, reward: Estimate) -> Iterator[HealthWarning]:
    residuals = _residuals(reward)
    rows = np.flatnonzero(~np.isnan(residuals))
    cells = panel.draws.arms * panel.market[rows] + panel.draws.action[rows]
    odd, outcome = np.zeros(len(residuals), dtype=bool), reward.measure.outcome[rows]
    # A day that the model knew to be hard, such as a holiday, is allowed a larger miss.
    surprises = residuals * np.sqrt(reward.measure.scored.weight.clip(0, 1))
    odd[rows] = checks.outlying(surprises[rows], cells, ALPHA, OUTLYING_SPREADS)
    odd[rows] &= checks.beyond_skew(outcome, outcome - residuals[rows], panel.market[rows])
    rows = reward.rows
    pull = np.abs(residuals[rows] * panel.draws.sign(reward.arm)[rows] * reward.weight) / len(rows)
    if len(found := rows[odd[rows] & (pull > reward.mean.se / 2)]):
        yield HealthWarning(
            code="outlying_day",
            message=f"Far from its prediction, and moving the estimate: {_named(panel, found)}.",
            action="Check the data, and revise it if it is wrong. Exclude a day only for a cause"
            " that the policy cannot have had a part in.",
        )


def _residuals(reward: Estimate) -> Floats:
    """Every day's distance from the prediction for the arm that it was given."""
    return reward.measure.scored.residual
