"""The outcome model for periods shorter than a day, for markets that share their days.

A cell of a day is what the other days lead one to expect, plus covariates, plus the effect of the
arms that ran up to it, plus correlated noise. The effect is a share of the volume, with one
coefficient for each range of lags, and departures by hour that are kept only as far as they pay.

The markets are fitted side by side, for speed alone. The first axis of every array holds them.
"""

from typing import NamedTuple

import numpy as np

from dayflip.stats.arrays import Floats, Ints, divide, present_mean
from dayflip.stats.calendar import Calendar
from dayflip.stats.expected import Expected, usual
from dayflip.stats.noise import DayPrecision, Noise
from dayflip.stats.profile import fill_steps
from dayflip.stats.ridge import FREE, Regression, Regressors, Ridge, combined
from dayflip.stats.switches import Grid
from dayflip.stats.terms import ROUNDING, bump, softened

HOURS = 24
"""The effect may depart from its share in at most this many parts of the day."""
KNOTS = (-1.5, 0.0, 1.5, 3.0)
"""Where a covariate's bumps lie, in standard deviations from its mean."""
BY_HOUR, COVARIATE, OVERLAP = 1, 2, 3
"""Groups of coefficients that share a fitted variance."""
PASSES = 2
"""After a rough first fit, each pass predicts the days afresh, from values that the last took the
effect out of. With one, the effect came out 1% too small on a quiet series."""
LEAST_RETAINED = 0.05
"""The effect is divided by `StepModel.retained`, so that is never taken to be less than this."""
LEAST_LEVEL = 1e-6
"""Of the mean volume: a day with none must still have a level to divide by."""
SAME_HOURS = 0.5
"""Alternating arms fall on the same hours each day if the mean day holds this share of their
variance."""


class Days(NamedTuple):
    """The days that count: history, and then `live` days of the experiment."""

    numbers: Ints
    """Days since some Monday."""
    calendar: Calendar
    live: int
    values: Floats
    """(markets, days, cells), NaN where missing."""
    size: Floats | None
    """What the noise and the effect go with, if that is not `values` themselves."""
    covariates: Floats
    """(markets, columns, days, cells), NaN where missing."""
    overlaps: Floats
    """(markets, other experiments, days, cells)."""


class Exposure(NamedTuple):
    """(markets, live days, cells, other arms, ranges of lags): the share that an arm ran."""

    ran: Floats
    centred: Floats
    """Less its probability, and 0 where nothing was drawn."""

    def within(self, ranges: int) -> "Exposure":
        return Exposure(self.ran[..., :ranges], self.centred[..., :ranges])


