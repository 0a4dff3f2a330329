"""Generalised least squares over days, with ridge penalties fitted by marginal likelihood.

The first axis of every array holds markets, which are fitted side by side and share nothing.
"""

from typing import NamedTuple

import numpy as np

from dayflip.stats.arrays import Floats, Ints, divide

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


class Weighed(NamedTuple):
    columns: Floats
    """(markets, days, cells, columns), 0 where a cell is missing."""
    weighted: Floats
    """The same, times each day's precision."""

    def products(self) -> Floats:
        markets, days, cells, width = self.columns.shape
        flat = markets, days * cells, width
        return np.asarray(self.weighted.reshape(flat).mT @ self.columns.reshape(flat))


class Ridge:
    """Its penalties are fitted to one outcome, and then serve for others like it."""

    def __init__(self, live: Weighed, history: Weighed, groups: Ints) -> None:
        """Their last column is that outcome, and `groups` has the group of each other one.

        `history` lacks the first columns, which are zero there.
        """
        self._live, self._history = live, history
        self._shared = len(groups) + 1 - history.columns.shape[3]
        products = live.products()
        products[:, self._shared :, self._shared :] += history.products()
        cells = live.columns[0, ..., 0].size + history.columns[0, ..., 0].size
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
        """For a (markets, days, cells) outcome, with the influence of the live days."""
        columns, weighted = (of[..., :-1] for of in self._live)
        days, past = columns.shape[1], self._history.columns.shape[1]
        live, history = outcome[:, -days:, None], outcome[:, :past, None]
        pulled = (live @ weighted).sum(1)
        pulled[..., self._shared :] += (history @ self._history.weighted[..., :-1]).sum(1)
        coefficients = pulled @ self._inverse
        pulls = ((live - coefficients[:, None] @ columns.mT) @ weighted)[:, :, 0]
        return Regression(coefficients[:, 0], pulls @ self._inverse * (days / max(days - 1, 1)))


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
