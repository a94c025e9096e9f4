"""A regular time axis: what each position is called in the reply, and in the rationale's words."""

import math
from functools import lru_cache
from typing import Literal

import numpy as np
import pandas as pd
from msgspec import Struct

from timeomni.series.step import DAY, HOUR, WEEK, YEAR, Stamps, Step

Form = Literal["iso", "date", "s", "ms"]
MICROS_IN = {"s": 10**6, "ms": 10**3}
_UNITS = (
    ("year", YEAR),
    ("month", YEAR / 12),
    ("week", WEEK),
    ("day", DAY),
    ("hour", HOUR),
    ("minute", 60),
    ("second", 1),
)


class NumberAxis(Struct, frozen=True, tag=True):
    first: float
    step: float

    def labels(self, start: int, stop: int) -> list[str] | list[float]:
        numbers = self.first + np.arange(start, stop) * self.step
        reach = float(np.abs(numbers).max(initial=abs(self.first) + self.step))
        if self.first.is_integer() and self.step.is_integer() and reach < 2**62:
            whole: list[float] = [int(self.first) + position * int(self.step) for position in range(start, stop)]
            return whole
        places = 14 - math.floor(math.log10(reach))  # drops the float error, so that -0.3 + 3 * 0.1 is 0
        return [round(number, places) for number in numbers.tolist()]

    def when(self, position: int) -> str:
        return f"time {self.labels(position, position + 1)[0]}"


class TimeAxis(Struct, frozen=True, tag=True):
    first: int  # microseconds since 1970, on the clock that the steps are regular in
    step: Step
    zone: str | None = None  # an IANA name or a fixed offset
    on_wall_clock: bool = False  # else the steps are regular in UTC; they differ when the clocks change
    form: Form = "iso"  # as the stamps were sent

    def stamps(self, start: int, stop: int) -> Stamps:
        return self.step.stamps(np.datetime64(self.first, "us"), start, stop)

    def on_clock(self, wall: bool, start: int, stop: int) -> Stamps:
        """The stamps as the wall clock shows them, or in UTC."""
        if wall == self.on_wall_clock:
            return self.stamps(start, stop)
        return _wall_and_utc(self, start, stop)[not wall]

    def labels(self, start: int, stop: int) -> list[str] | list[float]:
        return _labels(self, start, stop) if stop - start <= 10_000 else _labels.__wrapped__(self, start, stop)

    def local(self, position: int) -> pd.Timestamp:
        return pd.Timestamp(_wall_and_utc(self, position, position + 1)[0][0])

    def when(self, position: int) -> str:
        seconds = self.step.seconds
        is_monthly = seconds > 27 * DAY and not self.step.micros
        pattern = "%B %Y" if is_monthly else "%Y-%m-%d" if seconds >= DAY else "%Y-%m-%d %H:%M"
        return self.local(position).strftime(pattern + ":%S" * (seconds < 60))


Axis = NumberAxis | TimeAxis


def span_of(steps: int, axis: Axis | None) -> str:
    """A number of steps in the user's terms: "24 hours", "7 days", "5 working days"."""
    count, unit = float(steps), "step"
    if isinstance(axis, TimeAxis):
        seconds = axis.step.seconds
        if axis.step.weekdays:
            unit = "working day"
        elif not axis.step.alias:
            # The largest unit that fits a whole number of times, and more than once unless it is the step's own.
            for name, size in _UNITS:
                exact = steps * seconds / size
                if abs(exact - round(exact)) < 1e-9 and (exact > 2.5 or (size <= seconds and exact >= 1)):
                    count, unit = round(exact), name
                    break
    return f"{count:,.0f} {unit}{'s' * (count != 1)}"


def offset_text(minutes: int) -> str:
    return f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}"


def _wall_and_utc(axis: TimeAxis, start: int, stop: int) -> tuple[Stamps, Stamps]:
    stamps = axis.stamps(start, stop)
    if axis.zone is None:
        return stamps, stamps
    index = pd.DatetimeIndex(stamps)
    if axis.on_wall_clock:
        zoned = index.tz_localize(axis.zone, ambiguous=np.ones(len(index), bool), nonexistent="shift_forward")
    else:
        zoned = index.tz_localize("UTC").tz_convert(axis.zone)
    return zoned.tz_localize(None).to_numpy(), zoned.tz_convert(None).to_numpy()


@lru_cache(maxsize=64)  # the series of a panel mostly share their stamps
def _labels(axis: TimeAxis, start: int, stop: int) -> list[str] | list[float]:
    wall, utc = _wall_and_utc(axis, start, stop)
    if axis.form in MICROS_IN:
        micros, unit = utc.astype(np.int64), MICROS_IN[axis.form]
        numbers: list[float] = (micros / unit if (micros % unit).any() else micros // unit).tolist()
        return numbers
    if axis.form == "date":
        return list(np.datetime_as_string(wall, "D").tolist())
    wall = wall - (wall - utc) % np.timedelta64(1, "m")  # old local times had seconds in their offsets; ISO has none
    texts: list[str] = np.datetime_as_string(
        wall, "us" if axis.first % 10**6 or axis.step.micros % 10**6 else "s"
    ).tolist()
    if axis.zone is None:
        return texts
    minutes = ((wall - utc) // np.timedelta64(1, "m")).tolist()
    suffixes = {offset: offset_text(offset) for offset in set(minutes)}
    return [text + suffixes[offset] for text, offset in zip(texts, minutes, strict=True)]
