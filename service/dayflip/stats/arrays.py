"""Array types, and the few array operations that must not warn on missing or empty input."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]


def divide(top: ArrayLike, bottom: ArrayLike, otherwise: float = 0.0) -> Floats:
    """`top / bottom`, and `otherwise` where `bottom` is zero."""
    out = np.full(np.broadcast(top, bottom).shape, otherwise)
    np.divide(top, bottom, out=out, where=np.not_equal(bottom, 0))
    return out


def present_mean(values: Floats, axis: int | tuple[int, ...], otherwise: float = np.nan) -> Floats:
    """The mean of the values that are not NaN, and `otherwise` where none is."""
    present = ~np.isnan(values)
    if values.size and present.all():
        return np.asarray(values.mean(axis))
    return divide(np.where(present, values, 0).sum(axis), present.sum(axis), otherwise)


def median(values: Floats, otherwise: Floats | float = np.nan) -> Floats:
    """Along the last axis, which is kept, of what is not NaN; `otherwise` where nothing is.

    np.nanmedian takes ten times as long on short rows, and warns.
    """
    ordered = np.sort(np.concatenate([values, np.full((*values.shape[:-1], 1), np.nan)], -1))
    count = (~np.isnan(values)).sum(-1, keepdims=True)
    middle = np.take_along_axis(ordered, np.concatenate([count, count - 1], -1) // 2, -1)
    return np.where(count > 0, middle.sum(-1, keepdims=True) / 2, otherwise)


def outliers(values: Floats, reach: float) -> Bools:
    """Which values lie more than `reach` times the usual range outside it.

    That range holds the inner 90% of the distinct values, so a code such as −9999 cannot widen it
    by being frequent, and dry hours cannot narrow that of rain. Under ten values have no range.

    >>> np.flatnonzero(outliers(np.array([*range(12), -9999, -9999, np.nan]), 10)).tolist()
    [12, 13]
    """
    ordered = np.sort(values, None)
    distinct = np.append(ordered[:1], ordered[1:][ordered[1:] > ordered[:-1]])
    if len(distinct) < 10:
        return np.zeros(values.shape, dtype=bool)
    trim = max(len(distinct) // 20, 1)
    low, high = distinct[trim], distinct[-1 - trim]
    return np.asarray(np.abs(values - (low + high) / 2) > (reach + 0.5) * (high - low))
