"""Describing a series without forecasting it. Answers are measured, and a model's own are checked against them."""

from dataclasses import asdict
from statistics import mode
from typing import Any

import numpy as np
from msgspec import field
from msgspec.structs import replace

from timeomni.bitsi.grid import cycles_in
from timeomni.errors import InvalidInput
from timeomni.insight.anomalies import Expectation, expect_latest
from timeomni.insight.answers import measure_answer
from timeomni.insight.facts import FEWEST_POINTS, measure
from timeomni.insight.question import Question, Said
from timeomni.insight.wording import Words
from timeomni.models.base import Band, Model, P
from timeomni.pipeline.tasks.base import Entry, Task, View, described
from timeomni.series.cycles import Cycles, detect
from timeomni.series.series import Series

CYCLE_QUESTIONS = ("box", "compare", "anomaly", "trend")


class Understand(Task, kw_only=True):
    questions: list[Question] = field(default_factory=list)  # as asked: no band or period yet
    sensitivity: float = 0.5
    last: int | None = None
    expected: bool = False

    def check(self, series: Series) -> None:
        if self.last and np.count_nonzero(~np.isnan(series.values[: -self.last])) < FEWEST_POINTS:
            raise InvalidInput(
                f"it has fewer than {FEWEST_POINTS} values before its last {self.last:,} steps. Lower `last`."
            )

    def cost(self, model: Model[Any], group: list[Series]) -> float:
        return model.asking_cost(len(group[0].values)) * len(group) * (1 + len(self.questions))

    def output_numbers(self, series: Series) -> int:
        return (self.last or len(series.values)) * (1 + 2 * self.expected)

    def prepare(self, model: Model[P], group: list[Series]) -> list[View[P]]:
        cycles = [detect(s.values[: -self.last if self.last else None], s.calendar, self.period) for s in group]
        bands = [Band(s.values, np.zeros(len(s.values), bool), own) for s, own in zip(group, cycles, strict=True)]
        questions = [question for band in range(len(group)) for question in self._asked(band, group, cycles)]
        if self.images or (self.options.think and self.rationale):
            questions += [
                Question(kind="describe", variable=band + 1, period=_fold(cycles)) for band in range(len(group))
            ]
        return [View(cycles, model.pose(bands, list(dict.fromkeys(questions)), self.options))]

    def finish(self, model: Model[P], group: list[Series], views: list[View[P]]) -> list[Entry]:
        (view,) = views
        said: dict[Question, list[Said]] = {}
        for picture in view.pictures:
            assert picture.question
            question = replace(picture.question, cycle=None) if picture.question.kind == "anomaly" else picture.question
            said.setdefault(question, []).append(model.interpret(picture))
        overviews = [picture for picture in view.pictures if picture.question and picture.question.kind == "describe"]

        entries = []
        for band, (series, cycles) in enumerate(zip(group, view.cycles, strict=True)):
            facts = measure(series.values, cycles.periods, self.sensitivity)
            rationale, expectation = described(series, facts), facts.expectation
            if self.last:
                expectation = expect_latest(series.values, cycles.periods, self.last, self.sensitivity)
                rationale.monitored(self.last, expectation.anomalies())
            own = [picture for picture in overviews if picture.question and picture.question.variable == band + 1]
            entry = self.entry(
                series,
                cycles,
                rationale if self.rationale else None,
                model.interpret(own[0]).text if own and self.options.think else None,
                answers=[
                    _answer(series, len(group), question, said.get(question, []), rationale.words)
                    for question in self._asked(band, group, view.cycles)
                ],
                **self._judged(series, expectation),
            )
            entries.append(entry | self.pictured(model, own, band))
        return entries

    def _asked(self, band: int, group: list[Series], cycles: list[Cycles]) -> list[Question]:
        """The questions for one band, with its cycles counted from the start."""
        period = _fold(cycles)
        count = cycles_in(len(group[band].values), period)

        def counted(number: int | None) -> int | None:
            if number is not None and not 1 <= abs(number) <= count:
                raise InvalidInput(
                    f"it has {count:,} cycles of {period:,} steps, so there is no cycle {number}. Count from 1, "
                    "or back from -1."
                )
            return number if number is None or number > 0 else count + 1 + number

        if period == 1 and any(question.kind in CYCLE_QUESTIONS for question in self.questions):
            raise InvalidInput("it has no cycle to ask about. Set `period` to the number of steps to treat as one.")
        return [
            replace(
                asked,
                variable=band + 1,
                period=period,
                cycle=counted(asked.cycle),
                other_cycle=counted(asked.other_cycle),
            )
            for asked in self.questions
        ]

    def _judged(self, series: Series, expectation: Expectation | None) -> Entry:
        steps = len(series.values)
        labels = series.axis.labels(0, steps) if series.axis else None
        anomalies = expectation.anomalies() if expectation else []
        entry: Entry = {
            "timestamps": labels,
            "anomalies": [asdict(anomaly) | {"time": labels and labels[anomaly.index]} for anomaly in anomalies],
        }
        if self.expected:
            # A constant or a very short series is expected to be as it is.
            values, noise = series.values.copy(), series.values * 0
            if expectation:
                values[expectation.times], noise[expectation.times] = expectation.expected, expectation.noise
            start, threshold = steps - (self.last or steps), expectation.threshold if expectation else 0.0
            entry["expected"] = {
                "start": start,
                "values": values[start:],
                "noise": noise[start:],
                "threshold": threshold,
            }
        return entry


def _fold(cycles: list[Cycles]) -> int:
    """The bands of one image share the period that most of them have."""
    return mode([own.period for own in cycles if own.periods] or [1])


def _answer(series: Series, variables: int, question: Question, parts: list[Said], words: Words) -> Entry:
    measured = Said("") if question.kind == "free" else measure_answer(series.values, variables, question, words)
    said = parts[0] if parts else measured
    if len(parts) > 1:  # one for each cycle
        numbers = [number for part in parts if isinstance(part.value, list) for number in part.value]
        said = Said(" ".join(part.text for part in parts if part.text) or "No cycle is anomalous.", numbers)
    is_checked = parts and said.value is not None and measured.value is not None
    return {
        "task": question.kind,
        "source": "model" if parts else "measured",
        "text": said.text,
        "value": said.value,
        "measured": measured.value,
        "measured_text": measured.text or None,
        "agrees": said.value == measured.value if is_checked else None,
    }
