"""Whether the data show more carry-over than was stated."""

import math

import numpy as np

from dayflip.analysis.breakdowns import further_carryover
from dayflip.analysis.estimates import Estimate
from dayflip.stats import checks

OPENING_PART = 8
"""A day's opening is this many times shorter than the day."""
OPENING_SHARE = 0.15
"""The opening's share of the error rate. What it finds at all, it finds by a wide margin."""


def carryover_p_value(reward: Estimate) -> float:
    """For the claim that nothing carries over beyond what was stated, or at all if nothing was."""
    tests = further_carryover(reward)
    if not tests:
        return 1.0
    least = min(test.p_value for test in tests) * len(tests)
    if not reward.measure.panel.randomisation.whole_days:
        return least
    return min(least / (1 - OPENING_SHARE), _opening_p_value(reward) / OPENING_SHARE)


def _opening_p_value(reward: Estimate) -> float:
    """What wears off within hours shows in a day's opening steps long before it does in its mean.

    Only a block's first day tells: on the others, yesterday's arm goes with today's.
    """
    panel = reward.measure.panel
    setup, draws, yesterday = panel.setup, panel.draws, panel.earlier(1)
    stated = math.ceil((setup.carryover_minutes or 0) / setup.step_length)
    rows = reward.rows[(yesterday[reward.rows] >= 0) & panel.live[yesterday[reward.rows]]]
    rows = rows[draws.block[rows] != draws.block[yesterday[rows]]]
    steps = panel.steps(setup.reward)[:, max(stated - panel.washout, 0) :]
    if not len(rows) or steps.shape[1] < OPENING_PART / 2:
        return 1.0
    opening = steps[:, : math.ceil(steps.shape[1] / OPENING_PART)].mean(1) - steps.mean(1)
    # Less what is usual on that weekday, history included, and under the day's own arm.
    known, market = ~np.isnan(opening), panel.market[rows]
    opening[known] = checks.centred_within(
        opening[known], (7 * panel.market + panel.dates % 7)[known]
    )
    opening = checks.standard_within(opening[rows], draws.arms * market + draws.action[rows])
    sign = np.asarray(draws.sign(reward.arm)[yesterday[rows]])
    return checks.association(opening, sign, market, draws.block[rows])
