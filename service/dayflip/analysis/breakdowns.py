"""The reward's effect taken apart: by hour, after a switch, and beside other experiments."""

import numpy as np

from dayflip.analysis.estimates import Estimate, NotReady
from dayflip.analysis.results import EffectAt, Interaction
from dayflip.analysis.scores import Detail, day_parts, part_means
from dayflip.stats.arrays import Floats, divide, present_mean
from dayflip.stats.intervals import Mean


def by_hour(reward: Estimate, level: float) -> list[EffectAt]:
    panel, bottom = reward.measure.panel, reward.measure.bottom
    starts = panel.washout + day_parts(panel.setup.steps - panel.washout)
    scores = _detail(reward).by_part
    if bottom and panel.setup.per:
        # A ratio's effect in one hour is against that hour's own bottom.
        volume = present_mean(part_means(panel.steps(panel.setup.per)[reward.rows]), 0, 0.0)
        scores = scores * divide(volume.mean(), volume)[:, None, None]
    return _points(reward, starts.astype(float) * panel.setup.step_length, scores, level)


def since_switch(reward: Estimate, level: float) -> list[EffectAt]:
    minutes = reward.measure.scorer.since_minutes
    return _points(reward, minutes, _detail(reward).since_switch, level)


def further_carryover(reward: Estimate) -> list[Mean]:
    """Estimates of what the stated carry-over leaves out of the effect. Each is zero if it holds.

    Each looks for another shape of carry-over, so share a test's error rate among them.
    """
    if not reward.measure.scorer.lasting_minutes:
        return []
    return [reward.contrast(scores) for scores in _detail(reward).beyond]


def interactions(reward: Estimate | NotReady, level: float) -> list[Interaction]:
    """The slope of the effect on each other experiment's arm, which is drawn independently."""
    if isinstance(reward, NotReady) or not reward.measure.panel.overlaps:
        return []
    panel, rows, by_part = reward.measure.panel, reward.rows, _detail(reward).by_part
    effects = np.nan_to_num(by_part - by_part[:, :1])
    effects -= effects[..., rows].mean(2, keepdims=True)
    found = []
    for name, shares in panel.overlaps.items():
        parts = part_means(shares[:, panel.washout :]).T
        # Days before the other began, or after it ended, would pass a trend off as an interaction.
        ran = panel.dates[shares.any(1)]
        together = (panel.dates >= ran.min(initial=np.iinfo(int).max)) & (
            panel.dates <= ran.max(initial=0)
        )
        counted = rows[together[rows]]
        centred = together * (parts - present_mean(parts[:, counted], 1, 0.0)[:, None])
        spread = np.square(centred[:, rows]).mean()
        if len(np.unique(panel.draws.block[counted])) < 3 or spread < 1e-9:
            found.append(Interaction(experiment=name))
            continue
        slope = reward.contrast((effects * centred[:, None]).mean(0) / spread)
        found.append(
            Interaction(
                experiment=name,
                estimate=slope.value,
                ci=slope.interval(level),
                p_value=slope.p_value,
            )
        )
    return found


def _detail(reward: Estimate) -> Detail:
    assert reward.measure.scored.detail
    return reward.measure.scored.detail


def _points(reward: Estimate, minutes: Floats, scores: Floats, level: float) -> list[EffectAt]:
    return [
        EffectAt(minutes=when, estimate=mean.value, ci=mean.interval(level))
        for when, of in zip(minutes.tolist(), scores, strict=True)
        if not np.isnan(of[0, reward.rows]).all()
        for mean in [reward.contrast(of)]
    ]
