"""A Gaussian model of daily means: level + effect × arm + drifting terms + each arm's noise.

Level and effect have flat priors. Every prediction for a pair of dates is in closed form and
uses none of that pair's outcomes (Rasmussen and Williams 2006, section 5.4.2).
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
    """Control's, then treatment's."""


class Forecast(NamedTuple):
    control: Floats
    effect: Floats
    informed: Floats
    """1 where any other day stood behind the forecast, else 0."""


class Window:
    """A run of days small enough for dense algebra."""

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
        scale, own, own_noise = 1.0, np.ones(len(prior)), np.ones(2)
        fit = _restricted(self.factor(now, action), outcome, action)
        for _ in range(ROUNDS):
            if fit is None:
                break
            seen = self._traces(np.outer(fit.residual, fit.residual)) * now.terms
            chance = self._traces(fit.precision) * now.terms
            noise_seen = np.bincount(action, fit.residual**2, 2) * now.noise
            noise_chance = np.bincount(action, fit.precision.diagonal().clip(0), 2) * now.noise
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


def left_out(
    factor: Floats, outcome: Floats, action: Ints, partner: Ints
) -> tuple[Forecast, Floats, Floats]:
    """Forecasts from all other pairs, with their errors' variance and covariance with the partner.

    `partner` is the row of the other day of each day's pair, or the day's own row if it has none.
    """
    rows, data = np.arange(len(partner)), _data(outcome, action)
    paired = (partner != rows) * 1.0
    root = lapack.dtrtri(factor, lower=True)[0].T
    own = np.einsum("ij,ij->i", root, root)
    cross = np.einsum("ij,ij->i", root, root[partner]) * paired
    determinant = own * own[partner] - cross**2
    variance, covariance = own[partner] / determinant, -cross / determinant
    pulled = root @ (data.T @ root).T
    errors = variance[:, None] * pulled + covariance[:, None] * pulled[partner]
    share = pulled[:, :, None] * errors[:, None, :]
    gram = data.T @ pulled - share - share[partner] * paired[:, None, None]
    others = data[:, :2].sum(0) - data[:, :2] - data[partner, :2] * paired[:, None]
    return _forecast(outcome, data, errors, gram, others), variance, covariance


def forward(factor: Floats, outcome: Floats, action: Ints, partner: Ints) -> Forecast:
    """Forecasts from earlier pairs alone."""
    rows, data = np.arange(len(partner)), _data(outcome, action)
    opening = np.minimum(rows, partner)
    surprises = lapack.dtrtrs(factor, data, lower=True)[0]
    errors = factor.diagonal()[:, None] * surprises
    errors += (factor[rows, opening] * (opening < rows))[:, None] * surprises[opening]
    share = surprises[:, :, None] * surprises[:, None, :]
    gram = np.concatenate([np.zeros((1, 3, 3)), share.cumsum(0)])[opening]
    earlier = (data[:, :2].cumsum(0) - data[:, :2])[opening]
    return _forecast(outcome, data, errors, gram, earlier)


def _data(outcome: Floats, action: Ints) -> Floats:
    return np.column_stack([np.ones(len(action)), action, outcome - outcome[0]])


def _forecast(
    outcome: Floats, data: Floats, errors: Floats, gram: Floats, counts: Floats
) -> Forecast:
    """Generalised least squares for level and effect, once for each day.

    `errors` are those of smoothing each column of `data` from the days that a day may see, `gram`
    is those days' weighted cross-products, and `counts` their number and how many were treated.
    """
    informed = counts[:, 0] > 0
    both = (counts[:, 1] > 0) & (counts[:, 1] < counts[:, 0])
    weight = np.where(informed, gram[:, 0, 0], np.inf)
    contrast = np.where(both, gram[:, 1, 1] - gram[:, 0, 1] ** 2 / weight, np.inf)
    effect = (gram[:, 1, 2] - gram[:, 0, 1] * gram[:, 0, 2] / weight) / contrast
    level = (gram[:, 0, 2] - gram[:, 0, 1] * effect) / weight
    control = outcome - errors[:, 2] + level * errors[:, 0] - effect * (data[:, 1] - errors[:, 1])
    return Forecast(control, effect, informed.astype(float))


class _Restricted(NamedTuple):
    """With level and effect projected out, and the variances' common factor at its best."""

    precision: Floats
    residual: Floats
    likelihood: float


def _restricted(factor: Floats, outcome: Floats, action: Ints) -> _Restricted | None:
    """None if level and effect alone fit exactly."""
    design = _data(outcome, action)[:, : 1 + np.ptp(action)]
    root = lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
    precision = root.T @ root
    pulled = precision @ design
    gram = design.T @ pulled
    precision -= pulled @ np.linalg.solve(gram, pulled.T)
    residual = precision @ outcome
    misfit, freedom = residual @ outcome, len(action) - len(gram)
    if misfit < 1e-14 * precision.trace():
        return None
    volume = np.log(root.diagonal()).sum() - np.linalg.slogdet(gram)[1] / 2
    likelihood = volume - freedom / 2 * np.log(misfit)
    return _Restricted(precision, residual * np.sqrt(freedom / misfit), float(likelihood))


def _step(seen: Floats, chance: Floats, offset: Floats | float, tie: float) -> Floats:
    """The factor for a variance that stands at `offset` times where its prior would put it."""
    pull = np.sqrt(offset)
    return np.asarray((seen + tie / pull) / (chance + tie * pull))
