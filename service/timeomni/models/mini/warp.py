"""A logarithm for each band, as strong as its moves from cycle to cycle grow with its height."""

import numpy as np

from timeomni.arrays import Floats
from timeomni.models.mini.band_batch import BandBatch

NEAREST, FURTHEST = 0.3, 100.0  # sigmas from the lowest value down to where moves would vanish


class Warp:
    """Seasons that multiply then add. It leaves the median in place, with a slope of one."""

    def __init__(self, batch: BandBatch) -> None:
        values, usual = batch.values, batch.in_row.mean(batch.values, 1)
        moves, heights = np.abs(values - usual), (values + usual) / 2
        is_high = (4 * heights).clip(0, 1)  # gradual, or rounding would move the many values that tie at the median
        halves = np.stack([1 - is_high, is_high]) * batch.observed
        counts = halves.sum(-1, keepdims=True)
        (calm, wild), (low, high) = ((halves * x).sum(-1, keepdims=True) / counts.clip(min=1) for x in (moves, heights))
        growth = wild - calm * (1 + 2 / np.sqrt(counts.min(0).clip(min=1)))  # less what chance would give
        vanishing = np.where(growth > 0, calm * (high - low) / growth.clip(min=1e-6) - low, np.inf)
        self._depth = vanishing.clip(NEAREST - batch.floor, FURTHEST - batch.floor)
        self.values = self._depth * np.log1p(values / self._depth)
        self._highest = self._depth * np.log1p((2 * values.max(1, keepdims=True) + 5) / self._depth)

    def undo(self, warped: Floats) -> None:
        """Changes (..., bands, steps) back to sigmas, in place."""
        np.minimum(warped, self._highest, out=warped)
        warped /= self._depth
        np.expm1(warped, out=warped)
        warped *= self._depth

    def slope_at(self, sigmas: Floats) -> Floats:
        """Sigmas for each warped unit."""
        return 1 + sigmas / self._depth
