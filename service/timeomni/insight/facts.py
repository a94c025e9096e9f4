"""What a series does, measured by rule. The rationale reports it, and `mini`'s CoT is trained to state it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import uniform_filter1d

from timeomni.arrays import Floats, Ints
from timeomni.bitsi.scale import Scale
from timeomni.insight.anomalies import Anomaly, Expectation, level_and_noise, threshold_for
from timeomni.insight.seasons import Season, take_seasons
from timeomni.series.shifts import take_shifts

FEWEST_POINTS = 8  # below this, only the range is described
SMALLEST_SHIFT = 0.5  # sigmas


@dataclass(frozen=True, slots=True)
class Cycle:
    period: int
    strength: float  # share of the variance around the level that it explains
    swing: float  # from trough to peak
    peak: int  # position of the latest peak
    trough: int


@dataclass(frozen=True, slots=True)
class Shift:
    index: int  # first position at the new level
    size: float


@dataclass(frozen=True, slots=True)
class Facts:
    """Amounts are in the series' own units, and positions count from its first step."""

    observed: int
    low: float
    high: float
    floor_share: float  # of the observed values, those that equal the lowest
    cycles: tuple[Cycle, ...] = ()
    trend: float = 0.0  # change from the first to the last observed step, shifts apart; 0 if unclear
    shifts: tuple[Shift, ...] = ()
    outliers: tuple[Anomaly, ...] = ()  # the largest first
    noise: float = 0.0  # standard deviation of what nothing above explains, as a share of sigma
    expectation: Expectation | None = None

    @property
    def intermittent(self) -> bool:
        return self.floor_share >= 0.5 and self.low < self.high


def measure(values: Floats, periods: Sequence[int], sensitivity: float = 0.5) -> Facts:
    """Split a series into cycles, outliers, level shifts, trend and noise, in that order."""
    times = np.flatnonzero(~np.isnan(values))
    observed = values[times]
    low, high = float(observed.min()), float(observed.max())
    floor_share = int(np.count_nonzero(observed == low)) / len(times)
    if len(times) < FEWEST_POINTS or low == high:
        return Facts(len(times), low, high, floor_share)

    scale = Scale.of(observed)
    sigmas = scale.normalise(observed)
    seasons, rest = take_seasons(sigmas, times, len(values), periods)
    seasons.sort(key=lambda season: periods.index(season.period))
    level, noise = level_and_noise(rest, sigmas - rest)
    usual_noise = float(noise.min())
    busy = sigmas[observed != low]
    if floor_share >= 0.5 and len(busy) >= 4:  # of an intermittent series, only a value far above its other bursts
        noise = np.maximum(noise, busy.mean() - sigmas.min())
    expected = scale.restore(sigmas - rest + level).clip(low, high)
    threshold = threshold_for(len(times), sensitivity)
    expectation = Expectation(times, observed, expected, noise * scale.sigma, threshold)
    rest = np.where(np.abs(rest - level) > threshold * noise, level, rest)

    shifts, rest = take_shifts(rest, SMALLEST_SHIFT)
    return Facts(
        observed=len(times),
        low=low,
        high=high,
        floor_share=floor_share,
        cycles=tuple(_cycle(season, scale.sigma) for season in seasons),
        trend=_clear_trend(rest, times) * scale.sigma,
        shifts=tuple(Shift(int(times[at]), size * scale.sigma) for at, size in shifts),
        outliers=tuple(sorted(expectation.anomalies(), key=lambda outlier: -outlier.score)),
        noise=usual_noise,
        expectation=expectation,
    )


def _cycle(season: Season, sigma: float) -> Cycle:
    profile = season.profile
    # The highest of many noisy rows is mostly luck, so a long profile is smoothed before its peak is placed.
    smooth = uniform_filter1d(profile, season.period // 48 * 2 + 1, mode="wrap")
    peak, trough = season.origin + int(smooth.argmax()), season.origin + int(smooth.argmin())
    return Cycle(season.period, season.strength, float(np.ptp(smooth)) * sigma, peak, trough)


def _clear_trend(values: Floats, times: Ints) -> float:
    """The least-squares change over the whole span, if it stands out from the scatter around it."""
    offsets = times - times.mean()
    slope = float(offsets @ values / (offsets @ offsets))
    change = slope * float(times[-1] - times[0])
    scatter = float(np.std(values - slope * offsets))
    chance = 3 * np.sqrt(12 / len(values))  # three standard errors of the change, in units of scatter
    return change if abs(change) > max(max(1.5, chance) * scatter, 0.3) else 0.0
