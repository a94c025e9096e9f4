"""The parts that a time can be spread over, and the time that they make together.

A part is a column of cells, such as `week`, or the row of column names, such as `Jan` to `Dec`.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Literal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from timeomni.arrays import ONE_DAY, ONE_MONTH, ONE_YEAR, Floats, Ints, Mask
from timeomni.tables.cells import key, plain
from timeomni.tables.spelling import MONTHS, in_english, unaccented
from timeomni.tables.table import Stamps
from timeomni.tables.times import clock_seconds

# A `time` is a whole date, stamp or step number. A `slot` counts the day's hours, half hours or quarter hours.
Unit = Literal[
    "time", "year", "quarter", "month", "week", "dayofyear", "day", "clock", "hhmm", "hour", "slot", "minute", "second"
]
DAY_S = 86_400

_NAMES: dict[Unit, str] = {
    "year": "year|yr|yyyy|yy|jahr|annee|ano|anno|jaar|rok|ar",
    "quarter": "quarter|qtr|quartal|trimestre|kwartaal",
    "month": "month|mon|mo|mm|monat|mois|mes|mese|maand|manad",
    "week": "week|wk|woche|kw|kalenderwoche|semaine|semana|settimana|vecka",
    "dayofyear": "doy|dayofyear|yday|julianday",
    "day": "day|dy|dd|dayofmonth|tag|jour|dia|giorno|dag",
    "hhmm": "time|hhmm|hrmn|uhrzeit",
    "hour": "hour|hr|hh|he|hourending|hourbeginning|stunde|heure|hora|ora|uur",
    "slot": "period|periodo|interval|slot|sp|halfhour|quarterhour",
    "minute": "minute|min|mi|mn|mm2|minuto",
    "second": "second|sec|ss",
}
_QUALIFIER = r"(?:iso|mmwr|epi|calendar|fiscal|report|reporting|delivery|settlement|trading|opr|order|start|\w*date)?"
_NAMED = {
    unit: re.compile(rf"{_QUALIFIER}(?:{names})(?:no|nr|num|number|name|of\w+)?") for unit, names in _NAMES.items()
}
_LETTERS: dict[str, Unit] = {"q": "quarter", "t": "quarter", "m": "month", "w": "week", "d": "day", "h": "hour"}
# A word, a number, and the mark of an hour that comes twice: "H3B", "HE 02*", "Q1", "1. Quartal", "d_17".
_LABEL = re.compile(r"([a-z_ ]*?)[-_. ]*(\d{1,5})(?:\.0)?\.? ?([a-z]{3,}|[hq])?( ?[abx*]| \(\d\)|\.1)?")
_RANGES: dict[Unit, tuple[int, int]] = {
    "year": (0, 9998),
    "quarter": (1, 4),
    "month": (1, 12),
    "week": (1, 53),
    "dayofyear": (1, 366),
    "day": (1, 31),
    "hhmm": (0, 2400),
    "hour": (0, 25),
    "slot": (0, 300),
    "minute": (0, 59),
    "second": (0, 59),
}
_SECONDS_IN: dict[Unit, int] = {"hour": 3600, "minute": 60, "second": 1}


def unit_named(name: str) -> Unit | None:
    """What a column of this name would hold."""
    name = unaccented(key(name))
    return None if "dayofweek" in name else next((u for u, names in _NAMED.items() if names.fullmatch(name)), None)


def label(text: str) -> tuple[Unit | None, float]:
    """The unit that a cell or a column's name shows, if any, and its number or NaN. A clock's is in seconds."""
    text = unaccented(plain(text[:60]))
    if (seconds := clock_seconds(text)) is not None:
        return "clock", seconds
    if (month := in_english(text).rstrip(".")) in MONTHS:
        return "month", MONTHS.index(month) + 1
    if not (parts := _LABEL.fullmatch(text)):
        return None, np.nan
    word = key(parts[1] or parts[3] or "")
    unit = _LETTERS.get(word) or unit_named(word)
    return (unit, int(parts[2])) if unit or not word else (None, np.nan)


def slot_seconds(highest: float) -> int | None:
    """The length of slots that count up to this, on a day that may be an hour short or long."""
    return next((step for step in (3600, 1800, 900, 300) if abs(highest * step - DAY_S) <= 3600), None)


def read_part(unit: Unit, texts: Sequence[str]) -> tuple[Unit, Floats]:
    """Each text's number, or NaN. Any time of day comes back in seconds, as a `clock` or a `slot`."""
    labels = [label(text) for text in texts]
    if unit == "clock":
        return unit, np.array([seconds if shown == unit else np.nan for shown, seconds in labels])
    numbers, (low, high) = np.array([number for _, number in labels], float), _RANGES[unit]
    numbers[(numbers < low) | (numbers > high)] = np.nan
    if np.isnan(numbers).all():
        return unit, numbers
    if unit == "year":
        return unit, numbers + np.select([numbers < 69, numbers < 100, numbers < 1000], [2000, 1900, np.nan], 0)
    if unit == "hhmm":
        return "clock", np.where(numbers % 100 < 60, numbers // 100 * 3600 + numbers % 100 * 60, np.nan)
    # Power markets count from 1 for the hour that begins at midnight. A 25th hour or a 3B shows such a count.
    from_zero = numbers - min(np.nanmin(numbers), 1)
    if unit == "slot" or (unit == "hour" and np.nanmax(from_zero) == 24):
        return "slot", from_zero * (slot_seconds(np.nanmax(from_zero) + 1) or np.nan)
    if unit == "hour" and any((parts := _LABEL.fullmatch(plain(text))) and parts[4] for text in texts):
        numbers = from_zero
    return ("clock", numbers * _SECONDS_IN[unit]) if unit in _SECONDS_IN else (unit, numbers)


def compose(parts: dict[Unit, np.ndarray], filled: Mask, timezone: str | None) -> Stamps:
    """The wall time of each cell, or NaT where there is none, as on 30 February.

    The parts broadcast to the shape of `filled`, which says where there is a value. A `time` is dates.
    """
    each = {unit: np.broadcast_to(part, filled.shape).ravel() for unit, part in parts.items()}
    days = _days(each, filled.ravel()).astype("M8[us]")
    wall = days + _duration(each.get("clock", np.zeros(1)))
    if "slot" in each:
        wall = _counted(days, _duration(each["slot"]), filled.ravel(), timezone)
    return wall.reshape(filled.shape)


def zone_of(timezone: str | None) -> ZoneInfo:
    with suppress(KeyError, ValueError, OSError):  # an unknown zone is refused with the other options
        return ZoneInfo(timezone or "UTC")
    return ZoneInfo("UTC")


def _duration(seconds: Floats) -> np.ndarray:
    return np.round(seconds * 1e6).astype("m8[us]")


def _days(parts: dict[Unit, np.ndarray], filled: Mask) -> Stamps:
    whole = {unit: part.astype(int) for unit, part in parts.items() if unit != "time"}
    start = parts["time"] if "time" in parts else (whole["year"] - 1970).astype("M8[Y]")
    if "week" in whole:
        # ISO weeks start on Monday, and epidemiologists' on Sunday. They differ in which years have a week 53.
        readings = [_week_starts(start, whole["week"], weekday) for weekday in ("Mon", "Sun")]
        weeks = min(readings, key=lambda starts: np.count_nonzero(np.isnat(starts) & filled))
        return weeks + (whole.get("day", 1) - 1) * ONE_DAY
    if "month" in whole or "quarter" in whole:
        start = (
            start.astype("M8[M]") + (whole["month"] - 1 if "month" in whole else 3 * (whole["quarter"] - 1)) * ONE_MONTH
        )
    if (day := whole.get("day", whole.get("dayofyear"))) is None:
        return start
    within = "M8[M]" if "day" in whole else "M8[Y]"
    days = start.astype("M8[D]") + (day - 1) * ONE_DAY
    return np.where(days.astype(within) == start.astype(within), days, np.datetime64("NaT", "D"))


def _week_starts(years: Stamps, weeks: Ints, weekday: str) -> Stamps:
    """Week 1 is the one that holds 4 January."""
    first, next_first = (
        np.busday_offset(year.astype("M8[D]") + 3 * ONE_DAY, 0, roll="backward", weekmask=weekday)
        for year in (years, years + ONE_YEAR)
    )
    starts = first + 7 * (weeks - 1) * ONE_DAY
    return np.where(starts < next_first, starts, np.datetime64("NaT", "D"))


def _counted(days: Stamps, elapsed: np.ndarray, filled: Mask, timezone: str | None) -> Stamps:
    """Slots count the time that has passed since midnight, so a day of 25 hours has more of them."""
    zone = zone_of(timezone)
    midnights = pd.DatetimeIndex(days).tz_localize(zone, np.ones(len(days), bool), nonexistent="shift_forward")
    wall = (midnights + elapsed).tz_localize(None).to_numpy("M8[us]")
    # Where a day of 23 hours has a value in its 24th, the table leaves the skipped hour empty instead.
    by_the_clock = np.isin(days, days[filled & (wall >= days + ONE_DAY) & (elapsed < ONE_DAY)])
    wall = np.where(by_the_clock, days + elapsed, wall)
    return np.where(wall < days + ONE_DAY, wall, np.datetime64("NaT", "us"))
