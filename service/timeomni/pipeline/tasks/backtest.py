"""Errors on a series' own history. Each window is a view of its own, so it learns nothing from what it hides."""

from typing import Any

import numpy as np

from timeomni.arrays import Floats, Mask
from timeomni.errors import InvalidInput
from timeomni.insight.rationale import Rationale
from timeomni.insight.scores import errors, interpolated, interval_scores, seasonal_difference, seasonal_naive
from timeomni.insight.wording import Words
from timeomni.models.base import Model, with_horizon
from timeomni.pipeline.tasks.base import Entry, PaintingTask, Result, estimates
from timeomni.pipeline.tasks.complete import bands_in
from timeomni.series.series import Series

FEWEST_BEFORE = 3  # observed values before the first window


class Backtest(PaintingTask, kw_only=True):
    """It forecasts where `options.horizon` is set, and otherwise imputes."""

    length: int
    windows: int
    stride: int

    def check(self, series: Series) -> None:
        starts = self._starts(series)
        if np.count_nonzero(~np.isnan(series.values[: max(starts[0], 0)])) < FEWEST_BEFORE:
            raise InvalidInput(
                f"its {len(series.values):,} steps leave fewer than {FEWEST_BEFORE} values before {self.windows:,} "
                f"windows of {self.length:,}. Lower `windows` or `horizon`."
            )
        if all(np.isnan(series.values[start : start + self.length]).all() for start in starts):
            raise InvalidInput("it has no value in any window to compare with. Raise `windows`, or set `end`.")

    def cost(self, model: Model[Any], group: list[Series]) -> float:
        return self.windows * model.cost(bands_in(group), len(group[0].values), len(group) * self.length, self.options)

    def output_numbers(self, series: Series) -> int:
        # Each window also carries its own picture of the history through the pipeline.
        return self.windows * (self.length * (3 + len(self.options.levels or ())) + len(series.values) // 4)

    def masks(self, series: Series) -> list[tuple[Floats, Mask]]:
        if self.options.horizon:
            return [with_horizon(series.values[:start], self.length) for start in self._starts(series)]
        steps = np.arange(len(series.values))
        hidden = [(steps >= start) & (steps < start + self.length) for start in self._starts(series)]
        return [(np.where(window, np.nan, series.values), window) for window in hidden]

    def answer(self, series: Series, results: list[Result]) -> Entry:
        windows = []
        for result in results:
            estimate, band = result.estimate, result.band
            start = int(estimate.positions[0])
            if self.options.horizon:
                plain = seasonal_naive(band.values, estimate.positions, band.cycles.period)
            else:
                plain = interpolated(band.values, estimate.positions)
            windows.append(
                {
                    "start": start,
                    **estimates(series, start, estimate.median, estimate.quantiles, estimate.levels),
                    "actual": series.values[estimate.positions],
                    "baseline": plain,
                }
            )
        actual, median, baseline = (
            np.concatenate([w[name] for w in windows]) for name in ("actual", "values", "baseline")
        )
        quantiles = np.hstack([result.estimate.quantiles for result in results])
        unit = seasonal_difference(series.values[: self._starts(series)[0]], results[0].band.cycles.period)
        scores = errors(actual, median, unit) | interval_scores(actual, quantiles, results[0].estimate.levels)
        name = "seasonal_naive" if self.options.horizon else "linear_interpolation"
        plain_scores: Entry = {"name": name, **errors(actual, baseline, unit)}

        rationale = Rationale(Words(series.axis, 0.0)) if self.rationale else None
        if rationale:
            rationale.backtest(self.windows, self.length, scores, plain_scores)
        last = results[-1]
        numbers = {"scores": scores, "baseline": plain_scores, "windows": windows}
        return self.entry(
            series, last.band.cycles, rationale, last.thought, warnings=[*series.notices, *last.notices], **numbers
        )

    def _starts(self, series: Series) -> range:
        """The last forecast window ends the series. The last gap has one window's length of values after it."""
        last = len(series.values) - self.length * (1 if self.options.horizon else 2)
        return range(last - (self.windows - 1) * self.stride, last + 1, self.stride)
