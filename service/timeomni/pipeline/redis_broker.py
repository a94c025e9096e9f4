"""The broker on Redis Streams. The script in `lua/` holds the store's layout and rules; this is the way in and out."""

import asyncio
import math
import secrets
from collections.abc import Sequence
from importlib.resources import files
from itertools import product
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from timeomni.errors import Overloaded, TimeOmniError, Unavailable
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
)
from timeomni.pipeline.messages import (
    FORMAT,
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
    pack,
    unpack_chunk,
    unpacker,
)
from timeomni.pipeline.migrations import input_of_format_1
from timeomni.pipeline.redis_link import RedisLink, reaching
from timeomni.pipeline.spreading import gathered

LEAVE_S = 0.1  # the pause after meeting only other workers' chunks
_SLICE = 32  # answers in one reply, so that Redis never builds a huge one
_MOST_ENDINGS = 256
_REFUSALS_S = 60  # the longest that refused work counts as demand
_RESUBSCRIBE_S = 15  # of silence, since a subscription whose peer has vanished shows no error
_SCRIPT = b"".join(
    files(__package__).joinpath(f"lua/{part}.lua").read_bytes() for part in ("queues", "jobs", "operations")
)
_UNREADABLE = Problem(500, "internal_error", "A worker could not read the job. Run one release in every role.")


class _Receipt(NamedTuple):
    ticket: str
    run: str
    chunk: str


class _Ending(msgspec.Struct, array_like=True):
    job: Job
    expires_at: float
    answers: Answers | None = None
    fingerprint: str = ""


