"""The broker of `timeomni serve`. Everything runs on one event loop, so nothing needs a lock."""

import asyncio
import time
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from timeomni.models.base import Model
from timeomni.pipeline.broker import DEADLINE_PASSED, Broker, Census, Delivery, Outcome, Queue, Room, until
from timeomni.pipeline.messages import Answers, Chunk, Heartbeat, Job, JobState, Lane, Problem, Stage, Status


@dataclass
class _Record:
    state: JobState
    cost_left: float
    held_bytes: int
    answers: list[Answers] = field(default_factory=list)
    ended: asyncio.Event = field(default_factory=asyncio.Event)


class _Entry(NamedTuple):
    record: _Record
    chunk: Chunk[Any]
    crashes: int
    since: float


class MemoryBroker(Broker):
    def __init__(self) -> None:
        self._jobs: dict[str, _Record] = {}
        self._queues: dict[tuple[str, Stage, Lane], deque[_Entry]] = defaultdict(deque)
        self._in_hand: Counter[tuple[str, Stage, Lane]] = Counter()
        self._backlog_s: dict[tuple[str, Lane], float] = defaultdict(float)
        self._held_bytes = 0
        self._workers: dict[str, Heartbeat] = {}
        self._arrival = asyncio.Event()

    async def submit(self, job: Job, chunks: Sequence[Chunk[Any]], room: Room) -> JobState:
        if state := await self.state(job.id):
            return state
        too_big = self._held_bytes + job.held_bytes > room.held_bytes
        if too_big or self._backlog_s[job.model, job.lane] > room.backlog_s:
            raise room.refusal(job.lane, too_big)
        record = self._jobs[job.id] = _Record(JobState(job, Status.QUEUED, 0, time.time() + job.timeout_s), 0, 0)
        self._account(record, job.cost, job.held_bytes)
        for chunk in chunks:
            self._enqueue(record, Stage.PREPARE, chunk)
        return record.state

    async def state(self, job_id: str) -> JobState | None:
        self._expire(job_id)
        return self._jobs[job_id].state if job_id in self._jobs else None

    async def collect(self, job_id: str, timeout_s: float) -> tuple[JobState | None, list[Answers]]:
        if record := self._jobs.get(job_id):
            await until(record.ended, timeout_s)
        state = await self.state(job_id)
        if not state or not state.ended:
            return state, []
        answers = await self.answers(job_id)
        self._forget(job_id)
        return state, answers

    async def answers(self, job_id: str) -> list[Answers]:
        return self._jobs[job_id].answers if job_id in self._jobs else []

    async def cancel(self, job_id: str) -> None:
        if record := self._jobs.get(job_id):
            self._end(record, Status.CANCELLED)

    async def forget(self, job_id: str) -> None:
        self._forget(job_id)

    async def take(
        self, model: Model[Any], queues: Sequence[Queue], cost: float, fingerprint: str, timeout_s: float
    ) -> list[Delivery]:
        if not any(self._queues[model.name, *queue] for queue in queues):
            await until(self._arrival, timeout_s)
        for queue in queues:
            waiting, batch, spent = self._queues[model.name, *queue], list[Delivery](), 0.0
            while waiting:
                record, chunk, crashes, since = waiting[0]
                if batch and (batch[0].crashes or crashes or spent + chunk.cost > cost):
                    break
                waiting.popleft()
                self._expire(record.state.job.id)
                if not record.state.ended:
                    record.state.status, spent = Status.RUNNING, spent + chunk.cost
                    batch.append(Delivery(record.state.job.id, queue, chunk, time.monotonic() - since, crashes, record))
            if batch:
                self._in_hand[model.name, *queue] += len(batch)
                return batch
        return []

    async def settle(self, model: Model[Any], outcomes: Sequence[Outcome]) -> None:
        for outcome in outcomes:
            delivery = outcome.delivery
            record, delivery.receipt = delivery.receipt, None
            if record is None:
                continue
            self._in_hand[model.name, *delivery.queue] -= 1
            self._expire(delivery.job)
            if record.state.ended:
                continue
            if outcome.problem:
                self._end(record, Status.FAILED, outcome.problem)
            for stage, chunk in outcome.onward:
                self._enqueue(record, stage, chunk, outcome.crashes)
            if outcome.answers:
                record.answers.append(outcome.answers)
                record.state.done += len(outcome.answers.entries)
                self._account(record, record.cost_left - delivery.chunk.cost, record.held_bytes)
                if record.state.done == record.state.job.series:
                    self._end(record, Status.SUCCEEDED)

    async def beat(self, heartbeat: Heartbeat, holding: Sequence[Delivery]) -> None:
        self._workers[heartbeat.worker] = heartbeat

    async def leave(self, worker: str) -> None:
        self._workers.pop(worker, None)

    async def census(self, models: Sequence[str]) -> Census:
        for job_id in list(self._jobs):
            self._expire(job_id)
        for key, waiting in self._queues.items():  # or a stage that cannot work would keep ended jobs' inputs
            self._queues[key] = deque(entry for entry in waiting if not entry.record.state.ended)
        queues = [(model, stage, lane) for model in models for stage in Stage for lane in Lane]
        depths = {queue: len(self._queues[queue]) + self._in_hand[queue] for queue in queues}
        return Census(list(self._workers.values()), depths, dict(self._backlog_s))

    def _enqueue(self, record: _Record, stage: Stage, chunk: Chunk[Any], crashes: int = 0) -> None:
        job = record.state.job
        self._queues[job.model, stage, job.lane].append(_Entry(record, chunk, crashes, time.monotonic()))
        self._arrival.set()  # wakes every worker that waits now
        self._arrival = asyncio.Event()

    def _account(self, record: _Record, cost_left: float, held_bytes: int) -> None:
        job = record.state.job
        self._backlog_s[job.model, job.lane] += cost_left - record.cost_left
        self._held_bytes += held_bytes - record.held_bytes
        record.cost_left, record.held_bytes = cost_left, held_bytes

    def _end(self, record: _Record, status: Status, problem: Problem | None = None) -> None:
        state = record.state
        if state.ended:
            return
        state.status, state.problem, state.expires_at = status, problem, time.time() + state.job.keep_s
        if status is not Status.SUCCEEDED:
            record.answers = []
        self._account(record, 0, 1024 + sum(len(text) for answers in record.answers for _, text in answers.entries))
        record.ended.set()

    def _expire(self, job_id: str) -> None:
        record = self._jobs.get(job_id)
        if record and record.state.expires_at <= time.time():
            if record.state.ended:
                self._forget(job_id)
            else:
                self._end(record, Status.FAILED, DEADLINE_PASSED)

    def _forget(self, job_id: str) -> None:
        if record := self._jobs.pop(job_id, None):
            self._end(record, Status.CANCELLED)
            self._account(record, 0, 0)
