"""Pricing a request by the sizes of its series, so that one which does not fit is refused before it is parsed."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from timeomni.api.spans import fewest_steps
from timeomni.arrays import Ints
from timeomni.errors import InvalidInput, TooLarge
from timeomni.models.base import Model
from timeomni.pipeline.pricing import Load, Price
from timeomni.schema.series import SeriesRequest
from timeomni.series.covariate import Covariate
from timeomni.series.fitting import check_size
from timeomni.series.series import MOST_STEPS, Series
from timeomni.settings import Settings
from timeomni.tables.sizes import Sizes
from timeomni.tasks import AnyTask
from timeomni.tasks.intake import too_many_points, too_many_values


@dataclass(frozen=True)
class Pricer:
    kind: type[AnyTask]
    models: Mapping[str, Model[Any]]
    load: Load | None  # None for a light request, which meets the load once it is parsed
    settings: Settings

    def check(self, options: SeriesRequest, sizes: Sizes) -> None:
        """Every series that was sent counts, whether or not `on_error` would skip it."""
        task = self.kind.of(options, model := chosen(self.models, options.model))
        if not sizes.lengths:
            return
        steps, covariates = _steps(options, sizes), np.broadcast_to(sizes.covariates, len(sizes.lengths))
        if steps @ (1 + covariates) > self.settings.max_points:
            raise too_many_points(self.settings)
        shapes = list(zip(steps.tolist(), covariates.tolist(), strict=True))
        place_of = {shape: place for place, shape in reversed(list(enumerate(shapes)))}
        alike = [(_stand_in(sizes, place_of[shape], *shape), times) for shape, times in Counter(shapes).items()]
        price = Price.of(model, task, alike, self.settings)
        if self.load:
            self.load.check(options.model or next(iter(self.models)), price, self.settings)


def chosen(models: Mapping[str, Model[Any]], name: str | None) -> Model[Any]:
    if (model := models.get(name or next(iter(models)))) is None:
        raise InvalidInput(f"model: {str(name)[:60]!r} is not served here. Choose from {', '.join(models)}.")
    return model


def _steps(options: SeriesRequest, sizes: Sizes) -> Ints:
    """The fewest that each series will have on its grid. One that is too long is refused, or else skipped unplaced."""
    lengths, spanned = np.array(sizes.lengths), np.zeros(len(sizes.lengths))
    if sizes.samples:
        spanned[list(sizes.samples)] = fewest_steps(list(sizes.samples.values()), options)
    is_too_long = np.maximum(lengths, spanned) > MOST_STEPS
    if is_too_long.any() and options.on_error == "fail":
        place = int(is_too_long.argmax())
        try:
            if lengths[place] > MOST_STEPS:
                raise too_many_values(sizes.lengths[place])
            check_size(spanned[place])
        except TooLarge as error:
            raise TooLarge(f"{_stand_in(sizes, place).name}: {error}") from None
    may_shrink = options.end is not None or options.resample or options.duplicates == "last"
    steps = np.where(is_too_long, 0, np.maximum(lengths * (not may_shrink), spanned)).astype(int)
    return np.where(is_too_long, 0, steps.max()) if options.multivariate else steps


def _stand_in(sizes: Sizes, place: int, steps: int = 0, covariates: int = 0) -> Series:
    values = np.broadcast_to(0.0, steps)
    named = sizes.ids[place] if sizes.ids and sizes.ids[place] != "" else None
    return Series(index=place, id=named, values=values, covariates=[Covariate("", values)] * covariates)
