"""Forecasts, imputations and backtests: their options, and their answer for each series."""

from typing import Annotated, Any, Literal, NotRequired, TypedDict

from pydantic import Field

from timeomni.schema.common import EXAMPLE_WEEK, Body, CommonOptions, Name, Stamp, example
from timeomni.schema.replies import Answered, GappedNumbers, Numbers, Positions, Timestamps
from timeomni.schema.series import HOLIDAYS, SeriesRequest

Level = Annotated[float, Field(gt=0, lt=1)]
_EFFECTS = "Whether to take the answer apart into a baseline and each named effect."


class EstimateOptions(CommonOptions):
    quantiles: list[Level] | None = Field(
        None, max_length=199, description="Levels between 0 and 1. For `mini`, 0.1, 0.5 and 0.9 if absent."
    )
    seed: int = Field(0, ge=0, lt=2**63, description="Of the noise from which samples are drawn.")
    steps: int | None = Field(None, ge=1, le=1000, description="Of the diffusion.")
    samples: int | None = Field(None, ge=1, le=1000, description="Images to sample, for a model that samples them.")
    text_guidance: float | None = Field(None, ge=1, le=10, description="The text guidance scale of `timeomni-vl`.")
    image_guidance: float | None = Field(None, ge=1, le=10, description="The image guidance scale of `timeomni-vl`.")
    holidays: Name | None = Field(None, description=HOLIDAYS)


class Event(Body):
    """Something planned, which the history cannot show. Both of its ends count."""

    name: Name = "event"
    start: Stamp
    end: Stamp | None = Field(None, description="`start` if absent.")
    level_change: float = Field(ge=-100, le=100, description="0.5 is half as much again, and -1 is nothing.")

    @classmethod
    def from_shorthand(cls, text: str) -> Any:
        """From `Refit,2027-03-01,2027-03-05,-1`."""
        return dict(
            zip(("level_change", "end", "start", "name"), map(str.strip, text.rsplit(",", 3)[::-1]), strict=False)
        )


class Guidance(Body):
    """The user's own outlook. 0.1 is 10% above what would otherwise be expected."""

    level_change: float = Field(0, ge=-100, le=100, description="Your own outlook: 0.1 is 10% higher at every step.")
    trend_change: float = Field(0, ge=-100, le=100, description="Likewise, growing to this much at the last step.")
    amplitude_change: float = Field(0, ge=-100, le=100, description="Likewise, of the main cycle's swing.")
    events: list[Event] = Field([], max_length=100, description="Each as NAME,START,END,LEVEL_CHANGE, or as JSON.")


class ForecastOptions(EstimateOptions):
    horizon: int = Field(ge=1, le=1_000_000, description="Steps ahead. /v1/models gives each model's limit.")
    guidance: Guidance | None = None
    mean: bool = Field(False, description="Whether to return each step's mean too.")
    total_over: int | None = Field(None, ge=1, le=1_000_000, description="Also sum this many first steps.")
    paths: int = Field(0, ge=0, le=10_000, description="How many sample paths to return.")
    effects: bool = Field(False, description=_EFFECTS)


class ImputeOptions(EstimateOptions):
    max_gap: int | None = Field(None, ge=0, le=1_000_000, description="Longer gaps stay empty.")
    effects: bool = Field(False, description=_EFFECTS)


class BacktestOptions(EstimateOptions):
    task: Literal["forecast", "impute"] = Field("forecast", description="`impute` hides values inside the history.")
    horizon: int = Field(ge=1, le=1_000_000, description="Steps in each window.")
    windows: int = Field(3, ge=1, le=1000, description="How many windows. 3 if absent.")
    stride: int | None = Field(None, ge=1, le=1_000_000, description="Steps between windows. `horizon` if absent.")


class ForecastRequest(ForecastOptions, SeriesRequest):
    model_config = example(
        series=[{"id": "visits", "values": EXAMPLE_WEEK * 4, "start": "2026-03-02"}], freq="D", horizon=7
    )


class ImputeRequest(ImputeOptions, SeriesRequest):
    model_config = example(series=[{"values": [*EXAMPLE_WEEK * 3, None, *EXAMPLE_WEEK[1:]]}])


class BacktestRequest(BacktestOptions, SeriesRequest):
    model_config = example(series=[{"values": EXAMPLE_WEEK * 6}], horizon=7, windows=2)


class Estimates(TypedDict):
    timestamps: Timestamps
    values: Annotated[Numbers, Field(description="The median.")]
    quantiles: dict[str, Numbers]


class Total(TypedDict):
    steps: int
    mean: float
    median: float
    quantiles: dict[str, float]


class Crossing(TypedDict):
    probability: Annotated[Numbers, Field(description="That the threshold has been passed by each step.")]
    quantiles: Annotated[
        dict[str, str | int | float | None],
        Field(description="The first time by which that is as likely as each level, or null."),
    ]
    steps: Annotated[dict[str, int | None], Field(description="The same times, as steps ahead.")]


class Forecast(Answered, Estimates):
    mean: NotRequired[Numbers]
    total: NotRequired[Total]
    paths: NotRequired[list[Numbers]]
    crossing: NotRequired[Crossing]
    effects: NotRequired[dict[str, Numbers]]


class Imputation(Answered):
    timestamps: Timestamps
    values: GappedNumbers
    quantiles: dict[str, GappedNumbers]
    filled: Positions
    effects: NotRequired[dict[str, GappedNumbers]]


class Errors(TypedDict):
    mae: float
    rmse: float
    mase: Annotated[float | None, Field(description="`mae` over the mean seasonal difference before the first window.")]


class IntervalScores(TypedDict):
    quantile_loss: Annotated[float | None, Field(description="Twice the mean pinball loss: `mae` at the median.")]
    coverage: Annotated[float | None, Field(description="Share of values between the outermost quantiles.")]
    nominal_coverage: float | None


class Scores(Errors, IntervalScores):
    pass


class Baseline(Errors):
    name: Literal["seasonal_naive", "linear_interpolation"]


class Window(Estimates):
    start: Annotated[int, Field(description="The position of its first step.")]
    actual: GappedNumbers
    baseline: Numbers


class Backtest(Answered):
    scores: Scores
    baseline: Baseline
    windows: list[Window]
