"""The broker of `timeomni serve`. Everything runs on one event loop, so nothing needs a lock."""

import asyncio
import time
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any, NamedTuple

from timeomni.pipeline.broker import (
    DEADLINE_PASSED,
    HEAD_START_S,
    Broker,
    Census,
    Delivery,
    Outcome,
    Queue,
    Room,
    Taker,
    no_memory,
    until,
    work_ahead_s,
)
from timeomni.pipeline.messages import (
    Answers,
    Chunk,
    Heartbeat,
    Job,
    JobState,
    Lane,
    Parcel,
    Problem,
    Stage,
    Status,
    unpack_chunk,
)
from timeomni.pipeline.spreading import gathered


@dataclass
class _Record:
    state: JobState
    cost_left: float
    answers: list[Answers] = field(default_factory=list)
    shares: dict[str, list[Chunk[Any]]] = field(default_factory=dict)  # painted, by group
    ended: asyncio.Event = field(default_factory=asyncio.Event)


class _Entry(NamedTuple):
    record: _Record
    chunk: Chunk[Any] | Parcel
    crashes: int
    since: float


class _FairQueue:
    """A line for each owner. The one that has been served least goes next: start-time fair queuing."""

    def __init__(self) -> None:
        self.lines: dict[str, deque[_Entry]] = {}  # none is empty
        self.in_hand = 0
        self._served_s: dict[str, float] = {}

    def __len__(self) -> int:
        return self.in_hand + sum(map(len, self.lines.values()))

    def push(self, owner: str, entry: _Entry) -> None:
        if not self:
            self._served_s.clear()
        if owner not in self.lines:  # time away earns no more than the head start
            floor_s = max(self._served_s.values(), default=0) - HEAD_START_S
            self._served_s[owner] = max(self._served_s.get(owner, floor_s), floor_s)
        self.lines.setdefault(owner, deque()).append(entry)

    def peek(self) -> _Entry:
        return self.lines[min(self.lines, key=self._served_s.__getitem__)][0]

    def pop(self, owner: str, served_s: float) -> None:
        self._served_s[owner] += served_s
        self.lines[owner].popleft()
        if not self.lines[owner]:
            del self.lines[owner]

    def drop_ended(self) -> None:
        for owner, line in list(self.lines.items()):
            self.lines[owner] = deque(entry for entry in line if not entry.record.state.ended)
            if not self.lines[owner]:
                del self.lines[owner]


