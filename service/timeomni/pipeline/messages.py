"""What travels between the roles, and how it is stored.

A request becomes a job. Its series form pieces, which are answered independently, and pieces travel in chunks.
"""

from collections.abc import Iterator
from enum import StrEnum
from functools import cache
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct, field
from pydantic import BaseModel

from timeomni.errors import TimeOmniError
from timeomni.models.base import Model, Picture
from timeomni.series.series import Series
from timeomni.tasks import AnyTask
from timeomni.tasks.base import View

# Of everything below. A worker leaves later formats to a later release, and `migrations` opens earlier ones.
FORMAT = 2


class Stage(StrEnum):
    PREPARE = "prepare"
    REASON = "reason"
    GENERATE = "generate"
    FINISH = "finish"


class Lane(StrEnum):
    INTERACTIVE = "interactive"  # jobs of about one batch
    BULK = "bulk"  # jobs of many
    LONG = "long"  # jobs with a chunk that outlasts a batch; a thread of its own works on these


ROLES = {"cpu": (Stage.PREPARE, Stage.FINISH), "reasoner": (Stage.REASON,), "diffusion": (Stage.GENERATE,)}


class Problem(Struct, frozen=True):
    """An error, as data."""

    status: int
    code: str
    detail: str

    @classmethod
    def of(cls, error: TimeOmniError, subject: str = "") -> Problem:
        return cls(error.status, error.code, f"{subject}: {error}" if subject else str(error))

    def as_error(self) -> TimeOmniError:
        kinds = {kind.code: kind for kind in TimeOmniError.__subclasses__()}
        return kinds.get(self.code, TimeOmniError)(self.detail)


class Piece[P: Picture](Struct):
    """One series, or one multivariate group."""

    series: list[Series]
    cost: float = 0.0  # estimated seconds
    views: list[View[P]] = field(default_factory=list)
    problem: Problem | None = None

    @property
    def name(self) -> str:
        return self.series[0].name + " and its group" * (len(self.series) > 1)

    def pictures(self) -> Iterator[P]:
        return (picture for view in self.views for picture in view.pictures if not self.problem)


class Share(Struct, frozen=True):
    """One of the chunks among which a piece's samples are spread."""

    group: str
    number: int
    count: int


class Chunk[P: Picture](Struct):
    task: AnyTask
    pieces: list[Piece[P]]
    request_id: str
    timings_ms: dict[str, float] = field(default_factory=dict)
    trace: dict[str, str] = field(default_factory=dict)  # the headers that continue its request's trace
    painters: int = 1  # the workers that are to share the samples of its one piece
    share: Share | None = None

    @property
    def cost(self) -> float:
        return sum(piece.cost for piece in self.pieces)


class Parcel(Struct, frozen=True):
    """A chunk of a request's input, packed. A gateway passes it on without opening it."""

    cost: float
    payload: bytes

    @classmethod
    def of(cls, chunk: Chunk[Any]) -> Parcel:
        return cls(chunk.cost, pack(chunk))


class Answers(Struct):
    """A finished chunk."""

    entries: list[tuple[int, bytes]]  # each series' place in the request, and its JSON
    timings_ms: dict[str, float]


class Job(Struct, frozen=True, kw_only=True):
    id: str
    model: str
    owner: str
    lane: Lane
    series: int
    cost: float
    held_bytes: int  # an estimate of the most that it will occupy
    timeout_s: float  # until it must be done
    keep_s: float  # after it ends
    task: str = ""  # its name; format 1 did not store it
    digest: str = ""  # of the request, where an idempotency key names the job
    pinned: str = ""  # the fingerprint of the only weights that may answer it


class Status(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


class JobState(Struct):
    job: Job
    status: Status
    done: int  # series
    expires_at: float  # Unix time: the deadline until the job ends, and then the time at which it is forgotten
    problem: Problem | None = None
    fingerprint: str = ""  # of the weights that it is pinned to, or that have worked on it
    held_bytes: int = 0  # once it has succeeded, the size of its result

    @property
    def ended(self) -> bool:
        return self.status not in (Status.QUEUED, Status.RUNNING)


class Heartbeat(Struct, frozen=True):
    worker: str
    model: str
    stages: tuple[Stage, ...]
    fingerprint: str  # of the weights; empty for a role that has none
    fault: str = ""  # why it cannot work just now
    settings: dict[str, str] = field(default_factory=dict)  # those that change answers
    pace: float = 1.0  # the seconds that it takes for an estimated second of work


def pack(message: Struct | dict[str, Any]) -> bytes:
    return msgspec.msgpack.encode(message, enc_hook=_pack)


@cache
def unpacker(kind: Any) -> msgspec.msgpack.Decoder[Any]:
    return msgspec.msgpack.Decoder(kind, dec_hook=_unpack)


def unpack_chunk(payload: bytes, model: Model[Any]) -> Chunk[Any]:
    chunk: Chunk[Any] = unpacker(Chunk[model.picture_type]).decode(payload)  # type: ignore[name-defined]
    return chunk


def _pack(part: np.ndarray | BaseModel) -> Any:
    """The two types that msgspec does not know: arrays, and a request's options."""
    if isinstance(part, BaseModel):
        return part.model_dump()
    return part.dtype.str, part.shape, part.tobytes()


def _unpack(kind: type, packed: Any) -> np.ndarray | BaseModel:
    if issubclass(kind, BaseModel):
        return kind.model_validate(packed)
    dtype, shape, data = packed
    return np.frombuffer(bytearray(data), dtype).reshape(shape)
