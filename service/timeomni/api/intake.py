"""From a request body to a plan: everything that can be checked before any work is queued."""

import math
import re
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
from pydantic import BaseModel, ValidationError

from timeomni.api.outline import Outline, checked_outline
from timeomni.api.spans import fewest_steps
from timeomni.errors import InvalidInput, TooLarge
from timeomni.models.base import Model
from timeomni.pipeline.dispatch import Plan, check_price
from timeomni.pipeline.messages import Piece, Problem
from timeomni.schema.faults import explain
from timeomni.schema.series import SeriesRequest
from timeomni.series.covariate import Covariate
from timeomni.series.fitting import check_size
from timeomni.series.series import MOST_STEPS, Series
from timeomni.series.stamps import Stamp
from timeomni.settings import Settings
from timeomni.tables.marks import count_marks
from timeomni.tasks import AnyTask
from timeomni.tasks.intake import take_in, too_many_points, too_many_values

Speeds = Mapping[str, float]  # of each model's workers together, where the caller waits and there are any
OUTLINED_ITEMS, OUTLINED_SERIES = 100_000, 1000  # fewer are planned in a fraction of a second


def parse[Request: BaseModel](kind: type[Request], body: bytes, settings: Settings) -> Request:
    _counted(body, settings)
    return _validated(kind, body)


def plan_json(
    kind: type[AnyTask],
    body: bytes,
    models: Mapping[str, Model[Any]],
    speeds: Speeds,
    settings: Settings,
    request_id: str,
) -> Plan:
    request_type: type[SeriesRequest] = kind.request_type
    if outline := _counted(body, settings):
        options = _validated(request_type, outline.options)
        check_sizes(
            kind, models, speeds, settings, options, outline.lengths, outline.covariates, outline.stamp_samples()
        )
    del outline
    return plan(kind, _validated(request_type, body), models, settings, request_id)


def _counted(body: bytes, settings: Settings) -> Outline | None:
    """Refuses a body by counts of its text, since parsed values take many times the room. A large one is outlined."""
    commas, brackets = count_marks(body, b","), count_marks(body, b"{[")
    items_a_point = 2 if b"timestamps" in body or b"future" in body else 1
    if commas > items_a_point * settings.max_points + 16 * settings.max_series:
        raise too_many_points(settings)
    if brackets > 64 * settings.max_series or (
        body.count(b'"values"') > 3 * settings.max_series  # an id and a covariate may be called that too
    ):
        raise TooLarge(f"The body holds more than the limit of {settings.max_series:,} series. Split the request.")
    most_fields = 64 * settings.max_series  # colons are quick to count, but a stamp holds some too
    if count_marks(body, b":") > most_fields and next(islice(re.finditer(rb'"\s*:', body), most_fields, None), None):
        raise TooLarge(f"The body holds more fields than the limit of {settings.max_series:,} series have. Split it.")
    is_large = commas >= min(settings.max_points, OUTLINED_ITEMS) or brackets > 2 * min(
        settings.max_series, OUTLINED_SERIES
    )
    return checked_outline(body, settings) if is_large else None


def _validated[Request: BaseModel](kind: type[Request], body: bytes) -> Request:
    try:
        return kind.model_validate_json(body.removeprefix(BOM_UTF8))
    except ValidationError as error:
        refusal = explain(error)
    raise refusal  # outside the handler, or it would keep the whole parsed body alive as its context


def check_sizes(
    kind: type[AnyTask],
    models: Mapping[str, Model[Any]],
    speeds: Speeds,
    settings: Settings,
    options: SeriesRequest,
    lengths: Sequence[int],
    covariates: Sequence[int] | int = 0,
    samples: Mapping[int, Sequence[Stamp]] | None = None,
    ids: Sequence[str | int | None] | None = None,
) -> None:
    """Refuses what planning would, where it shows in each series' number of values or a sample of its stamps."""
    task = kind.of(options, model := chosen(models, options.model))
    if task.skip_errors or not lengths:  # any series may turn out to be skipped
        return

    def blank(place: int, steps: int = 0, covariates: int = 0) -> Series:
        values = np.broadcast_to(0.0, steps)
        named = ids[place] if ids and ids[place] != "" else None
        return Series(index=place, id=named, values=values, covariates=[Covariate("", values)] * covariates)

    if (longest := max(lengths)) > MOST_STEPS:
        raise TooLarge(f"{blank(lengths.index(longest)).name}: {too_many_values(longest)}")
    may_shrink = options.end is not None or options.resample or options.duplicates == "last"
    steps, counts = np.array(lengths) * (not may_shrink), np.broadcast_to(covariates, len(lengths))
    if samples:
        places, spanned = list(samples), fewest_steps(list(samples.values()), options)
        try:
            check_size(float(spanned.max()))
        except TooLarge as error:
            raise TooLarge(f"{blank(places[spanned.argmax()]).name}: {error}") from None
        steps[places] = np.maximum(steps[places], spanned)
    if options.multivariate:
        steps[:] = steps.max()
    if steps @ (1 + counts) > settings.max_points:
        raise too_many_points(settings)
    sizes = list(zip(steps.tolist(), counts.tolist(), strict=True))
    place_of = {size: place for place, size in reversed(list(enumerate(sizes)))}
    alike = [(blank(place_of[size], *size), times) for size, times in Counter(sizes).items()]
    check_price(model, task, alike, speeds.get(options.model or next(iter(models)), math.inf), settings)


def chosen(models: Mapping[str, Model[Any]], name: str | None) -> Model[Any]:
    if (model := models.get(name or next(iter(models)))) is None:
        raise InvalidInput(f"model: {str(name)[:60]!r} is not served here. Choose from {', '.join(models)}.")
    return model


def plan(
    kind: type[AnyTask], request: SeriesRequest, models: Mapping[str, Model[Any]], settings: Settings, request_id: str
) -> Plan:
    model = chosen(models, request.model)
    task = kind.of(request, model)
    intake = take_in(request, task, model, settings)
    pieces: list[Piece[Any]] = [Piece([series], problem=Problem.of(error)) for series, error in intake.skipped]
    return Plan.of(model, task, pieces + [Piece(group) for group in intake.groups], request_id, settings)
