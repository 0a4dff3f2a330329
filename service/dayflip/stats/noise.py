"""How a market's steps stray together from what was expected.

The covariance is a sum of kernels in time, each scaled by a power of the usual volume, with one
fitted variance apiece. It repeats every week, so a few matrices serve any number of days.
"""

from typing import NamedTuple

import numpy as np

from dayflip.stats.arrays import Bools, Floats, Ints, divide
from dayflip.stats.calendar import WEEK, Calendar

ROUNDS = 6
BATCH_CELLS = 2**22
"""Bounds the memory of the matrices that are solved at once."""
STEADYING = 1e-3
"""In degrees of freedom: keeps a variance that explains nothing from being divided by zero."""
LEAST = 1e-6
"""Of the largest variance: keeps the covariance invertible where the data are exactly smooth."""
QUIET = 0.1
"""Added to the volume, as a share of its mean, since even closed hours can surprise."""
SLOPE = -1.0
"""In place of a power: the volume's slope, which is what a rush hour that comes early scales."""


class Kernel(NamedTuple):
    power: float
    """Of the volume: 1 for a share of it, 1/2 for counting noise, 0 for neither."""
    hours: float
    """How long it lasts; 0 for one step."""
    smooth: bool
    """Matérn 3/2 if so, and else exponential."""
    prior: float

    def at(self, apart: Floats) -> Floats:
        if not self.hours:
            return np.asarray(apart == 0, dtype=float)
        if not self.smooth:
            return np.exp(-apart / self.hours)
        distance = np.sqrt(3) * apart / self.hours
        return np.asarray((1 + distance) * np.exp(-distance))


KERNELS = (
    Kernel(0.5, 0, False, 1.0),
    Kernel(1, 0, False, 0.3),
    Kernel(0, 0, False, 0.1),
    Kernel(1, 1.5, True, 1.0),
    Kernel(0.5, 2, True, 0.5),
    Kernel(1, 5, True, 1.0),
    Kernel(0, 5, True, 0.3),
    Kernel(1, 36, False, 3.0),
    Kernel(SLOPE, 4, False, 0.3),
)
POWERS, POWER_OF = np.unique([kernel.power for kernel in KERNELS], return_inverse=True)


class DayPrecision(NamedTuple):
    """The precision of each day's steps, with none for a missing step."""

    distinct: Floats
    which: Ints
    """(markets, days) indices into `distinct`."""

    def of(self, market: int, days: slice) -> Floats:
        return self.distinct[self.which[market, days]]

    def weigh(self, columns: Floats) -> Floats:
        """The last days' (markets, days, steps, columns), times their precision."""
        days = np.s_[-columns.shape[1] :]
        return np.array([self.of(market, days) @ own for market, own in enumerate(columns)])


class Noise:
    """The noise of a stack of markets, each with variances of its own.

    A position is a count of steps from some Monday's first.
    """

    def __init__(self, volume: Floats, weekday: Ints, hours: Floats) -> None:
        """`volume` is (markets, days, steps), and `hours` the time of each step within its day."""
        member = weekday == np.arange(WEEK)[:, None]
        weights = member + ~member.any(1, keepdims=True) * 1.0
        week = (weights / weights.sum(1, keepdims=True) @ volume).reshape(len(volume), -1)
        size = divide(week, week.mean(1, keepdims=True), 1.0) + QUIET
        slope = (np.roll(size, -1, 1) - np.roll(size, 1, 1)) / 2
        self._scales = np.array([slope if power == SLOPE else size**power for power in POWERS])
        self._hours = hours
        self.variances = np.tile([kernel.prior for kernel in KERNELS], (len(volume), 1))

    def fit(self, residuals: Floats, calendar: Calendar) -> None:
        """Raise the likelihood of (markets, days, steps) residuals, by MacKay's fixed point.

        Working days are pooled, and so are those of the weekend.
        """
        markets, _, steps = residuals.shape
        spread = np.sqrt(np.square(residuals).mean((1, 2), keepdims=True))
        kind = (calendar.weekend == np.unique(calendar.weekend)[:, None])[..., None]
        own, days = kind * divide(residuals, spread)[:, None], kind.sum(1, keepdims=True)
        products = own.mT @ own
        share = (kind * np.eye(WEEK)[calendar.weekday]).sum(1)[..., None] / days
        scales = self._scales.reshape(len(POWERS), markets, 1, WEEK, steps).swapaxes(0, 1)
        parts = ((scales * share).mT @ scales)[:, POWER_OF] * self._shapes(0, steps)[:, None]
        flat, variances = parts.reshape(markets, len(KERNELS), -1), self.variances
        for _ in range(ROUNDS):
            precision = np.linalg.inv((variances[:, None] @ flat).reshape(products.shape))
            seen, chance = (
                (flat @ of.reshape(markets, -1, 1))[..., 0] * variances
                for of in (precision @ products @ precision, precision * days)
            )
            variances = variances * (seen + STEADYING) / (chance + STEADYING)
            variances = np.maximum(variances, LEAST * variances.max(1, keepdims=True))
        self.variances = np.where(spread[:, 0] > 0, variances, self.variances)

    def by_day(self, numbers: Ints, present: Bools) -> DayPrecision:
        """For the days so many after some Monday, with (markets, days, steps) `present`."""
        markets, days, steps = present.shape
        present = present.reshape(-1, steps)
        distinct, which = self.precisions(
            np.arange(markets).repeat(days), np.tile(numbers * steps, markets), present
        )
        window, step = np.nonzero(~present)
        distinct[which[window], step, step] = 0
        return DayPrecision(distinct, which.reshape(markets, days))

    def precisions(self, market: Ints, starts: Ints, present: Bools) -> tuple[Floats, Ints]:
        """For windows that start at one time of day: their distinct precisions, and each one's.

        A step that is not `present` is cut off from the rest.
        """
        steps, width = len(self._hours), present.shape[1]
        whole = np.asarray(present.all(1))
        # A market's windows with no gap share their weekday's matrix.
        key = np.where(whole, WEEK * market + starts // steps % WEEK, ~np.arange(len(starts)))
        _, first, which = np.unique(key, return_index=True, return_inverse=True)
        market, positions = market[first], (starts[first, None] + np.arange(width)) % (WEEK * steps)
        shapes = self._shapes(int(starts[0] % steps), width)
        precision = np.empty((len(first), width, width))
        for some in np.array_split(np.arange(len(first)), 1 + precision.size // BATCH_CELLS):
            covariance = self._covariance(market[some], positions[some], shapes)
            gaps = ~whole[first[some]]
            seen = present[first[some][gaps]]
            covariance[gaps] *= seen[..., None] & seen[:, None] | np.eye(width, dtype=bool)
            precision[some] = np.linalg.inv(covariance)
        return precision, which

    def _covariance(self, market: Ints, positions: Ints, shapes: Floats) -> Floats:
        covariance = np.zeros((len(market), *shapes.shape[1:]))
        for power, scales in enumerate(self._scales[:, market[:, None], positions]):
            own = power == POWER_OF
            part = np.tensordot(self.variances[:, own], shapes[own], 1)[market]
            part *= scales[:, None]
            part *= scales[..., None]
            covariance += part
        return covariance

    def _shapes(self, first: int, width: int) -> Floats:
        """(kernels, width, width) correlations, in a window that opens on step `first`."""
        day, step = np.divmod(first + np.arange(width), len(self._hours))
        time = 24 * day + self._hours[step]
        apart = np.abs(time[:, None] - time)
        return np.array([kernel.at(apart) for kernel in KERNELS])
