"""Second readings of an experiment, each without one assumption that the data cast doubt on.

A decision must survive every one. The stronger the doubt, the more the second reading must show:
after a hint its estimate must lie on the same side, and after a significant test its whole
interval must. The tests are cheap, and a model is refitted only once one of them has fired.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from dayflip.analysis import wording
from dayflip.analysis.balance import Covariates, Gaps, difference
from dayflip.analysis.carryover import more_carryover
from dayflip.analysis.estimates import SIGN, Estimate
from dayflip.analysis.measures import Measures
from dayflip.analysis.outlying import outlying_days
from dayflip.analysis.panel import Panel
from dayflip.analysis.readings import Claim, Reading
from dayflip.analysis.results import Dependency
from dayflip.design.setup import Setup
from dayflip.errors import InvalidError
from dayflip.fields import duration_of
from dayflip.stats.arrays import Bools

STRONG, HINT, EARLY_HINT = 0.03, 0.07, 0.3
"""Two-sided p-values. Only one side can undo a decision, so a test costs half of its rate."""
EARLY_BLOCKS = 10
"""With fewer blocks a test is weak, and holding back a sequential decision only delays it."""
SUSPECT = 0.1
"""The p-value below which a covariate is left out of the second reading."""
LOPSIDED = 4
"""Gaps are a hint if one arm lost this many times the share that the other, or history, did."""
LONGER_CARRYOVERS = 3
"""How many times the allowance for carry-over is lengthened while the data show still more."""
MATERIAL = 0.5
"""A fault that moves the estimate by fewer standard errors than this is let pass."""


def withheld_share(setup: Setup) -> float:
    """The share of a good policy's ships that the cross-checks hold back, for a plan to allow for.

    >>> withheld_share(Setup(id="pricing", steps=24, carryover="0", covariates=["rain"]))
    0.03
    """
    tests = (setup.carryover_minutes is not None) + bool(setup.covariates or setup.state)
    return tests * STRONG / 2


class Doubt(NamedTuple):
    measures: Measures
    """The days as they look without the assumption."""
    strong: bool
    dependency: Dependency
    """Its message is a condition, which the second reading's figure completes."""
    lasting: bool = False
    """The assumption is the stated carry-over."""

    def reread(self, reading: Reading) -> Reading:
        return replace(reading, measures=self.measures, lasting=reading.lasting or self.lasting)

    def undoes(self, reading: Reading, claims: list[Claim]) -> bool:
        """With no claims, whether the second reading would decide what the first could not."""
        second = self.reread(reading)
        if not claims:
            return second.on_reward[1] is not None
        main, *rest = claims
        return not (second.shows if self.strong else second.leans)(main) or not all(
            map(second.leans, rest)
        )


def contradicted_carryover(reading: Reading) -> Dependency | None:
    """What to state, if the data show more carry-over than the experiment does."""
    reward = reading.estimate()
    if not isinstance(reward, Estimate):
        return None
    # At short periods `lasting` is so much less precise that a false alarm on either side costs.
    rate = STRONG if reward.measure.panel.randomisation.whole_days else STRONG / 2
    found = reward.once(more_carryover)
    return wording.more_carryover(reading.setup, found.minutes) if found.p_value < rate else None


def doubts(reading: Reading, *, deciding: bool) -> list[Doubt]:
    """`reading` takes the stated carry-over at its word. `deciding` says that it has a decision."""
    reward = reading.estimate()
    if not isinstance(reward, Estimate):
        return []
    early = deciding and not reading.fixed and reward.clusters.sizes.shape[1] < EARLY_BLOCKS
    found = [
        *_gaps(reading, reward),
        *_moved_covariates(reward, EARLY_HINT if early else HINT if deciding else STRONG),
        *_unreliable_days(reward),
    ]
    stated = reading.setup.carryover_minutes is not None
    if early and stated and reward.once(more_carryover).p_value < EARLY_HINT:
        found.append(Doubt(reading.measures, False, wording.if_carried_over(), lasting=True))
    return found


def longer_carryovers(reading: Reading) -> Iterator[Doubt]:
    """`lasting` stops somewhere too, so a decision that rests on it gets the same test again."""
    measures = reading.measures
    for _ in range(LONGER_CARRYOVERS):
        allowed = duration_of(measures.scorer.lasting_minutes)
        try:
            measures = Measures(_with_settings(measures.panel, carryover=allowed))
        except InvalidError:  # The periods are too short to allow for so much.
            return
        if not contradicted_carryover(replace(reading, measures=measures, lasting=False)):
            return
        longer = duration_of(measures.scorer.lasting_minutes)
        yield Doubt(measures, True, wording.if_carried_longer(allowed, longer))


