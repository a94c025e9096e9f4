"""Tables over HTTP: a file as the body with its options in the query, and a file as the answer."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal, TypeVar, get_args, get_origin
from urllib.parse import urlencode

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.fields import FieldInfo
from starlette.datastructures import Headers, QueryParams
from starlette.responses import Response

from timeomni.api import frames, intake
from timeomni.api.requests import Covariate, Guidance, SeriesIn, SeriesRequest
from timeomni.errors import InvalidInput, Malformed, TooLarge
from timeomni.models.base import Model
from timeomni.pipeline.dispatch import Plan
from timeomni.series import series as placed
from timeomni.series.placement import Placer
from timeomni.series.series import Notice, Series
from timeomni.series.tables import TableOptions, TableSeries, read_table
from timeomni.series.tables.cells import key
from timeomni.series.tables.files import Limits
from timeomni.settings import Settings

MEDIA_TYPES = {
    "csv": "text/csv",
    "parquet": "application/vnd.apache.parquet",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}
CELLS_PER_POINT = 4  # an id, a time, the value, and one to spare
Options = TypeVar("Options", bound=BaseModel)


class Answer(BaseModel):
    """The form in which the caller wants its answer."""

    model_config = ConfigDict(extra="forbid")

    format: Literal["json", "csv", "parquet"] = Field("json", description="Of the answer. It overrides `Accept`.")
    rows: frames.Rows | None = Field(None, description="What a row of a CSV or Parquet answer stands for.")

    @classmethod
    def wanted(cls, headers: Headers, query: QueryParams) -> "Answer":
        offers = {"application/json": "json", MEDIA_TYPES["csv"]: "csv", MEDIA_TYPES["parquet"]: "parquet"}
        accepted = []
        for place, part in enumerate(headers.get("accept", "").lower().split(",")):
            weight = re.search(r";\s*q=([01](?:\.\d*)?)", part)
            if (offer := offers.get(part.split(";")[0].strip())) and (liking := float(weight[1]) if weight else 1):
                accepted.append((-liking, place, offer))
        answer = _validated(
            cls, {"format": min(accepted)[2] if accepted else "json"} | _stated(cls.model_fields, query)
        )
        if answer.rows and answer.format == "json":
            raise InvalidInput("`rows` shapes a table. Set `format` to csv or parquet too.")
        return answer

    @property
    def query(self) -> str:
        """What asks a job for the same."""
        return "?" + urlencode(self.model_dump(exclude_none=True)) if self.format != "json" else ""

    def response(self, reply: list[bytes]) -> Response:
        table = frames.tabulate(frames.entries_of(b"".join(reply)), self.rows)
        write = frames.as_csv if self.format == "csv" else frames.as_parquet
        return Response(write(table), headers={"Vary": "Accept"}, media_type=MEDIA_TYPES[self.format])


def is_table(content_type: str, body: bytes) -> bool:
    """By its type. Where that says nothing, as curl's default does, JSON is told by its opening bracket."""
    media_type = content_type.split(";")[0].strip().lower()
    if media_type.startswith("multipart/"):
        raise Malformed("Send the file itself as the body, as `curl --data-binary @FILE` does, and not in a form.")
    if media_type in MEDIA_TYPES.values() or media_type.endswith("json"):
        return not media_type.endswith("json")
    return body[:256].lstrip(b" \t\r\n\xef\xbb\xbf")[:1] not in b"{["


def parameters(kind: type[SeriesRequest]) -> dict[str, FieldInfo]:
    """Those that go with a table."""
    own = {name: field for name, field in kind.model_fields.items() if name not in ("series", "guidance")}
    steering = Guidance.model_fields if "guidance" in kind.model_fields else {}
    return own | steering | {"bounds": SeriesIn.model_fields["bounds"]} | TableOptions.model_fields


def refuse_unknown(query: QueryParams, known: Iterable[str], advice: str) -> None:
    if unknown := sorted(set(query) - set(known) - set(Answer.model_fields)):
        raise InvalidInput(f"{unknown[0][:60]}: unknown query parameter; {advice}.")


def plan(
    kind: type[SeriesRequest],
    body: bytes,
    headers: Headers,
    query: QueryParams,
    models: Mapping[str, Model[Any]],
    settings: Settings,
    request_id: str,
) -> Plan:
    refuse_unknown(query, parameters(kind), "/docs lists the known ones")
    stated = _stated(parameters(kind), query)
    if charset := re.search(r'charset="?([\w-]+)', headers.get("content-type", "")):
        stated.setdefault("encoding", charset[1])
    options = _validated(TableOptions, {name: stated.pop(name) for name in TableOptions.model_fields if name in stated})
    request = _request(kind, stated)
    most = settings.max_series
    limits = Limits(settings.max_body_bytes, CELLS_PER_POINT * settings.max_points, most + 16, most)
    table = read_table(body, options, limits, request.timezone)

    end = request.end
    if isinstance(end, str) and not isinstance(table.series[0].timestamps[0], str):
        with suppress(ValueError):
            end = float(end) if np.isfinite(float(end)) else end
    series = [_sent(one, request.series[0].bounds) for one in table.series]
    request = request.model_copy(update={"series": series, "timezone": request.timezone or table.timezone, "end": end})
    notices = {}
    if (horizon := getattr(request, "horizon", 0)) and getattr(request, "task", "forecast") == "forecast":
        placer, known = intake.placer_for(request), set(map(key, ",".join(options.known_covariates).split(",")))
        for index, (sent, one) in enumerate(zip(series, table.series, strict=True)):
            with suppress(InvalidInput, TooLarge):  # then intake names the series, or skips it
                notices[index] = _set_future_apart(sent, one, placer, horizon, known)

    planned = intake.plan(request, models, settings, request_id)
    usable = [one for chunk in planned.chunks for piece in chunk.pieces if not piece.problem for one in piece.series]
    for own in usable:
        own.notices = [*(table.notices if own is usable[0] else ()), *notices.get(own.index, ()), *own.notices]
    return planned


