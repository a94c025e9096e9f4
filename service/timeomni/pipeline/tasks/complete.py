"""Forecasting and imputation. They differ only in which steps are painted."""

from typing import Any

import numpy as np
from scipy.ndimage import label

from timeomni.arrays import Floats, Mask
from timeomni.insight.facts import measure
from timeomni.insight.rationale import Rationale
from timeomni.insight.wording import Words
from timeomni.models.base import Model
from timeomni.pipeline.tasks.base import Result, Task
from timeomni.series.series import Series


class Forecast(Task, kw_only=True):
    def masks(self, series: Series) -> list[tuple[Floats, Mask]]:
        return [with_horizon(series.values, self.options.horizon)]

    def cost(self, model: Model[Any], group: list[Series]) -> float:
        horizon = self.options.horizon
        return model.cost(len(group), len(group[0].values) + horizon, len(group) * horizon, self.options)

    def output_numbers(self, series: Series) -> int:
        return self.options.horizon * (1 + len(self.options.levels or ()))

    def answer(self, series: Series, results: list[Result]) -> dict[str, Any]:
        (result,) = results
        rationale = described(series, result) if self.rationale else None
        if rationale:
            rationale.forecast(series.values, result.estimate, result.band.cycles.period)
        return _entry(series, result, len(series.values), result.estimate.median, result.estimate.quantiles, rationale)


class Impute(Task, kw_only=True):
    max_gap: int | None = None

    def masks(self, series: Series) -> list[tuple[Floats, Mask]]:
        wanted = np.isnan(series.values)
        if self.max_gap is not None:
            gaps, _ = label(wanted)
            wanted &= np.bincount(gaps)[gaps] <= self.max_gap
        return [(series.values, wanted)]

    def cost(self, model: Model[Any], group: list[Series]) -> float:
        missing = sum(int(np.isnan(series.values).sum()) for series in group)
        return model.cost(len(group), len(group[0].values), missing, self.options)

    def output_numbers(self, series: Series) -> int:
        return len(series.values) * (1 + len(self.options.levels or ()))

    def answer(self, series: Series, results: list[Result]) -> dict[str, Any]:
        (result,) = results
        estimate = result.estimate
        rows = np.tile(series.values, (1 + len(estimate.levels), 1))
        rows[0, estimate.positions], rows[1:, estimate.positions] = estimate.median, estimate.quantiles
        rationale = described(series, result) if self.rationale else None
        if rationale:
            rationale.imputation(estimate, left_open=int(np.isnan(rows[0]).sum()))
        return _entry(series, result, 0, rows[0], rows[1:], rationale) | {"filled": estimate.positions}


def with_horizon(history: Floats, horizon: int) -> tuple[Floats, Mask]:
    values = np.concatenate([history, np.full(horizon, np.nan)])
    return values, np.arange(len(values)) >= len(history)


def described(series: Series, result: Result) -> Rationale:
    facts = measure(series.values, result.band.cycles.periods)
    rationale = Rationale(Words(series.axis, facts.high - facts.low))
    rationale.describe(facts, len(series.values))
    return rationale


def _entry(
    series: Series, result: Result, start: int, values: Floats, quantiles: Floats, rationale: Rationale | None
) -> dict[str, Any]:
    return {
        "id": series.id,
        "period": result.band.cycles.period,
        "timestamps": series.axis.labels(start, start + len(values)) if series.axis else None,
        "values": values,
        "quantiles": dict(zip(map(repr, result.estimate.levels), quantiles, strict=True)),
        "rationale": rationale
        and {"text": rationale.text, "facts": rationale.facts, "chain_of_thought": result.thought},
        "warnings": [*series.notices, *result.notices],
    }
