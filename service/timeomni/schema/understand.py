"""Describing a series: the options, and the answer for each series."""

from typing import Annotated, Any, Literal, NotRequired, TypedDict

from pydantic import Field

from timeomni.schema.common import EXAMPLE_WEEK, Body, CommonOptions, Name, example
from timeomni.schema.replies import Answered, GappedNumbers, Timestamps
from timeomni.schema.series import HOLIDAYS, SeriesRequest

CycleNumber = Annotated[int, Field(ge=-1_000_000, le=1_000_000)]
IncidentKind = Literal["spike", "spell", "shift", "drift", "flat_line", "changed_pattern", "no_data"]
Time = str | int | float | None


class QuestionIn(Body):
    """Asked of each series. Cycles count from 1, or back from -1, which is the latest."""

    task: Literal["count", "range", "box", "compare", "anomaly", "trend", "free"]
    cycle: CycleNumber | None = Field(None, description="For `box`, `compare` and `trend`.")
    other_cycle: CycleNumber | None = Field(None, description="For `compare`.")
    text: str | None = Field(None, min_length=1, max_length=2000, description="For `free`.")

    @classmethod
    def from_shorthand(cls, text: str) -> Any:
        """From `anomaly`, `trend:-1`, `compare:1:-1` or `free:Is it growing?`."""
        task, _, rest = text.partition(":")
        if task == "free":
            return {"task": task, "text": rest}
        cycles = rest.split(":", 1) if rest else ()
        return {"task": task, **dict(zip(("cycle", "other_cycle"), cycles, strict=False))}


class UnderstandOptions(CommonOptions):
    questions: list[QuestionIn] = Field([], max_length=32, description="Such as anomaly, trend:-1 or compare:1:-1.")
    sensitivity: float = Field(0.5, ge=0, le=1, description="1 halves the least score of an anomaly; 0 doubles it.")
    last: int | None = Field(None, ge=1, le=1_000_000, description="Judge only these last steps, from earlier data.")
    expected: bool = Field(False, description="Whether to return the expected range of every judged step.")
    holidays: Name | None = Field(None, description=HOLIDAYS)


class UnderstandRequest(UnderstandOptions, SeriesRequest):
    model_config = example(series=[{"values": EXAMPLE_WEEK * 6}], questions=[{"task": "trend", "cycle": -1}])


class Anomaly(TypedDict):
    index: int
    time: Time
    value: float
    expected: float
    low: float
    high: float
    score: Annotated[float, Field(description="Its distance from `expected`, in units of the noise.")]


class Incident(TypedDict):
    """One stretch in which the series is abnormal. Times are null for a series that has none."""

    kind: IncidentKind
    start_index: int
    end_index: Annotated[int, Field(description="Its last step.")]
    start: Time
    end: Time
    peak_index: Annotated[int | None, Field(description="The step furthest from what was expected. Null for no data.")]
    peak_time: Time
    peak_value: float | None
    open: Annotated[bool, Field(description="Whether it lasts to the end of the series.")]


class Expected(TypedDict):
    """One entry for each judged step, and null where it has no value."""

    start: Annotated[int, Field(description="The position of the first.")]
    values: GappedNumbers
    noise: Annotated[GappedNumbers, Field(description="The expected range is `values` ± `threshold` * `noise`.")]
    threshold: float


class Answer(TypedDict):
    task: str
    source: Annotated[
        Literal["measured", "model"], Field(description="Of `text` and `value`: the data, if it can answer.")
    ]
    text: str
    value: int | list[int] | str | None
    measured: Annotated[int | list[int] | str | None, Field(description="What the data says, if it can be measured.")]
    measured_text: str | None
    model_text: Annotated[str | None, Field(description="The model's own answer, if it was asked.")]
    model_value: int | list[int] | str | None
    agrees: Annotated[bool | None, Field(description="Whether a model's answer matches it, if that can be checked.")]


class Understanding(Answered):
    timestamps: Timestamps
    anomalies: list[Anomaly]
    incidents: list[Incident]
    answers: list[Answer]
    expected: NotRequired[Expected]
