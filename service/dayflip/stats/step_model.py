"""The outcome model for periods shorter than a day, for one market.

A cell of a day is what the other days lead one to expect, plus covariates, plus the effect of the
arms that ran up to it, plus correlated noise. The effect is a share of the volume, with one
coefficient for each range of lags, and departures by hour that are kept only as far as they pay.
"""

from typing import NamedTuple

import numpy as np

from dayflip.stats.arrays import Floats, Ints, divide, outliers, present_mean
from dayflip.stats.calendar import Calendar
from dayflip.stats.expected import Expected, usual
from dayflip.stats.noise import Noise
from dayflip.stats.profile import fill_steps
from dayflip.stats.ridge import FREE, regress
from dayflip.stats.switches import Grid
from dayflip.stats.terms import ABSURD

HOURS = 24
"""The effect may depart from its share in at most this many parts of the day."""
KNOTS = np.array([-1.5, 0, 1.5, 3])
"""Where a covariate's bumps lie, in standard deviations from its mean."""
BY_HOUR, COVARIATE, OVERLAP = 1, 2, 3
"""Groups of coefficients that share a fitted variance."""
PASSES, PASSES_IF_ALTERNATING = 3, 4
"""Each pass predicts the days afresh, from values that the last took the effect out of."""


class Days(NamedTuple):
    """The days of a market that count: history, and then `live` days of the experiment."""

    numbers: Ints
    """Days since some Monday."""
    calendar: Calendar
    live: int
    values: Floats
    """(days, cells), NaN where missing."""
    size: Floats | None
    """What the noise and the effect go with, if that is not `values` themselves."""
    covariates: Floats
    """(columns, days, cells)."""
    overlaps: Floats
    """(other experiments, days, cells)."""


class Exposure(NamedTuple):
    """(live days, cells, other arms, ranges of lags): the share of each range that an arm ran."""

    ran: Floats
    centred: Floats
    """Less its probability, and 0 where nothing was drawn."""

    def within(self, ranges: int) -> "Exposure":
        return Exposure(self.ran[..., :ranges], self.centred[..., :ranges])


