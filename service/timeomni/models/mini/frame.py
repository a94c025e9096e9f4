"""The reversible part of `mini`'s layout: which steps are shown, less which line, at what scale."""

from dataclasses import dataclass

import numpy as np

from timeomni.arrays import Floats, Ints, median
from timeomni.bitsi.scale import Scale

FEWEST_FOR_LINE = 5  # fewer points lie on a line too easily
FEWEST_FOR_TREND = 16
LONG_HORIZON = (0.25, 0.5)  # as shares of the history: where a steady trend begins to be taken out, and wholly is


@dataclass(frozen=True)
class Frame:
    start: int
    scale: Scale  # its sigma is 0 for a constant or a straight line, which need no model
    slope: float = 0.0  # of the line, which is 0 at the step `origin`
    origin: int = 0

    @classmethod
    def of(cls, values: Floats, start: int, horizon: int) -> Frame:
        times = start + np.flatnonzero(~np.isnan(values[start:]))
        observed, origin = values[times], int(times[0])
        first, last = float(observed[0]), float(observed[-1])
        if len(times) >= FEWEST_FOR_LINE and first != last:
            slope = (last - first) / float(times[-1] - origin)
            rounding = 1e-7 * abs(last - first) + 4 * np.spacing(abs(first) + abs(last))
            if np.abs(observed - first - slope * (times - origin)).max() <= rounding:
                return cls(start, Scale(first, 0.0), slope, origin)
        # The mixer damps a trend, as it should over a short horizon. Over a long one, a steady trend would die away.
        share = float(np.interp(horizon / (times[-1] - origin + 1), LONG_HORIZON, (0, 1)))
        slope = share * _steady_slope(observed, times) if share else 0.0
        return cls(start, Scale.of(observed - slope * (times - origin)), slope, origin)

    def line_at(self, steps: Ints) -> Floats:
        return self.slope * (steps - self.origin)

    def to_sigmas(self, values: Floats) -> Floats:
        """The shown part of a whole band."""
        shown = values[self.start :] - self.line_at(np.arange(self.start, len(values)))
        return (self.scale.normalise(shown) * bool(self.scale.sigma)).astype(np.float32)

    def from_sigmas(self, sigmas: Floats, steps: Ints) -> Floats:
        return self.scale.restore(sigmas) + self.line_at(steps)


def _steady_slope(values: Floats, times: Ints) -> float:
    """0 unless the level moves alike from each fifth of the history to the next. A random walk seldom does."""
    if len(values) < FEWEST_FOR_TREND:
        return 0.0
    fifths = list(zip(np.array_split(values, 5), np.array_split(times, 5), strict=True))
    levels, middles = np.array([(part.mean(), when.mean()) for part, when in fifths]).T
    slopes = np.diff(levels) / np.diff(middles)
    usual = median(slopes)
    unevenness = float(np.abs(slopes - usual).max() / abs(usual)) if usual else np.inf
    return float(slopes.mean() * np.interp(unevenness, (0.5, 0.9), (1, 0)))
