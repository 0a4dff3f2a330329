"""Missing steps, filled from the shape of a typical day."""

import numpy as np

from dayflip.stats.arrays import Floats, divide, present_mean

THIN = 0.1
"""Steps that usually hold under this share of the mean step are too noisy to scale a day from."""


def fill_steps(days: Floats, profile: Floats) -> Floats:
    """Fill the gaps of (days, steps) values with `profile`, moved to the level of each day.

    The level comes from the day's own steps, so a filled step carries the day's effect. The
    profile is scaled where nothing is negative, and shifted otherwise. A step that the profile
    lacks too gets the profile's mean. A day with no step at all stays missing.

    >>> fill_steps(np.array([[2.0, np.nan, 6.0]]), np.array([1.0, 10.0, 3.0]))
    array([[ 2., 20.,  6.]])
    """
    gaps = np.isnan(days)
    partial = np.flatnonzero(gaps.any(1))
    if not len(partial):
        return days
    profile = np.where(np.isnan(profile), present_mean(profile, 0, 0.0), profile)
    rows, gaps = days[partial], gaps[partial]
    own = present_mean(rows, 1)[:, None]
    usual = present_mean(np.where(gaps, np.nan, profile), 1)[:, None]
    scalable = (
        (usual > THIN * profile.mean()) & (profile.min() >= 0) & ~(rows < 0).any(1, keepdims=True)
    )
    guess = np.where(scalable, profile * divide(own, usual), profile + own - usual)
    filled = days.copy()
    filled[partial] = np.where(gaps, guess, rows)
    return filled
