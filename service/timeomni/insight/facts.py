"""What a series does, measured by rule. The rationale reports it, and `mini`'s CoT is trained to state it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import uniform_filter1d

from timeomni.arrays import Floats, Ints, median
from timeomni.bitsi.scale import Scale
from timeomni.insight.anomalies import Anomaly, Expectation, level_and_noise, threshold_for
from timeomni.insight.seasons import Season, take_seasons

FEWEST_POINTS = 8  # below this, only the range is described
SHIFT_SCORE = 6.0  # in units of the level's usual movement
MOST_SHIFTS = 3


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
        noise = np.maximum(noise, (median(busy) - sigmas.min()) * 0.8)
    expected = scale.restore(sigmas - rest + level).clip(low, high)
    threshold = threshold_for(len(times), sensitivity)
    expectation = Expectation(times, observed, expected, noise * scale.sigma, threshold)
    rest = np.where(np.abs(rest - level) > threshold * noise, level, rest)

    shifts: list[Shift] = []
    while len(shifts) < MOST_SHIFTS and (step := _find_step(rest)):
        at, size = step
        rest[at:] -= size
        shifts.append(Shift(int(times[at]), size * scale.sigma))
    return Facts(
        observed=len(times),
        low=low,
        high=high,
        floor_share=floor_share,
        cycles=tuple(_cycle(season, scale.sigma) for season in seasons),
        trend=_clear_trend(rest, times) * scale.sigma,
        shifts=tuple(sorted(shifts, key=lambda shift: shift.index)),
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


def _find_step(values: Floats) -> tuple[int, float] | None:
    """The place and size of a jump that is sudden, lasting and large. A wandering level has none."""
    count = len(values)
    width = min(max(count // 16, 4), 48)
    if count < 6 * width:
        return None
    sums = np.concatenate([[0.0], values.cumsum()])
    jumps = (sums[2 * width :] - 2 * sums[width:-width] + sums[: -2 * width]) / width
    jumps -= (drift := median(jumps))
    sizes = np.abs(jumps)
    best = int(sizes.argmax())
    if sizes[best] < max(SHIFT_SCORE * median(sizes) / 0.6745, 0.5):
        return None
    at, size = best + width, float(jumps[best])
    lasting = median(values[at : at + 3 * width]) - median(values[max(at - 3 * width, 0) : at]) - 3 * drift
    sudden = median(values[at : at + 3]) - median(values[at - 3 : at])
    return (at, size) if lasting / size > 0.6 and sudden / size > 0.5 else None


def _clear_trend(values: Floats, times: Ints) -> float:
    """The least-squares change over the whole span, if it stands out from the scatter around it."""
    offsets = times - times.mean()
    slope = float(offsets @ values / (offsets @ offsets))
    change = slope * float(times[-1] - times[0])
    scatter = float(np.std(values - slope * offsets))
    chance = 3 * np.sqrt(12 / len(values))  # three standard errors of the change, in units of scatter
    return change if abs(change) > max(max(1.5, chance) * scatter, 0.3) else 0.0
