"""Refusing a large JSON body by its outline, in which the lists are still text.

Counting their commas takes a small part of the time and the room of parsing them.
"""

from codecs import BOM_UTF8
from typing import NamedTuple

import msgspec
from msgspec import Raw, Struct

from timeomni.series.stamps import Stamp
from timeomni.settings import Settings
from timeomni.tables.marks import count_marks
from timeomni.tasks.intake import too_many_points, too_many_series

_SAMPLED_BYTES = 160  # at each end of a list of stamps, which hold three of the longest with their indentation
_STAMPS = msgspec.json.Decoder(list[Stamp])


class _Unread(Struct, gc=False):
    """An object that is only counted."""


class _Covariate(Struct, gc=False):
    past: Raw = Raw()


class _Series(Struct, gc=False):
    values: Raw = Raw()
    timestamps: Raw = Raw()
    start: Raw = Raw()
    covariates: dict[str, _Covariate] | None = None


class _PackedSeries(Struct):
    """As TimeGPT's client sends them, end to end."""

    y: Raw = Raw()
    sizes: Raw = Raw()
    X: Raw = Raw()


class Outline(NamedTuple):
    options: bytes  # the request as JSON, with one empty series in place of its own
    lengths: list[int]  # of each series' values
    series: list[_Series]

    @property
    def covariates(self) -> list[int]:
        return [len(one.covariates or ()) for one in self.series]

    def stamp_samples(self) -> dict[int, list[Stamp]]:
        """By the places of the series that have times: the first three stamps and the last, or `start` for each."""
        return {place: sample for place, one in enumerate(self.series) if (sample := _sample(one))}


def checked_outline(body: bytes, settings: Settings) -> Outline | None:
    """Refuses too many series or points. None for TimeGPT's form, and where the parser has a fault to name."""
    series: list[_Series] | _PackedSeries
    try:
        fields = msgspec.json.decode(body.removeprefix(BOM_UTF8), type=dict[str, Raw])
        if count_marks(fields["series"], b"{") > 4 * settings.max_series:  # outlining millions takes a second
            _check(len(msgspec.json.decode(fields["series"], type=list[_Unread])), 0, settings)
        series = msgspec.json.decode(fields["series"], type=list[_Series] | _PackedSeries)
    except msgspec.DecodeError, KeyError, RecursionError, UnicodeDecodeError:
        return None
    if isinstance(series, _PackedSeries):
        _check(_length(series.sizes), _length(series.y) + _length(series.X), settings)
        return None
    _check(len(series), sum(_length(one.timestamps) for one in series), settings)
    lengths = [_length(one.values) for one in series]
    pasts = sum(_length(covariate.past) for one in series for covariate in (one.covariates or {}).values())
    _check(len(series), sum(lengths) + pasts, settings)
    return Outline(msgspec.json.encode({**fields, "series": [{"values": []}]}), lengths, series)


def _sample(series: _Series) -> list[Stamp] | None:
    text = memoryview(series.timestamps)
    if bytes(text[:1]) != b"[":
        text = memoryview(b"[%b]" % bytes(series.start))
    firsts = bytes(text[1:-1][:_SAMPLED_BYTES]).split(b",", 3)
    last = bytes(text[-_SAMPLED_BYTES:]).rpartition(b",")[2]
    if len(text) <= _SAMPLED_BYTES:  # so none is cut short, and a shorter list can repeat its last stamp
        firsts, last = firsts + firsts[-1:] * 3, last.removeprefix(b"[")
    elif len(firsts) < 4 or len(last) == _SAMPLED_BYTES:
        return None
    try:
        return _STAMPS.decode(b"[%b,%b,%b,%b" % (*firsts[:3], last))
    except msgspec.DecodeError, UnicodeDecodeError:
        return None


def _check(series: int, points: int, settings: Settings) -> None:
    if series > settings.max_series:
        raise too_many_series(series, settings)
    if points > settings.max_points:
        raise too_many_points(settings)


def _length(items: Raw) -> int:
    """Of a list, or of a list's lists together. It is 0 for an absent one, and for null."""
    return count_marks(items, b",") + (bytes(memoryview(items)[:1]) == b"[")
