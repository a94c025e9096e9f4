"""Options as names and texts, which is how a query and the command line state them beside a table."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from types import NoneType, UnionType
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo

from timeomni.errors import InvalidInput
from timeomni.schema.common import Body
from timeomni.schema.estimates import Guidance
from timeomni.schema.faults import explain
from timeomni.schema.series import SeriesOptions, SeriesRequest
from timeomni.schema.tables import TableOptions

Texts = Mapping[str, Sequence[str]]  # each option's name, and what it was set to each time that it was given


class Shape(NamedTuple):
    """A field's type, without its constraints and its None."""

    is_list: bool
    kinds: tuple[Any, ...]  # of the value, or of each item

    @classmethod
    def of(cls, field: FieldInfo) -> Shape:
        kinds = _alternatives(field.annotation)
        is_list = get_origin(kinds[0]) is list
        return cls(is_list, _alternatives(get_args(kinds[0])[0]) if is_list else kinds)

    @property
    def is_numbers(self) -> bool:
        """Then one text holds them all, with commas between."""
        return self.is_list and self.kinds == (float,)

    @property
    def body(self) -> type[Body] | None:
        """The class of a value that has fields of its own. It is written as JSON, or in the class's shorthand."""
        kind = self.kinds[0]
        return kind if isinstance(kind, type) and issubclass(kind, Body) else None


def parameters(kind: type[SeriesRequest]) -> dict[str, FieldInfo]:
    """Every option that goes with a table. Those of `guidance` and of a series stand beside the rest."""
    own = {name: field for name, field in kind.model_fields.items() if name not in ("series", "guidance")}
    guidance = Guidance.model_fields if "guidance" in kind.model_fields else {}
    return SeriesOptions.model_fields | own | guidance | TableOptions.model_fields


def read_options(kind: type[SeriesRequest], texts: Texts) -> tuple[SeriesRequest, TableOptions]:
    """The request has one empty series, so that all options are checked before a table is read."""
    fields = parameters(kind)
    refuse_unknown(texts, fields, "/docs lists the known ones")
    stated = values_of(fields, texts)

    def take(names: Iterable[str]) -> dict[str, Any]:
        return {name: stated.pop(name) for name in names if name in stated}

    table_options = validated(TableOptions, take(TableOptions.model_fields))
    if guidance := take(Guidance.model_fields):
        stated["guidance"] = guidance
    series = {"values": [], **take(SeriesOptions.model_fields)}
    return validated(kind, stated | {"series": [series]}), table_options


def refuse_unknown(given: Iterable[str], known: Iterable[str], advice: str) -> None:
    if unknown := sorted(set(given) - set(known)):
        raise InvalidInput(f"{unknown[0][:60]}: unknown query parameter; {advice}.")


def values_of(fields: Mapping[str, FieldInfo], texts: Texts) -> dict[str, Any]:
    return {name: _value(name, Shape.of(fields[name]), texts[name]) for name in fields.keys() & texts.keys()}


def validated[Stated: BaseModel](kind: type[Stated], stated: dict[str, Any]) -> Stated:
    try:
        return kind.model_validate(stated, strict=False)  # numbers and booleans are still text
    except ValidationError as error:
        raise InvalidInput(re.sub(r"series\[0\]\.|guidance\.", "", str(explain(error)))) from None


def _value(name: str, shape: Shape, texts: Sequence[str]) -> Any:
    if shape.is_numbers:
        return [part.strip() or None for text in texts if text for part in text.split(",")]
    if len(texts) > 1 and not shape.is_list:
        raise InvalidInput(f"{name}: it is given {len(texts)} times. Give it once.")
    values = [_fields_in(text, shape.body) if shape.body else text for text in texts if text or not shape.is_list]
    return values if shape.is_list else values[0]


def _fields_in(text: str, body: type[Body]) -> Any:
    with suppress(ValueError, RecursionError):
        if isinstance(fields := json.loads(text), dict):
            return fields
    return body.from_shorthand(text)


def _alternatives(annotation: Any) -> tuple[Any, ...]:
    if get_origin(annotation) is Annotated:
        return _alternatives(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        return tuple(kind for member in get_args(annotation) for kind in _alternatives(member))
    return () if annotation is NoneType else (annotation,)
