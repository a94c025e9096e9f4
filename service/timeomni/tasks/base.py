"""What every task has."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

from msgspec import Struct, field

from timeomni.bitsi.png import data_url
from timeomni.errors import InvalidInput
from timeomni.insight.facts import Facts
from timeomni.insight.rationale import Rationale
from timeomni.insight.wording import Words
from timeomni.models.base import Model, ModelOptions, Picture
from timeomni.schema.common import CommonOptions
from timeomni.schema.replies import Answered, Image, Notice
from timeomni.schema.series import SeriesRequest
from timeomni.series.cycles import Cycles
from timeomni.series.series import Series
from timeomni.tasks.findings import Findings


class View[P: Picture](Struct):
    """One showing of a group of series to the model."""

    cycles: list[Cycles]
    pictures: list[P]
    findings: list[Findings] = field(default_factory=list)  # of each series, where steps are painted


class Task(Struct, tag=True):
    """A subclass names its own options as the type of `asked`. Its docstring describes its route."""

    name: ClassVar[str]
    request_type: ClassVar[type[SeriesRequest]]
    entry_type: ClassVar[Any]  # its answer for one series

    asked: CommonOptions
    options: ModelOptions  # the model's share of them, with its defaults filled in

    @classmethod
    def of(cls, request: CommonOptions, model: Model[Any]) -> Self:
        """Refuses what the model cannot do."""
        stated = {name: value for name, value in request if value is not None}
        for name in ("horizon", "steps", "samples"):
            if stated.get(name, 0) > (limit := getattr(model.limits, name)):
                raise InvalidInput(f"{name}: the limit for {model.name} is {limit:,}. Ask for no more than that.")
        shared = {name: stated[name] for name in ModelOptions.__struct_fields__ if name in stated}
        if "quantiles" in stated:
            shared["levels"] = tuple(sorted(set(stated["quantiles"])))
        task = cls(cls.__annotations__["asked"].model_construct(**stated), ModelOptions(**shared))
        task.settle(model)
        return task

    def settle(self, model: Model[Any]) -> None:
        """Complete `options`, and refuse options that do not go together."""
        self.options = model.settle(self.options)

    @property
    def skip_errors(self) -> bool:
        return self.asked.on_error == "skip"

    @property
    def needs_reasoner(self) -> bool:
        return self.options.think

    @property
    def needs_decoder(self) -> bool:
        return True

    def group_size(self, model: Model[Any]) -> int:
        """The most bands that a multivariate group may have."""
        return model.limits.bands

    def check(self, series: Series, model: Model[Any]) -> None:
        """Refuse a series that this task cannot use, before any work is queued."""

    def cost(self, model: Model[Any], group: list[Series]) -> float:
        """Estimated seconds."""
        raise NotImplementedError

    def output_numbers(self, series: Series) -> int:
        raise NotImplementedError

    def prepare[P: Picture](self, model: Model[P], group: list[Series]) -> list[View[P]]:
        raise NotImplementedError

    def finish[P: Picture](self, model: Model[P], group: list[Series], views: list[View[P]]) -> Sequence[Answered]:
        raise NotImplementedError


def answered(
    series: Series, cycles: Cycles, notices: Sequence[Notice], rationale: Rationale | None, thought: str | None
) -> Answered:
    entry = Answered(id=series.id, period=cycles.period, warnings=[*series.notices, *notices], rationale=None)
    if rationale:
        entry["rationale"] = {"text": rationale.text, "facts": rationale.facts, "chain_of_thought": thought}
    if series.source:
        entry["source"] = series.source
    return entry


def images_of[P: Picture](model: Model[P], pictures: list[P], band: int) -> list[Image]:
    pairs = [model.images(picture) for picture in pictures if band in picture.bands]
    return [
        {"before": data_url(seen), "after": None if painted is None else data_url(painted)} for seen, painted in pairs
    ]


def described(series: Series, facts: Facts) -> Rationale:
    rationale = Rationale(Words(series.axis, facts.high - facts.low))
    rationale.describe(facts, len(series.values))
    return rationale
