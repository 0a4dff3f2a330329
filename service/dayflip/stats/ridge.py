"""Generalised least squares over days, with ridge penalties fitted by marginal likelihood.

The first axis of every array holds markets, which are fitted side by side and share nothing.
"""

from typing import NamedTuple

import numpy as np

from dayflip.stats.arrays import Floats, Ints, divide
from dayflip.stats.noise import DayPrecision

FREE = 0
"""The group whose coefficients have a flat prior. Every other group has one fitted variance."""
ROUNDS = 5
LEAST, FIRST, MOST = 1e-9, 0.1, 1e6
"""A penalty's bounds and starting value, as multiples of the information in its columns."""


class Regression(NamedTuple):
    coefficients: Floats
    """(markets, columns)."""
    influence: Floats
    """(markets, days, columns): how far they would fall without each day, to first order."""

    def pseudo_values(self) -> Floats:
        """(markets, days, columns): the jackknife's values, whose mean is the fit."""
        spread = self.influence - self.influence.mean(1, keepdims=True)
        return np.asarray(self.coefficients[:, None] + (spread.shape[1] - 1) * spread)

    def shrunk(self) -> Floats:
        """Each coefficient, less the share of it that its own error would explain."""
        doubt = divide(np.square(self.influence).sum(1), np.square(self.coefficients), 1.0)
        return np.asarray(self.coefficients * (1 - doubt).clip(0))


class Regressors(NamedTuple):
    """The columns of a regression, of which history has only the `further` ones."""

    own: Floats
    """(markets, live days, cells, columns)."""
    further: Floats
    """(markets, days, cells, columns). With no such columns, history takes no part."""
    precision: DayPrecision

    def times(self, coefficients: Floats) -> Floats:
        """The live days' fit, from (markets, 1 or live days, columns) coefficients."""
        _, days, _, own = self.own.shape
        further = combined(self.further[:, -days:], coefficients[..., own:])
        return combined(self.own, coefficients[..., :own]) + further

    def pulls(self, values: Floats) -> Floats:
        """(markets, days, columns): the last days' weighted products with their `values`."""
        weighted = self.precision.weigh(values[..., None]).mT
        days, (markets, live, _, own) = values.shape[1], self.own.shape
        pulls = np.zeros((markets, days, own + self.further.shape[3]))
        pulls[:, -live:, :own] = (weighted[:, -live:] @ self.own)[:, :, 0]
        pulls[..., own:] = (weighted @ self.further[:, -days:])[:, :, 0]
        return pulls

    def products(self, outcome: Floats) -> Floats:
        """Weighted cross-products over all days, with the `outcome` as the last column.

        One market's columns at a time stay in the processor's cache.
        """
        markets, live, _, own = self.own.shape
        products = np.zeros((markets, *[own + self.further.shape[3] + 1] * 2))
        for market, into in enumerate(products):
            shared = np.dstack([self.further[market], outcome[market]])
            days = [(np.s_[-live:], np.dstack([self.own[market], shared[-live:]]))]
            if self.further.size:
                days.append((np.s_[:-live], shared[:-live]))
            for rows, columns in days:
                width, weighted = columns.shape[2], self.precision.of(market, rows) @ columns
                into[-width:, -width:] += weighted.reshape(-1, width).T @ columns.reshape(-1, width)
        return products


class Ridge:
    """Its penalties are fitted to one (markets, days, cells) outcome, and serve for any like it."""

    def __init__(self, regressors: Regressors, outcome: Floats, groups: Ints) -> None:
        self._regressors, products = regressors, regressors.products(outcome)
        cells = (outcome if regressors.further.size else regressors.own[..., 0])[0].size
        gram, pulled = products[:, :-1, :-1], products[:, :-1, -1]
        own, free, alike = gram.diagonal(0, 1, 2), groups == FREE, (groups[:, None] == groups) * 1.0
        information = np.where(free, own, divide(own @ alike, (own > 0) @ alike))
        information = np.where(information > 0, information, 1.0)
        penalty, eye = information * np.where(free, LEAST, FIRST), np.eye(len(groups))
        self._inverse = np.linalg.inv(gram + penalty[:, None] * eye)
        for _ in range(0 if free.all() else ROUNDS - 1):
            # MacKay's fixed point: a group's variance is its squares over the parameters it uses.
            coefficients = (self._inverse @ pulled[..., None])[..., 0]
            misfit = (products[:, -1, -1] - (coefficients * pulled).sum(1)).clip(0)
            used = (1 - penalty * self._inverse.diagonal(0, 1, 2)) @ alike
            noise = misfit[:, None] / cells
            fitted = np.where(free, 0, divide(noise * used, coefficients**2 @ alike, np.inf))
            penalty = fitted.clip(LEAST * information, MOST * information)
            self._inverse = np.linalg.inv(gram + penalty[:, None] * eye)

    def fit(self, outcome: Floats) -> Regression:
        regressors, days = self._regressors, self._regressors.own.shape[1]
        coefficients = regressors.pulls(outcome).sum(1, keepdims=True) @ self._inverse
        pulls = regressors.pulls(outcome[:, -days:] - regressors.times(coefficients))
        return Regression(coefficients[:, 0], pulls @ self._inverse * (days / max(days - 1, 1)))


def combined(columns: Floats, coefficients: Floats) -> Floats:
    """(markets, days, cells, columns) times (markets, 1 or days, columns), summed over columns."""
    return np.asarray((columns @ coefficients[..., None])[..., 0])


def jackknife(products: Floats) -> Floats:
    """(..., days, columns) pseudo-values of the coefficients of the last column on the others.

    `products` are each day's weighted cross-products. The values' mean is the fit on all days.
    """
    total = products.sum(-3, keepdims=True)
    both = np.concatenate([total, total - products], -3)[..., :-1, :]
    information = total.diagonal(0, -2, -1)[..., None, :-1]
    penalty = LEAST * np.where(information > 0, information, 1) * np.eye(both.shape[-2])
    fits = np.linalg.solve(both[..., :-1] + penalty, both[..., -1:])[..., 0]
    whole, without = fits[..., :1, :], fits[..., 1:, :]
    days = products.shape[-3]
    return np.asarray(whole + (days - 1) * (without.mean(-2, keepdims=True) - without))
