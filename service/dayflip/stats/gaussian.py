"""A Gaussian model of daily means: level + effect × arm + drifting terms + each arm's noise.

Level and effect have flat priors. Every prediction for a window of days is in closed form and
uses none of that window's outcomes (Rasmussen and Williams 2006, section 5.4.2).
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import special
from scipy.linalg import lapack

from dayflip.stats.arrays import Floats, Ints
from dayflip.stats.terms import FIXED, FLEETING, Terms

ROUNDS = 4
TERM_TIE, ARM_TIE, SCALE_TIE = 0.7, 3.0, 0.1
"""In degrees of freedom, how firmly the prior holds a term to the other terms, an arm's noise to
the other arm's, and the terms as a whole to the noise."""


class Variances(NamedTuple):
    """Known up to a common factor, which no prediction depends on."""

    terms: Floats
    noise: Floats
    """Each arm's."""


class DayKernel:
    """The covariance of a run of days, few enough for dense algebra."""

    def __init__(self, terms: Terms) -> None:
        self.terms = terms
        lag = np.abs(terms.days[:, None] - terms.days)
        lags = np.arange(terms.days[-1] - terms.days[0] + 1)
        self._decay = {
            group.memory: np.exp(-np.minimum(lags / group.memory, 60)).take(lag)
            for group in terms.groups
            if group.memory not in (FIXED, FLEETING)
        }

    def take(self, rows: slice | Ints) -> Self:
        return type(self)(self.terms.take(rows))

    def factor(self, variances: Variances, action: Ints) -> Floats:
        """The lower Cholesky factor of the days' covariance."""
        total, diagonal = np.zeros((len(action),) * 2), variances.noise[action]
        for memory, columns, owner in self.terms.groups:
            scaled = columns * variances.terms[owner]
            if memory == FLEETING:
                diagonal = diagonal + (scaled * columns).sum(1)
                continue
            part = scaled @ columns.T
            if memory != FIXED:
                part *= self._decay[memory]
            total += part
        # Keeps the factor well conditioned when the terms explain everything.
        total.flat[:: len(action) + 1] += diagonal + 1e-9 * total.diagonal().max()
        factor: Floats = lapack.dpotrf(total.T, lower=True, overwrite_a=True)[0]
        return factor

    def tune(self, outcome: Floats, action: Ints, noise: Floats) -> Variances:
        """Raise the restricted likelihood by MacKay's fixed point, from the prior and `noise`.

        A variance is multiplied by what it explains over what it would explain by chance. The
        terms also move as one, and are scaled at the end by the chance, from even odds, that they
        beat noise alone. So they cost little where nothing can be predicted.
        """
        prior, spread = self.terms.prior, np.ptp(outcome)
        now = Variances(prior, noise)
        if not spread or len(action) < 4:
            return now
        outcome = (outcome - outcome[0]) / spread
        scale, own, own_noise = 1.0, np.ones(len(prior)), np.ones(len(noise))
        fit = _restricted(self.factor(now, action), outcome, action)
        for _ in range(ROUNDS):
            if fit is None:
                break
            seen = self._traces(np.outer(fit.residual, fit.residual)) * now.terms
            chance = self._traces(fit.precision) * now.terms
            noise_seen = np.bincount(action, fit.residual**2, len(noise)) * now.noise
            by_chance = fit.precision.diagonal().clip(0)
            noise_chance = np.bincount(action, by_chance, len(noise)) * now.noise
            together = _step(seen.sum(), chance.sum(), scale, SCALE_TIE)
            noise_together = _step(noise_seen.sum(), noise_chance.sum(), 1 / scale, SCALE_TIE)
            scale *= float(together / noise_together) ** 2
            own *= _step(seen / together, chance, own, TERM_TIE)
            own_noise *= _step(noise_seen / noise_together, noise_chance, own_noise, ARM_TIE)
            now = Variances(scale * own * prior, own_noise * noise)
            fit = _restricted(self.factor(now, action), outcome, action)
        flat = _restricted(np.diag(np.sqrt(now.noise[action])), outcome, action)
        belief = special.expit(fit.likelihood - flat.likelihood) if fit and flat else 1.0
        return Variances(now.terms * max(belief, 1e-3), now.noise)

    def _traces(self, matrix: Floats) -> Floats:
        """For each term, the trace of `matrix` times the term's covariance."""
        traces = np.zeros(len(self.terms.prior))
        for memory, columns, owner in self.terms.groups:
            if memory == FLEETING:
                product = matrix.diagonal()[:, None] * columns
            else:
                product = (matrix if memory == FIXED else matrix * self._decay[memory]) @ columns
            traces += np.bincount(owner, (product * columns).sum(0), len(traces))
        return np.maximum(traces, 0)


