"""The outcome model, run over every market of an experiment."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from dayflip.analysis.panel import Panel
from dayflip.stats.arrays import Bools, Floats, Ints, outliers
from dayflip.stats.gaussian import Variances
from dayflip.stats.outcome import CONTEXT, predict
from dayflip.stats.shocks import other_markets_shock
from dayflip.stats.terms import Terms, day_terms

FITTED_FOR_REWARD, FITTED_FOR_METRIC = 8, 2
STRAY_HISTORY = 1.5


class Forecasts(NamedTuple):
    """(2, days) predictions under control and treatment; NaN for a day that has none."""

    left_out: Floats
    forward: Floats
    weight: Floats


class Forecaster:
    def __init__(self, panel: Panel) -> None:
        self.panel = panel
        self._columns: dict[str, Forecasts] = {}

    def column(self, name: str) -> Forecasts:
        """Forecasts of a column's daily means, made once however many metrics use it."""
        if name not in self._columns:
            fitted = FITTED_FOR_REWARD if name == self.panel.setup.reward else FITTED_FOR_METRIC
            self._columns[name] = self.forecast(self.panel.means(name), fitted)
        return self._columns[name]

    @cached_property
    def _terms(self) -> dict[int, tuple[Ints, Terms]]:
        """For each market that has begun, the rows that the model may use, and their terms."""
        panel, setup = self.panel, self.panel.setup
        reward, found = panel.steps(setup.reward), {}
        for market, span in enumerate(panel.spans):
            rows = span.start + np.flatnonzero(panel.observed[span] & ~panel.excluded[span])
            if panel.live[rows].any():
                rows = rows[max(int(np.argmax(panel.live[rows])) - CONTEXT, 0) :]
                covariates = panel.values[rows, setup.covariate_rows, setup.washout :]
                states = panel.first_states[rows]
                found[market] = rows, day_terms(panel.dates[rows], reward[rows], covariates, states)
        return found

    def forecast(self, outcome: Floats, fitted_markets: int = FITTED_FOR_METRIC) -> Forecasts:
        """Predict daily means, which are NaN on days that do not count.

        The `fitted_markets` largest markets get variances of their own, and lend the others their
        geometric mean: fitting costs twenty times what predicting does.
        """
        panel, several = self.panel, len(self._terms) > 1
        left_out, forward = np.full((2, 2, len(outcome)), np.nan)
        weight = np.ones(len(outcome))
        fitted: list[Variances] = []
        borrowed, outcome = None, self._usable(outcome)
        shocks = self._other_markets_shock(outcome) if several else None
        for rows, terms in sorted(
            self._terms.values(), key=lambda market: -np.nansum(np.abs(outcome[market[0]]))
        ):
            kept = np.flatnonzero(~np.isnan(outcome[rows]))
            if not panel.live[rows[kept]].any():
                continue
            if len(kept) < len(rows):
                rows, terms = rows[kept], terms.take(kept)
            if shocks is not None:
                terms = terms.with_shock(shocks[rows])
            made = predict(terms, outcome[rows], panel.draws.take(rows), borrowed)
            for into, (control, effect, informed) in (
                (left_out, made.left_out),
                (forward, made.forward),
            ):
                into[:, rows] = np.where(informed > 0, [control, control + effect], np.nan)
            # Other markets explain most of what makes a day unusual, so its weight would mislead.
            weight[rows] = 1.0 if several else made.weight
            fitted.append(made.variances)
            if len(fitted) == fitted_markets:
                borrowed = Variances(
                    *(np.exp(np.log(of).mean(0)) for of in zip(*fitted, strict=True))
                )
        return Forecasts(left_out, forward, weight)

    def _usable(self, outcome: Floats) -> Floats:
        """`outcome` on the days that a model may learn from, and NaN on the rest."""
        usable = np.full(len(outcome), np.nan)
        for rows, _ in self._terms.values():
            rows = rows[~_broken(np.where(self.panel.live[rows], np.nan, outcome[rows]))]
            usable[rows] = outcome[rows]
        return usable

    def _other_markets_shock(self, outcome: Floats) -> Floats:
        panel = self.panel
        dates, column = np.unique(panel.dates, return_inverse=True)
        values, action = np.full((2, len(panel.spans), len(dates)), np.nan)
        values[panel.market, column] = outcome
        action[panel.market, column] = np.where(panel.live, panel.draws.action, np.nan)
        return np.asarray(other_markets_shock(values, action)[panel.market, column])


def _broken(history: Floats) -> Bools:
    """Days of history that would only mislead the model: far out of range, or a rare zero."""
    outage = history == 0
    rare = 10 * outage.sum() < (history > 0).sum()
    return np.asarray(outliers(history, STRAY_HISTORY) | (outage & rare))
