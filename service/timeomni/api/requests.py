"""The request bodies. This module and `replies` need only pydantic, so that clients can import them."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

LARGEST = 1e100  # far above any measurement, and safe to square

Number = Annotated[float, Field(ge=-LARGEST, le=LARGEST)]
Values = Annotated[list[float | None], Field(fail_fast=True)]
Name = Annotated[str, StringConstraints(max_length=256)]
Stamp = str | int | float
Level = Annotated[float, Field(gt=0, lt=1)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class SeriesIn(Body):
    id: Name | Annotated[int, Field(ge=-(2**63), lt=2**63)] | None = None
    values: Values = Field(description="Oldest first, unless `timestamps` say otherwise. null is a missing value.")
    timestamps: Annotated[list[Stamp], Field(fail_fast=True)] | None = Field(None, description="ISO 8601, or numbers.")
    start: Stamp | None = Field(None, description="The first value's time. Dates need `freq`.")
    bounds: Annotated[list[Number | None], Field(min_length=2, max_length=2)] | None = Field(
        None, description="[low, high], either of which may be null. [0, null] if the history is never negative."
    )


class SeriesRequest(Body):
    """What every route takes."""

    series: Annotated[list[SeriesIn], Field(min_length=1, fail_fast=True)]
    freq: Name | None = Field(None, description="A pandas alias, such as 30min, h, B or MS. Inferred from timestamps.")
    timezone: Name | None = Field(None, description="An IANA zone, such as Europe/Berlin.")
    time_unit: Literal["s", "ms"] | None = Field(None, description="Reads numeric stamps as epoch times.")
    end: Stamp | None = Field(None, description="Pads or cuts every series to this time.")
    absent: Literal["missing", "zero"] = Field("missing", description="What a step with no stamp means.")
    duplicates: Literal["error", "last"] = Field("error", description="What a repeated stamp means.")
    period: int | None = Field(
        None, ge=1, le=100_000, description="Steps in a cycle, or 1 for none. Detected if absent."
    )
    multivariate: bool = Field(False, description="The series share one time axis, and may inform each other.")
    on_error: Literal["fail", "skip"] = Field("fail", description="With `skip`, an unusable series gets an `error`.")
    model: Name | None = Field(None, description="One of /v1/models. The first if absent.")
    think: bool = Field(True, description="Whether the model writes a chain of thought.")
    rationale: bool = True


class PaintingRequest(SeriesRequest):
    """What the routes that return estimates take."""

    quantiles: list[Level] | None = Field(None, max_length=199, description="For `mini`, 0.1, 0.5 and 0.9 if absent.")
    seed: int = Field(0, ge=0, lt=2**63, description="Of the noise, for a model that samples images.")
    steps: int | None = Field(None, ge=1, le=1000, description="Of the diffusion.")
    samples: int | None = Field(None, ge=1, le=1000, description="Images to sample, for a model that samples them.")
    text_guidance: float | None = Field(None, ge=1, le=10, description="The text guidance scale of `timeomni-vl`.")
    image_guidance: float | None = Field(None, ge=1, le=10, description="Its image guidance scale.")


class ForecastRequest(PaintingRequest):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {
                    "series": [{"id": "visits", "values": [5, 7, 8, 7, 9, 3, 2] * 4, "start": "2026-03-02"}],
                    "freq": "D",
                    "horizon": 7,
                }
            ]
        }
    )

    horizon: int = Field(ge=1, le=1_000_000, description="Steps ahead. /v1/models gives each model's limit.")


class ImputeRequest(PaintingRequest):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"series": [{"values": [1, 3, 2, 1, 3, 2, 1, None, 2, 1, 3, 2]}]}]}
    )

    max_gap: int | None = Field(None, ge=0, le=1_000_000, description="Longer gaps stay null.")
