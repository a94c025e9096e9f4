"""The broker on Redis Streams. `redis_broker.lua` holds the store's layout and rules; this is the way in and out."""

import asyncio
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.resources import files
from typing import Any

import msgspec
from redis import exceptions
from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from timeomni.errors import Overloaded, Unavailable
from timeomni.models.base import Model
from timeomni.pipeline.broker import DEADLINE_PASSED, Broker, Census, Delivery, Outcome, Queue, Room
from timeomni.pipeline.messages import (
    FORMAT,
    Answers,
    Chunk,
    Heartbeat,
    Job,
    JobState,
    Lane,
    Problem,
    Stage,
    Status,
    pack,
    unpacker,
)

TIMEOUT_S = 5.0  # for one call; the largest request is stored in well under this
LEAVE_S = 0.1  # the pause after meeting only other workers' chunks
_OFF_THE_LOOP = 64  # chunks; more are packed in a thread


class RedisBroker(Broker):
    def __init__(self, url: str, takeover_s: float) -> None:
        # One immediate retry replaces a connection that a restart has broken. Every operation is safe to repeat.
        retry = Retry(NoBackoff(), 1, (exceptions.ConnectionError,))
        pool = BlockingConnectionPool.from_url(
            url, max_connections=32, timeout=TIMEOUT_S, socket_timeout=TIMEOUT_S, socket_connect_timeout=1, retry=retry
        )
        self._redis = Redis.from_pool(pool)
        self._script = self._redis.register_script(files(__package__).joinpath("redis_broker.lua").read_text())
        self._takeover_s = takeover_s
        self._channel = f"timeomni:ended:{secrets.token_hex(8)}"
        self._waiting: dict[str, asyncio.Event] = {}
        self._listener: asyncio.Task[None] | None = None

    async def submit(self, job: Job, chunks: Sequence[Chunk[Any]], room: Room) -> JobState:
        packing = map(pack, chunks)
        payloads = await asyncio.to_thread(list, packing) if len(chunks) > _OFF_THE_LOOP else list(packing)
        reply = await self._run(
            "submit",
            pack(job),
            *payloads,
            **{"id": job.id, "model": job.model, "lane": job.lane, "series": job.series, "format": FORMAT},
            **{"timeout_s": job.timeout_s, "keep_s": job.keep_s, "overdue": _text(DEADLINE_PASSED)},
            **{"held": job.held_bytes, "room_bytes": room.held_bytes, "room_cost": _micros(room.backlog_s)},
            costs=[_micros(chunk.cost) for chunk in chunks],
            channel=self._channel,
        )
        if isinstance(reply, bytes):
            raise room.refusal(job.lane, of_memory=reply == b"memory")
        return _state(reply)

    async def state(self, job_id: str) -> JobState | None:
        reply = await self._run("state", id=job_id)
        return _state(reply) if reply else None

    async def wait(self, job_id: str, timeout_s: float) -> JobState | None:
        self._listener = self._listener or asyncio.create_task(self._listen())
        ended = self._waiting[job_id] = asyncio.Event()
        try:
            state = await self.state(job_id)
            if state is None or state.ended:
                return state
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout_s):
                    await ended.wait()
            return await self.state(job_id)
        finally:
            del self._waiting[job_id]

    async def answers(self, job_id: str) -> list[Answers]:
        answers: list[Answers] = []
        with _reaching():
            while True:  # in slices, so that Redis never builds one huge reply
                part = await self._redis.lrange(f"timeomni:job:{job_id}:answers", len(answers), len(answers) + 31)
                answers += map(unpacker(Answers).decode, part)  # type: ignore[arg-type]
                if len(part) < 32:
                    return answers

    async def cancel(self, job_id: str) -> None:
        await self._run("cancel", id=job_id)

    async def forget(self, job_id: str) -> None:
        await self._run("forget", id=job_id)

    async def take(
        self, model: Model[Any], queues: Sequence[Queue], cost: float, fingerprint: str, timeout_s: float
    ) -> list[Delivery]:
        number, found = await self._run(
            "take",
            **{"model": model.name, "queues": queues, "cost": _micros(cost), "fingerprint": fingerprint},
            **{"format": FORMAT, "takeover_ms": round(self._takeover_s * 1000)},
        )
        if number < 0:
            await asyncio.sleep(LEAVE_S)
        elif number == 0 and timeout_s:
            with _reaching():
                await self._redis.xread(dict(found), count=1, block=round(timeout_s * 1000))
            return await self.take(model, queues, cost, fingerprint, 0)
        decode = unpacker(Chunk[model.picture_type]).decode  # type: ignore[name-defined]
        return [
            Delivery(
                job.decode(),
                queues[number - 1],
                decode(payload),
                float(waited),
                crashes,
                (entry.decode(), run.decode(), name.decode()),
            )
            for entry, job, run, name, crashes, waited, payload in (found if number > 0 else ())
        ]

    async def settle(self, model: Model[Any], outcomes: Sequence[Outcome]) -> None:
        described, payloads = [], []
        for outcome in outcomes:
            delivery, answers = outcome.delivery, outcome.answers
            payloads += [pack(answers)] if answers else [pack(chunk) for _, chunk in outcome.onward]
            described.append(
                {
                    **dict(
                        zip(
                            ("entry", "run", "chunk", "stage", "lane"),
                            (*delivery.receipt, *delivery.queue),
                            strict=True,
                        )
                    ),
                    "job": delivery.job,
                    "cost": _micros(delivery.chunk.cost),
                    "onward": [(stage, _micros(chunk.cost)) for stage, chunk in outcome.onward],
                    "crashes": outcome.crashes,
                    "answered": len(answers.entries) if answers else 0,
                    "problem": _text(outcome.problem) if outcome.problem else "",
                }
            )
        await self._run("settle", *payloads, model=model.name, outcomes=described)

    async def beat(self, heartbeat: Heartbeat, holding: Sequence[Delivery]) -> None:
        await self._run(
            "beat",
            **{"worker": heartbeat.worker, "model": heartbeat.model, "beat": _text(heartbeat)},
            lifetime_s=self._takeover_s,
            holding=[(*delivery.queue, delivery.receipt[0]) for delivery in holding],
        )

    async def leave(self, worker: str) -> None:
        await self._run("leave", worker=worker)

    async def census(self, models: Sequence[str]) -> Census:
        queues = [(model, stage, lane) for model in models for stage in Stage for lane in Lane]
        beats, depths, ledger = await self._run("census", queues=queues)
        micros = dict(zip(ledger[::2], ledger[1::2], strict=True))
        return Census(
            [msgspec.json.decode(beat, type=Heartbeat) for beat in beats],
            dict(zip(queues, depths, strict=True)),
            {(model, lane): int(micros.get(f"{model}:{lane}".encode(), 0)) / 1e6 for model, _, lane in queues},
        )

    async def close(self) -> None:
        if self._listener:
            self._listener.cancel()
            await asyncio.wait([self._listener])
        await self._redis.aclose()

    async def _run(self, operation: str, *payloads: bytes, **arguments: object) -> Any:
        with _reaching():
            return await self._script(args=[operation, msgspec.json.encode(arguments), *payloads])

    async def _listen(self) -> None:
        """One subscription serves all waiting callers. A lost message only delays one until its next look."""
        while True:
            with suppress(Unavailable), _reaching():
                async with self._redis.pubsub() as subscription:
                    await subscription.subscribe(self._channel)
                    while True:
                        message = await subscription.get_message(timeout=TIMEOUT_S)
                        if message and message["type"] == "subscribe":  # jobs may have ended unheard before now
                            for ended in self._waiting.values():
                                ended.set()
                        elif message and (waiter := self._waiting.get(message["data"].decode())):
                            waiter.set()
            await asyncio.sleep(0.2)


@contextmanager
def _reaching() -> Iterator[None]:
    """Redis's errors as ours. Their texts are left out, since they hold its address."""
    try:
        yield
    except exceptions.OutOfMemoryError as error:
        raise Overloaded("Redis is out of memory. Retry after the time in Retry-After.") from error
    except (exceptions.ConnectionError, exceptions.TimeoutError, exceptions.ReadOnlyError) as error:
        raise Unavailable(f"Redis cannot be used ({type(error).__name__}). Retry shortly.") from error


def _state(reply: list[bytes]) -> JobState:
    record, status, done, due, problem = reply
    found = msgspec.json.decode(problem, type=Problem) if problem else None
    return JobState(unpacker(Job).decode(record), Status(status.decode()), int(done), float(due), found)


def _text(message: msgspec.Struct) -> str:
    return msgspec.json.encode(message).decode()


def _micros(seconds: float) -> int:
    return round(seconds * 1e6)
