"""Timestamps as they were sent, read on each clock that they might be regular in."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from timeomni.arrays import Floats
from timeomni.errors import InvalidInput
from timeomni.series.axis import MICROS_IN, Form, offset_text
from timeomni.series.step import HOUR, Stamps

Stamp = str | float
EARLIEST, LATEST = np.datetime64("1000-01-01", "us"), np.datetime64("9999-01-01", "us")
_TEXTS_AT_ONCE = 50_000  # their parts take several times their room
_ISO = re.compile(r"^ *(\d{4}[\d/-]*)([T ][\d:.]+)? ?(Z|[+-](?:[01]\d|2[0-3])(?::?[0-5]\d)?)? *$", re.MULTILINE)


@dataclass(frozen=True)
class Reading:
    wall: Stamps  # as a clock on the user's wall showed them
    utc: Stamps | None  # None where there is no zone, or a stamp fell in an hour that the zone skipped
    zone: str | None
    form: Form
    offset_changes: bool = False  # with no named zone to explain it
    is_naive: bool = False  # sent without offsets

    @property
    def instants(self) -> Stamps:
        return self.wall if self.utc is None else self.utc


def read_stamps(stamps: Sequence[Stamp], timezone: str | None, time_unit: str | None) -> Reading:
    """Read ISO 8601 texts, or epoch numbers in `time_unit`."""
    kinds = set(map(type, stamps))
    if str in kinds and len(kinds) > 1:
        raise InvalidInput("its times mix text and numbers. Send one kind, in `timestamps`, `start` and `end` alike.")
    if str in kinds:
        return _read_texts([str(stamp) for stamp in stamps], timezone)
    assert time_unit in ("s", "ms")
    micros = np.round(np.array(stamps, float) * MICROS_IN[time_unit])
    if not ((micros > EARLIEST.astype(int)) & (micros < LATEST.astype(int))).all():
        raise InvalidInput(f"its times lie outside the years 1000 to 9998 when read in {time_unit}. Check `time_unit`.")
    utc = micros.astype(np.int64).astype("M8[us]")
    return Reading(_to_wall(utc, timezone or "UTC"), utc, timezone or "UTC", "s" if time_unit == "s" else "ms")


def _read_texts(texts: list[str], timezone: str | None) -> Reading:
    batches = [_parse(texts[start : start + _TEXTS_AT_ONCE]) for start in range(0, len(texts), _TEXTS_AT_ONCE)]
    walls, offsets, have_times = zip(*batches, strict=True)
    stamps, minutes = np.concatenate(walls), np.concatenate(offsets)
    form: Form = "iso" if any(have_times) else "date"
    if (naive := np.isnan(minutes)).all():
        return Reading(stamps, _localise(stamps, timezone) if timezone else None, timezone, form, is_naive=True)
    if naive.any():
        raise InvalidInput(
            f"{texts[naive.argmax()]!r} has no UTC offset, and other stamps have one. Give all or none an offset."
        )
    utc = stamps - minutes.astype(int).astype("m8[m]")
    if timezone:
        return Reading(_to_wall(utc, timezone), utc, timezone, "iso")
    return Reading(stamps, utc, offset_text(int(minutes[utc.argmax()])), form, bool(np.ptp(minutes)))


def _parse(texts: list[str]) -> tuple[Stamps, Floats, bool]:
    """Wall times, UTC offsets in minutes (NaN for none), and whether any has a time of day."""
    joined = "\n".join(texts)
    parts = _ISO.findall(joined)
    wall = pd.to_datetime([date + time for date, time, _ in parts], format="ISO8601", errors="coerce", cache=False)
    stamps = wall.as_unit("us").to_numpy()
    in_range = (stamps >= EARLIEST) & (stamps < LATEST)
    if not len(parts) == len(texts) == joined.count("\n") + 1 or not in_range.all():
        unread = (text for text in texts if "\n" in text or not _ISO.fullmatch(text))
        bad = next(unread, None)
        raise InvalidInput(
            f"{(texts[in_range.argmin()] if bad is None else bad)[:60]!r} is not an ISO 8601 time in the years 1000 to "
            "9998. Write it as 2026-03-01, 2026-03-01T14:30:00 or 2026-03-01T14:30:00+01:00, or send plain numbers."
        )
    suffixes = [suffix for _, _, suffix in parts]
    minutes_of = {suffix: _minutes(suffix) if suffix else np.nan for suffix in set(suffixes)}
    return stamps, np.array([minutes_of[suffix] for suffix in suffixes], float), any(time for _, time, _ in parts)


def _minutes(suffix: str) -> int:
    digits = suffix[1:].replace(":", "").ljust(4, "0")
    return (int(digits[:2]) * 60 + int(digits[2:])) * (-1 if suffix[0] == "-" else 1)


def _to_wall(utc: Stamps, zone: str) -> Stamps:
    return pd.DatetimeIndex(utc).tz_localize("UTC").tz_convert(zone).tz_localize(None).to_numpy()


def _localise(wall: Stamps, zone: str) -> Stamps | None:
    """When the clocks go back, an hour comes twice, and only the order of the stamps tells which one is meant."""
    order = slice(None, None, 1 if wall[0] <= wall[-1] else -1)
    index, ticks = pd.DatetimeIndex(wall), wall[order].astype(np.int64)
    is_first_pass = ~index[order].duplicated()
    behind = np.maximum.accumulate(ticks) - ticks
    if behind.max() < HOUR * 10**6:  # in order but for that hour, so a stamp that steps back is in its second pass
        is_first_pass &= behind == 0
    zoned = index.tz_localize(zone, ambiguous=is_first_pass[order], nonexistent="NaT")
    return None if zoned.hasnans else zoned.tz_convert(None).to_numpy()
