"""One call of a work route: read the body within limits, then answer it or queue it as a job."""

import asyncio
import hashlib
import re
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any

from fastapi import Request
from starlette.datastructures import Headers, QueryParams
from starlette.responses import Response

from timeomni.api import intake, problems, tables
from timeomni.api.bodies import SMALL_BODY, Body, BodyRoom, arriving, check_size, copied, json_response
from timeomni.api.offload import Offload, Parse, Render
from timeomni.api.pricing import Pricer
from timeomni.api.tables import AnswerFormat
from timeomni.errors import CallerLeft, Conflict, InvalidInput
from timeomni.models.base import Model
from timeomni.pipeline.dispatch import Order, Plan
from timeomni.pipeline.messages import JobState, Stage, Status
from timeomni.pipeline.migrations import task_of_format_1
from timeomni.pipeline.node import Node
from timeomni.pipeline.pricing import Load
from timeomni.schema import service
from timeomni.schema.flat import refuse_unknown
from timeomni.settings import Settings
from timeomni.tables.answers import check_rows
from timeomni.tasks import AnyTask

LARGE_ORDER = 4 << 20  # bytes that it may hold; a caller with unread replies is refused a larger one


@dataclass(frozen=True)
class Envelope:
    """All that planning needs of a request besides its body, in a form that can go to another process."""

    models: dict[str, Model[Any]]
    painters: dict[str, int]  # each model's diffusion workers
    headers: Headers
    query: QueryParams
    request_id: str
    trace: dict[str, str]
    load: Load | None  # for a heavy request, which is admitted on its price before it is parsed

    def pricer(self, kind: type[AnyTask], settings: Settings) -> Pricer:
        return Pricer(kind, self.models, self.load, settings)

    def order(self, plan: Plan) -> Order:
        return plan.order(self.models, self.painters, self.trace, was_priced=self.load is not None)


