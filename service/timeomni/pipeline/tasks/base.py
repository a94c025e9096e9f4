"""What the tasks share: series become pictures, and painted pictures become bounded numbers."""

from dataclasses import dataclass
from typing import Any, Generic

import numpy as np
from msgspec import Struct

from timeomni.arrays import Floats, Mask
from timeomni.insight.rationale import Estimate
from timeomni.models.base import Band, Completion, Model, Options, P
from timeomni.series.cycles import Cycles, detect
from timeomni.series.series import Notice, Series

SHORT_HISTORY = 12  # observed values


class View(Struct, Generic[P]):
    """One showing of a group of series to the model."""

    cycles: list[Cycles]
    pictures: list[P]


@dataclass(frozen=True)
class Result:
    """What one view gave for one series."""

    band: Band
    estimate: Estimate
    thought: str | None
    notices: list[Notice]


class Task(Struct, kw_only=True, tag=True):
    options: Options
    period: int | None = None
    rationale: bool = True
    skip_errors: bool = False

    def masks(self, series: Series) -> list[tuple[Floats, Mask]]:
        """For each view: the values that the model may see, and the steps that it is to paint."""
        raise NotImplementedError

    def answer(self, series: Series, results: list[Result]) -> dict[str, Any]:
        raise NotImplementedError

    def cost(self, model: Model[Any], group: list[Series]) -> float:
        """Estimated seconds."""
        raise NotImplementedError

    def output_numbers(self, series: Series) -> int:
        raise NotImplementedError

    def prepare(self, model: Model[P], group: list[Series]) -> list[View[P]]:
        views = []
        for masks in zip(*map(self.masks, group), strict=True):
            bands = [
                Band(values, wanted, detect(values, series.calendar, self.period))
                for series, (values, wanted) in zip(group, masks, strict=True)
            ]
            views.append(View([band.cycles for band in bands], model.lay_out(bands, self.options)))
        return views

    def finish(self, model: Model[P], group: list[Series], views: list[View[P]]) -> list[dict[str, Any]]:
        results: list[list[Result]] = [[] for _ in group]
        for view, masks in zip(views, zip(*map(self.masks, group), strict=True), strict=True):
            bands = [Band(values, wanted, cycles) for (values, wanted), cycles in zip(masks, view.cycles, strict=True)]
            thoughts = {index: picture.thought for picture in view.pictures for index in picture.bands}
            for index, completion in enumerate(model.read(bands, view.pictures, self.options)):
                estimate = self._bounded(group[index], bands[index], completion)
                notices = [*completion.notices, *_doubts(bands[index])]
                results[index].append(Result(bands[index], estimate, thoughts.get(index), notices))
        return [self.answer(series, own) for series, own in zip(group, results, strict=True)]

    def _bounded(self, series: Series, band: Band, completion: Completion) -> Estimate:
        low, high = series.bounds or (0.0 if np.nanmin(band.values) >= 0 else None, None)
        rows = np.vstack([completion.median, completion.quantiles])
        if not np.isfinite(rows).all():
            raise FloatingPointError("the model returned a value that is not finite")
        rows = rows.clip(-np.inf if low is None else low, np.inf if high is None else high)
        return Estimate(np.flatnonzero(band.wanted), rows[0], rows[1:], self.options.levels or ())


def _doubts(band: Band) -> list[Notice]:
    observed = int(np.count_nonzero(~np.isnan(band.values)))
    if observed >= SHORT_HISTORY or not band.wanted.any():
        return []
    spread = "The intervals are rough" if np.nanmin(band.values) < np.nanmax(band.values) else "They show no spread"
    return [Notice("short_history", f"Observed values: only {observed}. {spread}, so treat the answer as a guess.")]