class MemoryBroker(Broker):
    def __init__(self) -> None:
        self._jobs: dict[str, _Record] = {}
        self._queues: dict[tuple[str, Stage, Lane], _FairQueue] = defaultdict(_FairQueue)
        self._backlogs_s: dict[tuple[str, Lane], dict[str, float]] = defaultdict(lambda: defaultdict(float))
        self._held_bytes: Counter[str] = Counter()  # like the backlogs, by owner
        self._workers: dict[str, Heartbeat] = {}
        self._arrival = asyncio.Event()

    async def submit(self, job: Job, parcels: Sequence[Parcel], room: Room) -> JobState:
        if state := await self.state(job.id):
            return state
        if self._held_bytes.total() + job.held_bytes + room.reserve * self._held_bytes[job.owner] > room.held_bytes:
            raise no_memory()
        if (ahead_s := work_ahead_s(self._backlogs_s[job.model, job.lane], job.owner)) > room.backlog_s:
            raise room.no_place(job.lane, ahead_s)
        state = JobState(job, Status.QUEUED, 0, time.time() + job.timeout_s, fingerprint=job.pinned)
        record = self._jobs[job.id] = _Record(state, 0)
        self._account(record, job.cost, job.held_bytes)
        self._enqueue(record, Stage.PREPARE, parcels)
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

    async def take(self, taker: Taker, queues: Sequence[Queue], cost: float, timeout_s: float) -> list[Delivery]:
        deadline = time.monotonic() + timeout_s
        while not any(self._queues[taker.name, *queue].lines for queue in queues) and time.monotonic() < deadline:
            await until(self._arrival, deadline - time.monotonic())
        for queue in queues:
            waiting, batch, spent = self._queues[taker.name, *queue], list[Delivery](), 0.0
            while waiting.lines:
                record, chunk, crashes, since = waiting.peek()
                if batch and (batch[0].crashes or crashes or spent + chunk.cost > cost):
                    break
                state = record.state
                self._expire(state.job.id)
                waiting.pop(state.job.owner, 0 if state.ended else chunk.cost)
                if not state.ended:
                    state.status, spent = Status.RUNNING, spent + chunk.cost
                    state.fingerprint = state.fingerprint or taker.fingerprint
                    opened = unpack_chunk(chunk.payload, taker.model) if isinstance(chunk, Parcel) else chunk
                    batch.append(Delivery(state.job.id, queue, opened, time.monotonic() - since, crashes, record))
            if batch:
                waiting.in_hand += len(batch)
                return batch
        return []

    async def settle(self, model: str, outcomes: Sequence[Outcome]) -> None:
        for outcome in outcomes:
            delivery = outcome.delivery
            record, delivery.receipt = delivery.receipt, None
            if record is None:
                continue
            self._queues[model, *delivery.queue].in_hand -= 1
            self._expire(delivery.job)
            if record.state.ended:
                continue
            if outcome.problem:
                self._end(record, Status.FAILED, outcome.problem)
            for stage, chunk in outcome.onward:
                if chunk.share and stage is Stage.FINISH:
                    (painted := record.shares.setdefault(chunk.share.group, [])).append(chunk)
                    if len(painted) < chunk.share.count:
                        continue
                    chunk = gathered(record.shares.pop(chunk.share.group))
                self._enqueue(record, stage, [chunk], outcome.crashes)
            if outcome.answers:
                record.answers.append(outcome.answers)
                record.state.done += len(outcome.answers.entries)
                self._account(record, record.cost_left - delivery.chunk.cost, record.state.held_bytes)
                if record.state.done == record.state.job.series:
                    self._end(record, Status.SUCCEEDED)

    async def beat(self, heartbeat: Heartbeat, holding: Sequence[Delivery]) -> None:
        self._workers[heartbeat.worker] = heartbeat

    async def leave(self, worker: str) -> None:
        self._workers.pop(worker, None)

    async def census(self, models: Sequence[str]) -> Census:
        for job_id in list(self._jobs):
            self._expire(job_id)
        for waiting in self._queues.values():  # or a stage that cannot work would keep ended jobs' inputs
            waiting.drop_ended()
        return Census(
            list(self._workers.values()),
            depths={queue: len(self._queues[queue]) for queue in product(models, Stage, Lane)},
            backlog_s={lane: sum(owners.values()) for lane, owners in self._backlogs_s.items()},
            owners_s={lane: dict(owners) for lane, owners in self._backlogs_s.items()},
            held_bytes=dict(self._held_bytes),
        )

    def _enqueue(self, record: _Record, stage: Stage, chunks: Sequence[Chunk[Any] | Parcel], crashes: int = 0) -> None:
        job, now = record.state.job, time.monotonic()
        for chunk in chunks:
            self._queues[job.model, stage, job.lane].push(job.owner, _Entry(record, chunk, crashes, now))
        self._arrival.set()  # wakes every worker that waits now
        self._arrival = asyncio.Event()

    def _account(self, record: _Record, cost_left: float, held_bytes: int) -> None:
        job = record.state.job
        self._backlogs_s[job.model, job.lane][job.owner] += cost_left - record.cost_left
        self._held_bytes[job.owner] += held_bytes - record.state.held_bytes
        record.cost_left, record.state.held_bytes = cost_left, held_bytes

    def _end(self, record: _Record, status: Status, problem: Problem | None = None) -> None:
        state = record.state
        if state.ended:
            return
        state.status, state.problem, state.expires_at = status, problem, time.time() + state.job.keep_s
        if status is not Status.SUCCEEDED:
            record.answers, record.shares = [], {}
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
