"""The gateway's side of the pipeline: split a request, admit it, and join its answers."""

import asyncio
import hashlib
import math
import secrets
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import orjson

from timeomni import metrics
from timeomni.errors import Conflict, NotFound, Overloaded, Unavailable
from timeomni.models.base import Model
from timeomni.pipeline.broker import HEARTBEAT_S, Broker, Census, Room, work_ahead_s
from timeomni.pipeline.lanes import chunk_cost, lane_for, longest_wait_s
from timeomni.pipeline.messages import Answers, Chunk, Job, JobState, Lane, Parcel, Piece, Stage
from timeomni.pipeline.pricing import Load, Price, check_piece, check_wait, held_bytes
from timeomni.pipeline.watch import Watch
from timeomni.settings import Settings
from timeomni.tasks import AnyTask

RESERVE = 0.5  # where there are several key names, each stops at two thirds of the memory that the others leave
# A request that was admitted on its price may find that the load has grown during its parse. Rather than waste the
# parse, it gets this many times the queue, and leaves that much less in reserve.
LEEWAY = 2


@dataclass(frozen=True)
class Order:
    """A plan, packed for the queues. It is quick to send between processes, however many series it has."""

    model: str  # the name that it is served under
    task: str
    stages: list[Stage]  # that it may need a worker for
    parcels: list[Parcel]
    series: int
    price: Price
    was_priced: bool  # and admitted on that price, before it was parsed

    @property
    def leeway(self) -> float:
        return LEEWAY if self.was_priced else 1


