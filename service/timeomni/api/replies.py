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


class Image(BaseModel):
    before: str = Field(description="What the model saw, as a PNG data URL.")
    after: str | None = Field(description="What it painted.")


Timestamps = list[str] | list[int] | list[float] | None


class Answered(BaseModel):
    id: str | int | None
    period: int = Field(description="Steps in the main cycle, or 1 where there is none.")
    rationale: Rationale | None
    warnings: list[Notice]
    images: list[Image] | None = None


class Total(BaseModel):
    steps: int
    mean: float
    median: float
    quantiles: dict[str, float]


class Forecast(Answered):
    timestamps: Timestamps
    values: list[float] = Field(description="The median.")
    quantiles: dict[str, list[float]]
    mean: list[float] | None = None
    total: Total | None = None


class Imputation(Answered):
    timestamps: Timestamps
    values: list[float | None]
    quantiles: dict[str, list[float | None]]
    filled: list[int]


class Anomaly(BaseModel):
    index: int
    time: str | int | float | None
    value: float
    expected: float
    low: float
    high: float
    score: float = Field(description="Its distance from `expected`, in units of the noise.")


class Expected(BaseModel):
    """One entry for each judged step, and null where it has no value."""

    start: int = Field(description="The position of the first.")
    values: list[float | None]
    noise: list[float | None] = Field(description="The expected range is `values` ± `threshold` * `noise`.")
    threshold: float


class Answer(BaseModel):
    task: str
    source: Literal["measured", "model"]
    text: str
    value: int | list[int] | str | None
    measured: int | list[int] | str | None = Field(description="What the data says, where it can be measured.")
    measured_text: str | None
    agrees: bool | None = Field(description="Whether a model's answer matches it. null where that cannot be checked.")


class Understanding(Answered):
    timestamps: Timestamps
    anomalies: list[Anomaly]
    answers: list[Answer]
    expected: Expected | None = None


class Errors(BaseModel):
    mae: float
    rmse: float
    mase: float | None = Field(description="`mae` over the mean seasonal difference before the first window.")


class Scores(Errors):
    quantile_loss: float | None = Field(description="Twice the mean pinball loss, which is `mae` at the median.")
    coverage: float | None = Field(description="Share of values between the lowest and the highest quantile.")
    nominal_coverage: float | None


class Baseline(Errors):
    name: Literal["seasonal_naive", "linear_interpolation"]


class Window(BaseModel):
    start: int = Field(description="The position of its first step.")
    timestamps: Timestamps
    actual: list[float | None]
    values: list[float]
    quantiles: dict[str, list[float]]
    baseline: list[float]


class Backtest(Answered):
    scores: Scores
    baseline: Baseline
    windows: list[Window]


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
