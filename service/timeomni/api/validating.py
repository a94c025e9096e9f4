"""From JSON to the schema's objects, which take many times the room of their text."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from itertools import islice

import msgspec
import numpy as np
from msgspec import Raw
from pydantic import BaseModel, ValidationError

from timeomni.api.bodies import Body, unload
from timeomni.errors import InvalidInput
from timeomni.schema.faults import MOST_FAULTS, explain
from timeomni.schema.series import SeriesIn
from timeomni.settings import MIB
from timeomni.tables.marks import count_bare_colons

_FIELD = re.compile(rb'\w"\s*:')


def validated[Parsed: BaseModel](kind: type[Parsed], text: bytes, within: tuple[str | int, ...] = ()) -> Parsed:
    """`within` is the text's place in the body."""
    try:
        return kind.model_validate_json(text.removeprefix(BOM_UTF8))
    except ValidationError as error:
        refusal = explain(error, within)
    raise refusal  # outside the handler, or it would keep the whole parsed body alive as its context


class SeriesInTurn:
    """Stands in for a request's list of series. Each is parsed when it is reached, so one at a time takes room."""

    def __init__(self, series: Raw, body: Body) -> None:
        self._texts, self._body = msgspec.json.decode(series, type=list[Raw]), body

    def __len__(self) -> int:
        return len(self._texts)

    def __iter__(self) -> Iterator[SeriesIn]:
        for place, text in enumerate(self._texts):
            # The parser takes over 500 bytes for each field, before it finds that no series can have so many.
            if count_bare_colons(text) > MOST_FAULTS and next(
                islice(_FIELD.finditer(memoryview(text)), MOST_FAULTS, None), None
            ):
                raise InvalidInput(f"series[{place}]: it has over {MOST_FAULTS:,} fields or covariates. Send fewer.")
            if len(text) > MIB:  # a long series needs the room, and has the time
                unload(self._body)
            series = validated(SeriesIn, bytes(text), ("series", place))
            series.values = np.array(series.values, float)  # type: ignore[assignment]  # in a quarter of the room
            yield series
