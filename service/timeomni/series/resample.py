"""Rows at uneven times, gathered into the steps of a regular grid. A step is named by its start."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from timeomni.arrays import ONE_DAY, ONE_MONTH, Floats, Ints
from timeomni.errors import InvalidInput
from timeomni.series.fitting import Fit, fitted, grid_through
from timeomni.series.stamps import Stamp, read_stamps
from timeomni.series.step import DAY, HOUR, WEEK, Stamps, Step

Rule = Literal["mean", "sum", "last", "max"]
FEWEST_WHOLE_STEPS = 3  # to show how much of a step the rows usually cover
LEEWAY = 0.02  # of a step
_A_MONDAY = np.datetime64("1970-01-05", "us")


@dataclass(frozen=True)
class Bins:
    fit: Fit  # its positions are those of the steps that hold the rows
    order: Ints  # the rows by time, and as they were sent where times are equal
    partial: list[int]  # the first or last step, if the rows cover less of it than of any other

    def gather(self, values: Floats, rule: Rule, filler: float = np.nan) -> Floats:
        """A step with no row takes the filler, and one with only nulls is null."""
        positions = self.fit.positions[self.order]
        groups = pd.Series(values[self.order]).groupby(positions)
        per_step = groups.agg(rule).where(groups.count() > 0)
        gathered = np.full(positions.max() + 1, filler)
        gathered[per_step.index] = per_step
        return gathered


def bins_of(stamps: Sequence[Stamp], step: Step, timezone: str | None, time_unit: str | None) -> Bins:
    if not time_unit and str not in map(type, stamps):
        raise InvalidInput("`resample` needs dates, and its times are plain numbers. Set `time_unit` for epoch times.")
    reading = read_stamps(stamps, timezone, time_unit)
    # Hours and less are real time. Longer steps follow the wall clock, so that each day begins at local midnight.
    on_wall_clock = reading.utc is None or step.seconds > HOUR or bool(step.alias)
    clock = reading.wall if on_wall_clock else reading.instants
    earliest = int(clock.argmin())
    step = Step(months=step.months, day=1) if step.months else step
    first = _start_of_step(step, reading.wall[earliest]) + (clock - reading.wall)[earliest]
    edges = grid_through(step, first, clock.max())
    positions = np.searchsorted(edges, clock, "right") - 1
    fit = fitted(reading, step, first, positions, on_wall_clock)
    return Bins(fit, np.argsort(reading.instants, kind="stable"), _partial(clock, positions, edges, step))


def _partial(clock: Stamps, positions: Ints, edges: Stamps, step: Step) -> list[int]:
    """An export seldom begins and ends on the edge of a step, and a total over part of a step looks like a slump."""
    rows = pd.Series(clock).groupby(positions)
    earliest, latest = rows.min(), rows.max()
    if len(earliest) <= FEWEST_WHOLE_STEPS:
        return []
    before, after = earliest.to_numpy() - edges[earliest.index], edges[latest.index + 1] - latest.to_numpy()
    leeway = np.timedelta64(int(LEEWAY * step.seconds * 1e6), "us")
    is_partial = {0: before[0] > before[1:].max() + leeway, int(positions.max()): after[-1] > after[:-1].max() + leeway}
    return [position for position in is_partial if is_partial[position]]


def _start_of_step(step: Step, time: np.datetime64) -> np.datetime64:
    """Fixed steps count from a Monday's midnight and months from a January, so that all series share one grid."""
    if step.micros:
        return time - (time - _A_MONDAY) % np.timedelta64(step.micros, "us")
    if step.months:
        month = time.astype("M8[M]")
        return (month - month.astype(int) % step.months * ONE_MONTH).astype("M8[us]")
    long_before = time.astype("M8[D]") - int((2 * step.seconds + WEEK) // DAY) * ONE_DAY
    grid = grid_through(step, long_before.astype("M8[us]"), time)
    start: np.datetime64 = grid[grid <= time][-1]
    return start
