"""Running sufficient statistics."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dayflip.stats.arrays import Floats, divide


@dataclass(frozen=True)
class Moments:
    """Count, mean and centred cross-products of vectors, for any batch of them at once.

    Updates follow Welford, and Pébay (2008) for the third order, so a spread of 1 survives a
    level of 1e9. `third` is empty unless asked for.

    >>> moments = Moments.empty((), 1).add(np.array([1e9 + 1])).add(np.array([1e9 + 3]))
    >>> moments.second
    array([[2.]])
    """

    count: Floats
    mean: Floats
    second: Floats
    third: Floats

    @classmethod
    def empty(cls, batch: tuple[int, ...], width: int, *, third: bool = False) -> Self:
        cube = (width if third else 0,) * 3
        return cls(*(np.zeros(batch + tail) for tail in ((), (width,), (width, width), cube)))

    def add(self, rows: Floats) -> Self:
        """One more vector for each member of the batch; one with a NaN in it is passed over."""
        whole = np.asarray(~np.isnan(rows).any(-1))
        count = self.count + whole
        gap = np.where(whole[..., None], rows - self.mean, 0.0)
        step = gap / np.maximum(count, 1)[..., None]
        square = gap[..., :, None] * step[..., None, :] * self.count[..., None, None]
        third = self.third
        if third.size:
            mixed = step[..., :, None, None] * self.second[..., None, :, :]
            cube = square[..., None] * step[..., None, None, :]
            third = third + cube * (count - 2)[..., None, None, None]
            third -= mixed + mixed.swapaxes(-3, -2) + mixed.swapaxes(-3, -1)
        return type(self)(count, self.mean + step, self.second + square, third)

    def merged(self, members: slice) -> Self:
        """Members of a one-dimensional batch merged into a batch of one, to the second order."""
        count, mean = self.count[members], self.mean[members]
        centre = divide(count @ mean, count.sum())
        gap = mean - centre
        second = self.second[members].sum(0) + (gap.T * count) @ gap
        return type(self)(count.sum(keepdims=True), centre[None], second[None], np.zeros(0))

    def arrays(self) -> tuple[Floats, Floats, Floats, Floats]:
        return self.count, self.mean, self.second, self.third
