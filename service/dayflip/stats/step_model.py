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
from dayflip.stats.ridge import FREE, Regression, regress
from dayflip.stats.switches import Grid
from dayflip.stats.terms import ABSURD, SOFT_LIMIT

HOURS = 24
"""The effect may depart from its share in at most this many parts of the day."""
KNOTS = np.array([-1.5, 0, 1.5, 3])
"""Where a covariate's bumps lie, in standard deviations from its mean."""
BY_HOUR, COVARIATE, OVERLAP = 1, 2, 3
"""Groups of coefficients that share a fitted variance."""
PASSES, NOISE_PASS = 3, 1
"""Each pass predicts the days afresh, from values that the last took the effect out of. With two,
the effect came out 1% too small on a quiet series. The noise is fitted once the effect is out."""
LEAST_RETAINED = 0.05
SAME_HOURS = 0.5
"""Alternating arms fall on the same hours each day if the mean day holds this share of their
variance."""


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
    """How much of an effect is left once other days, which hold it too, have predicted the day."""
    drift: float = 0.0
    """The standard error that a changing shape of the day adds, if arms alternate."""

    def __init__(
        self, days: Days, grid: Grid, exposure: Exposure, *, alternating: bool = False
    ) -> None:
        self.days, self.grid, self._alternating = days, grid, alternating
        first = exposure.centred[..., 0, 0]
        # Then only history tells the effect from the usual shape of a day.
        self._same_hours = alternating and bool(
            np.square(first.mean(0)).mean() > SAME_HOURS * np.square(first).mean()
        )
        self._live, self._present = slice(-days.live, None), ~np.isnan(days.values)
        size = _filled(days.values if days.size is None else days.size)
        is_volume = size.min() >= 0 and size.max() > 0
        self._own_size = days.size is None and is_volume
        self._size = size if is_volume else np.ones_like(size)
        self._expected = Expected(days.numbers, days.calendar, self._size.mean(1))
        self._arms, self._ranges = exposure.ran.shape[2:]
        hour = np.arange(grid.cells) * min(HOURS, grid.cells) // grid.cells
        # An hour of an alternating test may never see some arm.
        self._hours = np.eye(hour[-1] + 1)[hour, : 0 if alternating else None]
        self._ran, self._centred = (_by_range_and_hour(of, self._hours) for of in exposure)
        self._read(*self._fit())

    def weigh(self, columns: Floats) -> tuple[Floats, Floats]:
        """The last days' (days, cells, columns) without their gaps, and times their precision."""
        rows = slice(-len(columns), None)
        precision, which = self._precisions
        columns = np.where(self._present[rows, :, None], columns, 0)
        return columns, precision[which[rows]] @ columns

    def _fit(self) -> tuple[Regression, Floats]:
        """The last pass's fit, and its columns: the effect's, the further ones, and the outcome."""
        days, live, own = self.days, self._live, self._ran.shape[2]
        further, groups = _further(days, self._usual(self._size))
        of_arm = np.repeat([FREE, BY_HOUR], [self._ranges, self._hours.shape[1]])
        groups = np.append(np.tile(of_arm, self._arms), groups)
        # History has no arms, so it can only tell of covariates.
        seen = slice(None) if further.size else live
        columns = np.zeros((*days.values.shape, len(groups) + 1))
        columns[..., own:-1] = further
        coefficients, effect = np.zeros(len(groups)), np.zeros(days.values.shape)
        for number in range(PASSES + self._alternating):
            size = _filled(days.values - effect).clip(0) if self._own_size else self._size
            typical, level = self._usual(size), divide(self._level(size), size.mean(), 1.0)
            volume = typical * divide(level, typical.mean(1))[:, None]
            self.volume = volume[live]
            effect[live] = self.volume * (self._ran @ coefficients[:own])
            columns[live, :, :own] = self.volume[..., None] * self._centred
            rest = _filled(days.values - effect - further @ coefficients[own:])
            missed = self._missed(rest, columns[live, :, 0])
            if number <= NOISE_PASS:
                self._set_noise(
                    np.maximum(typical, volume), missed if number == NOISE_PASS else None
                )
            columns[..., -1] = missed + columns[..., :-1] @ coefficients
            fit = regress(*self.weigh(columns[seen]), groups, days.live)
            if self._alternating:
                coefficients[:own] += (fit.coefficients - coefficients)[:own] / self.retained
            else:
                # Taking out an effect that is mostly noise would feed that noise to the next pass.
                coefficients[:own] = fit.shrunk()[:own]
            coefficients[own:] = fit.coefficients[own:]
        if self._same_hours:
            self.drift = self._drift(rest, columns[live, :, 0])
        return fit, columns[live]

    def _read(self, fit: Regression, columns: Floats) -> None:
        days, own, ranges = self.days, self._ran.shape[2], self._ranges
        without = fit.coefficients - fit.influence
        residuals = columns[..., -1] - (columns[..., :-1] @ without[..., None])[..., 0]
        self.residuals = np.where(self._present[self._live], residuals, np.nan)
        values = days.values.copy()
        values[self._live] -= self.volume * (self._ran @ without[:, :own, None])[..., 0]
        self.baseline = _filled(values)[self._live]
        throughout = np.column_stack([np.ones((self.grid.cells, ranges)), self._hours])
        by_arm = without[:, :own].reshape(days.live, self._arms, -1).transpose(1, 0, 2)
        self.effects = self.volume * (by_arm @ throughout.T)
        mean = (self.volume.mean(0) * self.grid.shares) @ throughout
        parts = fit.coefficients[:own].reshape(self._arms, -1) * mean
        self.by_lag = parts[:, :ranges] + parts[:, ranges:].sum(1, keepdims=True) / ranges
        values = fit.pseudo_values()[:, :own].reshape(days.live, self._arms, -1)
        self.pseudo_values = (values @ mean).T

    def _set_noise(self, volume: Floats, missed: Floats | None) -> None:
        weekday = self.days.calendar.weekday
        self.noise = Noise(volume, weekday, self.grid.hours)
        if missed is not None:
            self.noise.fit(missed * self._present, weekday)
        self._precisions = self.noise.precisions(self.days.numbers * self.grid.cells, self._present)

    def _missed(self, rest: Floats, contrast: Floats) -> Floats:
        """`rest` less its prediction, which may take up some of alternating arms' `contrast`."""
        if not self._alternating:
            return np.asarray(rest - self._expected.of(rest, self._level(rest))[0])
        planted = np.zeros(rest.shape)
        planted[self._live] = contrast
        predicted, leaked = self._expected.of(rest, self._level(rest), planted)
        missed, kept = rest - predicted, planted - leaked
        if self._same_hours:
            # One arm may always get the busier hours, and a day's level must not pass for it.
            shape = divide(np.abs(predicted), np.abs(predicted).mean(1, keepdims=True))
            missed, kept = (of - shape * of.mean(1, keepdims=True) for of in (missed, kept))
        share = divide((kept * planted).sum(), np.square(planted).sum())
        self.retained = max(float(share), LEAST_RETAINED)
        return np.asarray(missed)

    def _drift(self, rest: Floats, contrast: Floats) -> float:
        """From the false effects that a launch on other days would have shown."""
        history = len(rest) - self.days.live
        # Shorter spans than the test's own, since one comparison would be too few to go by.
        span = min(self.days.live, history // 3)
        if not span:
            return 0.0
        shapes = rest * divide(self._level(rest).mean(), self._level(rest))[:, None]
        shown = divide(shapes @ contrast.mean(0), np.square(contrast).sum(1).mean())
        means = np.convolve(shown, np.ones(span) / span, "valid")
        false = means[span:] - means[:-span]
        return float(np.sqrt(np.square(false).mean()) * self.volume.mean())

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
            soft = SOFT_LIMIT * np.arcsinh(gap / spread / SOFT_LIMIT)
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
