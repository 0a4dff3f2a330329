"""Shocks that markets share on a date, predicted for each market from the others."""

import numpy as np

from dayflip.stats.arrays import Bools, Floats, divide

PRIOR_DAYS = 10


def shared_shocks(residuals: Floats, learn: Bools, wanted: Bools) -> Floats:
    """Each market's expected residual on the `wanted` dates, given the other markets' that day.

    `residuals` is (markets, dates), NaN where a market has none. Correlations come from the
    `learn` dates, shrunk toward their common mean. Markets draw independently, so another market's
    residual says nothing of this one's arm, and the score stays unbiased.
    """
    markets = len(residuals)
    present, values = 1.0 - np.isnan(residuals), np.nan_to_num(residuals)
    seen = present[:, learn].sum(1, keepdims=True)
    spread = np.sqrt(divide(np.square(values[:, learn]).sum(1, keepdims=True), seen * (seen > 3)))
    scaled = divide(values, spread)
    # Clipped, so that one storm among the learning dates does not decide every correlation.
    past = scaled[:, learn].clip(-3, 3)
    past = divide(past, np.linalg.norm(past, axis=1, keepdims=True))
    correlation, varying = past @ past.T, (spread > 0) * 1.0
    common = divide(correlation.sum() - correlation.trace(), varying.sum() ** 2 - varying.sum())
    trust = learn.sum() / (learn.sum() + markets + PRIOR_DAYS)
    target = np.clip(common, 0, 0.99) * (varying @ varying.T)
    correlation = trust * correlation + (1 - trust) * target
    np.fill_diagonal(correlation, 1.0)
    precision = np.linalg.inv(correlation)
    slopes = np.eye(markets) - precision / precision.diagonal()[:, None]
    # A market that is nearly all zeros has residuals of hundreds of its own spreads.
    return np.asarray(spread * (slopes @ scaled[:, wanted].clip(-8, 8)))
