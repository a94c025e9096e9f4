"""The outline of a large JSON body, in which the lists are still text.

Counting their commas takes a small part of the time and the room of parsing them.
"""

from codecs import BOM_UTF8
from typing import NamedTuple

import msgspec
from msgspec import Raw, Struct

from timeomni.api.bodies import Body
from timeomni.schema.faults import MOST_FAULTS, too_many_faults
from timeomni.series.stamps import Stamp
from timeomni.settings import Settings
from timeomni.tables.marks import count_marks
from timeomni.tables.sizes import Sizes, sample_size
from timeomni.tasks.intake import too_many_points, too_many_series

_STAMP_BYTES = 56  # that a long stamp takes in a list, with its indentation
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
    options: bytes  # the request as JSON, with one short series in place of its own
    sizes: Sizes
    series: Raw | None  # the text of their list, where it can be parsed in place of the body


def checked_outline(body: Body, settings: Settings) -> Outline | None:
    """Refuses too many series or points. None where the parser has a fault to name."""
    series: list[_Series] | _PackedSeries
    try:
        fields, is_exact = _fields(memoryview(body)[len(BOM_UTF8) if body[:3] == BOM_UTF8 else 0 :])
        if len(fields) > MOST_FAULTS:  # the parser takes over 500 bytes to fault each
            raise too_many_faults(len(fields))
        if count_marks(fields["series"], b"{") > 4 * settings.max_series:  # outlining millions takes a second
            _check(len(msgspec.json.decode(fields["series"], type=list[_Unread])), 0, settings)
        series = msgspec.json.decode(fields["series"], type=list[_Series] | _PackedSeries)
    except msgspec.DecodeError, KeyError, RecursionError, UnicodeDecodeError:
        return None
    if isinstance(series, _PackedSeries):
        sizes, stand_in = _packed_sizes(series, settings), Raw(b'{"y":[0],"sizes":[1]}')
    else:
        sizes, stand_in = _sizes(series, settings), Raw(b'[{"values":[]}]')
    options = msgspec.json.encode(fields | {"series": stand_in})
    return Outline(options, sizes, fields["series"] if is_exact and series else None) if sizes else None


def _fields(body: memoryview) -> tuple[dict[str, Raw], bool]:
    """And whether they are as sent. Python writes a missing value as NaN, which is no JSON but which pydantic takes."""
    try:
        return msgspec.json.decode(body, type=dict[str, Raw]), True
    except msgspec.DecodeError:
        return msgspec.json.decode(bytes(body).replace(b"NaN", b"0.0"), type=dict[str, Raw]), False


def _sizes(series: list[_Series], settings: Settings) -> Sizes:
    _check(len(series), sum(_length(one.timestamps) for one in series), settings)
    lengths = [_length(one.values) for one in series]
    pasts = sum(_length(covariate.past) for one in series for covariate in (one.covariates or {}).values())
    _check(len(series), sum(lengths) + pasts, settings)
    size = sample_size(len(series))
    samples = {place: sample for place, one in enumerate(series) if (sample := _sample(one, size))}
    return Sizes(lengths, [len(one.covariates or ()) for one in series], samples)


def _packed_sizes(series: _PackedSeries, settings: Settings) -> Sizes | None:
    values, pasts = _length(series.y), _length(series.X)
    _check(_length(series.sizes), values + pasts, settings)
    try:
        lengths = msgspec.json.decode(series.sizes, type=list[int])
    except msgspec.DecodeError:
        return None
    return Sizes(lengths, pasts // values) if sum(lengths) == values and min(lengths, default=0) > 0 else None


def _sample(series: _Series, size: int) -> list[Stamp] | None:
    """Its first stamps and its last. A short list repeats its last, and `start` is a list of one."""
    text = memoryview(series.timestamps)
    items = text[1:-1] if bytes(text[:1]) == b"[" else memoryview(series.start)
    head = bytes(items[: size * _STAMP_BYTES])
    firsts = head.split(b",", size - 1)[:-1]  # without the piece that may be cut short
    last = bytes(items[-2 * _STAMP_BYTES :]).rpartition(b",")[2]
    if not last or len(last) == 2 * _STAMP_BYTES:
        return None
    try:
        return _STAMPS.decode(b"[%b]" % b",".join(firsts + [last] * (size - len(firsts))))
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