@dataclass(frozen=True)
class Plan:
    """A request, split up and priced."""

    model: Model[Any]
    chunks: list[Chunk[Any]]
    series: int
    cost: float
    held_bytes: int

    @classmethod
    def of(
        cls, model: Model[Any], task: AnyTask, pieces: list[Piece[Any]], request_id: str, settings: Settings
    ) -> Plan:
        sent = [(series, 1) for piece in pieces for series in piece.series]
        held = held_bytes(model, task, sent, settings)
        for piece in pieces:
            piece.cost = 1e-4 if piece.problem else task.cost(model, piece.series)
            check_piece(piece, settings)
        cost = sum(piece.cost for piece in pieces)
        chunks = [Chunk(task, part, request_id) for part in _by_cost(pieces, chunk_cost(model, cost))]
        return cls(model, chunks, len(sent), cost, held)

    def order(
        self, models: Mapping[str, Model[Any]], painters: Mapping[str, int], trace: dict[str, str], was_priced: bool
    ) -> Order:
        """`painters` counts each model's diffusion workers. Those that would be left idle share the samples."""
        task, name = self.chunks[0].task, next(name for name, model in models.items() if model is self.model)
        samples = task.options.samples or 1
        needed = {Stage.REASON: task.needs_reasoner, Stage.GENERATE: task.needs_decoder}
        for chunk in self.chunks:
            chunk.trace = trace
            if len(chunk.pieces) == 1:
                chunk.painters = max(min(samples, painters[name] // len(self.chunks)), 1)
        longest = max(chunk.cost * math.ceil(samples / chunk.painters) / samples for chunk in self.chunks)
        return Order(
            model=name,
            task=task.name,
            stages=[stage for stage in Stage if needed.get(stage, True)],
            parcels=[Parcel.of(chunk) for chunk in self.chunks],
            series=self.series,
            price=Price(self.cost, longest, self.held_bytes),
            was_priced=was_priced,
        )


class Dispatcher:
    def __init__(self, broker: Broker, watch: Watch, settings: Settings) -> None:
        self.broker, self.watch, self.settings = broker, watch, settings
        self._dropping: set[asyncio.Task[None]] = set()

    async def load(self, owner: str, waits: bool, key: str | None, afresh: bool = False) -> Load:
        """What a large request is priced against. It is refused here if the queues of every model are full."""
        watch = self.watch
        watch.require_broker()
        if key and await self.broker.state(_job_id(owner, key)):  # a repeat must find its job, whatever the load
            return Load()
        census = await self.broker.census(list(watch.models)) if afresh else watch.census
        full = {model: refusal for model in watch.models if (refusal := self._refusal(census, model, owner, waits))}
        if len(full) == len(watch.models):
            raise next(iter(full.values()))
        speeds = {model: watch.speeds(model) for model in watch.models if waits and watch.able(model, Stage.GENERATE)}
        taken = sum(census.held_bytes.values()) + self._reserve * census.held_bytes.get(owner, 0)
        return Load(speeds, full, self.settings.max_held_bytes - taken)

    async def run(self, order: Order, owner: str, queued: Callable[[], None] = lambda: None) -> list[bytes]:
        """Wait for the answer. If this is cancelled, as when the caller leaves, the work is dropped."""
        model = order.model
        await self.watch.require(model, order.stages)
        check_wait(order.price, self.watch.speeds(model), self.settings)
        job_id = secrets.token_hex(16)
        try:
            await self._admit(order, job_id, owner, waits=True)
            queued()
            state, answers = await self.broker.collect(job_id, HEARTBEAT_S)
            while state and not state.ended:
                await self.watch.require(model, order.stages)
                state, answers = await self.broker.collect(job_id, HEARTBEAT_S)
        except Unavailable, asyncio.CancelledError:
            dropping = asyncio.create_task(self._drop(job_id))  # the caller's error need not wait for this
            self._dropping.add(dropping)
            dropping.add_done_callback(self._dropping.discard)
            raise
        if state and state.problem:
            raise state.problem.as_error()
        if not state or not (reply := self._joined(state, answers)):
            raise Unavailable("Redis lost the request while it restarted. Send it again.")
        return reply

    async def start(self, order: Order, owner: str, key: str | None, digest: str) -> JobState:
        """Queue a job. The same owner and idempotency key name the same job."""
        self.watch.require_broker()
        self.watch.require_agreement(order.model, order.stages)
        job_id = _job_id(owner, key) if key else secrets.token_hex(16)
        if not (state := await self.broker.state(job_id) if key else None):
            state = await self._admit(order, job_id, owner, waits=False, digest=digest)
        if state.job.digest != digest:
            raise Conflict("This Idempotency-Key was used for another request. Use a new key for each request.")
        return state

    async def find(self, job_id: str, owner: str) -> JobState:
        self.watch.require_broker()
        state = await self.broker.state(job_id) if job_id.isalnum() else None
        if not state or state.job.owner != owner:
            raise NotFound("There is no such job under this API key's name. It may have expired.")
        return state

    async def result(self, state: JobState) -> list[bytes]:
        """The reply's JSON, in parts."""
        if reply := self._joined(state, await self.broker.answers(state.job.id)):
            return reply
        raise NotFound("The result expired while it was being read.")

    def fingerprint(self, state: JobState) -> str | None:
        """An answer that needed no weights is the same with any, so it names those that the workers hold."""
        if state.fingerprint or not state.ended:
            return state.fingerprint or None
        return min(self.watch.fingerprints(state.job.model), default=None)

    async def _drop(self, job_id: str) -> None:
        with suppress(Unavailable, Overloaded):  # then its deadline clears it away
            await self.broker.forget(job_id)

    async def _admit(self, order: Order, job_id: str, owner: str, waits: bool, digest: str = "") -> JobState:
        settings, price = self.settings, order.price

        async def submit(lane: Lane) -> JobState:
            job = Job(
                id=job_id,
                model=order.model,
                task=order.task,
                owner=owner,
                digest=digest,
                pinned=self.watch.pins.get(order.model, ""),
                lane=lane,
                series=order.series,
                cost=price.cost,
                held_bytes=price.held_bytes,
                timeout_s=settings.sync_timeout_s if waits else settings.job_timeout_s,
                keep_s=settings.sync_timeout_s if waits else settings.result_ttl_s,
            )
            state = await self.broker.submit(job, order.parcels, self._room(order.model, lane, waits, order.leeway))
            metrics.KEY_WORK.labels(settings.shown_names.get(owner, owner), order.model).inc(price.cost)
            return state

        lane = lane_for(self.watch.models[order.model], price.cost, price.longest)
        try:
            return await submit(lane)
        except Overloaded:
            if lane is not Lane.INTERACTIVE or (waits and not order.was_priced):
                raise
        return await submit(Lane.BULK)

    @property
    def _reserve(self) -> float:
        return RESERVE if len(self.settings.shown_names) > 1 else 0

    def _room(self, model: str, lane: Lane, waits: bool, leeway: float = 1) -> Room:
        """The memory of all jobs together has no leeway, since Redis is sized by it."""
        wait_s = longest_wait_s(self.watch.models[model], lane, waits, self.settings)
        return Room(
            wait_s * leeway, self.settings.max_held_bytes, sum(self.watch.speeds(model)), self._reserve / leeway
        )

    def _refusal(self, census: Census, model: str, owner: str, waits: bool) -> Overloaded | None:
        for lane in (Lane.BULK, Lane.LONG):
            room, backlogs_s = self._room(model, lane, waits), census.owners_s.get((model, lane), {})
            if (ahead_s := work_ahead_s(backlogs_s, owner)) > room.backlog_s:
                return room.no_place(lane, ahead_s)
        return None

    def _joined(self, state: JobState, answers: list[Answers]) -> list[bytes] | None:
        """None unless every series has its answer."""
        job, entries = state.job, sorted(entry for answer in answers for entry in answer.entries)
        if len(entries) != job.series:
            return None
        timings = {"queue": max(answer.timings_ms.get("queue", 0) for answer in answers)}
        timings |= {stage.value: sum(answer.timings_ms.get(stage, 0) for answer in answers) for stage in Stage}
        rounded = {name: round(ms, 2) for name, ms in timings.items()}
        head = {"id": job.id, "model": job.model, "fingerprint": self.fingerprint(state), "timings_ms": rounded}
        parts = [orjson.dumps(head)[:-1], b',"series":[']
        for _, text in entries:
            parts += [text, b","]
        return [*parts[:-1], b"]}"]


def _job_id(owner: str, key: str) -> str:
    return hashlib.sha256(orjson.dumps([owner, key])).hexdigest()[:32]


def _by_cost(pieces: list[Piece[Any]], most: float) -> Iterator[list[Piece[Any]]]:
    chunk, spent = list[Piece[Any]](), 0.0
    for piece in pieces:
        if chunk and spent + piece.cost > most:
            yield chunk
            chunk, spent = [], 0.0
        chunk.append(piece)
        spent += piece.cost
    yield chunk