class StepModel:
    """What it gives is for the live days, each by coefficients fitted without that day."""

    residuals: Floats
    """(days, cells), NaN where missing."""
    baseline: Floats
    """(days, cells): the values less the effect of the arms that ran, with gaps filled."""
    effects: Floats
    """(other arms, days, cells), had the arm run throughout."""
    by_lag: Floats
    """(other arms, ranges of lags): the parts of the mean effect."""
    pseudo_values: Floats
    """(other arms, days), whose mean is the model's own estimate."""
    volume: Floats
    """(days, cells), with a mean near 1."""
    noise: Noise
    retained: float = 1.0
    """The share of an effect that the other days do not pass off as the usual shape of a day."""

    def __init__(
        self, days: Days, grid: Grid, exposure: Exposure, *, alternating: bool = False
    ) -> None:
        self.days, self.grid, self._exposure = days, grid, exposure
        self._live, self._present = slice(-days.live, None), ~np.isnan(days.values)
        size = _filled(days.values if days.size is None else days.size)
        is_volume = size.min() >= 0 and size.max() > 0
        self._own_size = days.size is None and is_volume
        self._size = size if is_volume else np.ones_like(size)
        self._expected = Expected(days.numbers, days.calendar, self._size.mean(1))
        self._fit(alternating)

    def weigh(self, columns: Floats) -> tuple[Floats, Floats]:
        """The last days' (days, cells, columns) without their gaps, and times their precision."""
        rows = slice(-len(columns), None)
        present = self._present[rows]
        starts = self.days.numbers[rows] * self.grid.cells
        precision, which = self.noise.precisions(starts, present)
        columns = np.where(present[..., None], columns, 0)
        return columns, precision[which] @ columns

    def _fit(self, alternating: bool) -> None:
        days, live = self.days, self._live
        arms, ranges = self._exposure.ran.shape[2:]
        hour = np.arange(self.grid.cells) * min(HOURS, self.grid.cells) // self.grid.cells
        # Arms that take turns may fall on the same hours every day, which then have no contrast.
        hours = np.eye(hour[-1] + 1)[hour, : 0 if alternating else None]
        ran, centred = (_by_range_and_hour(of, hours) for of in self._exposure)
        throughout = np.column_stack([np.ones((len(hours), ranges)), hours])
        further, groups = _further(days, self._usual(self._size))
        groups = np.append(
            np.tile(np.repeat([FREE, BY_HOUR], [ranges, hours.shape[1]]), arms), groups
        )
        own = slice(0, ran.shape[2])
        columns = np.zeros((*days.values.shape, len(groups) + 1))
        columns[..., own.stop : -1] = further
        coefficients, effect = np.zeros(len(groups)), np.zeros(days.values.shape)
        for _ in range(PASSES_IF_ALTERNATING if alternating else PASSES):
            size = _filled(days.values - effect).clip(0) if self._own_size else self._size
            typical = self._usual(size)
            self.noise = Noise(typical, days.calendar.weekday, self.grid.hours)
            level = divide(self._level(size), size.mean(), 1.0)
            self.volume = (typical * divide(level, typical.mean(1))[:, None])[live]
            effect[live] = self.volume * (ran @ coefficients[own])
            columns[live, :, own] = self.volume[..., None] * centred
            rest = _filled(days.values - effect - further @ coefficients[own.stop :])
            missed = self._missed(rest, columns[live, :, 0] if alternating else None)
            self.noise.fit(missed * self._present, days.calendar.weekday)
            columns[..., -1] = missed + columns[..., :-1] @ coefficients
            seen = slice(None) if further.size else live
            fit = regress(*self.weigh(columns[seen]), groups, days.live)
            coefficients[own] += (fit.coefficients - coefficients)[own] / self.retained
            coefficients[own.stop :] = fit.coefficients[own.stop :]
        without = fit.coefficients - fit.influence
        residuals = columns[live, :, -1] - (columns[live, :, :-1] @ without[..., None])[..., 0]
        self.residuals = np.where(self._present[live], residuals, np.nan)
        effect[live] = self.volume * (ran @ without[:, own, None])[..., 0]
        self.baseline = _filled(days.values - effect)[live]
        by_arm = without[:, own].reshape(days.live, arms, len(throughout.T)).transpose(1, 0, 2)
        self.effects = self.volume * (by_arm @ throughout.T)
        mean = (self.volume.mean(0) * self.grid.shares) @ throughout
        parts = fit.coefficients[own].reshape(arms, len(mean)) * mean
        self.by_lag = parts[:, :ranges] + parts[:, ranges:].sum(1, keepdims=True) / ranges
        functions = np.pad(np.kron(np.eye(arms), mean), [(0, 0), (0, further.shape[2])])
        self.pseudo_values = fit.pseudo_values(functions)

    def _missed(self, rest: Floats, contrast: Floats | None) -> Floats:
        """`rest` less its prediction. Also sees how much of the arms' `contrast` that retains."""
        if contrast is None:
            return np.asarray(rest - self._expected.of(rest, self._level(rest))[0])
        planted = np.zeros(rest.shape)
        planted[self._live] = contrast
        predicted, leaked = self._expected.of(rest, self._level(rest), planted)
        lost = divide((leaked * planted).sum(), np.square(planted).sum())
        self.retained = float(np.clip(1 - lost, 0.05, 1))
        return np.asarray(rest - predicted)

    def _usual(self, size: Floats) -> Floats:
        """Without the day itself, whose arms would otherwise shape its own regressors."""
        return divide(usual(size, self.days.calendar), size.mean(), 1.0).clip(0)

    def _level(self, values: Floats) -> Floats:
        """Each day's volume."""
        level = (values if self._own_size else self._size).mean(1)
        return np.asarray(np.maximum(level, 1e-6 * self._size.mean()))


def _by_range_and_hour(exposure: Floats, hours: Floats) -> Floats:
    """(days, cells, columns): for each arm, its ranges of lags and then their mean in each hour."""
    by_hour = exposure.mean(3, keepdims=True) * hours[:, None]
    both = np.concatenate([exposure, by_hour], 3)
    return both.reshape(*both.shape[:2], both.shape[2] * both.shape[3])


def _further(days: Days, volume: Floats) -> tuple[Floats, Ints]:
    """(days, cells, columns) for the covariates and for other experiments' arms, and their groups.

    Each covariate acts in itself, and on the volume through a line and through smooth bumps.
    """
    features, scales = [], []
    for column in days.covariates:
        column = np.where(outliers(column, ABSURD), np.nan, column)
        gap = np.nan_to_num(column - present_mean(column.ravel(), 0, 0.0))
        if (spread := gap.std()) > 1e-13 * np.nanmax(np.abs(column), initial=0):
            soft = 3 * np.arcsinh(gap / spread / 3)
            bumps = np.exp(-0.5 * np.square(soft - KNOTS[:, None, None]))
            features += [gap / spread, soft, *bumps]
            scales += [np.ones_like(volume), *[volume] * (1 + len(KNOTS))]
    groups = np.repeat([COVARIATE, OVERLAP], [len(features), len(days.overlaps)])
    columns = np.array([*features, *days.overlaps]).reshape(-1, *volume.shape)
    # What is usual for the time of day is in the expected values already.
    for kind in np.unique(days.calendar.rest):
        alike = days.calendar.rest == kind
        columns[:, alike] -= columns[:, alike].mean(1, keepdims=True)
    columns *= np.reshape([*scales, *[volume] * len(days.overlaps)], columns.shape)
    return columns.transpose(1, 2, 0), groups


def _filled(values: Floats) -> Floats:
    gaps = np.isnan(values).any()
    return fill_steps(values, present_mean(values, 0)) if gaps else values
