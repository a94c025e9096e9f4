"""Limits on connections, which anyone can open without a key. uvicorn times only the silence after a reply."""

import asyncio
import resource
from contextlib import suppress
from typing import Any, ClassVar

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

KEEP_ALIVE_S = 620  # a load balancer must be the one to close an idle connection, and Google's waits 600 s
HEADERS_S = 20  # for a request's headers to arrive whole
STALL_S = 30  # the longest that a body may stand still, on its way in or out
MOST_CONNECTIONS = 10_000
SPARE_FILES = 200  # for Redis, child processes, and connections that are accepted before others can be closed


class Connection(HttpToolsProtocol):
    most: ClassVar[int] = MOST_CONNECTIONS
    # Those with no request in hand, the longest idle first.
    _idle: ClassVar[dict[Connection, None]] = {}
    _late_headers: asyncio.TimerHandle | None = None
    _stalled_reply: asyncio.TimerHandle | None = None

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        if len(self.connections) > self.most and self._idle:
            next(iter(self._idle))._drop()
        self._idle[self] = None
        self._await_headers()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._idle.pop(self, None)
        for timer in filter(None, (self._late_headers, self._stalled_reply)):
            timer.cancel()

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._await_headers()

    def on_headers_complete(self) -> None:
        self._idle.pop(self, None)
        if self._late_headers:
            self._late_headers.cancel()
        self._late_headers = None
        super().on_headers_complete()

    def on_response_complete(self) -> None:
        if not self.pipeline and not self.transport.is_closing():
            self._idle[self] = None
        super().on_response_complete()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._await_reader(None)

    def resume_writing(self) -> None:
        super().resume_writing()
        if self._stalled_reply:
            self._stalled_reply.cancel()

    def _await_headers(self) -> None:
        self._late_headers = self._late_headers or self.loop.call_later(HEADERS_S, self._drop)

    def _await_reader(self, unsent_before: int | None) -> None:
        if (unsent := self.transport.get_write_buffer_size()) == unsent_before:
            self._drop()
        else:
            self._stalled_reply = self.loop.call_later(STALL_S, self._await_reader, unsent)

    def _drop(self) -> None:
        self._idle.pop(self, None)
        self.connections.discard(self)
        self.transport.abort()


def claim_files() -> None:
    """Raise the limit on open files as far as is needed and allowed, and keep connections below it."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = MOST_CONNECTIONS + SPARE_FILES
    if soft != resource.RLIM_INFINITY and soft < wanted:
        with suppress(ValueError, OSError):
            allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
            resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
            soft = allowed
        Connection.most = max(soft - SPARE_FILES, soft // 2)
