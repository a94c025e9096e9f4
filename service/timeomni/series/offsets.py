"""The grids of pandas' rarer offsets, such as business hours, which pandas itself builds one date at a time.

Each such grid repeats every week, or else every 400 years. One repeat is built once, and then indexed.
"""

from functools import lru_cache

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.tseries import offsets
from pandas.tseries.frequencies import to_offset

from timeomni.arrays import ONE_YEAR
from timeomni.errors import InvalidInput

_EPOCH = np.datetime64("2001-01-01", "us")  # a Monday
_WEEK, _GREGORIAN_CYCLE = np.timedelta64(7, "D"), np.timedelta64(146_097, "D")


def offset_grid(alias: str, first: np.datetime64, start: int, stop: int) -> NDArray[np.datetime64]:
    """Positions `start` to `stop`, counted from the first time on the offset at or after `first`."""
    offset = to_offset(alias)
    length, times = _one_repeat(offset.base.freqstr)
    # Business hours keep the minutes of the first stamp, and other offsets keep its time of day.
    whole = first.astype("M8[h]" if isinstance(offset, offsets.BusinessHour) else "M8[D]")
    repeats, within = np.divmod(whole - _EPOCH, length)
    places = np.searchsorted(times, within) + offset.n * np.arange(start, stop)
    repeats = repeats + places // len(times)
    if repeats.max(initial=0) * (length / _GREGORIAN_CYCLE) > 500:  # soon after, microseconds overflow
        raise InvalidInput(f"its steps of {alias} run past the last date that can be held. Check its times.")
    stamps: NDArray[np.datetime64] = _EPOCH + repeats * length + times[places % len(times)] + (first - whole)
    return stamps


@lru_cache(maxsize=256)
def average_seconds(alias: str) -> float:
    offset = to_offset(alias)
    length, times = _one_repeat(offset.base.freqstr)
    return float(offset.n * (length / np.timedelta64(1, "s")) / len(times))


@lru_cache(maxsize=256)
def _one_repeat(alias: str) -> tuple[np.timedelta64, NDArray[np.timedelta64]]:
    """How long it takes, and how far into it each time on the offset lies."""
    offset = to_offset(alias)
    if isinstance(offset, offsets.BusinessDay | offsets.BusinessHour):
        return _WEEK, _times(offset, _EPOCH, _EPOCH + _WEEK) - _EPOCH
    # There are only 14 kinds of year, by first weekday and length, so pandas is asked for one of each.
    bounds = (_EPOCH.astype("M8[Y]") + np.arange(401) * ONE_YEAR).astype("M8[D]")
    kinds = list(zip((bounds.astype(int) % 7).tolist(), np.diff(bounds).tolist(), strict=False))
    one_of_each = {kind: kinds.index(kind) for kind in set(kinds)}
    in_year = {kind: _times(offset, *bounds[year : year + 2]) - bounds[year] for kind, year in one_of_each.items()}
    years = [start - _EPOCH + in_year[kind] for start, kind in zip(bounds, kinds, strict=False)]
    return _GREGORIAN_CYCLE, np.concatenate(years)


def _times(offset: offsets.BaseOffset, start: np.datetime64, stop: np.datetime64) -> NDArray[np.datetime64]:
    times = pd.date_range(start, stop, freq=offset, unit="us").to_numpy()
    return times[times < stop]
