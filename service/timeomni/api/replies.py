"""The reply bodies. They describe the API; workers write the JSON itself, straight from their arrays."""

from datetime import datetime
from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel, Field


class Problem(BaseModel):
    """RFC 9457."""

    type: str
    title: str
    status: int
    detail: str = Field(description="The series or field, the cause, and what to do.")
    code: str
    request_id: str


class Notice(BaseModel):
    code: str
    message: str


class Rationale(BaseModel):
    text: str
    facts: dict[str, Any] = Field(description="Every figure in `text`, unrounded.")
    chain_of_thought: str | None = Field(description="The model's own words.")


class SeriesError(BaseModel):
    status: int
    code: str
    detail: str


class Skipped(BaseModel):
    """An unusable series, with `on_error: skip`."""

    id: str | int | None
    error: SeriesError


class Answered(BaseModel):
    id: str | int | None
    period: int = Field(description="Steps in the main cycle, or 1 where there is none.")
    rationale: Rationale | None
    warnings: list[Notice]


class Forecast(Answered):
    timestamps: list[str] | list[int] | list[float] | None
    values: list[float] = Field(description="The median.")
    quantiles: dict[str, list[float]]


class Imputation(Answered):
    timestamps: list[str] | list[int] | list[float] | None
    values: list[float | None]
    quantiles: dict[str, list[float | None]]
    filled: list[int]


Entry = TypeVar("Entry", bound=Answered)


class Reply(BaseModel, Generic[Entry]):
    id: str
    model: str
    timings_ms: dict[str, float]
    series: list[Entry | Skipped]


class Job(BaseModel):
    id: str
    status: Literal["queued", "running", "succeeded", "failed", "cancelled"]
    progress: float = Field(description="The share of its series that are done.")
    expires_at: datetime = Field(description="Its deadline until it ends, and then when it is forgotten.")
    result: dict[str, Any] | None = Field(None, description="The route's usual reply.")
    error: Problem | None = None


class ServedModel(BaseModel):
    name: str
    default: bool
    default_quantiles: list[float]
    limits: dict[str, int]
    fingerprints: list[str] = Field(description="Of the weights that live workers hold.")
    workers: dict[str, int] = Field(description="Able to work, by role.")


class Models(BaseModel):
    models: list[ServedModel]


class Health(BaseModel):
    status: Literal["ok"] = "ok"
