"""The contract between gateways and workers. One broker keeps it in memory, and the other in Redis."""

import asyncio
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from timeomni.errors import Overloaded
from timeomni.models.base import Model
from timeomni.pipeline.messages import Answers, Chunk, Heartbeat, Job, JobState, Lane, Parcel, Problem, Stage

HEARTBEAT_S = 1.0
HEAD_START_S = 0.5  # of work that an owner who comes to a busy queue gets before it must take turns
DEADLINE_PASSED = Problem(503, "unavailable", "The work was not done by its deadline. Send it again.")

Queue = tuple[Stage, Lane]


@dataclass
class Delivery:
    """A chunk in a worker's hands, until it is settled."""

    job: str
    queue: Queue
    chunk: Chunk[Any]
    waited_s: float
    crashes: int = 0  # workers that died while they held it
    receipt: Any = None  # the broker's own


@dataclass
class Outcome:
    """What became of a delivery: it goes on, it is answered, or it fails its job."""

    delivery: Delivery
    onward: Sequence[tuple[Stage, Chunk[Any]]] = ()
    answers: Answers | None = None
    problem: Problem | None = None
    crashes: int = 0  # that the onward chunks are still suspected of


@dataclass(frozen=True)
class Taker:
    """Who asks for chunks."""

    name: str  # that the model is served under
    model: Model[Any]
    fingerprint: str  # of its weights; empty for a role that has none


@dataclass(frozen=True)
class Room:
    """What may already be there, for a job to be admitted."""

    wait_s: float  # in its model's lane, behind the work that `work_ahead_s` counts
    held_bytes: int  # of all jobs, itself included
    capacity: float = 1.0  # estimated seconds of work that the workers do in a second
    reserve: float = 0.0  # bytes that stay free for other owners, for each byte that its owner holds

    @property
    def backlog_s(self) -> float:
        return self.wait_s * self.capacity

    def no_place(self, lane: Lane, ahead_s: float) -> Overloaded:
        error = Overloaded(f"The {lane} queue is full for this API key's name. Retry after the time in Retry-After.")
        error.retry_after_s = max(math.ceil((ahead_s - self.backlog_s) / self.capacity), 1)
        return error


def no_memory() -> Overloaded:
    return Overloaded("The memory for jobs is full. Delete ended jobs, or retry after the time in Retry-After.")


def work_ahead_s(backlogs_s: Mapping[str, float], owner: str) -> float:
    """The work that is done before an owner's next job starts. Owners take turns, so none does more than this one."""
    own_s = backlogs_s.get(owner, 0)
    return sum(min(backlog_s, own_s) for backlog_s in backlogs_s.values())


@dataclass
class Census:
    """Work is in estimated seconds."""

    workers: list[Heartbeat] = field(default_factory=list)
    depths: dict[tuple[str, Stage, Lane], int] = field(default_factory=dict)  # chunks, by model and queue
    queued_s: dict[tuple[str, Stage, Lane], float] = field(default_factory=dict)  # their work
    backlog_s: dict[tuple[str, Lane], float] = field(default_factory=dict)  # in all stages
    owners_s: dict[tuple[str, Lane], dict[str, float]] = field(default_factory=dict)  # that backlog, by owner
    refused_s: dict[tuple[str, Lane], float] = field(default_factory=dict)  # of late, for want of room in the lane
    held_bytes: dict[str, int] = field(default_factory=dict)  # of all jobs, by owner

    def able(self, model: str, stage: Stage) -> list[Heartbeat]:
        return [beat for beat in self.workers if beat.model == model and stage in beat.stages and not beat.fault]


class Broker(ABC):
    """Every method raises `Unavailable` while the store cannot be reached."""

    @abstractmethod
    async def submit(self, job: Job, parcels: Sequence[Parcel], room: Room) -> JobState:
        """Store the job whole, or raise `Overloaded`. If its id is taken, return that job's state and store nothing."""

    @abstractmethod
    async def state(self, job_id: str) -> JobState | None: ...

    @abstractmethod
    async def collect(self, job_id: str, timeout_s: float) -> tuple[JobState | None, list[Answers]]:
        """Wait for a job that this process submitted. If it ends in time, take its answers and forget it."""

    @abstractmethod
    async def answers(self, job_id: str) -> list[Answers]: ...

    @abstractmethod
    async def cancel(self, job_id: str) -> None:
        """End the job if it is open. Its waiting chunks are dropped as workers come to them."""

    @abstractmethod
    async def forget(self, job_id: str) -> None: ...

    @abstractmethod
    async def take(self, taker: Taker, queues: Sequence[Queue], cost: float, timeout_s: float) -> list[Delivery]:
        """Chunks of open jobs from the first queue that has any, up to `cost` but at least one.

        Each is the oldest chunk of the owner that the queue has served least.
        Waits up to `timeout_s` for the first. A chunk that may have killed a worker comes alone.
        """

    @abstractmethod
    async def settle(self, model: str, outcomes: Sequence[Outcome]) -> None:
        """Each outcome and the end of its delivery are one atomic step. Settling a delivery again does nothing.

        A share that goes on to the last stage waits for the others of its group, and they are delivered as one chunk.
        """

    @abstractmethod
    async def beat(self, heartbeat: Heartbeat, holding: Sequence[Delivery]) -> None:
        """Announce a worker, and renew its claim on what it holds."""

    @abstractmethod
    async def leave(self, worker: str) -> None: ...

    @abstractmethod
    async def census(self, models: Sequence[str]) -> Census:
        """Count workers and work. This is also when overdue jobs fail and expired ones are forgotten."""

    def twin(self) -> Broker | None:
        """Another way in to the same store, for another thread's event loop, if there can be one."""
        return None

    async def close(self) -> None:  # noqa: B027 - only some brokers hold a connection
        pass


async def until(event: asyncio.Event, timeout_s: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(timeout_s):
            await event.wait()
