"""Days that are far from their prediction and move the estimate."""

import numpy as np

from dayflip.analysis.estimates import Estimate
from dayflip.stats import checks
from dayflip.stats.arrays import Bools, outliers

ALPHA = 0.015
SPREADS = 6.0
ABSURD = 30
"""A step this many times its market's usual range outside it needs no model to be called wrong."""
LEAST_PULL = 0.5
"""In standard errors of the estimate."""


def outlying_days(reward: Estimate) -> Bools:
    """An absurd value spoils the predictions of the other days, so it is looked for first."""
    panel, rows = reward.measure.panel, reward.rows
    found = np.zeros(len(panel.dates), dtype=bool)
    steps = panel.reported(panel.setup.reward)
    for market in np.unique(panel.market[rows]).tolist():
        span = panel.spans[market]
        found[span] = outliers(steps[span], ABSURD).any(1)
    found &= np.isin(np.arange(len(found)), rows)
    if not found.any():
        scores = reward.scores - reward.clusters.market_means(reward.scores)
        pull = np.abs(scores * reward.weight) / len(rows)
        found[rows] = _mispredicted(reward)[rows] & (pull > LEAST_PULL * reward.mean.se)
    return found


def _mispredicted(reward: Estimate) -> Bools:
    panel, scored = reward.measure.panel, reward.measure.scored
    rows = np.flatnonzero(~np.isnan(scored.residual))
    residuals, outcome = scored.residual[rows], reward.measure.outcome[rows]
    # Arms may differ in their noise, which shows only where a day runs one arm.
    arm = panel.draws.action[rows] * panel.randomisation.whole_days
    # A day that the model knew to be hard, such as a holiday, is allowed a larger miss.
    surprises = residuals * np.sqrt(scored.weight[rows].clip(0, 1))
    odd = np.zeros(len(panel.dates), dtype=bool)
    odd[rows] = checks.outlying(
        surprises, panel.draws.arms * panel.market[rows] + arm, ALPHA, SPREADS
    )
    odd[rows] &= checks.beyond_skew(outcome, outcome - residuals, panel.market[rows])
    return odd
