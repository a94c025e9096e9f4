"""What each value is compared with: the cycles, and the level of the values before it."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import median_filter

from timeomni.arrays import MAD_PER_SIGMA, Floats, Ints, median
from timeomni.bitsi.grid import fold
from timeomni.insight.anomalies import LEAST_NOISE, spreads
from timeomni.series.cycles import Cycles, detect, moving_level

SHORT_WIDTH, LONG_WIDTH = 7, 97  # observed values in the two trailing medians
STRETCHES = 5
EXTREME = 3.0  # sigmas from the median


@dataclass(frozen=True)
class Baseline:
    """Arrays are in sigmas, with one entry for each observed value."""

    known: int  # how many values came before the judged ones. Only they set the cycles, the slope and the noise
    values: Floats
    adjusted: Floats  # the values less their cycles
    short_level: Floats  # follows every move within a few steps
    short_lag: float  # by which its median falls behind a trend
    long_level: Floats  # ignores a spell of up to half of `width`
    width: int
    slope: float  # of the level, for each value
    noise: float  # around `long_level`

    @classmethod
    def of(cls, values: Floats, times: Ints, known: int, cycles: Cycles) -> Baseline:
        adjusted = values
        for period in sorted(cycles.periods):
            # Any two incidents look like a cycle, so it takes a third unless the frequency suggests that period.
            if (2 if period in cycles.candidate_periods else 3) * period <= times[known - 1] + 1:
                adjusted = adjusted - _profile(adjusted, times, known, period)
        width = min(LONG_WIDTH, max(known // 4, SHORT_WIDTH)) | 1
        short_level, short_lag = _trailing_level(adjusted, SHORT_WIDTH, known)
        long_level, long_lag = _trailing_level(adjusted, width, known)
        slope, noise = long_lag / (width // 2 + 1), usual_noise((adjusted - long_level)[:known])
        return cls(known, values, adjusted, short_level, short_lag, long_level, width, slope, noise)

    def carried(self, origin: int, start: int, stop: int) -> Floats:
        """The level from `start` to `stop`, had it gone on as it did before `origin`."""
        level: Floats = self.long_level[origin] + self.slope * np.arange(start - origin, stop - origin)
        return level


def find_cycles(values: Floats, candidates: tuple[int, ...], period: int | None) -> Cycles:
    """A large incident can hide a cycle. So where none shows, it is sought again without the extreme values."""
    cycles = detect(values, candidates, period)
    if cycles.periods or period:
        return cycles
    is_observed = ~np.isnan(values)
    distances = np.abs(values - median(values[is_observed]))
    reach = EXTREME * median(distances[is_observed]) / MAD_PER_SIGMA
    if reach and 0.01 < np.mean(distances > reach) < 0.2:
        return detect(np.where(distances > reach, np.nan, values), candidates)
    return cycles


def usual_noise(errors: Floats) -> float:
    """The middle one of the spreads of a few stretches, so that a long incident cannot pass itself off as noise."""
    count = STRETCHES if len(errors) >= STRETCHES * LONG_WIDTH else 1
    return max(median(spreads(errors[len(errors) % count :].reshape(count, -1))), LEAST_NOISE)


def level_before(values: Floats, width: int, lag: float) -> Floats:
    """The median of the values before each one, plus the amount by which such a median lags the trend."""
    medians = trailing_median(values, width)
    return np.append(medians[0], medians[:-1]) + _lags(len(values), width, lag)


def trailing_median(values: Floats, width: int) -> Floats:
    """Of each value and those before it. The first few see the start of the series in a mirror."""
    medians: Floats = median_filter(values, width, mode="reflect", origin=(width - 1) // 2)
    return medians


def trailing_mean(values: Floats, width: int) -> Floats:
    """Of each value and those before it. The first few repeat the first whole window."""
    if width == 1:
        return values
    sums = np.append(0, values.cumsum())
    means = (sums[width:] - sums[:-width]) / width
    return np.append(np.full(width - 1, means[0]), means)


def _trailing_level(values: Floats, width: int, known: int) -> tuple[Floats, float]:
    """As `level_before`, with the lag that the known values show."""
    level = level_before(values, width, 0.0)
    lag = median((values - level)[min(width, known // 2) : known])
    return level + _lags(len(values), width, lag), lag


def _lags(count: int, width: int, lag: float) -> Floats:
    """The first windows are partly a mirror image, and lag less."""
    return lag * np.minimum(np.arange(count) / width, 1)


def _profile(values: Floats, times: Ints, known: int, period: int) -> Floats:
    """For each value, the median swing of the known values at its phase of the cycle.

    A profile fits the values that made it better than it fits the next ones. So where there are next ones to judge,
    each known value is left out of its own median, and old and new errors can be compared.
    """
    steps, known_times = int(times[known - 1]) + 1, times[:known]
    swings = np.full(steps, np.nan)
    swings[known_times] = values[:known] - moving_level(values[:known], known_times, steps, period)[known_times]
    rows = np.sort(fold(swings, period, np.nan))  # (period, cycles); NaN sorts last
    phases = (times - steps) % period
    left_out = np.full(len(values), np.inf)
    if known < len(values):
        left_out[:known] = swings[known_times]
    counts = np.count_nonzero(~np.isnan(rows), axis=1)[phases] - np.isfinite(left_out)

    def ranked(ranks: Ints) -> Floats:
        return rows[phases, ranks + (rows[phases, ranks] >= left_out)]

    return np.where(counts > 0, ranked((counts - 1) // 2) + ranked(counts // 2), 0.0) / 2
