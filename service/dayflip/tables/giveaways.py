"""Covariates that give the reward away, and so must be outcomes themselves.

A replay lifts only the reward. Orders beside revenue would predict it almost exactly, and promise
a short test, though in a real one the policy moves them too.
"""

from collections.abc import Collection

import numpy as np

from dayflip.design.setup import Setup
from dayflip.design.trajectory import Series
from dayflip.stats.arrays import Floats, present_mean

OUTCOME_SHARE = 0.9
"""Weather and calendars explain far less than this of a market's unusual movement."""
IDENTITY_SHARE = 0.99
"""Columns that explain this much together are the reward's own parts, however small each is."""


def giveaways(setup: Setup, series: Series, safe: Collection[str] = ()) -> list[str]:
    """The covariates, other than `safe` ones, without which the rest explain a plausible share."""
    suspects = [setup.columns[name] for name in setup.covariates if name not in safe]
    if not suspects:
        return []
    products, count = np.zeros((len(setup.columns),) * 2), 0
    for days in series.values():
        if ordinary := [values for values in days.values() if values.shape[1] == setup.steps]:
            unusual = _unusual(np.array(ordinary))
            products += unusual @ unusual.T
            count += unusual.shape[1]
    scale = np.sqrt(np.diag(products)).clip(1e-150)
    correlation = products / scale / scale[:, None]

    def fit(rows: list[int]) -> tuple[float, Floats]:
        """The share of the reward's movement that `rows` explain, and each one's part of it."""
        slopes = np.linalg.lstsq(correlation[np.ix_(rows, rows)], correlation[rows, 0])[0]
        parts = slopes * correlation[rows, 0]
        # With as many columns as values, a perfect fit means nothing.
        spare = count - len(series) * setup.steps
        return (
            1 - (1 - parts.sum()) * spare / (spare - len(rows)) if spare > len(rows) else 0
        ), parts

    found: list[int] = []
    while (kept := [row for row in suspects if row not in found]) and fit(kept)[0] > OUTCOME_SHARE:
        share, parts = fit(kept)
        found.append(kept[parts.argmax()])
        if share > IDENTITY_SHARE:
            others = [row for row in kept if row not in found]
            found += [r for r in others if fit([k for k in kept if k != r])[0] <= IDENTITY_SHARE]
    return [list(setup.columns)[row] for row in found]


def _unusual(days: Floats) -> Floats:
    """(columns, values): departures from the mean at the same step, where there is a reward."""
    present = ~np.isnan(days[:, 0])
    days = np.where(present[:, None], days, np.nan)
    return np.nan_to_num(days - present_mean(days, 0)).transpose(1, 0, 2)[:, present]