class Errors(NamedTuple):
    """Of smoothing some columns of data into each window, from the days that it may see."""

    errors: Floats
    """(windows, width, columns), 0 past the end of a window."""
    products: Floats
    """(windows, columns, columns): the weighted cross-products of the days that it saw."""


def precision_of(factor: Floats) -> Floats:
    root = lapack.dtrtri(factor, lower=True)[0]
    return np.asarray(root.T @ root)


def left_out(precision: Floats, data: Floats, windows: Ints) -> tuple[Errors, Floats]:
    """From all the days outside each window, with the errors' covariance. A row of -1 is none."""
    inside = windows >= 0
    both = inside[:, :, None] & inside[:, None]
    within = precision[windows[:, :, None], windows[:, None]]
    covariance = np.linalg.inv(np.where(both, within, np.eye(windows.shape[1])))
    pulled = precision @ data
    own = pulled[windows] * inside[..., None]
    errors = covariance @ own
    return Errors(errors, data.T @ pulled - own.mT @ errors), covariance


def forward(factor: Floats, data: Floats, windows: Ints) -> Errors:
    """From the days before each window, which must be a run of consecutive rows."""
    inside = (windows >= 0)[..., None]
    surprises = lapack.dtrtrs(factor, data, lower=True)[0]
    errors = factor[windows[:, :, None], windows[:, None]] @ (surprises[windows] * inside)
    share = surprises[:, :, None] * surprises[:, None, :]
    earlier = np.concatenate([np.zeros_like(share[:1]), share.cumsum(0)])
    return Errors(errors * inside, earlier[windows[:, 0]])


def regress(seen: Errors, penalty: Floats) -> tuple[Floats, Floats]:
    """Each window's coefficients for the last column on the others, and its residuals."""
    products = seen.products[:, :-1]
    coefficients = np.linalg.solve(products[..., :-1] + np.diag(penalty), products[..., -1:])
    residuals = seen.errors[..., -1:] - seen.errors[..., :-1] @ coefficients
    return np.asarray(coefficients[..., 0]), residuals[..., 0]


class _Restricted(NamedTuple):
    """With level and effect projected out, and the variances' common factor at its best."""

    precision: Floats
    residual: Floats
    likelihood: float


def _restricted(factor: Floats, outcome: Floats, action: Ints) -> _Restricted | None:
    """None if level and effect alone fit exactly."""
    design = (action[:, None] == np.unique(action)) * 1.0
    root = lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
    precision = root.T @ root
    pulled = precision @ design
    gram = design.T @ pulled
    precision -= pulled @ np.linalg.solve(gram, pulled.T)
    residual = precision @ outcome
    misfit, freedom = residual @ outcome, len(action) - len(gram)
    if misfit <= 1e-14 * abs(precision.trace()):
        return None
    volume = np.log(root.diagonal()).sum() - np.linalg.slogdet(gram)[1] / 2
    likelihood = volume - freedom / 2 * np.log(misfit)
    return _Restricted(precision, residual * np.sqrt(freedom / misfit), float(likelihood))


def _step(seen: Floats, chance: Floats, offset: Floats | float, tie: float) -> Floats:
    """The factor for a variance that stands at `offset` times where its prior would put it."""
    pull = np.sqrt(offset)
    return np.asarray((seen + tie / pull) / (chance + tie * pull))
