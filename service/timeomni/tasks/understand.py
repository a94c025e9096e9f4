"""Describing a series without forecasting it. Answers are measured, and a model's own are checked against them."""

import dataclasses
from statistics import mode
from typing import Any

import numpy as np
from msgspec.structs import replace

from timeomni.bitsi.grid import cycles_in
from timeomni.bitsi.image import MOST_VARIABLES
from timeomni.errors import InvalidInput
from timeomni.insight.anomalies import Anomaly, Expectation
from timeomni.insight.answers import measure_answer
from timeomni.insight.cumulative import is_running_total
from timeomni.insight.facts import FEWEST_POINTS, measure
from timeomni.insight.monitor.baseline import find_cycles
from timeomni.insight.monitor.sentences import tell
from timeomni.insight.monitor.subject import Subject
from timeomni.insight.monitor.verdict import Incident, Verdict, review, watch
from timeomni.insight.question import Question, Said
from timeomni.insight.rationale import Rationale
from timeomni.insight.wording import Words
from timeomni.models.base import Ability, Band, Model, Picture
from timeomni.schema import understand as schema
from timeomni.schema.replies import Notice, Timestamps
from timeomni.series.axis import TimeAxis
from timeomni.series.calendar import calendar_of
from timeomni.series.cycles import Cycles
from timeomni.series.holidays import check_code
from timeomni.series.series import Series
from timeomni.series.step import DAY
from timeomni.tasks.base import Task, View, answered, described, images_of

CYCLE_QUESTIONS = ("box", "compare", "anomaly", "trend")
SHORTEST_FOR_CALENDAR = 56 * DAY  # seconds; in less, not even a day of the month has come round twice
_COUNTER = Notice("judged_by_increments", "It is a running total, so its rises were judged, and a fall is a reset.")
_FIELDS_OF = {"box": {"cycle"}, "compare": {"cycle", "other_cycle"}, "trend": {"cycle"}, "free": {"text"}}


