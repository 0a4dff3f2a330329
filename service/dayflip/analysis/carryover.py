"""Whether the data show more carry-over than was stated."""

import math
from typing import NamedTuple

import numpy as np

from dayflip.analysis.breakdowns import further_carryover
from dayflip.analysis.estimates import Estimate
from dayflip.stats import checks
from dayflip.stats.calendar import WEEK

OPENING_PART = 8
"""A day's opening is this many times shorter than the day."""
FEWEST_BLOCKS = 6
OPENING_SHARE = 0.15
"""The opening's share of the error rate. What it finds at all, it finds by a wide margin."""


class MoreCarryover(NamedTuple):
    p_value: float
    """For the claim that nothing carries over beyond what was stated, or at all if nothing was."""
    minutes: float
    """The carry-over that the data point to most clearly."""


def more_carryover(reward: Estimate) -> MoreCarryover:
    p_values = [test.p_value for test in further_carryover(reward)]
    if not p_values:
        return MoreCarryover(1.0, 0.0)
    least = min(p_values) * len(p_values)
    if reward.measure.panel.randomisation.whole_days:
        least = min(least / (1 - OPENING_SHARE), _opening_p_value(reward) / OPENING_SHARE)
    return MoreCarryover(least, float(reward.measure.scorer.beyond_minutes[np.argmin(p_values)]))


def _opening_p_value(reward: Estimate) -> float:
    """What wears off within hours shows in a day's opening steps long before it does in its mean.

    The opening, past the stated carry-over and less the day's mean, is regressed on yesterday's
    arm, allowing for the weekday and for the day's own arm.
    """
    panel = reward.measure.panel
    setup, draws = panel.setup, panel.draws
    steps = panel.steps(setup.reward)[:, max(setup.carryover_steps - panel.washout, 0) :]
    if steps.shape[1] < OPENING_PART / 2 or reward.clusters.sizes.shape[1] < FEWEST_BLOCKS:
        return 1.0
    opening = steps[:, : math.ceil(steps.shape[1] / OPENING_PART)].mean(1) - steps.mean(1)
    rows = np.flatnonzero(~np.isnan(opening) & np.isin(panel.market, panel.market[reward.rows]))
    # A day that was never assigned ran the baseline.
    yesterday = np.append(draws.action, 0)[panel.earlier(1)]
    own = (draws.action == arm for arm in range(1, draws.arms))
    weekday = (WEEK * panel.market + panel.dates % WEEK)[rows]
    opening, *columns = (
        checks.centred_within(column[rows].astype(float), weekday)
        for column in (opening, yesterday == reward.arm, panel.live, *own)
    )
    opening = checks.standard_within(opening, panel.market[rows])
    slope = checks.first_slope(
        opening, np.array(columns), draws.block[rows], absorbed=len(set(weekday))
    )
    return slope._replace(freedom=min(slope.freedom, reward.mean.freedom)).p_value
