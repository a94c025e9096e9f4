"""Names for the array types. Throughout the package, NaN marks a missing value."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Pixels = NDArray[np.uint8]

MAD_PER_SIGMA = 0.6745  # of a normal distribution
ONE_DAY, ONE_MONTH, ONE_YEAR = np.timedelta64(1, "D"), np.timedelta64(1, "M"), np.timedelta64(1, "Y")


def median(values: Floats) -> float:
    """The median of finite values. On short arrays a sort is several times faster than `np.median`."""
    ordered = np.sort(values)
    return float(ordered[(len(ordered) - 1) // 2] / 2 + ordered[len(ordered) // 2] / 2)


def variance(values: Floats) -> float:
    """Of finite values. Likewise several times faster than `np.var`."""
    centred = values - values.sum() / len(values)
    return float(centred @ centred) / len(values)