def _stated(fields: dict[str, FieldInfo], query: QueryParams) -> dict[str, Any]:
    stated: dict[str, Any] = {}
    for name in fields.keys() & query.keys():
        annotation, texts = fields[name].annotation, query.getlist(name)
        if name in ("quantiles", "bounds"):
            stated[name] = [part.strip() or None for text in texts if text for part in text.split(",")]
        elif list in map(get_origin, (annotation, *get_args(annotation))):
            stated[name] = texts
        elif len(texts) > 1:
            raise InvalidInput(f"{name}: it is given {len(texts)} times. Give it once.")
        else:
            stated[name] = texts[0]
    return stated


def _validated(kind: type[Options], stated: dict[str, Any]) -> Options:
    try:
        return kind.model_validate(stated, strict=False)  # all of a query is text
    except ValidationError as error:
        raise InvalidInput(re.sub(r"series\[0\]\.|guidance\.", "", str(intake.explain(error)))) from None


def _request(kind: type[SeriesRequest], stated: dict[str, Any]) -> SeriesRequest:
    """With one empty series, so that options are checked before the table is read."""
    if guidance := {name: stated.pop(name) for name in Guidance.model_fields if name in stated}:
        stated["guidance"] = guidance
    if "questions" in stated:
        stated["questions"] = [_question(text) for text in stated["questions"]]
    series = {"values": [], "bounds": stated.pop("bounds", None)}
    return _validated(kind, stated | {"series": [series]})


def _question(text: str) -> dict[str, str]:
    """From `anomaly`, `trend:-1`, `compare:1:-1` or `free:Is it growing?`."""
    task, _, rest = text.partition(":")
    if task == "free":
        return {"task": task, "text": rest}
    return {"task": task, **dict(zip(("cycle", "other_cycle"), rest.split(":", 1) if rest else (), strict=False))}


def _sent(one: TableSeries, bounds: list[float | None] | None) -> SeriesIn:
    """Its arrays stand in for lists. The reader has checked them."""
    fields: dict[str, Any] = vars(one) | {"bounds": bounds}
    fields["covariates"] = {name: Covariate.model_construct(past=past) for name, past in fields["covariates"].items()}
    return SeriesIn.model_construct(**fields)


def _set_future_apart(sent: SeriesIn, one: TableSeries, placer: Placer, horizon: int, known: set[str]) -> list[Notice]:
    """Rows after the last value, or after `end`, are the future of the covariates that they hold."""
    if not (one.covariates and sent.covariates):
        return []
    rows = _rows_on_grid(one, replace(placer, end=None))
    valued = np.flatnonzero(~np.isnan(np.append(one.values, np.nan)[rows]))
    steps = (
        len(_rows_on_grid(one, placer))
        if placer.end is not None
        else valued.max(initial=len(rows) * (not len(valued)) - 1) + 1
    )
    ahead = np.append(rows[steps:], np.full(horizon, -1))[:horizon]
    futures = {name: np.append(values, np.nan)[ahead] for name, values in one.covariates.items()}
    futures = {name: future for name, future in futures.items() if key(name) in known or not np.isnan(future).all()}
    later = {one.timestamps[row] for row in rows[steps:] if row >= 0} if futures and placer.end is None else set()
    past = np.array([stamp not in later for stamp in one.timestamps])
    sent.timestamps = [stamp for stamp in one.timestamps if stamp not in later]
    sent.values = one.values[past]
    sent.covariates = {
        name: Covariate.model_construct(past=values[past], future=futures.get(name))
        for name, values in one.covariates.items()
    }
    return [
        Notice("future_incomplete", f"The covariate {name!r} is unknown at {count:,} of the {horizon:,} steps ahead.")
        for name, future in futures.items()
        if 0 < (count := int(np.isnan(future).sum())) < horizon
    ]


def _rows_on_grid(one: TableSeries, placer: Placer) -> np.ndarray:
    """The row of each step, or -1."""
    numbering = placed.Covariate("", np.arange(len(one.values), dtype=float))
    placer.place(Series(index=0, values=one.values, covariates=[numbering]), one.timestamps, None)
    return np.nan_to_num(numbering.past, nan=-1).astype(int)