class StepModel:
    """What it gives is for the live days, each by coefficients fitted without that day."""

    residuals: Floats
    """(markets, days, cells), NaN where missing."""
    baseline: Floats
    """(markets, days, cells): the values less the effect of the arms that ran, with gaps filled."""
    effects: Floats
    """(markets, other arms, days, cells), had the arm run throughout."""
    by_lag: Floats
    """(markets, other arms, ranges of lags): the parts of the mean effect."""
    pseudo_values: Floats
    """(markets, other arms, days), whose mean is the model's own estimate."""
    volume: Floats
    """(markets, days, cells), with a mean near 1."""
    noise: Noise
    precision: DayPrecision
    retained: Floats
    """(markets): the share of an effect that other days, which hold it too, do not predict away."""
    drift: Floats
    """(markets): the standard error that a changing shape of the day adds, if arms alternate."""

    def __init__(
        self, days: Days, grid: Grid, exposure: Exposure, *, alternating: bool = False
    ) -> None:
        self.days, self.grid, self._alternating = days, grid, alternating
        self.retained, self.drift = np.ones(len(days.values)), np.zeros(len(days.values))
        first = exposure.centred[..., 0, 0]
        # Then only history tells the effect from the usual shape of a day.
        self._same_hours = alternating & (
            _mean(np.square(first.mean(1, keepdims=True))) > SAME_HOURS * _mean(np.square(first))
        )
        self._live, self._present = np.s_[:, -days.live :], ~np.isnan(days.values)
        size = _filled(days.values if days.size is None else days.size)
        is_volume = (size >= 0).all((1, 2), keepdims=True) & (_mean(size) > 0)
        self._own_size = is_volume & (days.size is None)
        self._size = np.where(is_volume, size, 1.0)
        self._size_level = self._size.mean(2, keepdims=True)
        self._expected = Expected(days.numbers, days.calendar)
        self._exposure, (self._arms, self._ranges) = exposure, exposure.ran.shape[3:]
        hour = np.arange(grid.cells) * min(HOURS, grid.cells) // grid.cells
        # An hour of an alternating test may never see some arm.
        self._hours = np.eye(hour[-1] + 1)[hour, : 0 if alternating else None]
        self._throughout = np.column_stack([np.ones((grid.cells, self._ranges)), self._hours])
        self._read(*self._fit())

    def _fit(self) -> tuple[Regression, Floats]:
        """The last pass's fit, and the live days' residuals from the fits without them."""
        days, live, own = self.days, self._live, self._arms * self._throughout.shape[1]
        typical, volume = self._volumes(self._size)
        self.volume = volume[live]
        self.noise = Noise(np.maximum(typical, volume), days.calendar.weekday, self.grid.hours)
        of_arm = np.repeat([FREE, BY_HOUR], [self._ranges, self._hours.shape[1]])
        further, further_groups = _further(days, typical)
        groups = np.append(np.tile(of_arm, self._arms), further_groups)
        coefficients = np.zeros((len(volume), 1, len(groups)))
        coefficients[:, 0, groups == FREE] = self._rough_effect()
        size = _filled(self._less_effect(coefficients)).clip(0)
        self.volume = self._volumes(np.where(self._own_size, size, self._size))[1][live]
        felt, ridge = self._felt(self._hours), None
        for _ in range(PASSES + self._alternating):
            explained = combined(further, coefficients[..., own:])
            rest = _filled(self._less_effect(coefficients) - explained)
            missed = self._missed(rest, felt[..., 0], tune=ridge is None)
            outcome = missed + explained
            outcome[live] += combined(felt, coefficients[..., :own])
            if ridge is None:
                self.noise.fit(missed * self._present, days.calendar)
                self.precision = self.noise.by_day(days.numbers, self._present)
                regressors = Regressors(felt, further, self.precision)
                ridge = Ridge(regressors, outcome, groups)
            fit = ridge.fit(outcome)
            coefficients[:, 0, :own] = self._next_effect(coefficients[:, 0], fit)[:, :own]
            coefficients[:, 0, own:] = fit.coefficients[:, own:]
        if self._same_hours.any():
            self.drift = self._drift(rest, felt[..., 0]) * self._same_hours.ravel()
        return fit, outcome[live] - regressors.times(fit.coefficients[:, None] - fit.influence)

    def _rough_effect(self) -> Floats:
        """Coefficients for each arm's ranges of lags, to fit the noise without the effect."""
        days, felt = self.days, self._felt(self._hours[:, :0])
        missed = self._missed(_filled(days.values), felt[..., 0], tune=False)[self._live]
        precision = self.noise.by_day(days.numbers[-days.live :], self._present[self._live])
        regressors = Regressors(felt, felt[..., :0], precision)
        fit = Ridge(regressors, missed, np.full(felt.shape[3], FREE)).fit(missed)
        return self._next_effect(0.0, fit)

    def _felt(self, hours: Floats) -> Floats:
        """The effect's columns: for each arm, its ranges of lags and their mean in each hour."""
        ranges = self.volume[..., None, None] * self._exposure.centred
        both = np.empty((*ranges.shape[:4], self._ranges + hours.shape[1]))
        both[..., : self._ranges] = ranges
        np.multiply(ranges.mean(4, keepdims=True), hours[:, None], out=both[..., self._ranges :])
        return both.reshape(*both.shape[:3], -1)

    def _next_effect(self, last: Floats | float, fit: Regression) -> Floats:
        if self._alternating:
            return np.asarray(last + (fit.coefficients - last) / self.retained[:, None])
        # Taking out an effect that is mostly noise would feed that noise to the next pass.
        return fit.shrunk()

    def _by_arm(self, coefficients: Floats) -> Floats:
        """The effect's part of (..., columns) coefficients, as (..., other arms, columns)."""
        width = self._throughout.shape[1]
        return coefficients[..., : self._arms * width].reshape(*coefficients.shape[:-1], -1, width)

    def _less_effect(self, coefficients: Floats) -> Floats:
        """The values, less the effect that (markets, 1 or live days, columns) coefficients give."""
        by_range, by_hour = np.split(self._by_arm(coefficients), [self._ranges], 3)
        shares = by_range[:, :, None] + (self._hours @ by_hour.mT)[..., None] / self._ranges
        values = self.days.values.copy()
        values[self._live] -= self.volume * (self._exposure.ran * shares).sum((3, 4))
        return values

    def _read(self, fit: Regression, residuals: Floats) -> None:
        without, ranges = fit.coefficients[:, None] - fit.influence, self._ranges
        self.residuals = np.where(self._present[self._live], residuals, np.nan)
        self.baseline = _filled(self._less_effect(without))[self._live]
        shares = self._by_arm(without).swapaxes(1, 2) @ self._throughout.T
        self.effects = self.volume[:, None] * shares
        mean = (self.volume.mean(1, keepdims=True) * self.grid.shares) @ self._throughout
        parts = self._by_arm(fit.coefficients) * mean
        self.by_lag = parts[..., :ranges] + parts[..., ranges:].sum(2, keepdims=True) / ranges
        self.pseudo_values = combined(self._by_arm(fit.pseudo_values()), mean).mT

    def _missed(self, rest: Floats, contrast: Floats, *, tune: bool) -> Floats:
        """`rest` less its prediction, which may take up some of alternating arms' `contrast`."""
        if not self._alternating:
            return np.asarray(rest - self._expected.of(rest, self._level(rest), tune=tune)[0])
        planted = np.zeros(rest.shape)
        planted[self._live] = contrast
        predicted, leaked = self._expected.of(rest, self._level(rest), planted, tune=tune)
        # One arm may always get the busier hours, and a day's level must not pass for it.
        shape = self._same_hours * divide(np.abs(predicted), np.abs(predicted).mean(2)[..., None])
        missed, kept = (
            of - shape * of.mean(2, keepdims=True) for of in (rest - predicted, planted - leaked)
        )
        share = divide(_mean(kept * planted), _mean(np.square(planted)))
        self.retained = share.ravel().clip(LEAST_RETAINED)
        return np.asarray(missed)

    def _drift(self, rest: Floats, contrast: Floats) -> Floats:
        """From the false effects that a launch on other days would have shown."""
        history = rest.shape[1] - self.days.live
        # Shorter spans than the test's own, since one comparison would be too few to go by.
        span = min(self.days.live, history // 3)
        if not span:
            return np.zeros(len(rest))
        shapes = rest * divide(_mean(self._level(rest)), self._level(rest))
        shown = (shapes * contrast.mean(1, keepdims=True)).mean(2, keepdims=True)
        shown = divide(shown, _mean(np.square(contrast)))
        means = np.lib.stride_tricks.sliding_window_view(shown, span, 1).mean(3)
        false = means[:, span:] - means[:, :-span]
        return np.ravel(np.sqrt(_mean(np.square(false))) * _mean(self.volume))

    def _volumes(self, size: Floats) -> tuple[Floats, Floats]:
        """What is usual for each day, and that at the day's own level.

        The day itself has no part in the first, or its arms would shape its own regressors.
        """
        typical = divide(usual(size, self.days.calendar), _mean(size), 1.0).clip(0)
        level = divide(self._level(size), _mean(size), 1.0)
        return typical, typical * divide(level, typical.mean(2, keepdims=True))

    def _level(self, values: Floats) -> Floats:
        """(markets, days, 1): each day's volume."""
        level = np.where(self._own_size, values.mean(2, keepdims=True), self._size_level)
        return np.asarray(np.maximum(level, LEAST_LEVEL * _mean(self._size_level)))


def _mean(values: Floats) -> Floats:
    """Over the last two axes, days and cells, which are kept."""
    return np.asarray(values.mean((-2, -1), keepdims=True))


def _further(days: Days, volume: Floats) -> tuple[Floats, Ints]:
    """Columns for the covariates and for other experiments' arms, and their groups.

    Each covariate acts in itself, and on the volume through a line and through smooth bumps.
    """
    values = days.covariates
    size = np.fmax.reduce(np.abs(values), (2, 3), keepdims=True, initial=0.0)
    gap = values - present_mean(values, (2, 3), 0.0)[..., None, None]
    gap[np.isnan(gap)] = 0
    spread = np.sqrt(_mean(np.square(gap)))
    scaled = gap * divide(1, spread * (spread > ROUNDING * size))
    soft = softened(scaled)
    bumps = (bump(soft, knot) for knot in KNOTS)
    columns = np.concatenate([scaled, soft, *bumps, days.overlaps], 1, dtype=np.float32)
    # What is usual for the time of day is in the expected values already.
    kind = np.eye(2, dtype=np.float32)[days.calendar.rest * 1]
    columns -= kind @ ((kind / kind.sum(0).clip(1)).T @ columns)
    columns[:, values.shape[1] :] *= volume[:, None].astype(np.float32)
    overlaps = days.overlaps.shape[1]
    groups = np.repeat([COVARIATE, OVERLAP], [columns.shape[1] - overlaps, overlaps])
    return np.moveaxis(columns, 1, 3).astype(float, order="C"), groups


def _filled(values: Floats) -> Floats:
    if not np.isnan(values).any():
        return values
    return np.array([fill_steps(own, present_mean(own, 0)) for own in values])
