"""What a series does, measured by rule. The rationale reports it, and `mini`'s CoT is trained to state it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import median_filter

from timeomni.arrays import Floats, Ints, median
from timeomni.bitsi.grid import fold
from timeomni.bitsi.scale import Scale
from timeomni.series.cycles import moving_level

FEWEST_POINTS = 8  # below this, only the range is described
OUTLIER_SCORE = 6.0  # in units of the noise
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
class Outlier:
    index: int
    value: float
    expected: float
    score: float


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
    outliers: tuple[Outlier, ...] = ()  # the largest first
    noise: float = 0.0  # standard deviation of what nothing above explains, as a share of sigma

    @property
    def intermittent(self) -> bool:
        return self.floor_share >= 0.5 and self.low < self.high


def measure(values: Floats, periods: Sequence[int]) -> Facts:
    """Split a series into cycles, outliers, level shifts, trend and noise, in that order."""
    times = np.flatnonzero(~np.isnan(values))
    observed = values[times]
    low, high = float(observed.min()), float(observed.max())
    floor_share = int(np.count_nonzero(observed == low)) / len(times)
    if len(times) < FEWEST_POINTS or low == high:
        return Facts(len(times), low, high, floor_share)

    scale = Scale.of(observed)
    rest = scale.normalise(observed)
    cycles = []
    for period in periods:
        if 1 < period <= len(values) / 2:
            cycle, rest = _take_cycle(rest, times, len(values), period, scale.sigma)
            cycles.append(cycle)

    level = median_filter(rest, 9, mode="mirror")
    surprise = rest - level
    # The 90th percentile, since a median would call ordinary values of a bursty series outliers.
    noise = float(np.sort(np.abs(surprise))[int(0.9 * (len(rest) - 1))]) / 1.645
    scores = np.abs(surprise) / max(noise, 0.1)
    wild = np.flatnonzero(scores > OUTLIER_SCORE) if floor_share < 0.5 else times[:0]
    outliers = tuple(
        Outlier(int(times[i]), float(observed[i]), float(observed[i] - surprise[i] * scale.sigma), float(scores[i]))
        for i in wild[np.argsort(-scores[wild], kind="stable")]
    )
    rest[wild] = level[wild]

    shifts: list[Shift] = []
    while len(shifts) < MOST_SHIFTS and (step := _find_step(rest)):
        at, size = step
        rest[at:] -= size
        shifts.append(Shift(int(times[at]), size * scale.sigma))
    shifts.sort(key=lambda shift: shift.index)
    trend = _clear_trend(rest, times) * scale.sigma
    return Facts(len(times), low, high, floor_share, tuple(cycles), trend, tuple(shifts), outliers, noise)


def _take_cycle(values: Floats, times: Ints, steps: int, period: int, sigma: float) -> tuple[Cycle, Floats]:
    """The cycle's profile is each row's median around the level. Returns the values without it, too."""
    around_level = np.full(steps, np.nan)
    around_level[times] = detrended = values - moving_level(values, times, steps, period)[times]
    rows = np.sort(fold(around_level, period, np.nan))  # NaN sorts last
    counts, each = np.count_nonzero(~np.isnan(rows), axis=1), np.arange(period)
    profile = np.where(counts, rows[each, (counts - 1) // 2] + rows[each, counts // 2], 0.0) / 2
    seasonal = profile[(times - steps) % period]
    strength = 1 - np.var(detrended - seasonal) / (np.var(detrended) or 1.0)
    last_cycle = steps - period
    cycle = Cycle(
        period,
        max(float(strength), 0.0),
        float(profile.max() - profile.min()) * sigma,
        last_cycle + int(profile.argmax()),
        last_cycle + int(profile.argmin()),
    )
    return cycle, values - seasonal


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
