"""The request bodies. This module and `replies` need only pydantic, so that clients can import them."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

LARGEST = 1e100  # far above any measurement, and safe to square

Number = Annotated[float, Field(ge=-LARGEST, le=LARGEST)]
Values = Annotated[list[float | None], Field(fail_fast=True)]
Name = Annotated[str, StringConstraints(max_length=256)]
Stamp = Annotated[str, StringConstraints(max_length=64)] | Annotated[int, Field(ge=-(2**63), lt=2**63)] | Number
Level = Annotated[float, Field(gt=0, lt=1)]


_WEEK = [5, 7, 8, 7, 9, 3, 2]


def _example(**body: Any) -> ConfigDict:
    return ConfigDict(json_schema_extra={"examples": [body]})


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class Covariate(Body):
    past: Values = Field(description="One for each of the series' values.")
    future: Values | None = Field(None, description="One for each step of the horizon. Without it, it is past-only.")


class SeriesIn(Body):
    id: Name | Annotated[int, Field(ge=-(2**63), lt=2**63)] | None = None
    values: Values = Field(description="Oldest first, unless `timestamps` say otherwise. null is a missing value.")
    timestamps: Annotated[list[Stamp], Field(fail_fast=True)] | None = Field(None, description="ISO 8601, or numbers.")
    start: Stamp | None = Field(None, description="The first value's time. Dates need `freq`.")
    bounds: Annotated[list[Number | None], Field(min_length=2, max_length=2)] | None = Field(
        None, description="[low, high], either of which may be null. [0, null] if the history is never negative."
    )
    covariates: dict[Name, Covariate] | None = None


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
    images: bool = Field(False, description="Whether to return the Bi-TSI pictures, as PNG data URLs.")


class PaintingRequest(SeriesRequest):
    """What the routes that return estimates take."""

    quantiles: list[Level] | None = Field(None, max_length=199, description="For `mini`, 0.1, 0.5 and 0.9 if absent.")
    seed: int = Field(0, ge=0, lt=2**63, description="Of the noise, for a model that samples images.")
    steps: int | None = Field(None, ge=1, le=1000, description="Of the diffusion.")
    samples: int | None = Field(None, ge=1, le=1000, description="Images to sample, for a model that samples them.")
    text_guidance: float | None = Field(None, ge=1, le=10, description="The text guidance scale of `timeomni-vl`.")
    image_guidance: float | None = Field(None, ge=1, le=10, description="Its image guidance scale.")


class Guidance(Body):
    """The user's own outlook. 0.1 is 10% above what would otherwise be expected."""

    level_change: float = Field(0, ge=-100, le=100, description="At every step.")
    trend_change: float = Field(0, ge=-100, le=100, description="Growing evenly, to this much at the last step.")
    amplitude_change: float = Field(0, ge=-100, le=100, description="Of the main cycle's swing.")


class ForecastRequest(PaintingRequest):
    model_config = _example(series=[{"id": "visits", "values": _WEEK * 4, "start": "2026-03-02"}], freq="D", horizon=7)

    horizon: int = Field(ge=1, le=1_000_000, description="Steps ahead. /v1/models gives each model's limit.")
    guidance: Guidance | None = None
    mean: bool = Field(False, description="Whether to return each step's mean too.")
    total_over: int | None = Field(None, ge=1, le=1_000_000, description="Also sum this many first steps.")


class ImputeRequest(PaintingRequest):
    model_config = _example(series=[{"values": [*_WEEK * 3, None, *_WEEK[1:]]}])

    max_gap: int | None = Field(None, ge=0, le=1_000_000, description="Longer gaps stay null.")


class BacktestRequest(PaintingRequest):
    model_config = _example(series=[{"values": _WEEK * 6}], horizon=7, windows=2)

    task: Literal["forecast", "impute"] = Field("forecast", description="`impute` hides values inside the history.")
    horizon: int = Field(ge=1, le=1_000_000, description="Steps in each window.")
    windows: int = Field(3, ge=1, le=1000)
    stride: int | None = Field(None, ge=1, le=1_000_000, description="Steps between windows. `horizon` if absent.")


CycleNumber = Annotated[int, Field(ge=-1_000_000, le=1_000_000)]


class QuestionIn(Body):
    """Asked of each series. Cycles count from 1, or back from -1, which is the latest."""

    task: Literal["count", "range", "box", "compare", "anomaly", "trend", "free"]
    cycle: CycleNumber | None = Field(None, description="For `box`, `compare` and `trend`.")
    other_cycle: CycleNumber | None = Field(None, description="For `compare`.")
    text: str | None = Field(None, min_length=1, max_length=2000, description="For `free`.")


class UnderstandRequest(SeriesRequest):
    model_config = _example(series=[{"values": _WEEK * 6}], questions=[{"task": "trend", "cycle": -1}])

    questions: list[QuestionIn] = Field([], max_length=32)
    sensitivity: float = Field(0.5, ge=0, le=1, description="1 halves the score that makes an anomaly; 0 doubles it.")
    last: int | None = Field(None, ge=1, le=1_000_000, description="Judge only these last steps, from earlier data.")
    expected: bool = Field(False, description="Whether to return the expected range of every judged step.")