def _moved_covariates(reward: Estimate, hint: float) -> Iterator[Doubt]:
    """Adjusting for a column that the policy moves takes that part of the effect away."""
    moved = reward.once(Covariates.of)
    if not moved or moved.total.p_value >= hint or _immaterial(moved.total.value, reward):
        return
    largest = np.argmax([part.value * moved.total.value for part in moved.parts])
    suspects = [
        name
        for index, (name, own) in enumerate(zip(moved.names, moved.own, strict=True))
        if index == largest or own.p_value < SUSPECT
    ]
    panel = reward.measure.panel
    covariates, state = (
        [name for name in names if name not in suspects]
        for names in (panel.setup.covariates, panel.setup.state)
    )
    unadjusted = Measures(_with_settings(panel, covariates=covariates, state=state))
    yield Doubt(unadjusted, moved.total.p_value < STRONG, wording.if_moved(suspects))


def _with_settings(panel: Panel, **changes: Any) -> Panel:
    """The same days under other settings, which may name fewer columns."""
    old = panel.setup
    # Built afresh, because a copy would keep the cached layout of the columns.
    setup = Setup.model_construct(
        **{name: getattr(old, name) for name in Setup.model_fields} | changes
    )
    return replace(
        panel,
        setup=setup,
        values=panel.values[:, [old.columns[name] for name in setup.columns]],
        first_states=panel.first_states[:, [old.state.index(name) for name in setup.state]],
    )


def _gaps(reading: Reading, reward: Estimate) -> Iterator[Doubt]:
    """Filling a gap assumes that the market ran as usual, and a policy that crashes does not."""
    panel, setup = reward.measure.panel, reading.setup
    counted = panel.live & (panel.observed | panel.overdue) & ~panel.excluded & ~panel.cut
    counted &= np.isin(panel.market, panel.market[reward.rows])
    judged = {None: (setup.reward, setup.per)} | {
        index: (metric.top, metric.per)
        for index, metric in enumerate(setup.metrics)
        if metric.margin
    }
    for metric, (column, per) in judged.items():
        estimate, gaps = reading.estimate(metric), Gaps.of(panel, column)
        if gaps is None or not isinstance(estimate, Estimate):
            continue
        affected = counted & gaps.lost.any(1)
        left_out = affected & np.isnan(estimate.measure.outcome)
        # Any pipeline loses a day now and then, and a single one has to fall to some arm.
        if affected.sum() == left_out.sum() <= 1:
            continue
        volume = (np.abs(gaps.usual) * gaps.lost)[None, :, panel.washout :]
        (lost,) = difference(panel, volume, np.flatnonzero(counted), reading.arm)
        size = np.nanmean(panel.means(per)[estimate.rows]) if per else 1.0
        strong = lost.p_value < STRONG / len(judged)
        if _immaterial(lost.value / size, estimate):
            continue
        if strong or _lopsided(panel, gaps, counted, reading.arm):
            worst = _at_worst(panel, gaps, column, per, SIGN[estimate.measure.direction])
            dependency = wording.if_lost(panel, column, affected, whole_days=bool(left_out.any()))
            yield Doubt(Measures(worst), strong, dependency)
            return


def _lopsided(panel: Panel, gaps: Gaps, counted: Bools, arm: int) -> bool:
    """A handful of gaps can never be significant, yet may be enough to reverse the effect."""
    actions = panel.randomisation.actions
    fewer, more = sorted(gaps.share(counted[:, None] & (actions == one)) for one in (0, arm))
    return more > LOPSIDED * max(fewer, gaps.share(~panel.live[:, None]))


def _at_worst(panel: Panel, gaps: Gaps, column: str, per: str | None, sign: int) -> Panel:
    """Each lost step is worse than usual by its whole size: zero, or double if lower is better."""
    values, row = panel.values.copy(), panel.setup.columns
    lost = gaps.lost & panel.live[:, None]
    values[:, row[column]][lost] = (gaps.usual - sign * np.abs(gaps.usual))[lost]
    if per and (bottom := Gaps.of(panel, per)):
        values[:, row[per]][lost & bottom.lost] = bottom.usual[lost & bottom.lost]
    filled = panel.overdue & lost.any(1)
    return replace(
        panel, values=values, observed=panel.observed | filled, pending=panel.pending & ~filled
    )


def _unreliable_days(reward: Estimate) -> Iterator[Doubt]:
    """A decision must not hang on days that look mistaken, or on which another arm ran."""
    panel = reward.measure.panel
    counted = np.isin(np.arange(len(panel.dates)), reward.rows)
    for days, condition in (
        (reward.once(outlying_days), wording.if_mistaken),
        (panel.wrong_arm & counted, wording.if_not_followed),
    ):
        if days.any():
            without = replace(panel, excluded=panel.excluded | days)
            yield Doubt(Measures(without), False, condition(panel, days))


def _immaterial(shift: float, estimate: Estimate) -> bool:
    return abs(shift) <= MATERIAL * estimate.mean.se
