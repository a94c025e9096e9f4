"""Forecasting and imputation. They differ only in which steps are painted."""

from typing import Any

import numpy as np
from msgspec.structs import asdict
from scipy.ndimage import label

from timeomni.arrays import Floats, Mask
from timeomni.errors import InvalidInput
from timeomni.insight.facts import measure
from timeomni.insight.rationale import Rationale
from timeomni.insight.totals import NODE_LEVELS, error_correlation, mean_of, total_quantiles
from timeomni.models.base import Model, with_horizon
from timeomni.pipeline.tasks.base import Entry, PaintingTask, Result, described, estimates
from timeomni.series.placement import check_reach
from timeomni.series.series import Series


class Completing(PaintingTask, kw_only=True):
    def explained(self, series: Series, result: Result) -> Rationale | None:
        if not self.rationale:
            return None
        rationale = described(series, measure(series.values, result.band.cycles.periods))
        rationale.drivers(result.drivers)
        return rationale

    def completed(self, series: Series, result: Result, rationale: Rationale | None, numbers: Entry) -> Entry:
        warnings = [*series.notices, *result.notices]
        return self.entry(series, result.band.cycles, rationale, result.thought, warnings=warnings, **numbers)


class Forecast(Completing, kw_only=True):
    # Where a mean is wanted, `options.levels` also holds the levels to integrate over, and these are the user's.
    asked_levels: tuple[float, ...] | None = None
    total_over: int | None = None

    def check(self, series: Series) -> None:
        horizon = self.options.horizon
        check_reach(series, horizon)
        for covariate in series.covariates:
            if covariate.future is not None and len(covariate.future) != horizon:
                raise InvalidInput(
                    f"covariate {covariate.name!r} has {len(covariate.future):,} future values, and `horizon` is "
                    f"{horizon:,}. Send one for each step, with null where it is unknown."
                )

    def cost(self, model: Model[Any], group: list[Series]) -> float:
        horizon = self.options.horizon
        return model.cost(bands_in(group), len(group[0].values) + horizon, len(group) * horizon, self.options)

    def output_numbers(self, series: Series) -> int:
        return self.options.horizon * (1 + len(self.options.levels or ()))

    def masks(self, series: Series) -> list[tuple[Floats, Mask]]:
        return [with_horizon(series.values, self.options.horizon)]

    def answer(self, series: Series, results: list[Result]) -> Entry:
        (result,) = results
        estimate, sums = result.estimate, dict[str, Any]()
        if self.asked_levels is not None:
            at_nodes, estimate = estimate.at(NODE_LEVELS).quantiles, estimate.at(self.asked_levels)
            sums["mean"] = mean_of(at_nodes)
            if self.total_over:
                sums["total"] = self._total(series, result, at_nodes[:, : self.total_over], estimate.levels)
        if rationale := self.explained(series, result):
            if self.options.steering:
                rationale.steered(asdict(self.options.steering))
            rationale.forecast(series.values, estimate, result.band.cycles.period)
        numbers = estimates(series, len(series.values), estimate.median, estimate.quantiles, estimate.levels)
        return self.completed(series, result, rationale, numbers | sums)

    def _total(self, series: Series, result: Result, at_nodes: Floats, levels: tuple[float, ...]) -> Entry:
        steps = at_nodes.shape[1]
        correlation = error_correlation(series.values, result.band.cycles.periods, steps)
        median, *quantiles = total_quantiles(at_nodes, correlation, (0.5, *levels), self.options.seed).tolist()
        named = dict(zip(map(repr, levels), quantiles, strict=True))
        return {"steps": steps, "mean": float(mean_of(at_nodes).sum()), "median": median, "quantiles": named}


class Impute(Completing, kw_only=True):
    max_gap: int | None = None

    def cost(self, model: Model[Any], group: list[Series]) -> float:
        missing = sum(int(np.isnan(series.values).sum()) for series in group)
        return model.cost(bands_in(group), len(group[0].values), missing, self.options)

    def output_numbers(self, series: Series) -> int:
        return len(series.values) * (1 + len(self.options.levels or ()))

    def masks(self, series: Series) -> list[tuple[Floats, Mask]]:
        wanted = np.isnan(series.values)
        if self.max_gap is not None:
            gaps, _ = label(wanted)
            wanted &= np.bincount(gaps)[gaps] <= self.max_gap
        return [(series.values, wanted)]

    def answer(self, series: Series, results: list[Result]) -> Entry:
        (result,) = results
        estimate = result.estimate
        rows = np.tile(series.values, (1 + len(estimate.levels), 1))
        rows[0, estimate.positions], rows[1:, estimate.positions] = estimate.median, estimate.quantiles
        if rationale := self.explained(series, result):
            rationale.imputation(estimate, left_open=int(np.isnan(rows[0]).sum()))
        numbers = estimates(series, 0, rows[0], rows[1:], estimate.levels) | {"filled": estimate.positions}
        return self.completed(series, result, rationale, numbers)


def bands_in(group: list[Series]) -> int:
    return sum(1 + len(series.covariates) for series in group)
