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


def present_mean(values: Floats, axis: int, otherwise: float = np.nan) -> Floats:
    """The mean of the values that are not NaN, and `otherwise` where none is."""
    present = ~np.isnan(values)
    return divide(np.where(present, values, 0).sum(axis), present.sum(axis), otherwise)
