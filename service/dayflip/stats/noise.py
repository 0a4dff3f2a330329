"""How a market's steps stray together from what was expected.

The covariance is a sum of kernels in time, each scaled by a power of the usual volume, with one
fitted variance apiece. It repeats every week, so a few matrices serve any number of days.
"""

from typing import NamedTuple

import numpy as np

from dayflip.stats.arrays import Bools, Floats, Ints, divide
from dayflip.stats.calendar import WEEK

ROUNDS = 6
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


class Noise:
    """A position is a count of steps from some Monday's first."""

    def __init__(self, volume: Floats, weekday: Ints, hours: Floats) -> None:
        """`volume` is (days, steps), and `hours` the time of each step within its day."""
        member = weekday == np.arange(WEEK)[:, None]
        weights = member + ~member.any(1, keepdims=True) * 1.0
        volume = weights @ volume / weights.sum(1, keepdims=True)
        size = (divide(volume, volume.mean(), 1.0) + QUIET).ravel()
        slope = (np.roll(size, -1) - np.roll(size, 1)) / 2
        self._scales = np.array([slope if k.power == SLOPE else size**k.power for k in KERNELS])
        self._hours, self.variances = hours, np.array([kernel.prior for kernel in KERNELS])
        self._parts: dict[tuple[int, int], Floats] = {}

    def fit(self, residuals: Floats, weekday: Ints) -> None:
        """Raise the likelihood of (days, steps) residuals, by MacKay's fixed point."""
        spread = np.sqrt(np.square(residuals).mean())
        if not spread:
            return
        own = (weekday == np.arange(WEEK)[:, None])[..., None] * (residuals / spread)
        products, days = own.mT @ own, np.bincount(weekday, minlength=WEEK)[:, None, None]
        parts = self._weekly_parts(0, len(self._hours))
        flat, variances = parts.reshape(len(KERNELS), -1), self.variances
        for _ in range(ROUNDS):
            precision = np.linalg.inv((variances @ flat).reshape(parts.shape[1:]))
            seen = flat @ (precision @ products @ precision).ravel() * variances
            chance = flat @ (precision * days).ravel() * variances
            variances = variances * (seen + 1e-3) / (chance + 1e-3)
            # The floor keeps the covariance invertible where the data are exactly smooth.
            variances = np.maximum(variances, 1e-6 * variances.max())
        self.variances = variances

    def precisions(self, starts: Ints, present: Bools) -> tuple[Floats, Ints]:
        """For windows that start at one time of day: their distinct precisions, and each one's.

        A step that is not `present` is cut off from the rest.
        """
        steps = len(self._hours)
        parts = self._weekly_parts(int(starts[0] % steps), present.shape[1])
        weekday = starts // steps % WEEK
        # Windows with no gap share their weekday's matrix.
        key = np.where(present.all(1), weekday, WEEK + np.arange(len(starts)))
        _, first, which = np.unique(key, return_index=True, return_inverse=True)
        covariance = np.tensordot(self.variances, parts, 1)[weekday[first]]
        kept = present[first, :, None] & present[first, None] | np.eye(present.shape[1], dtype=bool)
        return np.linalg.inv(covariance * kept), which

    def _weekly_parts(self, first: int, width: int) -> Floats:
        """(kernels, 7, width, width), for windows that open on step `first` of each weekday."""
        if (first, width) not in self._parts:
            steps = len(self._hours)
            day, step = np.divmod(first + np.arange(width), steps)
            time = 24 * day + self._hours[step]
            apart = np.abs(time[:, None] - time)
            shapes = np.array([kernel.at(apart) for kernel in KERNELS])
            scales = self._scales[:, (np.arange(WEEK)[:, None] + day) % WEEK * steps + step]
            self._parts[first, width] = scales[..., None] * scales[:, :, None] * shapes[:, None]
        return self._parts[first, width]