class Understand(Task):
    """Describe each series: its cycles, trend, anomalies and incidents, and answers to questions about it."""

    name = "understand"
    request_type = schema.UnderstandRequest
    entry_type = schema.Understanding

    asked: schema.UnderstandOptions

    def settle(self, model: Model[Any]) -> None:
        super().settle(model)
        if self.asked.holidays:
            check_code(self.asked.holidays)
        for place, question in enumerate(self.asked.questions):
            needed = _FIELDS_OF.get(question.task, set())
            if set(question.model_dump(exclude={"task"}, exclude_none=True)) != needed:
                takes = " and ".join(f"`{name}`" for name in sorted(needed)) or "no other field"
                raise InvalidInput(f"questions[{place}]: the task {question.task} takes {takes}. Send exactly that.")
            if question.task == "free":
                model.require(Ability.FREE_QUESTIONS, f"questions[{place}]")

    @property
    def needs_reasoner(self) -> bool:
        return self.options.think or self.asked.images or bool(self.asked.questions)

    @property
    def needs_decoder(self) -> bool:
        return False

    def group_size(self, model: Model[Any]) -> int:
        return min(model.limits.bands, MOST_VARIABLES)

    def check(self, series: Series, model: Model[Any]) -> None:
        if series.covariates:
            raise InvalidInput("/v1/understand does not use covariates. Send each as a series of its own.")
        if series.asked.holidays:
            check_code(series.asked.holidays)
        if (series.asked.holidays or self.asked.holidays) and not isinstance(series.axis, TimeAxis):
            raise InvalidInput("`holidays` needs its dates. Send its `timestamps`, or `start` and `freq`.")
        if self.asked.last and np.count_nonzero(~np.isnan(series.values[: -self.asked.last])) < FEWEST_POINTS:
            raise InvalidInput(
                f"it has fewer than {FEWEST_POINTS} values before its last {self.asked.last:,} steps. Lower `last`."
            )

    def cost(self, model: Model[Any], group: list[Series]) -> float:
        return model.asking_cost(len(group[0].values)) * len(group) * (1 + len(self.asked.questions))

    def output_numbers(self, series: Series) -> int:
        return (self.asked.last or len(series.values)) * (1 + 2 * self.asked.expected)

    def prepare[P: Picture](self, model: Model[P], group: list[Series]) -> list[View[P]]:
        cycles = [find_cycles(self._subject(s).known, s.candidate_periods, self.asked.period) for s in group]
        bands = [Band(s.values, np.zeros(len(s.values), bool), own) for s, own in zip(group, cycles, strict=True)]
        questions = [question for band in range(len(group)) for question in self._asked(band, group, cycles)]
        if self.asked.images or (self.options.think and self.asked.rationale):
            questions += [
                Question(kind="describe", variable=band + 1, period=_fold(cycles)) for band in range(len(group))
            ]
        return [View(cycles, model.pose(bands, list(dict.fromkeys(questions)), self.options))]

    def finish[P: Picture](
        self, model: Model[P], group: list[Series], views: list[View[P]]
    ) -> list[schema.Understanding]:
        (view,) = views
        said: dict[Question, list[Said]] = {}
        for picture in view.pictures:
            assert picture.question
            question = replace(picture.question, cycle=None) if picture.question.kind == "anomaly" else picture.question
            said.setdefault(question, []).append(model.interpret(picture))
        overviews = [picture for picture in view.pictures if picture.question and picture.question.kind == "describe"]

        entries = []
        for band, (series, cycles) in enumerate(zip(group, view.cycles, strict=True)):
            subject = self._without_effects(self._subject(series), series, cycles)
            verdict, rationale = self._judge(subject, series, cycles)
            words = Words(series.axis, float(np.nanmax(series.values) - np.nanmin(series.values)))
            own = [picture for picture in overviews if picture.question and picture.question.variable == band + 1]
            thought = model.interpret(own[0]).text if own and self.options.think else None
            labels = series.axis.labels(0, len(series.values)) if series.axis else None
            shared = answered(series, cycles, [_COUNTER] if subject.is_counter else [], rationale, thought)
            entry: schema.Understanding = {
                **shared,  # type: ignore[typeddict-item]  # the optional keys follow
                "timestamps": labels,
                "anomalies": [_anomaly(found, labels) for found in verdict.anomalies],
                "incidents": [_incident(found, series, labels) for found in verdict.incidents],
                "answers": [
                    _answer(series, len(group), question, said.get(question, []), words)
                    for question in self._asked(band, group, view.cycles)
                ],
            }
            if self.asked.expected:
                entry["expected"] = self._expected(series, verdict.expectation)
            if self.asked.images:
                entry["images"] = images_of(model, own, band)
            entries.append(entry)
        return entries

    def _subject(self, series: Series) -> Subject:
        subject = Subject.of(series.values, self.asked.last)
        is_counter = series.asked.cumulative
        if is_counter is None:
            is_counter = is_running_total(subject.known, series.candidate_periods)
        return subject.as_counter() if is_counter else subject

    def _without_effects(self, subject: Subject, series: Series, cycles: Cycles) -> Subject:
        holidays, axis = series.asked.holidays or self.asked.holidays, series.axis
        may_recur = isinstance(axis, TimeAxis) and subject.known_steps * axis.step.seconds >= SHORTEST_FOR_CALENDAR
        calendar = calendar_of(axis, len(series.values), holidays) if holidays or may_recur else None
        return subject.without_effects(cycles, calendar) if calendar else subject

    def _judge(self, subject: Subject, series: Series, cycles: Cycles) -> tuple[Verdict, Rationale | None]:
        sensitivity, facts = self.asked.sensitivity, None
        if self.asked.last:
            verdict = watch(subject, cycles, sensitivity)
        else:
            facts = measure(subject.values, cycles.periods, sensitivity)
            verdict = review(subject, cycles, facts.expectation, sensitivity)
        if not self.asked.rationale:
            return verdict, None
        if facts is None or subject.values is not series.values:
            facts = measure(series.values, cycles.periods, sensitivity)
        # The description names no outlier that the reply does not list.
        outliers = sorted(verdict.anomalies, key=lambda outlier: -abs(outlier.value - outlier.expected))
        rationale = described(series, dataclasses.replace(facts, outliers=tuple(outliers)))
        tell(rationale, verdict, subject)
        return verdict, rationale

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

        if period == 1 and any(question.task in CYCLE_QUESTIONS for question in self.asked.questions):
            raise InvalidInput("it has no cycle to ask about. Set `period` to the number of steps to treat as one.")
        return [
            Question(
                kind=asked.task,
                variable=band + 1,
                period=period,
                cycle=counted(asked.cycle),
                other_cycle=counted(asked.other_cycle),
                text=asked.text,
            )
            for asked in self.asked.questions
        ]

    def _expected(self, series: Series, expectation: Expectation | None) -> schema.Expected:
        # A constant or a very short series is expected to be as it is.
        values, noise = series.values.copy(), series.values * 0
        if expectation:
            values[expectation.times], noise[expectation.times] = expectation.expected, expectation.noise
        start, threshold = len(values) - (self.asked.last or len(values)), expectation.threshold if expectation else 0.0
        return {"start": start, "values": values[start:], "noise": noise[start:], "threshold": threshold}


def _anomaly(found: Anomaly, labels: Timestamps) -> schema.Anomaly:
    return {
        "index": found.index,
        "time": labels[found.index] if labels else None,
        "value": found.value,
        "expected": found.expected,
        "low": found.low,
        "high": found.high,
        "score": found.score,
    }


def _incident(found: Incident, series: Series, labels: Timestamps) -> schema.Incident:
    return {
        "kind": found.kind,
        "start_index": found.start,
        "end_index": found.end,
        "start": labels[found.start] if labels else None,
        "end": labels[found.end] if labels else None,
        "peak_index": found.peak,
        "peak_time": labels[found.peak] if labels and found.peak is not None else None,
        "peak_value": None if found.peak is None else float(series.values[found.peak]),
        "open": found.end == len(series.values) - 1,
    }


def _fold(cycles: list[Cycles]) -> int:
    """The bands of one image share the period that most of them have."""
    return mode([own.period for own in cycles if own.periods] or [1])


def _answer(series: Series, variables: int, question: Question, parts: list[Said], words: Words) -> schema.Answer:
    measured = Said("") if question.kind == "free" else measure_answer(series.values, variables, question, words)
    said = parts[0] if parts else measured
    if len(parts) > 1:  # one for each cycle
        numbers = [number for part in parts if isinstance(part.value, list) for number in part.value]
        said = Said(" ".join(part.text for part in parts if part.text) or "No cycle is anomalous.", numbers)
    given = said if question.kind == "free" else measured
    is_checked = parts and said.value is not None and measured.value is not None
    return {
        "task": question.kind,
        "source": "model" if question.kind == "free" else "measured",
        "text": given.text,
        "value": given.value,
        "measured": measured.value,
        "measured_text": measured.text or None,
        "model_text": said.text if parts else None,
        "model_value": said.value if parts else None,
        "agrees": said.value == measured.value if is_checked else None,
    }
