"""Folding: a column of the grid is one cycle, and a row is one moment of every cycle."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def cycles_in(steps: int, period: int) -> int:
    """How many columns hold this many steps."""
    return -(-steps // period)


def fold[Cell: np.generic](values: NDArray[Cell], period: int, padding: Any = None) -> NDArray[Cell]:
    """(..., steps) to (..., period, cycles). A part cycle is padded on the left, by default with the first value."""
    *bands, steps = values.shape
    cycles = cycles_in(steps, period)
    padded = np.empty((*bands, cycles * period), values.dtype)
    spare = cycles * period - steps
    padded[..., :spare] = values[..., :1] if padding is None else padding
    padded[..., spare:] = values
    return padded.reshape(*bands, cycles, period).swapaxes(-1, -2)


def unfold[Cell: np.generic](grid: NDArray[Cell], steps: int) -> NDArray[Cell]:
    """(..., period, cycles) to (..., steps), without the padding."""
    return grid.swapaxes(-1, -2).reshape(*grid.shape[:-2], -1)[..., -steps:]