class Exchange:
    def __init__(self, node: Node) -> None:
        self.node, self.settings, self.dispatcher = node, node.settings, node.dispatcher
        self.offload = Offload(node.settings, node.one_caller)
        self._turns: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        most = node.settings.max_body_bytes
        self._uploads = BodyRoom(2 * most, "Too many large requests are arriving at once under this API key's name.")
        self._downloads = BodyRoom(most, "Too many large replies are still unread under this API key's name.")

    def _envelope(self, request: Request, load: Load | None) -> Envelope:
        state, models = request.state, self.node.models
        painters = {name: len(self.node.watch.able(name, Stage.GENERATE)) for name in models}
        return Envelope(models, painters, request.headers, request.query_params, state.request_id, state.trace, load)

    async def serve(self, request: Request, kind: type[AnyTask], owner: str) -> Response:
        waits = not re.search(r"\brespond-async\b", ",".join(request.headers.getlist("prefer")), re.IGNORECASE)
        key = None if waits else request.headers.get("idempotency-key")
        if key and len(key) > 256:
            raise InvalidInput("Idempotency-Key: at most 256 characters are allowed.")
        answer = AnswerFormat.wanted(request.headers, request.query_params)
        check_rows(kind.name, answer.rows)
        order, digest = await self.read(request, owner, partial(_ordered, kind, bool(key)), waits, key)
        if waits:
            render = None if answer.format == "json" else partial(answer.response, kind.name)
            return await self.answer(request, owner, order, render)
        _note(request, order)
        state = await self.dispatcher.start(order, owner, key, digest)
        location = f"{request.scope.get('root_path', '')}/v1/jobs/{state.job.id}{answer.query}"
        accepted = {"Location": location, "Preference-Applied": "respond-async"}
        return Response(self._job(state, request), 202, accepted, "application/json")

    async def read[T](
        self,
        request: Request,
        owner: str,
        parse: Callable[[Envelope, Body, Settings], T],
        waits: bool,
        key: str | None = None,
    ) -> T:
        """The parsed body. Refusals come before it is read where its length is declared, and else as it grows."""
        declared, limit = int(request.headers.get("content-length", 0)), self.settings.max_body_bytes
        check_size(declared, limit)
        self._uploads.check(owner, declared)
        if declared > SMALL_BODY:
            await self.dispatcher.load(owner, waits, key)
        size, request.state.until_queued = 0, request.state.until_sent.enter_context(ExitStack())

        async def heavy() -> Parse[T]:
            """A name's heavy requests take turns until each is queued, so that none is priced for room that is gone."""
            await self._turns[owner].acquire()
            request.state.until_queued.callback(self._turns[owner].release)
            if waits:
                self._downloads.check(owner, LARGE_ORDER)
            return partial(parse, self._envelope(request, await self.dispatcher.load(owner, waits, key, afresh=True)))

        async def within_limits() -> AsyncIterator[bytes]:
            nonlocal size
            async for part in arriving(request):
                size += len(part)
                until_parsed.enter_context(self._uploads.holding(owner, len(part)))
                check_size(size, limit)
                self._uploads.check(owner, size, counted=size)
                yield part

        with ExitStack() as until_parsed:
            return await self.offload.parse(
                owner, within_limits(), partial(parse, self._envelope(request, None)), heavy
            )

    async def answer(
        self, request: Request, owner: str, order: Order, render: Render | None, carried: int = 0
    ) -> Response:
        """For a caller who waits. `render` carries that many bytes of its own."""
        _note(request, order)
        # The size of its reply is not known yet, and is refused by nobody later.
        if order.price.held_bytes > LARGE_ORDER and not order.was_priced:
            self._downloads.check(owner, LARGE_ORDER)
        reply = await _while_connected(request, self.dispatcher.run(order, owner, request.state.until_queued.close))
        self._downloads.hold(request, owner, sum(map(len, reply)))
        if render is None:
            return json_response(reply)
        return await self.offload.render(request, owner, reply, render, carried)

    async def report(self, request: Request, state: JobState) -> Response:
        request.state.model, owner, job = state.job.model, state.job.owner, self._job(state, request)
        refuse_unknown(request.query_params, AnswerFormat.model_fields, "a job takes only `format` and `rows`")
        answer = AnswerFormat.wanted(request.headers, request.query_params)
        if state.status is Status.SUCCEEDED:
            self._downloads.check(owner, state.held_bytes)
            self._downloads.hold(request, owner, state.held_bytes)
            reply = await self.dispatcher.result(state)
            if answer.format == "json":
                return json_response([job[:-1], b',"result":', *reply, b"}"])
            return await self.offload.render(request, owner, reply, partial(_as_table, answer, state.job.task))
        if answer.format == "json":
            return json_response([job])
        # Only the table itself comes with 200, so that nothing else is saved as one.
        if state.ended:
            raise state.problem.as_error() if state.problem else Conflict("The job was cancelled. Send it again.")
        return Response(job, 202, media_type="application/json")

    def _job(self, state: JobState, request: Request) -> bytes:
        job = service.Job(
            id=state.job.id,
            status=state.status.value,
            model=state.job.model,
            fingerprint=self.dispatcher.fingerprint(state),
            progress=state.done / state.job.series,
            expires_at=datetime.fromtimestamp(state.expires_at, UTC),
            error=problems.document(state.problem, request.state.request_id) if state.problem else None,
        )
        return job.model_dump_json(exclude_none=True).encode()


def _ordered(
    kind: type[AnyTask], digested: bool, envelope: Envelope, body: Body, settings: Settings
) -> tuple[Order, str]:
    """The order, and if asked a digest of the request."""
    pricer, headers, query = envelope.pricer(kind, settings), envelope.headers, envelope.query
    if tables.is_table(headers.get("content-type", ""), body[:256]) or (not body and bool(query)):
        plan = tables.plan(pricer, copied(body), headers, query, envelope.request_id)
    else:
        refuse_unknown(query, AnswerFormat.model_fields, "with a JSON body, options go in the body")
        plan = intake.plan_json(pricer, body, envelope.request_id)
    digest = hashlib.sha256(f"/v1/{kind.name}?{query}\n".encode())
    if digested:
        digest.update(body)
    return envelope.order(plan), digest.hexdigest() if digested else ""


def _as_table(answer: AnswerFormat, task: str, reply: list[bytes]) -> Response:
    return answer.response(task or task_of_format_1(reply), reply)


def _note(request: Request, order: Order) -> None:
    """For its log line."""
    request.state.model, request.state.work_s = order.model, order.price.cost


async def _while_connected[T](request: Request, work: Awaitable[T]) -> T:
    """The work's result. It is cancelled if the caller hangs up first."""
    working, hangup = asyncio.ensure_future(work), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([working, hangup], return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise CallerLeft("The caller left before the answer was ready.")
        return working.result()
    finally:
        working.cancel()
        hangup.cancel()
