"""From a request's options to its task."""

from typing import Any

from msgspec.structs import replace

from timeomni.api import requests
from timeomni.errors import InvalidInput
from timeomni.insight.question import Question
from timeomni.insight.totals import NODE_LEVELS
from timeomni.models.base import Model, Options, Steering
from timeomni.pipeline.messages import AnyTask
from timeomni.pipeline.tasks.backtest import Backtest
from timeomni.pipeline.tasks.complete import Forecast, Impute
from timeomni.pipeline.tasks.understand import Understand

_FIELDS_OF = {"box": {"cycle"}, "compare": {"cycle", "other_cycle"}, "trend": {"cycle"}, "free": {"text"}}


def task_of(request: requests.SeriesRequest, model: Model[Any]) -> AnyTask:
    shared = request.model_dump(include={"period", "rationale", "images"})
    shared |= {"options": _options(request, model), "skip_errors": request.on_error == "skip"}
    match request:
        case requests.ImputeRequest():
            return Impute(max_gap=request.max_gap, **shared)
        case requests.BacktestRequest():
            stride = request.stride or request.horizon
            return Backtest(length=request.horizon, windows=request.windows, stride=stride, **shared)
        case requests.UnderstandRequest():
            if any(series.covariates for series in request.series):
                raise InvalidInput("covariates: /v1/understand does not use them. Send each as a series of its own.")
            questions = [_question(place, asked) for place, asked in enumerate(request.questions)]
            return Understand(
                questions=questions, **request.model_dump(include={"sensitivity", "last", "expected"}), **shared
            )
        case requests.ForecastRequest() if request.mean or request.total_over:
            if (request.total_over or 0) > request.horizon:
                raise InvalidInput(f"total_over: it is more than `horizon`. Ask for at most {request.horizon:,}.")
            if model.limits.samples > 1:
                raise InvalidInput(f"mean and total_over: {model.name} samples too few images for them. Use `mini`.")
            asked = shared["options"].levels
            shared["options"] = replace(shared["options"], levels=tuple(sorted({*asked, *NODE_LEVELS})))
            return Forecast(asked_levels=asked, total_over=request.total_over, **shared)
    return Forecast(**shared)


def _options(request: requests.SeriesRequest, model: Model[Any]) -> Options:
    stated = request.model_dump(
        include={*Options.__struct_fields__, "quantiles", "guidance", "task"}, exclude_none=True
    )
    for name in ("horizon", "steps", "samples"):
        if stated.get(name, 0) > (limit := getattr(model.limits, name)):
            raise InvalidInput(f"{name}: the limit for {model.name} is {limit:,}. Ask for no more than that.")
    if stated.pop("task", None) == "impute":
        del stated["horizon"]
    if "quantiles" in stated:
        stated["levels"] = tuple(sorted(set(stated.pop("quantiles"))))
    if any((guidance := stated.pop("guidance", {})).values()):
        stated["steering"] = Steering(**guidance)
    return model.settle(Options(**stated))


def _question(place: int, asked: requests.QuestionIn) -> Question:
    fields, needed = asked.model_dump(exclude={"task"}, exclude_none=True), _FIELDS_OF.get(asked.task, set())
    if set(fields) != needed:
        takes = " and ".join(f"`{name}`" for name in sorted(needed)) or "no other field"
        raise InvalidInput(f"questions[{place}]: the task {asked.task} takes {takes}. Send exactly that.")
    return Question(kind=asked.task, **fields)
