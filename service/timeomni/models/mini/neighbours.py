"""Means and medians of each pixel's nearest observed neighbours along its row of the folded grid.

At period 1 the row is the time axis, so this one operator gives linear interpolation, local means, the seasonal
naive value and seasonal means. It costs one running sum, whatever the period and the gaps. A pixel is never its own
neighbour, so where it is observed the result can be scored against it.
"""

from copy import copy
from functools import cache, lru_cache

import numpy as np

from timeomni.arrays import Floats, Ints, Mask
from timeomni.bitsi.grid import fold

ALL = 1 << 20
Reach = int | Ints  # neighbours on each side: one number, or one for each band, shaped (bands, 1)
_LONGEST_CACHED = 16_384  # steps; the indices of longer bands would pin too much memory


class Neighbours:
    def __init__(self, observed: Mask, periods: Ints) -> None:
        """`observed` is (bands, steps) and `periods` is (bands,)."""
        bands, steps = observed.shape
        layout = _layout if steps <= _LONGEST_CACHED else _layout.__wrapped__
        layouts = [layout(steps, int(period)) for period in periods]
        order = (np.stack([order for order, _ in layouts]) + np.arange(bands)[:, None] * steps).ravel()
        row = np.stack([row for _, row in layouts]) + (periods.cumsum() - periods)[:, None]

        # Observed pixels are ranked row by row, so a pixel's neighbours are a run of ranks on each side.
        seen = observed.ravel()[order]
        rank_type = np.intp if steps <= _LONGEST_CACHED else np.int32  # the quickest index, or one of half the room
        self._sources = order[seen].astype(rank_type, copy=False)
        ranks = np.empty(bands * steps, rank_type)
        ranks[order] = seen.cumsum()
        self._after = ranks.reshape(bands, steps)
        self._before = self._after - observed
        row_sizes = np.bincount(row[observed], minlength=periods.sum()).astype(rank_type, copy=False)
        row_ends = row_sizes.cumsum().astype(rank_type, copy=False)
        self._count_before = self._before - (row_ends - row_sizes)[row]
        self._count_after = row_ends[row] - self._after

        here = np.arange(bands * steps).reshape(bands, steps)
        places = np.append(self._sources, rank_type(0))
        self._period = periods[:, None].astype(np.float32)
        # In steps; infinite where the row has nothing on that side.
        self.gap_before = np.where(self._count_before, here - places[self._before - 1], np.inf).astype(np.float32)
        self.gap_after = np.where(self._count_after, places[self._after] - here, np.inf).astype(np.float32)
        self._windows: dict[int | bytes, tuple[Ints, Ints, Floats, Floats]] = {}

    def looking_back(self, bands: Mask) -> Neighbours:
        """The same, except that in these bands a pixel with earlier neighbours has no later ones."""
        if not bands.any():
            return self
        back, blind = copy(self), bands[:, None] & (self._count_before > 0)
        back._count_after = np.where(blind, 0, self._count_after)
        back.gap_after = np.where(blind, np.float32(np.inf), self.gap_after)
        back._windows = {}
        return back

    def means(self, values: Floats, *reaches: Reach) -> list[Floats]:
        """The mean at each reach, with the nearer side counting for more. It is 0 in a row with no neighbour."""
        sums = self._running_sum(values.take(self._sources))
        up_to, beyond = sums.take(self._before), sums.take(self._after)
        means: list[Floats] = []
        for first, last, w_left, w_right in map(self._window, reaches):
            mean = (up_to - sums.take(first)).astype(np.float32) * w_left
            mean += (sums.take(last) - beyond).astype(np.float32) * w_right
            means.append(mean)
        return means

    def mean(self, values: Floats, reach: Reach) -> Floats:
        return self.means(values, reach)[0]

    def quantiles(self, values: Floats, size: int, *levels: float) -> list[Floats]:
        """Of the `size` nearest neighbours, taken evenly from both sides where both have enough. 0 with none."""
        even = size // 2 + (self.gap_before <= self.gap_after)
        before = np.minimum(self._count_before, np.maximum(size - self._count_after, even))
        count = np.minimum(before + self._count_after, size)
        # A run of ranks that holds the neighbours, and between them the pixel itself if it is observed.
        ranked = np.concatenate([values.take(self._sources), np.zeros(size + 1, np.float32)])
        runs = np.lib.stride_tricks.sliding_window_view(ranked, size + 1)[self._before - before]
        own = np.where(self._after > self._before, before, count)
        runs += _set_aside(size).take(count * (size + 1) + own, axis=0)
        runs.sort()
        starts, last = np.arange(0, runs.size, size + 1).reshape(count.shape), np.maximum(count - 1, 0)
        halves = [np.rint(2 * level * last).astype(np.intp) for level in levels]
        pairs = [runs.take(starts + (half >> 1)) + runs.take(starts + ((half + 1) >> 1)) for half in halves]
        return [np.where(count, pair / 2, 0) for pair in pairs]

    def median(self, values: Floats, size: int) -> Floats:
        return self.quantiles(values, size, 0.5)[0]

    def drifts(self, values: Floats, *reaches: Reach) -> list[Floats]:
        """What each side's slope adds to the mean: a trend at an edge, and a cubic's bend inside a gap.

        A slope from the nearest neighbours is damped, and one from all of them is not.
        """
        sums, places = self._running_sum(values.take(self._sources)), self._running_sum(self._sources)
        w_left, w_right = 1 / self.gap_before, 1 / self.gap_after
        total = w_left + w_right + 1e-20
        sides = [
            (-1, self._before, self._count_before, self.gap_before, w_left / total),
            (1, self._after, self._count_after, self.gap_after, w_right / total),
        ]
        drifts = [np.zeros(values.shape, np.float32) for _ in reaches]
        for direction, rank, count, gap, weight in sides:
            sums_here, places_here, halves, gap = sums.take(rank), places.take(rank), count >> 1, np.minimum(gap, ALL)
            for drift, reach in zip(drifts, reaches, strict=True):
                size = np.minimum(halves, reach)
                near = rank + direction * size
                far = near + direction * size
                rise = (sums.take(far) - 2 * sums.take(near) + sums_here).astype(np.float32)
                run = (places.take(far) - 2 * places.take(near) + places_here).astype(np.float32)
                distance = gap + (np.minimum(count, reach) - 1).astype(np.float32) * (self._period / 2)
                if reach is not ALL:
                    span = size.astype(np.float32) * self._period
                    distance *= span / (span + distance / 8)
                drift -= direction * weight * distance * rise / np.maximum(run, 1)
        return list(drifts)

    def _window(self, reach: Reach) -> tuple[Ints, Ints, Floats, Floats]:
        """The ranks at which each pixel's neighbours start and end, and the weight of one on each side."""
        key = reach if isinstance(reach, int) else reach.tobytes()
        if (window := self._windows.get(key)) is None:
            before, after = np.minimum(self._count_before, reach), np.minimum(self._count_after, reach)
            n_left, n_right = before.astype(np.float32), after.astype(np.float32)
            half_span = (np.maximum(n_left, n_right) - 1) * (self._period / 2)
            w_left, w_right = 1 / (self.gap_before + half_span), 1 / (self.gap_after + half_span)
            total = n_left * w_left + n_right * w_right + 1e-20
            window = self._before - before, self._after + after, w_left / total, w_right / total
            if before.shape[1] <= _LONGEST_CACHED:
                self._windows[key] = window
        return window

    @staticmethod
    def _running_sum(ranked: Floats | Ints) -> Floats:
        sums = np.zeros(len(ranked) + 1)
        sums[1:] = ranked
        return np.add.accumulate(sums)


@cache
def _set_aside(size: int) -> Floats:
    """For each count of neighbours and place of the pixel itself: infinity in the slots that hold no neighbour."""
    count, own, slot = np.ogrid[: size + 1, : size + 1, : size + 1]
    return np.where((slot == own) | (slot > count), np.inf, 0).astype(np.float32).reshape(-1, size + 1)


@lru_cache(maxsize=16)
def _layout(steps: int, period: int) -> tuple[Ints, Ints]:
    """The steps in the order of the folded grid's rows, and each step's row."""
    order = fold(np.arange(steps), period, -1).ravel()
    return order[order >= 0], np.arange(-steps, 0) % period
