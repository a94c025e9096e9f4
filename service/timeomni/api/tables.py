"""Tables over HTTP: a file as the body with its options in the query, and a table as the answer."""

import re
from typing import Literal
from urllib.parse import urlencode

from msgspec.structs import replace
from pydantic import BaseModel, ConfigDict, Field
from starlette.datastructures import Headers, QueryParams
from starlette.responses import Response

from timeomni.api import intake
from timeomni.api.pricing import Pricer
from timeomni.errors import InvalidInput, Malformed
from timeomni.pipeline.dispatch import Plan
from timeomni.schema.flat import validated, values_of
from timeomni.tables import answers
from timeomni.tables.prometheus import is_prometheus
from timeomni.tasks.from_table import TableRequest

MEDIA_TYPES = {
    "csv": "text/csv",
    "parquet": "application/vnd.apache.parquet",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}


class AnswerFormat(BaseModel):
    """The form in which the caller wants its answer."""

    model_config = ConfigDict(extra="forbid")

    format: Literal["json", "csv", "parquet"] = Field("json", description="Of the answer. It overrides `Accept`.")
    rows: answers.Rows | None = Field(None, description="What a row of a CSV or Parquet answer stands for.")

    @classmethod
    def wanted(cls, headers: Headers, query: QueryParams) -> AnswerFormat:
        offers = {"application/json": "json", MEDIA_TYPES["csv"]: "csv", MEDIA_TYPES["parquet"]: "parquet"}
        accepted = []
        for place, part in enumerate(headers.get("accept", "").lower().split(",")):
            weight = re.search(r";\s*q=([01](?:\.\d*)?)", part)
            if (offer := offers.get(part.split(";")[0].strip())) and (liking := float(weight[1]) if weight else 1):
                accepted.append((-liking, place, offer))
        stated = values_of(cls.model_fields, {name: query.getlist(name) for name in query})
        answer = validated(cls, {"format": min(accepted)[2] if accepted else "json"} | stated)
        if answer.rows and answer.format == "json":
            raise InvalidInput("`rows` shapes a table. Set `format` to csv or parquet too.")
        return answer

    @property
    def query(self) -> str:
        """What asks a job for the same."""
        return "?" + urlencode(self.model_dump(exclude_none=True)) if self.format != "json" else ""

    def response(self, task: str, reply: list[bytes]) -> Response:
        table = answers.tabulate(task, answers.entries_of(b"".join(reply)), self.rows)
        write = answers.as_csv if self.format == "csv" else answers.as_parquet
        return Response(write(table), headers={"Vary": "Accept"}, media_type=MEDIA_TYPES[self.format])


def is_table(content_type: str, body: bytes) -> bool:
    """By its type. Where that says nothing, as curl's default does, JSON is told by its opening bracket."""
    media_type = content_type.split(";")[0].strip().lower()
    if media_type.startswith("multipart/"):
        raise Malformed("Send the file itself as the body, as `curl --data-binary @FILE` does, and not in a form.")
    if is_prometheus(body):
        return True
    if media_type in MEDIA_TYPES.values() or media_type.endswith("json"):
        return not media_type.endswith("json")
    return body[:256].lstrip(b" \t\r\n\xef\xbb\xbf")[:1] not in b"{["


def texts_in(query: QueryParams) -> dict[str, list[str]]:
    """All but those that shape the answer."""
    return {name: query.getlist(name) for name in query if name not in AnswerFormat.model_fields}


def plan(pricer: Pricer, body: bytes, headers: Headers, query: QueryParams, request_id: str) -> Plan:
    texts = texts_in(query)
    if charset := re.search(r'charset="?([\w-]+)', headers.get("content-type", "")):
        texts.setdefault("encoding", [charset[1]])
    table = TableRequest(pricer.kind.request_type, body, texts, pricer.settings, pricer.check)
    try:
        planned = intake.plan(pricer.kind, table.request, pricer.models, pricer.settings, request_id)
    except InvalidInput as error:
        raise InvalidInput(table.with_rows(str(error))) from None
    pieces = [piece for chunk in planned.chunks for piece in chunk.pieces]
    table.add_notices([series for piece in pieces if not piece.problem for series in piece.series])
    table.add_sources([series for piece in pieces for series in piece.series])
    for piece in pieces:
        if piece.problem:
            piece.problem = replace(piece.problem, detail=table.with_rows(piece.problem.detail))
    return planned
