"""From intervals around a known lift, to power and to the days that a test needs.

Each replay gives an interval (low, high) for a known lift L. The interval moves with the lift, so
it would have cleared zero at any lift above L − low; with the arms swapped, above high − L. Power
is the share of those thresholds below a lift, and the smallest detectable lift is their quantile.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy import special

from dayflip.stats.arrays import Floats

LONGEST_PLAN = 3650


def thresholds(errors: Floats, margins: Floats) -> Floats:
    """The lifts, as shares of control, from which intervals clear zero; infinite without one."""
    with np.errstate(all="ignore"):
        both = np.concatenate([margins - errors, margins + errors])
    return np.where(np.isfinite(both), both, np.inf)


def detectable(lifts: Floats, power: float) -> float | None:
    """The smallest lift that is above a share `power` of the thresholds `lifts`."""
    lift = float(np.quantile(lifts, power, method="inverted_cdf"))
    return max(lift, 0) if math.isfinite(lift) else None


def days_to_detect(
    lift: float, durations: Sequence[int], found: Sequence[float | None], block: int = 2
) -> int | None:
    """The days, in whole blocks, from which `lift` stays detectable, by log-log interpolation.

    >>> days_to_detect(0.1, [8, 32], [0.2, 0.05]), days_to_detect(0.025, [8, 32], [0.2, 0.05])
    (16, 128)
    """
    lifts = [math.inf if value is None else value for value in found]
    short = [index for index, value in enumerate(lifts) if value > lift]
    if not short:
        return durations[0]
    last = short[-1]
    if last == len(durations) - 1:
        days = durations[last] * min(lifts[last] / lift, LONGEST_PLAN) ** 2
    elif math.isinf(lifts[last]) or lifts[last + 1] <= 0:
        days = durations[last + 1]
    else:
        share = math.log(lifts[last] / lift) / math.log(lifts[last] / lifts[last + 1])
        days = durations[last] * (durations[last + 1] / durations[last]) ** share
    return block * math.ceil(round(days, 6) / block) if days <= LONGEST_PLAN else None


def textbook_lift(days: Floats, block: int, level: float, power: float) -> Floats:
    """What a t test on blocks of days detects, in units of one day's standard error."""
    freedom = days / block - 1
    reach = special.stdtrit(freedom, (1 + level) / 2) + special.stdtrit(freedom, power)
    return np.asarray(reach / np.sqrt(days))
