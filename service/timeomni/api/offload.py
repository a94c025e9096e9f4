"""Parsing bodies and rendering replies, away from the event loop.

Light work runs in a thread. Heavy work runs in a child process, since a parser holds the interpreter lock for seconds
on end. It runs one request at a time there, as parsed values take many times the room of their text, and key names
take turns. A heavy body travels in a temporary file, so the gateway itself never holds it.
"""

import asyncio
import logging
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager, suppress
from copy import copy
from functools import partial
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO, Any

from fastapi import Request
from starlette.responses import Response

from timeomni.api.bodies import BLOCK, Body, MappedFile, file_response
from timeomni.errors import TimeOmniError, TooLarge, Unavailable
from timeomni.logs import log
from timeomni.pipeline import memory
from timeomni.pipeline.sidecar import Sidecar, SidecarLost
from timeomni.settings import MIB, Settings

# A body of this size is parsed in some 20 ms. But a small one may unpack, or spread over a grid, to any size. So it is
# first tried within these limits, which are checked before the work that they bound, and is heavy if it passes one.
LIGHT_BYTES = 2 * MIB
LIGHT_LIMITS = {"max_body_bytes": 8 * MIB, "max_series": 2000, "max_points": 300_000}
THREADS, THREADS_A_NAME = 8, 2

type Parse[T] = Callable[[Body, Settings], T]  # these two must be picklable
type Render = Callable[[list[bytes]], Response]


class Offload:
    def __init__(self, settings: Settings, one_caller: bool) -> None:
        """With `one_caller` there is nobody to hold up, so heavy work needs no process."""
        self._settings = settings
        self._light = settings.model_copy(update={k: min(v, getattr(settings, k)) for k, v in LIGHT_LIMITS.items()})
        self._threads, self._heavy_thread = ThreadPoolExecutor(THREADS, "light"), ThreadPoolExecutor(1, "heavy")
        self._light_turns: dict[str, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(THREADS_A_NAME))
        self._heavy_turns: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._sidecar = None if one_caller else Sidecar("timeomni.api.app")

    @contextmanager
    def running(self) -> Iterator[None]:
        if self._sidecar:
            self._sidecar.start()
        try:
            yield
        finally:
            if self._sidecar:
                self._sidecar.close()

    async def parse[T](
        self, owner: str, body: AsyncIterator[bytes], parse: Parse[T], heavy: Callable[[], Awaitable[Parse[T]]]
    ) -> T:
        """`heavy` may wait or refuse, and then gives the function that parses a heavy body."""
        held = bytearray()
        async for part in body:
            held += part
            if len(held) > LIGHT_BYTES:
                break
        else:
            with suppress(TooLarge):
                return await self._lightly(owner, parse, bytes(held), self._light)
        async with _temporary_file() as file:
            async for part in body:
                held += part
                if len(held) > LIGHT_BYTES:
                    await asyncio.to_thread(file.write, held)
                    held.clear()
            await asyncio.to_thread(file.write, held)
            file.flush()
            return await self._heavily(owner, _parse_file, await heavy(), Path(file.name), self._settings)

    async def render(
        self, request: Request, owner: str, reply: list[bytes], render: Render, carried: int = 0
    ) -> Response:
        if carried + sum(map(len, reply)) <= LIGHT_BYTES:
            return await self._lightly(owner, render, reply)
        file = await request.state.until_sent.enter_async_context(_temporary_file())
        await asyncio.to_thread(file.writelines, reply)
        file.flush()
        return file_response(file, await self._heavily(owner, _render_file, render, Path(file.name)))

    async def _lightly[T](self, owner: str, function: Callable[..., T], *arguments: Any) -> T:
        async with self._light_turns[owner]:
            return await asyncio.get_running_loop().run_in_executor(self._threads, function, *arguments)

    async def _heavily[T](self, owner: str, function: Callable[..., T], *arguments: Any) -> T:
        call = partial(function, *arguments)
        if self._sidecar:
            call = partial(self._sidecar.call, _in_child, call, patience_s=self._settings.stuck_s)
        try:
            async with self._heavy_turns[owner]:  # so that each name has one place in the thread's queue
                return await asyncio.get_running_loop().run_in_executor(self._heavy_thread, call)
        except SidecarLost:
            raise Unavailable(
                "The process that reads large requests ended while it held this one. Send it again, or in parts."
            ) from None
        except MemoryError:
            raise TooLarge("The gateway has too little memory for this request. Split it.") from None


@asynccontextmanager
async def _temporary_file() -> AsyncIterator[IO[bytes]]:
    file = NamedTemporaryFile(prefix="timeomni-", buffering=BLOCK)  # noqa: SIM115
    try:
        yield file
    finally:
        await asyncio.to_thread(file.close)  # deleting a large one takes a while


def _in_child[T](call: Callable[[], T]) -> T:
    try:
        return call()
    except TimeOmniError as error:
        refusal = copy(error)
    except Exception as error:
        log(logging.ERROR, "a request crashed in the child process", error)  # its traceback does not reach the parent
        raise
    memory.trim()
    raise refusal  # the pool keeps its last error, and the original's tracebacks hold all that was parsed


def _parse_file[T](parse: Parse[T], path: Path, settings: Settings) -> T:
    with path.open("rb") as file:
        return parse(MappedFile(file), settings)


def _render_file(render: Render, path: Path) -> dict[str, str]:
    """Replaces the reply in the file with its rendering, and returns the headers."""
    response = render([path.read_bytes()])
    path.write_bytes(response.body)
    return dict(response.headers)
