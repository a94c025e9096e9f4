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
from timeomni.errors import Conflict, NotFound, Overloaded, TooLarge, Unavailable
from timeomni.models.base import Model
from timeomni.pipeline.broker import HEARTBEAT_S, Broker, Census, Room, work_ahead_s
from timeomni.pipeline.lanes import chunk_cost, lane_for, longest_wait_s
from timeomni.pipeline.messages import Answers, Chunk, Job, JobState, Lane, Parcel, Piece, Stage
from timeomni.pipeline.watch import Watch
from timeomni.series.series import Series
from timeomni.settings import Settings
from timeomni.tasks import AnyTask

RESERVE = 0.5  # where there are several key names, each stops at two thirds of the memory that the others leave
# The most that one value occupies: as input in every stage at once, and as a number or a stamp in the reply.
BYTES_PER_POINT, BYTES_PER_NUMBER, BYTES_PER_SERIES = 48, 28, 4096


@dataclass(frozen=True)
class Order:
    """A plan, packed for the queues. It is quick to send between processes, however many series it has."""

    model: str  # the name that it is served under
    task: str
    stages: list[Stage]  # that it may need a worker for
    parcels: list[Parcel]
    series: int
    cost: float
    longest_chunk: float  # or its largest share, where its samples are spread
    held_bytes: int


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
        usable = [series for piece in pieces if not piece.problem for series in piece.series]
        count = sum(len(piece.series) for piece in pieces)
        held = _held_bytes(model, task, [(series, 1) for series in usable], count, settings)
        for piece in pieces:
            piece.cost = 1e-4 if piece.problem else task.cost(model, piece.series)
            _check_piece(piece, settings)
        cost = sum(piece.cost for piece in pieces)
        chunks = [Chunk(task, part, request_id) for part in _by_cost(pieces, chunk_cost(model, cost))]
        return cls(model, chunks, count, cost, held)

    def order(self, models: Mapping[str, Model[Any]], painters: Mapping[str, int], trace: dict[str, str]) -> Order:
        """`painters` counts each model's diffusion workers. Those that would be left idle share the samples."""
        task, name = self.chunks[0].task, next(name for name, model in models.items() if model is self.model)
        samples = task.options.samples or 1
        needed = {Stage.REASON: task.needs_reasoner, Stage.GENERATE: task.needs_decoder}
        for chunk in self.chunks:
            chunk.trace = trace
            if len(chunk.pieces) == 1:
                chunk.painters = max(min(samples, painters[name] // len(self.chunks)), 1)
        return Order(
            model=name,
            task=task.name,
            stages=[stage for stage in Stage if needed.get(stage, True)],
            parcels=[Parcel.of(chunk) for chunk in self.chunks],
            series=self.series,
            cost=self.cost,
            longest_chunk=max(chunk.cost * math.ceil(samples / chunk.painters) / samples for chunk in self.chunks),
            held_bytes=self.held_bytes,
        )


class Dispatcher:
    def __init__(self, broker: Broker, watch: Watch, settings: Settings) -> None:
        self.broker, self.watch, self.settings = broker, watch, settings
        self._dropping: set[asyncio.Task[None]] = set()

    async def check_room(self, owner: str, waits: bool, key: str | None, afresh: bool = False) -> None:
        """A quick refusal of a large request before it is parsed. Its model is not known yet."""
        self.watch.require_broker()
        census = await self.broker.census(list(self.watch.models)) if afresh else self.watch.census
        refusals = [self._refusal(census, model, owner, waits) for model in self.watch.models]
        # A repeat must find its job, however full the queue is.
        if refusals[0] and all(refusals) and not (key and await self.broker.state(_job_id(owner, key))):
            raise refusals[0]

    async def run(self, order: Order, owner: str, queued: Callable[[], None] = lambda: None) -> list[bytes]:
        """Wait for the answer. If this is cancelled, as when the caller leaves, the work is dropped."""
        model = order.model
        await self.watch.require(model, order.stages)
        speeds = self.watch.speeds(model)
        _check_wait(max(order.cost / sum(speeds), order.longest_chunk / max(speeds)), self.settings)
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
        settings = self.settings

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
                cost=order.cost,
                held_bytes=order.held_bytes,
                timeout_s=settings.sync_timeout_s if waits else settings.job_timeout_s,
                keep_s=settings.sync_timeout_s if waits else settings.result_ttl_s,
            )
            state = await self.broker.submit(job, order.parcels, self._room(order.model, lane, waits))
            metrics.KEY_WORK.labels(settings.shown_names.get(owner, owner), order.model).inc(order.cost)
            return state

        lane = lane_for(self.watch.models[order.model], order.cost, order.longest_chunk)
        try:
            return await submit(lane)
        except Overloaded:
            if waits or lane is not Lane.INTERACTIVE:
                raise
        return await submit(Lane.BULK)

    def _room(self, model: str, lane: Lane, waits: bool) -> Room:
        settings = self.settings
        wait_s = longest_wait_s(self.watch.models[model], lane, waits, settings)
        reserve = RESERVE if len(settings.shown_names) > 1 else 0
        return Room(wait_s, settings.max_held_bytes, sum(self.watch.speeds(model)), reserve)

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


def check_price(
    model: Model[Any], task: AnyTask, alike: list[tuple[Series, int]], speed: float, settings: Settings
) -> None:
    """Refuses what `Plan.of` and `Dispatcher.run` would, by series that are no larger than the request's own.

    Each stands for a number of them. `speed` is that of all workers together, and infinite if no caller waits.
    """
    _held_bytes(model, task, alike, sum(times for _, times in alike), settings)
    if task.asked.multivariate:  # splitting a group never makes it cheaper
        cost = task.cost(model, [series for series, times in alike for _ in range(times)])
    else:
        cost = 0
        for series, times in alike:
            _check_piece(piece := Piece[Any]([series], cost=task.cost(model, [series])), settings)
            cost += times * piece.cost
    _check_wait(cost / speed, settings)


def _held_bytes(
    model: Model[Any], task: AnyTask, usable: list[tuple[Series, int]], count: int, settings: Settings
) -> int:
    """Refuses a reply or a job that is too large. `count` includes the series that are skipped."""
    numbers = sum(times * task.output_numbers(series) for series, times in usable)
    if numbers > settings.max_output_numbers:
        raise TooLarge(
            f"The reply would hold at least {numbers:,} numbers, and the limit is {settings.max_output_numbers:,}. "
            "Send fewer series, or ask for fewer quantiles."
        )
    points = sum(times * len(series.values) * (1 + len(series.covariates)) for series, times in usable)
    held = points * BYTES_PER_POINT + numbers * BYTES_PER_NUMBER + count * BYTES_PER_SERIES
    if task.asked.images:
        held += sum(times * model.image_bytes(len(series.values) + task.options.horizon) for series, times in usable)
    if held > settings.max_held_bytes:
        raise TooLarge(f"The request needs {held:,} bytes, and the limit is {settings.max_held_bytes:,}. Split it.")
    return held


def _check_piece(piece: Piece[Any], settings: Settings) -> None:
    if piece.cost > settings.stuck_s * 0.6:  # a worker would be taken for stuck
        raise TooLarge(f"{piece.name} alone needs about {piece.cost:,.0f} s. Ask for less, such as fewer windows.")


def _check_wait(needs_s: float, settings: Settings) -> None:
    if needs_s > settings.sync_timeout_s:
        raise TooLarge(
            f"This needs about {needs_s:,.0f} s or more, and a caller may wait {settings.sync_timeout_s:,.0f} s. "
            "Send it with `Prefer: respond-async` to run it as a job."
        )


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
