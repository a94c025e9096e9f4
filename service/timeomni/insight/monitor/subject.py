"""What is judged in place of a series' readings: a counter's increments, and values without the calendar's effects."""

from dataclasses import dataclass, replace

import numpy as np

from timeomni.arrays import Floats
from timeomni.insight.anomalies import SMALLEST_NUMBER, Expectation
from timeomni.insight.effects import measure_effects
from timeomni.insight.facts import FEWEST_POINTS
from timeomni.series.calendar import Calendar
from timeomni.series.cycles import Cycles

DIGITS = 13  # of a counter's readings; the rest is the rounding of floats


@dataclass(frozen=True)
class Subject:
    """A change of 1 in a value is a change of `factor` in its reading. A step whose value is NaN is not judged."""

    readings: Floats
    values: Floats
    factor: Floats
    known_steps: int  # those before the judged ones, or all where the series is judged in hindsight
    is_counter: bool = False

    @classmethod
    def of(cls, readings: Floats, last: int | None) -> Subject:
        return cls(readings, readings, np.ones(len(readings)), len(readings) - (last or 0))

    @property
    def known(self) -> Floats:
        return self.values[: self.known_steps]

    def as_counter(self) -> Subject:
        """Each reading's rise for each step since the one before it. A fall is a reset, and tells nothing."""
        times = np.flatnonzero(~np.isnan(self.readings))
        rates, spans = np.full(len(self.readings), np.nan), self.factor.copy()
        spans[times[1:]] = np.diff(times)
        rates[times[1:]] = np.diff(self.readings[times]) / spans[times[1:]]
        decimals = DIGITS - int(np.log10(max(float(np.nanmax(np.abs(self.known))), 1e-100)))
        rates = np.where(rates >= 0, rates.round(decimals), np.nan)
        return self._if_enough(replace(self, values=rates, factor=spans, is_counter=True))

    def without_effects(self, cycles: Cycles, calendar: Calendar) -> Subject:
        """The effects are measured on the known steps alone. A day on which it is always closed is left out."""
        seen = np.where(np.arange(len(self.values)) < self.known_steps, self.values, np.nan)
        effects = measure_effects(seen, cycles, calendar, [])
        values, factor = np.where(effects.closed, np.nan, self.values), self.factor
        if effects.adjustments:
            values, factor = effects.adjustments[0].baseline_of(values), factor * effects.adjustments[0].factor
        return self._if_enough(replace(self, values=values, factor=factor))

    def in_readings(self, expectation: Expectation) -> Expectation:
        """From what was expected of the values."""
        if self.values is self.readings:
            return expectation
        readings, factor = self.readings[expectation.times], self.factor[expectation.times]
        expected = readings + factor * (expectation.expected - expectation.values)
        noise = np.maximum(factor * expectation.noise, SMALLEST_NUMBER)
        return replace(expectation, values=readings, expected=expected, noise=noise)

    def _if_enough(self, other: Subject) -> Subject:
        return other if np.count_nonzero(~np.isnan(other.known)) >= FEWEST_POINTS else self
