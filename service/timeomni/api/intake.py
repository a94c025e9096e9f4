"""From a request body to a plan: everything that can be checked before any work is queued."""

import re
from collections.abc import Mapping
from itertools import islice
from typing import Any

from timeomni.api.bodies import Body, copied
from timeomni.api.outline import Outline, checked_outline
from timeomni.api.pricing import Pricer, chosen
from timeomni.api.validating import SeriesInTurn, validated
from timeomni.errors import TooLarge
from timeomni.models.base import Model
from timeomni.pipeline.dispatch import Plan
from timeomni.pipeline.messages import Piece, Problem
from timeomni.schema.series import SeriesRequest
from timeomni.settings import Settings
from timeomni.tables.marks import count_bare_colons, count_marks
from timeomni.tasks import AnyTask
from timeomni.tasks.intake import take_in, too_many_points

OUTLINED_ITEMS, OUTLINED_SERIES = 100_000, 1000  # fewer are planned in a fraction of a second


def plan_json(pricer: Pricer, body: Body, request_id: str) -> Plan:
    request_type: type[SeriesRequest] = pricer.kind.request_type
    request = None
    if outline := outlined(body, pricer):
        pricer.check(options := validated(request_type, outline.options), outline.sizes)
        if outline.series:
            request = options.model_copy(update={"series": SeriesInTurn(outline.series, body)})
    request = request or validated(request_type, copied(body))
    return plan(pricer.kind, request, pricer.models, pricer.settings, request_id)


def outlined(body: Body, pricer: Pricer) -> Outline | None:
    """The outline of a body that is to be priced before it is parsed. Refuses too many series or points."""
    settings = pricer.settings
    if (_counted(body, settings) or pricer.load) and (outline := checked_outline(body, settings)):
        return outline
    if copied(body).count(b'"values"') > 3 * settings.max_series:  # an id and a covariate may be called that too
        raise _too_crowded(settings)
    return None


def _counted(body: Body, settings: Settings) -> bool:
    """Refuses a body by counts of its text, since parsed values take many times the room. Says whether it is large."""
    commas, brackets = count_marks(body, b","), count_marks(body, b"{[")
    items_a_point = 2 if body.find(b"timestamps", 0) >= 0 or body.find(b"future", 0) >= 0 else 1
    if commas > items_a_point * settings.max_points + 16 * settings.max_series:
        raise too_many_points(settings)
    colons, most_fields = count_bare_colons(body), 64 * settings.max_series
    if brackets > most_fields:
        raise _too_crowded(settings)
    # Colons are quick to count, but a text may hold some too.
    if colons > most_fields and next(islice(re.finditer(rb'"\s*:', body), most_fields, None), None):
        raise TooLarge(f"The body holds more fields than the limit of {settings.max_series:,} series have. Split it.")
    many_items, many_series = min(settings.max_points, OUTLINED_ITEMS), min(settings.max_series, OUTLINED_SERIES)
    return commas >= many_items or brackets > 2 * many_series


def _too_crowded(settings: Settings) -> TooLarge:
    return TooLarge(f"The body holds more than the limit of {settings.max_series:,} series. Split the request.")


def plan(
    kind: type[AnyTask], request: SeriesRequest, models: Mapping[str, Model[Any]], settings: Settings, request_id: str
) -> Plan:
    model = chosen(models, request.model)
    task = kind.of(request, model)
    intake = take_in(request, task, model, settings)
    pieces: list[Piece[Any]] = [Piece([series], problem=Problem.of(error)) for series, error in intake.skipped]
    return Plan.of(model, task, pieces + [Piece(group) for group in intake.groups], request_id, settings)
