"""The occasions on a time axis: the kinds of day that recur, such as 25 December or the last day of a month."""

from calendar import day_name, month_name
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cache, lru_cache
from typing import Literal, NamedTuple

import numpy as np
from pandas.tseries.offsets import Easter

from timeomni.arrays import ONE_DAY, ONE_MONTH, Floats, Ints
from timeomni.series.axis import TimeAxis
from timeomni.series.holidays import holidays_of
from timeomni.series.step import DAY, WEEK

Kind = Literal["holiday", "date", "month"]
LONGEST_STEP = 31 * DAY  # seconds; a longer one holds every occasion
MOST_DAYS = 40_000  # that an axis may span

# The chance, before any data, that an occasion matters to a series.
LIKELY, PLAUSIBLE, UNLIKELY = 0.4, 0.08, 0.01
_FEASTS = {(1, 1): LIKELY, (12, 24): LIKELY, (12, 25): LIKELY, (12, 26): LIKELY, (12, 31): LIKELY, (5, 1): PLAUSIBLE}
_FEASTS |= dict.fromkeys([(1, 2), (12, 22), (12, 23), (12, 27), (12, 28), (12, 29), (12, 30)], PLAUSIBLE)
_FROM_EASTER = {-48: "Shrove Monday", -47: "Shrove Tuesday", -3: "Maundy Thursday", -2: "Good Friday"}
_FROM_EASTER |= {-1: "Holy Saturday", 0: "Easter Sunday", 1: "Easter Monday", 39: "Ascension Day"}
_FROM_EASTER |= {40: "the day after Ascension Day", 50: "Whit Monday", 60: "Corpus Christi"}
_ORDINALS = ("first", "second", "third", "fourth", "last")
_AROUND = {-2: "two days before", -1: "the day before", 1: "the day after", 2: "two days after"}


class _Family(NamedTuple):
    """Occasions of one kind. Each entry of `days` is a day on which the occasion at that place of `members` falls."""

    kind: Kind
    days: Ints
    members: Ints
    priors: Floats  # (occasions,)
    name: Callable[[int], str]


@dataclass(frozen=True)
class Calendar:
    """A unit is a day where steps are shorter than that, and else a step. An occurrence is an occasion in a unit."""

    unit_of_step: Ints
    dates: np.ndarray  # (units,), the first day of each
    time_of_week: Ints  # (steps,), in seconds from Monday's midnight
    units: Ints  # (occurrences,), sorted by occasion
    occasions: Ints  # (occurrences,)
    priors: Floats  # (occasions,)
    _families: list[tuple[int, _Family]]  # each with the number of its first occasion

    def units_of(self, occasion: int) -> Ints:
        first, stop = np.searchsorted(self.occasions, [occasion, occasion + 1])
        return self.units[first:stop]

    def describe(self, occasion: int) -> tuple[Kind, str]:
        first, family = next(entry for entry in reversed(self._families) if entry[0] <= occasion)
        return family.kind, family.name(occasion - first)


def calendar_of(axis: object, steps: int, holidays: str | None) -> Calendar | None:
    """None without dates, or where the steps are too long for any day to matter."""
    if not isinstance(axis, TimeAxis) or axis.step.seconds > min(LONGEST_STEP, MOST_DAYS * DAY / steps):
        return None
    return (_calendar if steps <= 30_000 else _calendar.__wrapped__)(axis, steps, holidays)


@lru_cache(maxsize=16)  # the series of a panel mostly share their stamps
def _calendar(axis: TimeAxis, steps: int, holidays: str | None) -> Calendar:
    stamps = axis.on_clock(True, 0, steps + 1)
    *_, end = step_dates = stamps.astype("M8[D]")
    dates, unit_of_step = np.unique(step_dates[:-1], return_inverse=True)
    spans_days = axis.step.seconds >= 2 * DAY
    days = np.arange(dates[0], end) if spans_days else dates
    unit_of_day = np.searchsorted(dates, days, "right") - 1

    families = [*(_public_holidays(days, holidays) if holidays else ()), *_dates(days, spans_days), *_months(days)]
    firsts = np.cumsum([0, *(len(family.priors) for family in families)]).tolist()
    keys = [(first + f.members) * len(dates) + unit_of_day[f.days] for first, f in zip(firsts, families, strict=False)]
    occasions, units = np.divmod(np.unique(np.concatenate(keys)), len(dates))
    time_of_week = (stamps[:-1].astype("M8[s]").astype(np.int64) + 3 * DAY) % WEEK  # 1970 began on a Thursday
    priors = np.concatenate([family.priors for family in families])
    return Calendar(
        unit_of_step, dates, time_of_week, units, occasions, priors, list(zip(firsts, families, strict=False))
    )


