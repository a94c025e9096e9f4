"""Which values lie further from what the series leads one to expect than its noise allows."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import find_objects, label, median_filter, uniform_filter1d
from scipy.special import stdtrit

from timeomni.arrays import Floats, Ints, Mask, median

FALSE_ALARMS = 0.002  # the chance of any alarm in a series of plain normal noise
LEAST_NOISE = 0.02  # sigmas; a series with no noise is not judged on its rounding
SMALLEST_NUMBER = 1e-200  # of noise, in any units, so that a score is finite
_LEVEL_WIDTH, _WIDE_WIDTH, _LOCAL_WIDTH = 11, 101, 41  # observed values


@dataclass(frozen=True, slots=True)
class Anomaly:
    index: int
    value: float
    expected: float
    low: float
    high: float
    score: float  # its distance from `expected`, in units of the noise


@dataclass(frozen=True)
class Expectation:
    """For each judged value, in the series' own units."""

    times: Ints
    values: Floats
    expected: Floats
    noise: Floats
    threshold: float  # the score above which a value is an anomaly

    @property
    def scores(self) -> Floats:
        return np.abs(self.values - self.expected) / self.noise

    def anomalies(self) -> list[Anomaly]:
        return self.at(self.scores > self.threshold)

    def at(self, chosen: Mask) -> list[Anomaly]:
        margins = self.threshold * self.noise
        columns = self.times, self.values, self.expected, self.expected - margins, self.expected + margins, self.scores
        return [Anomaly(*row) for row in zip(*(column[chosen].tolist() for column in columns), strict=True)]


def threshold_for(count: int, sensitivity: float = 0.5) -> float:
    """More values give more chances of a false alarm, and fewer give a less certain noise. Both raise the bar."""
    return float(-stdtrit(max(count / 2, 6), FALSE_ALARMS / 2 / count)) * 2 ** (1 - 2 * sensitivity)


def level_and_noise(adjusted: Floats, seasonal: Floats) -> tuple[Floats, Floats]:
    """For values in sigmas, less their cycles: the level around each, and the noise there."""
    level = median_filter(adjusted, _LEVEL_WIDTH, mode="mirror")
    reach = min(_LEVEL_WIDTH // 2, len(level) // 4)
    for end, outwards in ((level, adjusted), (level[::-1], adjusted[::-1])):  # a mirror flattens a trend at the ends
        slope = median(np.diff(end[reach : 4 * reach + 1]))
        ramp = slope * np.arange(2 * reach + 1)
        end[:reach] = (median(outwards[: len(ramp)] - ramp) + ramp)[:reach]
    surprise = adjusted - level
    # A running median can follow a smooth series exactly, so the steps between values set a floor.
    usual = max(_spread(surprise), _spread(np.diff(adjusted)) / np.sqrt(2), LEAST_NOISE)
    if len(level) > 3 * _LEVEL_WIDTH:  # nor does a wrinkle matter on a level that moves far more
        moves = level[_LEVEL_WIDTH:] - level[:-_LEVEL_WIDTH]
        usual = max(usual, 0.5 * median(np.abs(moves - median(moves))))
    sizes = np.minimum(np.abs(surprise), 8 * usual) * 1.1  # a little under sigma, as the larger of two estimates wins
    by_height = np.argsort(level + seasonal)
    at_this_height = np.empty_like(sizes)
    at_this_height[by_height] = uniform_filter1d(sizes[by_height], max(len(sizes) // 8, _LOCAL_WIDTH))
    return level, np.maximum(np.maximum(uniform_filter1d(sizes, _LOCAL_WIDTH), at_this_height), usual)


def without_excursions(level: Floats, margins: Floats) -> Floats:
    """The level, less short spells that begin with a jump. A narrow median follows those, and would hide them."""
    width = min(_WIDE_WIDTH, len(level) // 3) | 1
    ramp = median(np.diff(level[:: max(width // 4, 1)])) / max(width // 4, 1) * np.arange(len(level))
    wide = median_filter(level - ramp, width, mode="mirror") + ramp
    strays = level - wide
    is_astray = np.abs(strays) > np.maximum(margins, 6 * _spread(strays))
    if not is_astray.any():
        return level
    steady = level.copy()
    for (spell,) in filter(None, find_objects(label(is_astray)[0])):
        jump = abs(level[spell.start] - level[max(spell.start - 2, 0)])
        if spell.start and jump > 0.7 * median(np.abs(strays[spell])):
            steady[spell] = wide[spell]
    return steady


def spreads(misses: Floats) -> Floats:
    """Each row's sigma, from its 85th percentile. A median would call the usual values of a bursty series anomalies."""
    return np.sort(np.abs(misses))[..., int(0.85 * (misses.shape[-1] - 1))] / 1.44


def _spread(misses: Floats) -> float:
    return float(spreads(misses))
