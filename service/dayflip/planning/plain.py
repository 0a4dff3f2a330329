"""The yardstick of a plan: arms that take turns by day, compared by a paired t test."""

import numpy as np
from scipy import special

from dayflip.planning.past import Past
from dayflip.planning.power import thresholds
from dayflip.stats.arrays import Floats, divide, present_mean
from dayflip.stats.profile import fill_steps


def daily_rewards(past: Past) -> Floats:
    """Each date's reward over all markets, or with `per` its ratio."""
    reward, per = _totals(past, past.setup.reward), past.setup.per
    return reward if per is None else divide(reward, _totals(past, per), np.nan)


def alternated(daily: Floats, days: int, arms: int, level: float) -> Floats:
    """The thresholds of the plain test, started on every date. `level` is for one comparison.

    Its t test is paired: an unpaired one would count as noise the drift that alternating cancels.
    """
    windows = np.lib.stride_tricks.sliding_window_view(daily, days // arms * arms)
    gaps = windows[:, 1::arms] - windows[:, ::arms]
    errors, freedom = present_mean(gaps, 1), (~np.isnan(gaps)).sum(1) - 1
    with np.errstate(all="ignore"):
        se = np.sqrt(present_mean((gaps - errors[:, None]) ** 2, 1) / freedom)
        margins = special.stdtrit(freedom, (1 + level) / 2) * se
        size = abs(present_mean(windows, 1))
        return thresholds(errors / size, margins / size)


def _totals(past: Past, column: str) -> Floats:
    """Each date's mean per step, summed over markets. An absent market counts at its own mean."""
    steps = past.values[:, :, past.setup.columns[column]]
    means = np.array([fill_steps(own, present_mean(own, 0)).mean(1) for own in steps])
    absent = np.isnan(means)
    totals = np.where(absent, present_mean(means, 1, 0.0)[:, None], means).sum(0)
    return np.where(absent.all(0), np.nan, totals)
