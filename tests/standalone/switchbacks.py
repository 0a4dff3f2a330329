"""Finished tests with a known effect, as tables."""

import numpy as np
import pandas as pd

NAMES = np.array(["control", "treatment", "C", "D", "E", "F"], dtype=object)


def draw(design, count, rng, arms=2, strata=None):
    """The arms of `count` periods. Strata are blocks of twice the arms, unless given."""
    if design == "independent":
        return rng.integers(arms, size=count)
    if design == "alternating":
        return (np.arange(count) + rng.integers(arms)) % arms
    if design == "balanced":
        strata = np.zeros(count, dtype=int)
    elif strata is None:
        strata = np.arange(count) // (2 * arms)
    drawn = np.empty(count, dtype=int)
    for stratum in np.unique(strata):
        own = np.flatnonzero(strata == stratum)
        drawn[rng.permutation(own)] = np.arange(len(own)) % arms
    return drawn


def switchback(
    design="independent",
    period="2h",
    row="1h",
    *,
    days=14,
    history=14,
    start="2026-01-05",
    zone=None,
    arms=2,
    lift=0.05,
    noise=0.02,
    seed=0,
):
    """Columns `time`, `arm`, `reward` and `rain`. Each arm adds `lift` to the one before it.

    Periods are counted in elapsed time, which is the wall clock's too unless `zone` is given.
    """
    rng = np.random.default_rng(seed)
    start, row, period = pd.Timestamp(start, tz=zone), pd.Timedelta(row), pd.Timedelta(period)
    day = pd.Timedelta(days=1)
    elapsed = np.arange(-(history * day // row), days * day // row) * row
    times, index = start + pd.TimedeltaIndex(elapsed), np.asarray(elapsed // period, dtype=int)
    action = draw(design, index[-1] + 1, rng, arms)[index.clip(0)] * (index >= 0)
    rain = rng.exponential(size=len(times))
    level = 100 + 20 * np.sin(2 * np.pi * times.hour / 24) * (row < day) - 2 * rain
    reward = level * (1 + lift * action + noise * rng.normal(size=len(times)))
    arm = np.where(index >= 0, NAMES[action], None)
    return pd.DataFrame({"time": times, "arm": arm, "reward": reward, "rain": rain})
