"""Shocks that markets share on a date, as a covariate for each market from the others."""

import numpy as np

from dayflip.stats.arrays import Floats, divide, present_mean

SHARED = 0.05, 0.9
"""Bounds on how much of a market's movement counts as shared, so that a chance correlation neither
drops a market nor lets it outweigh all the others."""
ROUNDING = 1e-12
"""Movement below this share of a market's total is rounding error, and must not be scaled up."""


def other_markets_shock(outcome: Floats, action: Floats) -> Floats:
    """For each market and date, a weighted mean of the other markets' standardised outcomes.

    Both arrays are (markets, dates). `outcome` is NaN where a market has none, and `action` for
    history too. A market counts for more the more it moves with the rest. No row of the answer
    depends on its own market, whose draws are independent, so scores stay unbiased.

    >>> days = np.array([[1.0, 3, 1, 3], [10, 30, 10, 30], [7, 7, 7, np.nan]])
    >>> np.sign(other_markets_shock(days, np.zeros((3, 4)))[2]).tolist()
    [-1.0, 1.0, -1.0, 1.0]
    """
    untreated, control = outcome, present_mean(np.where(action == 0, outcome, np.nan), 1)
    for arm in np.unique(action[action > 0]):
        treated = present_mean(np.where(action == arm, outcome, np.nan), 1)
        untreated = untreated - np.nan_to_num(treated - control)[:, None] * (action == arm)
    centred = np.nan_to_num(untreated - present_mean(untreated, 1)[:, None])
    size = np.linalg.norm(centred, axis=1, keepdims=True)
    unit = divide(centred, size * (size > ROUNDING * np.nansum(np.abs(outcome), 1, keepdims=True)))
    correlation = unit @ unit.T
    np.fill_diagonal(correlation, 0)
    share = ((correlation.sum(0) - correlation) / max(len(outcome) - 2, 1)).clip(*SHARED)
    weight, present = share / (1 - share), 1.0 - np.isnan(outcome)
    np.fill_diagonal(weight, 0)
    scaled = unit * np.sqrt(present.sum(1, keepdims=True))
    return divide(weight @ scaled, weight @ present, np.nan)
