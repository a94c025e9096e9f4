"""Bodies on their way in and out, and the room that they take meanwhile."""

import asyncio
import mmap
from collections import Counter
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import IO

from fastapi import Request
from starlette.requests import ClientDisconnect
from starlette.responses import Response, StreamingResponse

from timeomni.api.connections import STALL_S
from timeomni.errors import CallerLeft, Overloaded, TooLarge

SMALL_BODY = 128 * 1024  # bytes; one this small is never refused for want of room
BLOCK = 256 * 1024  # bytes of a reply that are handed to the socket at once
LEAST_PROGRESS = 64 * 1024  # bytes of an upload that must arrive in each `STALL_S`


class MappedFile(mmap.mmap):
    """A heavy body. Pricing it where it lies saves a copy, which would be a third of a refusal's cost."""

    file: IO[bytes]

    def __new__(cls, file: IO[bytes]) -> MappedFile:
        mapped = super().__new__(cls, file.fileno(), 0, access=mmap.ACCESS_READ)
        mapped.file = file
        return mapped


Body = bytes | MappedFile


def copied(body: Body) -> bytes:
    """From the file and not from its mapped pages, so that it takes its room once."""
    if isinstance(body, bytes):
        return body
    unload(body)
    body.file.seek(0)
    return body.file.read(len(body))


def unload(body: Body) -> None:
    """Gives back the pages of a mapped body. Those that are read again come from its file."""
    if isinstance(body, MappedFile):
        body.madvise(mmap.MADV_DONTNEED)


class BodyRoom:
    """Bytes in one gateway's hands. Once it is full, a name may still have an equal share of it, or one body."""

    def __init__(self, capacity: int, refusal: str) -> None:
        self._capacity, self._refusal = capacity, refusal
        self._held: Counter[str] = Counter()

    def check(self, owner: str, size: int, counted: int = 0) -> None:
        """Whether there is room for a body, of which `counted` bytes are held already."""
        others, names = self._held[owner] - counted, len({owner, *self._held})
        is_full = self._held.total() - counted + size > self._capacity
        if size > SMALL_BODY and is_full and others > SMALL_BODY and others + size > self._capacity / names:
            raise Overloaded(f"{self._refusal} Retry after the time in Retry-After.")

    def hold(self, request: Request, owner: str, size: int) -> None:
        """Until the reply has been sent."""
        request.state.until_sent.enter_context(self.holding(owner, size))

    @contextmanager
    def holding(self, owner: str, size: int) -> Iterator[None]:
        self._held += Counter({owner: size})
        try:
            yield
        finally:
            self._held -= Counter({owner: size})


def check_size(size: int, limit: int) -> None:
    if size > limit:
        raise TooLarge(f"The body is over the limit of {limit:,} bytes. Split the request.")


async def arriving(request: Request) -> AsyncIterator[bytes]:
    """The parts of a body. One that only drips is given up, like one that has stopped."""
    clock, stream = asyncio.get_running_loop().time, request.stream()
    deadline, progress = clock() + STALL_S, 0
    while True:
        try:
            async with asyncio.timeout_at(deadline):
                part = await anext(stream, None)
        except ClientDisconnect, TimeoutError:
            raise CallerLeft("The body did not arrive whole.") from None
        if part is None:
            return
        yield part
        if (progress := progress + len(part)) >= LEAST_PROGRESS:
            deadline, progress = clock() + STALL_S, 0


def json_response(parts: list[bytes]) -> Response:
    size = sum(map(len, parts))
    if size <= BLOCK:
        return Response(b"".join(parts), media_type="application/json")
    return _streamed(_blocks(parts), {"content-length": str(size), "content-type": "application/json"})


def file_response(file: IO[bytes], headers: Mapping[str, str]) -> Response:
    file.seek(0)
    return _streamed(iter(lambda: file.read(BLOCK), b""), headers)


def _streamed(blocks: Iterable[bytes], headers: Mapping[str, str]) -> Response:
    """So that a large reply is never copied whole, and counts as in hand until its reader has taken it."""

    async def in_turn() -> AsyncIterator[bytes]:
        for block in blocks:
            yield block
            await asyncio.sleep(0)  # a reader that keeps up would else never let another request in

    return StreamingResponse(in_turn(), headers=headers)


def _blocks(parts: list[bytes]) -> Iterator[bytes]:
    block = bytearray()
    for part in parts:
        for start in range(0, len(part), BLOCK):
            block += part[start : start + BLOCK]
            if len(block) >= BLOCK:
                yield bytes(block)
                block.clear()
    yield bytes(block)
