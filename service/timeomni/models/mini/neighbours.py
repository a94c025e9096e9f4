"""Means of each pixel's nearest observed neighbours along its row of the folded grid.

At period 1 the row is the time axis, so this one operator gives linear interpolation, local means, the seasonal
naive value and seasonal means. It costs one running sum, whatever the period and the gaps. A pixel is never its own
neighbour, so where it is observed the result can be scored against it.
"""

from functools import lru_cache

import numpy as np

from timeomni.arrays import Floats, Ints, Mask
from timeomni.bitsi.grid import fold

ALL = 1 << 20
Reach = int | Ints  # neighbours on each side: one number, or one for each band, shaped (bands, 1)


class Neighbours:
    def __init__(self, observed: Mask, periods: Ints) -> None:
        """`observed` is (bands, steps) and `periods` is (bands,)."""
        bands, steps = observed.shape
        layout = _layout if steps <= 16_384 else _layout.__wrapped__  # long ones would pin too much memory
        layouts = [layout(steps, int(period)) for period in periods]
        order = (np.stack([order for order, _ in layouts]) + np.arange(bands)[:, None] * steps).ravel()
        row = np.stack([row for _, row in layouts]) + (periods.cumsum() - periods)[:, None]

        # Observed pixels are ranked row by row, so a pixel's neighbours are a run of ranks on each side.
        seen = observed.ravel()[order]
        self._sources = order[seen]
        ranks = np.empty(bands * steps, np.intp)
        ranks[order] = seen.cumsum()
        self._after = ranks.reshape(bands, steps)
        self._before = self._after - observed
        row_sizes = np.bincount(row[observed], minlength=periods.sum())
        row_ends = row_sizes.cumsum()
        self._count_before = self._before - (row_ends - row_sizes)[row]
        self._count_after = row_ends[row] - self._after

        here = np.arange(bands * steps).reshape(bands, steps)
        places = np.append(self._sources, 0)
        self._period = periods[:, None].astype(np.float32)
        # In steps; infinite where the row has nothing on that side.
        self.gap_before = np.where(self._count_before, here - places[self._before - 1], np.inf).astype(np.float32)
        self.gap_after = np.where(self._count_after, places[self._after] - here, np.inf).astype(np.float32)

    def means(self, values: Floats, *reaches: Reach) -> list[Floats]:
        """The mean at each reach, with the nearer side counting for more. It is 0 in a row with no neighbour."""
        sums = self._running_sum(values.ravel()[self._sources])
        up_to, beyond = sums[self._before], sums[self._after]
        means = []
        for reach in reaches:
            before, after = np.minimum(self._count_before, reach), np.minimum(self._count_after, reach)
            left = (up_to - sums[self._before - before]).astype(np.float32)
            right = (sums[self._after + after] - beyond).astype(np.float32)
            n_left, n_right = before.astype(np.float32), after.astype(np.float32)
            half_span = (np.maximum(n_left, n_right) - 1) * (self._period / 2)
            w_left, w_right = 1 / (self.gap_before + half_span), 1 / (self.gap_after + half_span)
            means.append((left * w_left + right * w_right) / (n_left * w_left + n_right * w_right + 1e-20))
        return means

    def mean(self, values: Floats, reach: Reach) -> Floats:
        return self.means(values, reach)[0]

    def drifts(self, values: Floats, *reaches: Reach) -> list[Floats]:
        """What each side's slope adds to the mean: a damped trend at an edge, and a cubic's bend inside a gap."""
        sums, places = self._running_sum(values.ravel()[self._sources]), self._running_sum(self._sources)
        w_left, w_right = 1 / self.gap_before, 1 / self.gap_after
        total = w_left + w_right + 1e-20
        sides = [
            (-1, self._before, self._count_before, self.gap_before, w_left / total),
            (1, self._after, self._count_after, self.gap_after, w_right / total),
        ]
        drifts = [np.zeros(values.shape, np.float32) for _ in reaches]
        for direction, rank, count, gap, weight in sides:
            sums_here, places_here, halves, gap = sums[rank], places[rank], count >> 1, np.minimum(gap, ALL)
            for drift, reach in zip(drifts, reaches, strict=True):
                size = np.minimum(halves, reach)
                near = rank + direction * size
                far = near + direction * size
                rise = (sums[far] - 2 * sums[near] + sums_here).astype(np.float32)
                run = (places[far] - 2 * places[near] + places_here).astype(np.float32)
                span = size.astype(np.float32)
                distance = gap + (span - 1) / 2
                damped = distance * span / (span + distance / 8)
                drift -= direction * weight * damped * rise / np.maximum(run, 1)
        return list(drifts)

    @staticmethod
    def _running_sum(ranked: Floats | Ints) -> Floats:
        sums = np.zeros(len(ranked) + 1)
        np.cumsum(ranked, dtype=np.float64, out=sums[1:])
        return sums


@lru_cache(maxsize=16)
def _layout(steps: int, period: int) -> tuple[Ints, Ints]:
    """The steps in the order of the folded grid's rows, and each step's row."""
    order = fold(np.arange(steps), period, -1).ravel()
    return order[order >= 0], np.arange(-steps, 0) % period
