"""What the answer for any series holds. Workers build these dictionaries, and mypy holds them to their fields."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, NotRequired, TypedDict

from pydantic import Field

from timeomni.schema.tables import TableSource

# A worker puts arrays in these fields, and they are written straight to JSON, with null for NaN.
if TYPE_CHECKING:
    from timeomni.arrays import Floats, Ints

    Numbers = Floats
    GappedNumbers = Floats
    Positions = Ints
    Timestamps = list[str] | list[float] | None
else:
    Numbers = list[float]
    GappedNumbers = list[float | None]
    Positions = list[int]
    Timestamps = list[str] | list[int] | list[float] | None


@dataclass(frozen=True)
class Notice:
    """A warning in the reply."""

    code: str
    message: str


class Rationale(TypedDict):
    text: str
    facts: Annotated[dict[str, Any], Field(description="Every figure in `text`, unrounded.")]
    chain_of_thought: Annotated[str | None, Field(description="The model's own words.")]


class Image(TypedDict):
    before: Annotated[str, Field(description="What the model saw, as a PNG data URL.")]
    after: Annotated[str | None, Field(description="What it painted.")]


class Answered(TypedDict):
    id: str | int | None
    period: Annotated[int, Field(description="Steps in the main cycle, or 1 where there is none.")]
    warnings: list[Notice]
    rationale: Rationale | None
    images: NotRequired[list[Image]]
    source: NotRequired[TableSource]


class SeriesError(TypedDict):
    status: int
    code: str
    detail: str


class Skipped(TypedDict):
    """An unusable series, with `on_error: skip`."""

    id: str | int | None
    error: SeriesError
    source: NotRequired[TableSource]
