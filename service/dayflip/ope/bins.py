"""Turns continuous or many-column states into numbered ones."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from dayflip.errors import InvalidError
from dayflip.ope.log import rank
from dayflip.stats.arrays import Floats, Ints

# A number of bins of equal count, or the edges between bins.
Bins = int | Sequence[float]
MOST_BINS = 100_000


def binned(values: Floats, bins: Bins) -> Ints:
    """Each value's bin, from 0. A value on an edge goes to the bin above it."""
    if isinstance(bins, int | np.integer):
        if not 1 <= bins <= MOST_BINS:
            raise InvalidError(f"The number of bins must be from 1 to {MOST_BINS:,}.", "bins")
        edges = np.quantile(values, np.arange(1, bins) / bins, method="higher")
        # A column that is mostly its least value would otherwise fall in one bin.
        edges[edges == values.min()] = np.nextafter(values.min(), np.inf)
    else:
        edges = np.asarray(bins, dtype=float)
        if edges.ndim != 1 or not np.isfinite(edges).all() or (np.diff(edges) <= 0).any():
            raise InvalidError("The edges of bins must be numbers that increase.", "bins")
    return np.searchsorted(edges, values, side="right")


def combined(columns: Iterable[Ints]) -> Ints:
    """Number the distinct combinations of several columns of codes."""
    first, *others = columns
    for codes in others:
        width = int(codes.max()) + 1
        first = rank(first * width + codes, (int(first.max()) + 1) * width)[1]
    return first


def discretize(*columns: ArrayLike, bins: Bins | Sequence[Bins]) -> Ints:
    """One numbered state from continuous columns of the same shape.

    `bins` is a number of equal-count bins for every column, or a list with, for each column, such
    a number or the edges between its bins.

    >>> discretize([[0.1, 0.7, 0.9]], [[5.0, 5.0, 40.0]], bins=[[0.5], [10, 20]]).tolist()
    [[0, 1, 2]]
    """
    arrays = [np.asarray(column, dtype=float) for column in columns]
    each = [bins] * len(arrays) if isinstance(bins, int | np.integer) else bins
    if len(each) != len(arrays) or len({array.shape for array in arrays}) != 1:
        raise InvalidError("Give columns of one shape, and bins for each of them.", "bins")
    if not all(array.size and np.isfinite(array).all() for array in arrays):
        raise InvalidError("A column to be binned has an absent or infinite value.", "states")
    codes = (binned(array.ravel(), own) for array, own in zip(arrays, each, strict=True))  # type: ignore[arg-type]
    return combined(codes).reshape(arrays[0].shape)
