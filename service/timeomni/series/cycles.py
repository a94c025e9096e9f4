"""Period detection: propose by autocorrelation, confirm in the spectrum, subtract, and look again."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import fft
from scipy.ndimage import uniform_filter1d
from scipy.special import gammaincc

from timeomni.arrays import Floats, Ints, median, variance
from timeomni.series.shifts import take_shifts

LOOKBACK = 20_000  # steps searched, ending at the last observed one
FEWEST_POINTS = 8
FALSE_ALARMS = 0.01  # the chance of confirming a cycle in a series that has none
FEWEST_PAIRS = 12  # of values a cycle apart, to show it across a gap
CANDIDATE_BONUS = 1.1  # the frequency's usual cycles win close calls, and nothing more


@dataclass(frozen=True, slots=True)
class Cycles:
    periods: tuple[int, ...]  # none, one or two, the main one first
    candidate_periods: tuple[int, ...] = ()  # what the frequency suggests, the shortest first

    @property
    def period(self) -> int:
        """1 where nothing repeats."""
        return self.periods[0] if self.periods else 1


def detect(values: Floats, candidates: tuple[int, ...] = (), period: int | None = None) -> Cycles:
    """Find up to two cycles. A stated `period` is taken as the main one."""
    times = np.flatnonzero(~np.isnan(values))
    times = times[times > times[-1] - LOOKBACK]
    stated = (period,) if period and period > 1 else ()
    if period == 1 or len(times) < FEWEST_POINTS:
        return Cycles(stated, candidates)
    rest, first, times = _tamed(values[times]), times[0], times - times[0]

    found: dict[int, float] = {}  # period: the variance of its profile
    for _ in range(4):
        known = stated[0] if stated and not found and 2 * stated[0] <= times[-1] + 1 else None
        best = known or _next_period(np.interp(np.arange(times[-1] + 1), times, rest), candidates, found)
        if not best:
            break
        swings = rest - moving_level(rest, times, int(times[-1]) + 1, best)[times]
        # The ends of a series pull the autocorrelation's peak by up to a percent, so the folds beside it are tried.
        reach = 0 if known or best in candidates else min(-(-best // 100) * (best > 30), 4)
        folds = {near: _row_means(swings, times % near) for near in range(best - reach, best + reach + 1)}
        folds = {near: fold for near, fold in folds.items() if near == best or 2 * near <= times[-1]}
        best, seasonal = max(folds.items(), key=lambda fold: float(fold[1] @ fold[1]))
        rest, found[best] = rest - seasonal, variance(seasonal)
        if len(found) == 1:  # a jump in the level would hide a longer cycle
            rest = take_shifts(rest, smallest=0.2)[1]
    periods = _main_two(found, candidates) or _across_gap(rest, times, candidates)
    periods = tuple(period for period in periods if not _is_luck(values[first + times], times, period))
    if stated:
        periods = (*stated, *(other for other in periods if stated[0] % other))[:2]
    return Cycles(periods, candidates)


def moving_level(values: Floats, times: Ints, steps: int, period: int) -> Floats:
    """The mean over one whole cycle around each step. Near the ends, it continues along its slope."""
    level: Floats = uniform_filter1d(np.interp(np.arange(steps), times, values), period)
    first, last = period // 2, steps - (period + 1) // 2
    reach = max(min(period, last - first), 1)
    level[:first] = level[first] + (level[first] - level[first + reach]) / reach * np.arange(first, 0, -1)
    level[last:] = level[last] + (level[last] - level[last - reach]) / reach * np.arange(steps - last)
    return level


def _is_luck(values: Floats, times: Ints, period: int) -> bool:
    """Whether a series that mostly rests on its floor shows this long cycle too seldom and too faintly to go by.

    Such a cycle would come and go with each new step, and the forecast would jump with it.
    """
    steps, off_floor = int(times[-1]) + 1, values > values.min()
    if period < 24 or steps >= 4 * period or off_floor.mean() > 0.5:
        return False
    # Whether it is busy in the same stretches of each cycle, and whether those hold enough to tell.
    busy = uniform_filter1d(np.interp(np.arange(steps), times, off_floor), max(period // 24, 1))
    earlier, later = busy[:-period] - busy[:-period].mean(), busy[period:] - busy[period:].mean()
    return bool(earlier @ later <= 0.7 * np.linalg.norm(earlier) * np.linalg.norm(later) or off_floor.sum() < 4)


def _across_gap(values: Floats, times: Ints, candidates: tuple[int, ...]) -> tuple[int, ...]:
    """The candidate period at which the observed values repeat, where a long gap has blurred it in the spectrum."""
    longest_gap = int(np.diff(times).max()) - 1
    blurred = [period for period in candidates if FEWEST_PAIRS <= period <= min(4 * longest_gap, times[-1] / 2)]
    if not blurred:
        return ()
    rest = values - np.polyval(np.polyfit(times, values, 1), times)
    for period in blurred:
        if _repeats_moves(rest, times, period) or _repeats_levels(rest, times, period):
            return (period,)
    return ()


def _repeats_moves(values: Floats, times: Ints, period: int) -> bool:
    """As a sharp cycle does from step to step. The moves are squashed, so that one spike does not decide."""
    on_grid = np.full(times[-1] + 1, np.nan)
    on_grid[times] = values
    moves = np.diff(on_grid)
    pairs = np.stack([moves[:-period], moves[period:]])
    pairs = pairs[:, ~np.isnan(pairs).any(0)]
    if pairs.shape[1] < FEWEST_PAIRS or np.ptp(pairs, axis=1).min() < 1e-9:
        return False
    correlation = np.corrcoef(np.tanh(pairs / np.abs(pairs).mean()))[0, 1]
    return bool(correlation * np.sqrt(pairs.shape[1]) > 2.5)  # standard errors


def _repeats_levels(values: Floats, times: Ints, period: int) -> bool:
    """As a smooth cycle does: values in one row of the fold differ far less than those half a cycle apart."""
    rows = np.stack([np.bincount(times % period, values**power, period) for power in (0, 1, 2)])
    (count, total, squares), (far_count, far_total, far_squares) = rows, np.roll(rows, period // 2, 1)
    pairs, far_pairs = count @ (count - 1) / 2, count @ far_count
    if min(pairs, far_pairs) < FEWEST_PAIRS:
        return False
    # Mean squared differences over all such pairs, from each row's sums.
    within = (count @ squares - total @ total) / pairs
    across = (count @ far_squares + far_count @ squares - 2 * total @ far_total) / far_pairs
    return bool(within < 0.3 * min(pairs / period, 1) ** 2 * across)  # a short overlap may match by luck


def _row_means(values: Floats, phases: Ints) -> Floats:
    """Each value's row's mean."""
    return (np.bincount(phases, values) / np.bincount(phases).clip(min=1))[phases]


def _tamed(values: Floats) -> Floats:
    """Unit-sized values with the few wildest pulled in, so that one spike cannot hide a cycle."""
    ordered = np.sort(values)
    few = min(len(values) // 40, 2) + len(values) // 1000
    low, high, centre = ordered[few], ordered[-1 - few], median(values)
    margin = (high - low) / 4
    tamed: Floats = (np.clip(values, low - margin, high + margin) - centre) / ((high - low) or 1.0)
    return tamed


def _next_period(filled: Floats, candidates: tuple[int, ...], found: dict[int, float]) -> int | None:
    """The first proposal that the spectrum confirms."""
    steps = len(filled)
    repeating, strength = _periodic_variance(filled)
    merit = _merit(repeating, strength, steps, found)
    usual = [period for period in candidates if period < len(merit)]
    best = _best_two(merit, strength, steps, usual, is_first=not found)
    for period in dict.fromkeys([*usual, *best] if found else [*best, *usual]):
        # A period picked from the whole range has had that many chances to look good.
        threshold = FALSE_ALARMS if period in usual else FALSE_ALARMS / steps / 2
        if merit[period] >= 0.1 and _chance_of(filled, period, found) < threshold:
            # Few cycles cannot tell neighbouring periods apart, so the frequency's is the better bet.
            close = [near for near in usual if abs(near - period) * steps < 0.25 * period**2 and merit[near] > 0]
            return next((near for near in close if strength[near] > 0.9 * strength[period]), period)
    return None


def _merit(repeating: Floats, strength: Floats, steps: int, found: dict[int, float]) -> Floats:
    """Of each period. A multiple of the true one repeats just as well, but fewer times."""
    periods = np.arange(len(strength))
    least = np.full(len(strength), 0.02 * max(found.values(), default=1e-7))
    for known, size in found.items():
        least[known : 4 * known + 1 : known] = 0.005 * size  # two rush hours that differ a little are one day
    for known in found:
        least[np.abs(periods - known) * steps < 2 * periods * known] = np.inf  # the trace of a cycle that drifts
    return strength * np.sqrt(steps / periods.clip(min=1) - 1) * (repeating >= least)


def _best_two(merit: Floats, strength: Floats, steps: int, usual: list[int], is_first: bool) -> list[int]:
    favoured = strength.copy()
    favoured[usual] = 1 - (1 - strength[usual]) / CANDIDATE_BONUS
    rises = np.concatenate([[True], favoured[1:] >= favoured[:-1], [False]])
    is_peak = rises[:-1] & ~rises[1:]
    is_peak[:6] = True  # neighbours among the shortest periods are unrelated cycles
    # Two or three events can be evenly spaced by luck, so few cycles must repeat closely.
    per_cycle, most = (1.7, 0.9) if is_first else (2.5, 1.0)
    ranking = merit * is_peak * (strength > np.minimum(per_cycle * np.arange(len(merit)) / steps, most))
    ranking[usual] = (merit * is_peak)[usual] * CANDIDATE_BONUS
    return [period for period in np.argsort(-ranking)[:2].tolist() if ranking[period] > 0]


def _periodic_variance(filled: Floats) -> tuple[Floats, Floats]:
    """For every period up to half the length: the variance that repeats, and its share of that around the level.

    It is the autocovariance at the period's multiples, less its mean over the cycle around each, which is the level's.
    """
    steps = len(filled)
    size = fft.next_fast_len(2 * steps, real=True)
    # With both ends near zero, the series joins its padding without a step.
    first, last = filled[:4].sum() / 4, filled[-4:].sum() / 4
    spectrum = fft.rfft(filled - first - (last - first) / (steps - 1) * np.arange(steps), size)
    covariance = fft.irfft(spectrum.real**2 + spectrum.imag**2, size)[:steps] / steps
    covariance = np.concatenate([covariance, np.zeros(steps // 4 + 2)])
    integral = np.repeat(covariance, 2).cumsum() / 2 - covariance[0] / 2  # from lag 0, at every half step

    period, lag, starts, overlap = _multiples(steps)
    repeating = covariance[lag] - (integral[2 * lag + period] - integral[2 * lag - period]) / period
    periods = period[starts]
    repeats = np.add.reduceat(repeating, starts) / overlap
    around_level = covariance[0] - 2 * integral[periods] / periods
    return np.append([0, 0], repeats), np.append([0, 0], repeats / (np.abs(around_level) + 1e-12))


@lru_cache(maxsize=8)
def _multiples(steps: int) -> tuple[Ints, Ints, Ints, Floats]:
    """Every (period, multiple of it) inside the series, where each period's run starts, and the run's total overlap."""
    periods = np.arange(2, steps // 2 + 1)
    counts = (steps - periods // 2 - 1) // periods
    starts = counts.cumsum() - counts
    period = periods.repeat(counts)
    lag = period * (np.arange(len(period)) - starts.repeat(counts) + 1)
    return period, lag, starts, np.add.reduceat(1 - lag / steps, starts)


def _chance_of(filled: Floats, period: int, found: dict[int, float]) -> float:
    """The chance that noise of any colour puts this much power on the period's harmonics.

    Over whole cycles, the harmonics fall on exact bins. Each is compared with the bins beside it.
    """
    cycles = len(filled) // period
    window = filled[len(filled) - cycles * period :]
    changes = np.diff(window, prepend=window[0])
    # Wrap around as if the trend went on for one more step, so that a trend leaks nothing.
    changes[0] = (
        window[0] - window[-1] + (window[-period:].sum() - window[:period].sum()) / period * cycles / (cycles - 1)
    )
    power = np.abs(fft.rfft(changes)) ** 2
    harmonics = np.arange(1, period // 2 + 1)
    for other in found:
        harmonics = harmonics[harmonics * other % period != 0]
    if not len(harmonics):
        return 1.0

    beside = np.append(0, power[np.arange(len(power)) % cycles != 0].cumsum())
    rank, reach = harmonics * (cycles - 1), min(max(cycles // 2, 6), 16)
    first, last = (rank - reach).clip(min=0), (rank + reach).clip(max=len(beside) - 1)
    surprise = (last - first) * np.log1p(
        power[harmonics * cycles] / (beside[last] - beside[first] + 1e-9 * power.max() + 1e-30)
    )
    # A smooth cycle shows in its first harmonics, and a sharp one in all of them.
    counts = np.unique(np.minimum(3 ** np.arange(math.ceil(math.log(len(harmonics), 3)) + 1), len(harmonics)))
    return float(gammaincc(counts, surprise.cumsum()[counts - 1]).min()) * len(counts)


def _main_two(found: dict[int, float], candidates: tuple[int, ...]) -> tuple[int, ...]:
    """Fold harmonics into their cycle (two rush hours make one day), and keep the two largest."""
    found = dict(sorted(found.items()))
    for short in list(found):
        for long in found:
            is_harmonic = long // short <= 4 or (long in candidates[:1] and long // short <= 12)
            if long > short and long % short == 0 and is_harmonic and short not in candidates:
                found[long] += found.pop(short)
                break
    two = sorted(sorted(found, key=found.__getitem__)[-2:])
    if len(two) < 2:
        return tuple(two)
    # The shorter is the main one, unless it is slight, or is merely a strong harmonic of the longer.
    short, long = two
    least = 0.5 if long % short == 0 and short not in candidates else 0.1
    return (short, long) if found[short] > least * found[long] else (long, short)