def _dates(days: np.ndarray, spans_days: bool) -> Iterator[_Family]:
    """What recurs every year, and needs no country: fixed dates, Easter's days, and the nth weekday of a month."""
    month, day, left = _places_in_month(days)
    priors = np.full(12 * 31, UNLIKELY)
    for (feast_month, feast_day), prior in _FEASTS.items():
        priors[(feast_month - 1) * 31 + feast_day - 1] = prior
    every_day = np.arange(len(days))
    yield _Family("date", every_day, month * 31 + day, priors, lambda n: f"{n % 31 + 1} {month_name[n // 31 + 1]}")

    sundays = np.array([_easter(year) for year in range(_year(days[0]), _year(days[-1]) + 1)], "M8[D]")
    names = list(_FROM_EASTER.values())
    yield _on(days, "date", [sundays + offset * ONE_DAY for offset in _FROM_EASTER], names, PLAUSIBLE)
    if spans_days:
        return

    weekday = (days.astype(np.int64) + 3) % 7
    nth, last = np.flatnonzero(day < 28), np.flatnonzero(left < 7)
    chosen, ordinal = np.concatenate([nth, last]), np.concatenate([day[nth] // 7, np.full(len(last), 4)])
    members = (month[chosen] * 7 + weekday[chosen]) * 5 + ordinal

    def name(n: int) -> str:
        return f"the {_ORDINALS[n % 5]} {day_name[n // 5 % 7]} of {month_name[n // 35 + 1]}"

    yield _Family("date", chosen, members, np.full(12 * 7 * 5, UNLIKELY / 2), name)


def _months(days: np.ndarray) -> Iterator[_Family]:
    _, day, left = _places_in_month(days)
    early, late = np.flatnonzero(day < 28), np.flatnonzero(left < 3)
    priors = np.full(28, 3 * UNLIKELY)
    priors[[0, 1, 14, 24]] = PLAUSIBLE  # when wages and bills fall due
    yield _Family("month", early, day[early], priors, lambda n: f"day {n + 1} of the month")
    names = [f"the {place} day of the month" for place in ("last", "second to last", "third to last")]
    yield _Family("month", late, left[late], np.full(3, PLAUSIBLE), names.__getitem__)

    months = np.unique(days.astype("M8[M]"))
    starts, ends = months.astype("M8[D]"), (months + ONE_MONTH).astype("M8[D]") - ONE_DAY
    working = {
        "the first working day of the month": np.busday_offset(starts, 0, "forward"),
        "the last working day of the month": np.busday_offset(ends, 0, "backward"),
        "the last day of the quarter": ends[months.astype(np.int64) % 3 == 2],
    }
    yield _on(days, "month", list(working.values()), list(working), PLAUSIBLE)


def _public_holidays(days: np.ndarray, code: str) -> Iterator[_Family]:
    """Each by its name, and all together, so that one which the history lacks is taken to be like the others."""
    listed = holidays_of(code, _year(days[0]), _year(days[-1]))
    by_name: dict[str, list[np.datetime64]] = {"a public holiday": [day for day, _ in listed]}
    for day, name in listed:
        by_name.setdefault(name, []).append(day)
    feasts = {name: np.array(own, "M8[D]") for name, own in by_name.items()}
    every = feasts["a public holiday"]
    yield _on(days, "holiday", list(feasts.values()), list(feasts), LIKELY)

    around = {
        f"{words} {name}": np.setdiff1d(own + offset * ONE_DAY, every)
        for name, own in feasts.items()
        for offset, words in _AROUND.items()
    }
    weekday = (every.astype(np.int64) + 3) % 7
    bridges = np.concatenate([every[weekday == 1] - ONE_DAY, every[weekday == 3] + ONE_DAY])
    around["a day between a holiday and a weekend"] = np.setdiff1d(bridges, every)
    yield _on(days, "holiday", list(around.values()), list(around), PLAUSIBLE / 2)


def _on(days: np.ndarray, kind: Kind, dates: list[np.ndarray], names: list[str], prior: float) -> _Family:
    """Occasions that are given by their dates. Those that are not among `days` are left out."""
    members, every = np.arange(len(dates)).repeat([len(own) for own in dates]), np.concatenate(dates)
    places = np.searchsorted(days, every).clip(max=len(days) - 1)
    found = days[places] == every
    return _Family(kind, places[found], members[found], np.full(len(names), prior), names.__getitem__)


def _places_in_month(days: np.ndarray) -> tuple[Ints, Ints, Ints]:
    """The month, the days since its first, and the days until its last. All count from 0."""
    months = days.astype("M8[M]")
    since, until = days - months.astype("M8[D]"), (months + ONE_MONTH).astype("M8[D]") - days - ONE_DAY
    return months.astype(np.int64) % 12, since.astype(np.int64), until.astype(np.int64)


@cache
def _easter(year: int) -> np.datetime64:
    return np.datetime64(datetime(year, 1, 1) + Easter(), "D")


def _year(day: np.datetime64) -> int:
    return int(day.astype("M8[Y]").astype(np.int64)) + 1970
