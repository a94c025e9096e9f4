"""The fewest steps that series will have on their grids, told from a few stamps of each."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from timeomni.arrays import Floats, Ints, Mask
from timeomni.errors import InvalidInput
from timeomni.schema.common import CommonOptions
from timeomni.series.fitting import ROUNDING
from timeomni.series.stamps import Stamp, read_stamps
from timeomni.series.step import DAY, HOUR, WEEK, parse_freq

_SHORTEST_HALF_MONTH = 13 * DAY
_MONTH_OVER_GAP = 1.2  # the last working days of two months may be only 26 days apart
_AVERAGING = 0.01  # the error of an uneven step's average length


@np.errstate(over="ignore", invalid="ignore")
def fewest_steps(samples: Sequence[Sequence[Stamp]], asked: CommonOptions) -> Floats:
    """Each sample is equally many of a series' stamps, in any order. The answer is 0 where they do not tell.

    A series that is placed at all has at least this many steps.
    """
    stamps = list(chain.from_iterable(samples)) + ([] if asked.end is None else [asked.end])
    try:
        if asked.time_unit or str in map(type, stamps):
            steps = _between_times(stamps, len(samples), asked)
        else:
            ordered, spans = _ordered(np.array([stamps], float), len(samples), asked)
            steps = np.floor(spans / _longest_by_gaps(ordered) * (1 - 2 * ROUNDING))
    except InvalidInput:  # planning names the fault, if there is one
        return np.zeros(len(samples))
    # The first step counts too, though with `resample` a last one that is only partly there does not.
    return np.nan_to_num(steps + (not asked.resample)).clip(min=0)


def _between_times(stamps: list[Stamp], count: int, asked: CommonOptions) -> Floats:
    places = {stamp: place for place, stamp in enumerate(dict.fromkeys(stamps))}
    reading = read_stamps(list(places), None, asked.time_unit)
    # On the wall clock and in UTC, since either may hold the grid.
    clocks = np.stack([reading.wall, reading.instants]).astype(np.int64)[:, [places[stamp] for stamp in stamps]]
    ordered, micros = _ordered(clocks, count, asked)
    spans = micros / 1e6 - DAY * bool(asked.timezone)  # no zone has moved its clocks by more
    if asked.freq:
        step = parse_freq(asked.freq)
        longest, is_uneven = np.full(count, step.seconds), np.full(count, not step.micros)
    else:
        longest, is_uneven = _longest_inferred(ordered, clocks_change=bool(asked.timezone or reading.offset_changes))
    # Days off come in runs, so an uneven step keeps to its average only over whole weeks.
    return np.floor(np.where(is_uneven, (spans - WEEK) * (1 - _AVERAGING), spans) / longest)


def _ordered(clocks: np.ndarray, count: int, asked: CommonOptions) -> tuple[np.ndarray, np.ndarray]:
    """The stamps as (clocks, series, stamps) with the earliest first, and the least time that each series spans."""
    ordered = np.sort((clocks if asked.end is None else clocks[:, :-1]).reshape(len(clocks), count, -1))
    lasts = ordered[..., -1] if asked.end is None else clocks[:, -1:]
    return ordered, (lasts - ordered[..., 0]).min(axis=0)


def _longest_by_gaps(ordered: np.ndarray) -> Floats:
    """A step is no longer than a gap between stamps. A change of the clocks may shorten one gap, but not the next."""
    gaps = np.diff(ordered)
    gaps = np.where(gaps > 0, gaps, np.inf).max(axis=0)
    longest: Floats = np.maximum(gaps[:, :-1], gaps[:, 1:]).min(axis=-1)
    return longest


def _longest_inferred(ordered: Ints, clocks_change: bool) -> tuple[Floats, Mask]:
    """The most seconds that each series' step may last on average, and whether it may be uneven."""
    by_gaps = _longest_by_gaps(ordered) / 1e6
    # On a steady clock a step divides every gap, which tells it even from stamps that lie far apart.
    divisors = np.gcd.reduce(np.diff(ordered[0]), axis=-1) / 1e6
    longest = by_gaps if clocks_change else np.where(divisors > 0, divisors, np.inf)
    # Working days last a week over their number, and each weekday among the stamps is one of them.
    weekdays = np.round((ordered[0] - ordered[0, :, :1]) / (DAY * 1e6)) % 7
    working_step = WEEK / sum((weekdays == day).any(axis=-1) for day in range(7))
    is_in_days, may_be_in_months = longest >= DAY - HOUR, by_gaps >= _SHORTEST_HALF_MONTH - HOUR
    uneven = np.where(may_be_in_months, by_gaps * _MONTH_OVER_GAP, np.maximum(longest, working_step))
    is_uneven = is_in_days & ((uneven > DAY) | clocks_change)
    return np.where(is_in_days, uneven, longest), is_uneven
