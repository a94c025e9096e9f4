"""The step of a time axis: read from a pandas alias, or inferred from stamps. All stamps here are naive."""

import re
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import pandas as pd
from msgspec import Struct
from numpy.typing import NDArray
from pandas.tseries import offsets
from pandas.tseries.frequencies import to_offset

from timeomni.errors import InvalidInput

Stamps = NDArray[np.datetime64]  # in microseconds

HOUR, DAY, WEEK, YEAR = 3600, 86_400, 604_800, 31_557_600  # seconds
WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_OLD_SPELLINGS = {
    **{"H": "h", "T": "min", "S": "s", "L": "ms", "U": "us", "BH": "bh", "d": "D", "w": "W", "b": "B"},
    **{"M": "ME", "Q": "QE", "Y": "YE", "A": "YE", "AS": "YS", "SM": "SME"},
    **{"BM": "BME", "BQ": "BQE", "BY": "BYE", "BA": "BYE", "BAS": "BYS"},
}
_MONTHS_IN = {"M": 1, "Q": 3, "Y": 12}


class Step(Struct, frozen=True):
    """One of: a fixed time, whole months from a day of the month, some days of the week, or another pandas offset."""

    micros: int = 0
    months: int = 0
    day: int = 0  # with `months`; 31 is the month's end, and 0 is not yet known
    weekdays: tuple[int, ...] = ()  # Monday is 0
    alias: str = ""

    @property
    def seconds(self) -> float:
        """On average."""
        if self.alias:
            return _average_seconds(self.alias)
        return self.micros / 1e6 or self.months * YEAR / 12 or WEEK / len(self.weekdays)

    def stamps(self, first: np.datetime64, start: int, stop: int) -> Stamps:
        """Positions `start` to `stop` of the grid that begins at `first`."""
        positions, date = np.arange(start, stop), first.astype("M8[D]")
        if self.micros:
            return first + positions * np.timedelta64(self.micros, "us")
        if self.months:
            months = first.astype("M8[M]") + positions * self.months
            dates = np.minimum(months.astype("M8[D]") + (self.day - 1), (months + 1).astype("M8[D]") - 1)
        elif self.weekdays:
            dates = np.busday_offset(date, positions, "forward", [day in self.weekdays for day in range(7)])
        else:
            return _offset_grid(self.alias, first, stop)[start:]
        stamps: Stamps = dates + (first - date)
        return stamps

    @property
    def calendar(self) -> tuple[int, ...]:
        """The cycles that data at this step often has, in steps."""
        if self.weekdays:
            return len(self.weekdays), round(YEAR / self.seconds)
        spans = [HOUR] if self.seconds <= 60 else []
        spans += [DAY, WEEK] if self.seconds < DAY else [WEEK, YEAR]
        whole = [span / self.seconds for span in spans if span == YEAR or span % self.seconds < 1e-6]
        return tuple(int(steps + 0.3) for steps in whole if steps >= 1.9)


@lru_cache(maxsize=256)
def parse_freq(freq: str) -> Step:
    """An alias gives the size of the step. Where months and weeks begin is left to the stamps."""
    spelt = re.sub(r"(?<![-A-Za-z])[A-Za-z]+", lambda word: _OLD_SPELLINGS.get(word[0], word[0]), freq.strip())
    try:
        offset = to_offset(spelt)
        if months := re.fullmatch(r"([MQY])[SE](-\w+)?", offset.name):
            step = Step(months=offset.n * _MONTHS_IN[months[1]])
        elif isinstance(offset, offsets.Week):
            step = Step(micros=offset.n * WEEK * 10**6)
        elif isinstance(offset, offsets.Tick | offsets.Day):
            step = Step(micros=offset.nanos // 1000)
        else:
            step = Step(weekdays=(0, 1, 2, 3, 4)) if offset.freqstr == "B" else Step(alias=offset.freqstr)
        if offset.n > 0 and step != Step() and step.seconds <= 100 * YEAR:
            return step
    except (ValueError, OverflowError, TypeError, NotImplementedError):
        pass
    raise InvalidInput(
        f"freq {freq!r} is not a pandas frequency between a microsecond and a century. "
        "Use one such as 10s, 30min, h, D, B, W-FRI, MS or QS."
    )


def anchored(step: Step, stamps: Stamps) -> Iterator[Step]:
    """The forms of a stated step that these stamps could follow."""
    if not step.months or step.day:
        yield step
        return
    dates = stamps.astype("M8[D]")
    days = (dates - stamps.astype("M8[M]")).astype(int) + 1
    at_month_end = ((dates + 1).astype("M8[M]") != stamps.astype("M8[M]")).all()
    yield Step(months=step.months, day=31 if at_month_end else int(days.max()))
    yield from (Step(alias=f"{step.months}{alias}") for alias in ("BME", "BMS"))


def candidates(stamps: Stamps, sparse: bool) -> Iterator[Step]:
    """The steps that two or more sorted, distinct stamps could follow, the likeliest first."""
    gaps = np.diff(stamps).astype(np.int64)
    smallest, day = int(gaps.min()), DAY * 10**6
    if smallest >= 26 * day and (months := int(np.diff(stamps.astype("M8[M]")).astype(int).min())):
        yield from anchored(Step(months=months), stamps)
    if smallest == day and gaps.max() > day:
        dates = stamps.astype("M8[D]").astype(np.int64)
        present = tuple(np.unique((dates + 3) % 7).tolist())  # 1970 began on a Thursday
        weeks = (dates[-1] - dates[0] + 1) / 7
        # Days that never occur are days off, unless the stamps are too few or too sparse to tell.
        if len(present) < 7 and weeks > 1.5 and len(dates) >= 0.7 * weeks * len(present):
            yield Step(weekdays=present)
        elif max(present) < 5 and np.isin(gaps, (day, 3 * day)).all():
            yield Step(weekdays=(0, 1, 2, 3, 4))
    if sparse and gaps.max() > smallest:
        common = int(np.gcd.reduce(gaps))
        yield Step(micros=day if common % day == 0 and common % (7 * day) else common)
    yield Step(micros=smallest)
    if 13 * day <= smallest <= 17 * day:
        yield from (Step(alias=alias) for alias in ("SMS", "SMS-16", "SME"))


@lru_cache(maxsize=64)
def _average_seconds(alias: str) -> float:
    sample = pd.date_range("2001-01-01", periods=41, freq=alias)
    return (sample[-1] - sample[0]).total_seconds() / 40


@lru_cache(maxsize=8)
def _offset_grid(alias: str, first: np.datetime64, count: int) -> Stamps:
    return pd.date_range(pd.Timestamp(first), periods=count, freq=alias, unit="us").to_numpy()