class RedisBroker(Broker):
    def __init__(self, url: str, takeover_s: float) -> None:
        self._link = RedisLink(url, _SCRIPT)
        self._url, self._takeover_s = url, takeover_s
        self._channel = f"timeomni:ended:{secrets.token_hex(8)}"
        self._waiting: dict[str, asyncio.Event] = {}
        self._endings: dict[str, _Ending] = {}  # the latest, since the news can overtake the reply to `submit`
        self._collected: list[str] = []  # jobs for the next operation to forget
        self._seen: dict[str, bytes] = {}  # by stream, an id up to which there is nothing to take
        self._listener: asyncio.Task[None] | None = None

    async def submit(self, job: Job, parcels: Sequence[Parcel], room: Room) -> JobState:
        reply = await self._run(
            "submit",
            # A gateway of format 1 may be asked for this job in an upgrade, and it knows only two lanes.
            pack(replace(job, lane=Lane.BULK) if job.lane is Lane.LONG else job),
            *(parcel.payload for parcel in parcels),
            id=job.id,
            model=job.model,
            lane=job.lane,
            owner=job.owner,
            pinned=job.pinned,
            series=job.series,
            timeout_s=job.timeout_s,
            keep_s=job.keep_s,
            overdue=_text(DEADLINE_PASSED),
            held=job.held_bytes,
            room_bytes=room.held_bytes,
            reserve=room.reserve,
            room_cost=_micros(room.backlog_s),
            remember_ms=math.ceil(1000 * min(room.wait_s, _REFUSALS_S)),
            costs=[_micros(parcel.cost) for parcel in parcels],
            channel=self._channel,
        )
        if reply == b"memory":
            raise no_memory()
        if isinstance(reply, int):
            raise room.no_place(job.lane, _seconds(reply))
        return _state(reply)

    async def state(self, job_id: str) -> JobState | None:
        reply = await self._run("state", id=job_id)
        return _state(reply) if reply else None

    async def collect(self, job_id: str, timeout_s: float) -> tuple[JobState | None, list[Answers]]:
        self._listener = self._listener or asyncio.create_task(self._listen())
        if job_id not in self._endings:
            ended = self._waiting[job_id] = asyncio.Event()
            try:
                await until(ended, timeout_s)
            finally:
                del self._waiting[job_id]
        if (ending := self._endings.pop(job_id, None)) and ending.answers:
            self._collected.append(job_id)
            done = JobState(
                ending.job, Status.SUCCEEDED, ending.job.series, ending.expires_at, None, ending.fingerprint
            )
            return done, [ending.answers]
        reply, packed = await self._run("collect", id=job_id, most=_SLICE)
        state = _state(reply) if reply else None
        if not state or not state.ended or packed is not None:
            return state, list(map(unpacker(Answers).decode, packed or ()))
        answers = await self.answers(job_id)
        await self.forget(job_id)
        return state, answers

    async def answers(self, job_id: str) -> list[Answers]:
        answers: list[Answers] = []
        while True:
            with reaching():
                part = await self._link.redis.lrange(
                    f"timeomni:job:{job_id}:answers", len(answers), len(answers) + _SLICE - 1
                )
            answers += map(unpacker(Answers).decode, part)  # type: ignore[arg-type]
            if len(part) < _SLICE:
                return answers

    async def cancel(self, job_id: str) -> None:
        await self._run("finish", id=job_id, status=Status.CANCELLED)

    async def forget(self, job_id: str) -> None:
        await self._run("forget", id=job_id)

    async def take(self, taker: Taker, queues: Sequence[Queue], cost: float, timeout_s: float) -> list[Delivery]:
        streams = [f"timeomni:queue:{taker.name}:{stage}:{lane}" for stage, lane in queues]
        seen = [self._seen.get(stream, b"0") for stream in streams]
        # Sent along with the script, which Redis then runs the moment that the wait ends.
        wait = ("XREAD", "COUNT", 1, "BLOCK", math.ceil(timeout_s * 1000), "STREAMS", *streams, *seen)
        number, found, seen = await self._run(
            "take",
            after=wait if timeout_s else (),
            model=taker.name,
            queues=queues,
            cost=_micros(cost),
            fingerprint=taker.fingerprint,
            takeover_ms=round(self._takeover_s * 1000),
        )
        self._seen.update(zip(streams, seen, strict=False))
        if number < 0:
            await asyncio.sleep(min(LEAVE_S, timeout_s))
        batch = []
        for ticket, job, run, name, crashes, waited, stored_as, payloads in found:
            unpack = input_of_format_1 if stored_as == 1 else unpack_chunk
            try:
                chunk = gathered([unpack(payload or b"", taker.model) for payload in payloads])
            except msgspec.DecodeError, ValueError, TimeOmniError:
                await self._run("finish", id=job.decode(), status=Status.FAILED, problem=_text(_UNREADABLE))
                continue
            receipt = _Receipt(ticket.decode(), run.decode(), name.decode())
            batch.append(Delivery(job.decode(), queues[number - 1], chunk, float(waited), crashes, receipt))
        return batch

    async def settle(self, model: str, outcomes: Sequence[Outcome]) -> None:
        described, payloads = [], []
        for outcome in outcomes:
            delivery, answers = outcome.delivery, outcome.answers
            payloads += [pack(answers)] if answers else [pack(chunk) for _, chunk in outcome.onward]
            described.append(
                {
                    **delivery.receipt._asdict(),
                    "stage": delivery.queue[0],
                    "lane": delivery.queue[1],
                    "job": delivery.job,
                    "cost": _micros(delivery.chunk.cost),
                    "onward": [_onward(stage, chunk) for stage, chunk in outcome.onward],
                    "crashes": outcome.crashes,
                    "answered": len(answers.entries) if answers else 0,
                    "problem": _text(outcome.problem) if outcome.problem else "",
                }
            )
        await self._run("settle", *payloads, model=model, outcomes=described)

    async def beat(self, heartbeat: Heartbeat, holding: Sequence[Delivery]) -> None:
        await self._run(
            "beat",
            worker=heartbeat.worker,
            model=heartbeat.model,
            beat=_text(heartbeat),
            lifetime_s=self._takeover_s,
            holding=[(*delivery.queue, delivery.receipt.ticket) for delivery in holding],
        )

    async def leave(self, worker: str) -> None:
        await self._run("leave", worker=worker)

    async def census(self, models: Sequence[str]) -> Census:
        beats, counts, held = await self._run("census", models=list(models), stages=list(Stage), lanes=list(Lane))
        census = Census([msgspec.json.decode(beat, type=Heartbeat) for beat in beats])
        census.held_bytes = {owner.decode(): int(own) for owner, own in held}
        for (model, lane), (backlog, owners, refused, queues) in zip(product(models, Lane), counts, strict=True):
            census.backlog_s[model, lane], census.refused_s[model, lane] = _seconds(backlog), _seconds(refused)
            census.owners_s[model, lane] = {owner.decode(): _seconds(own) for owner, own in owners}
            for stage, (depth, queued) in zip(Stage, queues, strict=True):
                census.depths[model, stage, lane], census.queued_s[model, stage, lane] = depth, _seconds(queued)
        return census

    def twin(self) -> RedisBroker:
        return RedisBroker(self._url, self._takeover_s)

    async def close(self) -> None:
        if self._listener:
            self._listener.cancel()
            await asyncio.wait([self._listener])
        await self._link.redis.aclose()

    async def _run(self, operation: str, *payloads: bytes, after: Any = (), **arguments: Any) -> Any:
        """One operation of the script, in one round trip. `after` is a command to send ahead of it."""
        arguments |= {"collected": self._collected, "format": FORMAT, "head_start": _micros(HEAD_START_S)}
        self._collected = []
        command = (operation, msgspec.json.encode(arguments), *payloads)
        with reaching():
            return await self._link.run_script(command, after)

    async def _listen(self) -> None:
        """One subscription serves all waiting callers. A lost message only delays one until its next look."""
        while True:
            try:
                with reaching():
                    async with self._link.redis.pubsub() as subscription:
                        await subscription.subscribe(self._channel)
                        while message := await subscription.get_message(timeout=_RESUBSCRIBE_S):
                            self._hear(message)
            except Unavailable, Overloaded:
                await asyncio.sleep(0.2)

    def _hear(self, message: dict[str, Any]) -> None:
        if message["type"] == "subscribe":  # jobs may have ended unheard before now
            for ended in self._waiting.values():
                ended.set()
            return
        ending = unpacker(_Ending).decode(message["data"])
        self._endings[ending.job.id] = ending
        if len(self._endings) > _MOST_ENDINGS:
            del self._endings[next(iter(self._endings))]
        if waiting := self._waiting.get(ending.job.id):
            waiting.set()


def _onward(stage: Stage, chunk: Chunk[Any]) -> dict[str, Any]:
    gathering = {"share": chunk.share} if chunk.share and stage is Stage.FINISH else {}
    return {"stage": stage, "cost": _micros(chunk.cost), **gathering}


def _state(reply: list[bytes]) -> JobState:
    record, status, done, due, problem, fingerprint, held = reply
    job, found = unpacker(Job).decode(record), msgspec.json.decode(problem, type=Problem) if problem else None
    return JobState(job, Status(status.decode()), int(done), float(due), found, fingerprint.decode(), int(held))


def _text(message: msgspec.Struct) -> str:
    return msgspec.json.encode(message).decode()


def _micros(seconds: float) -> int:
    return round(seconds * 1e6)


def _seconds(micros: bytes | int | None) -> float:
    return int(micros or 0) / 1e6
