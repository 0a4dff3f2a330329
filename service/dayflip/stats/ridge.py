"""Generalised least squares over days, with ridge penalties fitted by marginal likelihood."""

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
    influence: Floats
    """(days, columns): how far the coefficients would fall without each day, to first order."""

    def pseudo_values(self) -> Floats:
        """(days, columns): the jackknife's values, whose mean is the fit."""
        spread = self.influence - self.influence.mean(0)
        return np.asarray(self.coefficients + (len(spread) - 1) * spread)

    def shrunk(self) -> Floats:
        """Each coefficient, less the share of it that its own error would explain."""
        doubt = divide(np.square(self.influence).sum(0), np.square(self.coefficients), 1.0)
        return np.asarray(self.coefficients * (1 - doubt).clip(0))


def regress(columns: Floats, weighted: Floats, groups: Ints, days: int) -> Regression:
    """The last of (days, cells, columns) on the rest. `weighted` is them times their precision.

    The last `days` days are those whose influence is wanted.
    """
    width = columns.shape[2]
    products = weighted.reshape(-1, width).T @ columns.reshape(-1, width)
    gram, pulled = products[:-1, :-1], products[:-1, -1]
    count = np.bincount(groups)[groups]
    information = np.where(
        groups == FREE, gram.diagonal(), np.bincount(groups, gram.diagonal())[groups] / count
    )
    information = np.where(information > 0, information, 1.0)
    penalty = information * np.where(groups == FREE, LEAST, FIRST)
    for _ in range(ROUNDS if groups.any() else 1):
        inverse = np.linalg.inv(gram + np.diag(penalty))
        coefficients = inverse @ pulled
        # MacKay's fixed point: a group's variance is its squares over the parameters that it uses.
        noise = max(products[-1, -1] - coefficients @ pulled, 0) / columns[..., 0].size
        used = np.bincount(groups, 1 - penalty * inverse.diagonal())
        fitted = divide(noise * used, np.bincount(groups, coefficients**2), np.inf)[groups]
        penalty = np.clip(
            np.where(groups == FREE, 0, fitted), LEAST * information, MOST * information
        )
    missed = columns[-days:] @ np.append(-coefficients, 1)
    pulls = (missed[:, None] @ weighted[-days:, :, :-1])[:, 0]
    return Regression(coefficients, pulls @ inverse * (days / max(days - 1, 1)))


def jackknife(products: Floats) -> Floats:
    """(days, columns) pseudo-values of the coefficients of the last column on the others.

    `products` are each day's weighted cross-products. The values' mean is the fit on all days.
    """
    total = products.sum(0)
    both = np.concatenate([total[None], total - products])[:, :-1]
    information = total.diagonal()[:-1]
    penalty = np.diag(LEAST * np.where(information > 0, information, 1))
    fits = np.linalg.solve(both[..., :-1] + penalty, both[..., -1:])[..., 0]
    return np.asarray(fits[0] + (len(products) - 1) * (fits[1:].mean(0) - fits[1:]))
