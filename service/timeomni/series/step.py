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

from timeomni.arrays import ONE_DAY, ONE_MONTH
from timeomni.errors import InvalidInput
from timeomni.series.offsets import average_seconds, offset_grid

Stamps = NDArray[np.datetime64]  # in microseconds

HOUR, DAY, WEEK, YEAR = 3600, 86_400, 604_800, 31_557_600  # seconds
LONGEST_CYCLE = 100_000  # steps; folding a series takes room for a whole cycle
WORKING_WEEK = (0, 1, 2, 3, 4)
_OLD_SPELLINGS = {
    **{"H": "h", "T": "min", "S": "s", "L": "ms", "U": "us", "d": "D", "w": "W"},
    **{"b": "B", "C": "B", "BH": "bh", "CBH": "bh"},
    **{"M": "ME", "Q": "QE", "Y": "YE", "A": "YE", "AS": "YS", "SM": "SME"},
    **{"BM": "BME", "BQ": "BQE", "BY": "BYE", "BA": "BYE", "BAS": "BYS", "CBM": "BME"},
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
            return average_seconds(self.alias)
        return self.micros / 1e6 or self.months * YEAR / 12 or WEEK / len(self.weekdays)

    def stamps(self, first: np.datetime64, start: int, stop: int) -> Stamps:
        """Positions `start` to `stop` of the grid that begins at `first`."""
        positions, date = np.arange(start, stop), first.astype("M8[D]")
        if self.micros:
            return first + positions * np.timedelta64(self.micros, "us")
        if self.months:
            months = first.astype("M8[M]") + positions * self.months * ONE_MONTH
            ends = (months + ONE_MONTH).astype("M8[D]") - ONE_DAY
            dates = np.minimum(months.astype("M8[D]") + (self.day - 1) * ONE_DAY, ends)
        elif self.weekdays:
            dates = np.busday_offset(date, positions, "forward", [day in self.weekdays for day in range(7)])
        else:
            return offset_grid(self.alias, first, start, stop)
        stamps: Stamps = dates + (first - date)
        return stamps

    @property
    def candidate_periods(self) -> tuple[int, ...]:
        """The cycles that data at this step often has, in steps."""
        if self.weekdays:
            return len(self.weekdays), round(YEAR / self.seconds)
        spans = [HOUR] if self.seconds <= 60 else []
        spans += [DAY, WEEK] if self.seconds < DAY else [WEEK, YEAR]
        whole = [span / self.seconds for span in spans if span == YEAR or span % self.seconds < 1e-6]
        return tuple(int(steps + 0.3) for steps in whole if 1.9 <= steps <= LONGEST_CYCLE)


@lru_cache(maxsize=256)
def parse_freq(freq: str) -> Step:
    """An alias gives the size of the step. Where months and weeks begin is left to the stamps."""
    spelt = re.sub(r"(?<![-A-Za-z])[A-Za-z]+", lambda word: _OLD_SPELLINGS.get(word[0], word[0]), freq.strip())
    try:
        offset = to_offset(spelt)
        if months := re.fullmatch(r"([MQY])[SE](-\w+)?", offset.rule_code):
            step = Step(months=offset.n * _MONTHS_IN[months[1]])
        elif isinstance(offset, offsets.Week):
            step = Step(micros=offset.n * WEEK * 10**6)
        elif isinstance(offset, offsets.Tick | offsets.Day):
            step = Step(micros=0 if offset.nanos % 1000 else offset.nanos // 1000)
        else:
            step = Step(weekdays=WORKING_WEEK) if offset.freqstr == "B" else Step(alias=offset.freqstr)
        if offset.n > 0 and step != Step() and step.seconds <= 100 * YEAR:
            return step
    except ValueError, OverflowError, TypeError, NotImplementedError:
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
    at_month_end = ((dates + ONE_DAY).astype("M8[M]") != stamps.astype("M8[M]")).all()
    yield Step(months=step.months, day=31 if at_month_end else int(days.max()))
    yield from _followed(stamps, f"{step.months}BME", f"{step.months}BMS")


def candidates(stamps: Stamps, sparse: bool) -> Iterator[Step]:
    """The steps that two or more sorted, distinct stamps could follow, the likeliest first."""
    gaps = np.diff(stamps).astype(np.int64)
    smallest, common, day = int(gaps.min()), int(np.gcd.reduce(gaps)), DAY * 10**6
    if smallest >= 26 * day and (months := np.diff(stamps.astype("M8[M]")).astype(int)).all():
        yield from anchored(Step(months=int(np.gcd.reduce(months))), stamps)
    if common == day and gaps.max() > day and (weekdays := _working_days(stamps)):
        yield Step(weekdays=weekdays)
    if 13 * day <= smallest <= 17 * day and common == day:
        yield from _followed(stamps, "SMS", "SMS-16", "SME")
    if sparse and gaps.max() > smallest:
        yield Step(micros=day if common % day == 0 and common % (7 * day) else common)
    yield Step(micros=smallest)


def _followed(stamps: Stamps, *aliases: str) -> Iterator[Step]:
    """Those of the aliases that the first few stamps follow."""
    for alias in aliases:
        if all(to_offset(alias).is_on_offset(pd.Timestamp(stamp)) for stamp in stamps[:8]):
            yield Step(alias=alias)


def _working_days(stamps: Stamps) -> tuple[int, ...]:
    """Empty unless there are days off: weekdays that never occur, though they came round twice. A weekend need not."""
    dates = stamps.astype("M8[D]").astype(np.int64) + 3  # 1970 began on a Thursday
    seen = np.bincount(dates % 7, minlength=7)
    came_round = (dates[-1] - np.arange(7)) // 7 - (dates[0] - 1 - np.arange(7)) // 7
    off = (seen == 0) & (came_round >= 2)
    if not seen[5:].any() and came_round[5:].all():
        off[5:] = True
    is_dense = len(dates) >= 0.7 * came_round[~off].sum()  # else a weekday may be absent by chance
    return tuple(np.flatnonzero(~off).tolist()) if off.any() and is_dense else ()
