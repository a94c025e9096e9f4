"""A child process, for work that would hold the interpreter lock against everything else in this one."""

import logging
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from importlib import import_module
from multiprocessing.process import BaseProcess
from typing import Any

from timeomni import logs
from timeomni.pipeline import memory

LOOK_S = 0.5  # between looks at a child that has not answered


class SidecarLost(Exception):
    """The child died or hung with a call in hand. The next call gets a new one."""


class Sidecar:
    def __init__(self, *modules: str) -> None:
        """The child imports `modules` as it starts, so that no call waits for that."""
        self._modules = modules
        self._child: _Child | None = None
        self._one_call = threading.Lock()

    def start(self) -> _Child:
        """Ahead of the first call, which would else do it."""
        if not self._child or not self._child.process.is_alive():
            if self._child:
                logs.log(logging.WARNING, "a child process has ended, and is replaced")
                self._child.end()
            self._child = _Child(self._modules)
        return self._child

    @property
    def has_started(self) -> bool:
        return self._child is not None

    @property
    def is_ready(self) -> bool:
        """Whether a call would begin at once."""
        if not self._one_call.acquire(blocking=False):
            return False
        try:
            return self.start().is_ready()
        finally:
            self._one_call.release()

    def call[Result](
        self, function: Callable[..., Result], *arguments: Any, patience_s: float, probes: bool = True
    ) -> Result:
        """Without `probes` it saves a round trip, and a child that was killed a moment ago loses the call."""
        with self._one_call:
            deadline = time.monotonic() + patience_s
            # A child that was just killed counts as alive until its last thread has ended. Only an answer tells.
            if probes:
                with suppress(SidecarLost):
                    self.start().run(bool, (), deadline)
            return self.start().run(function, arguments, deadline)

    def close(self) -> None:
        if self._child:
            self._child.end()


class _Child:
    def __init__(self, modules: tuple[str, ...]) -> None:
        self.pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _begin, modules)
        self._started = self.pool.submit(bool)
        # The pool offers no way to its process. And while it keeps the child's end of the pipe for results open, it
        # waits for ever for a child that died in the middle of one.
        self.process: BaseProcess = next(iter(self.pool._processes.values()))
        self.pool._result_queue._writer.close()  # type: ignore[attr-defined]

    def is_ready(self) -> bool:
        if not self._started.done():
            self.resume()
        return self._started.done()

    def run[Result](self, function: Callable[..., Result], arguments: tuple[Any, ...], deadline: float) -> Result:
        with suppress(BrokenProcessPool):
            future = self.pool.submit(function, *arguments)
            while not wait([future], LOOK_S).done and time.monotonic() < deadline:
                self.resume()
            if future.done():
                return future.result()
        self.end()
        raise SidecarLost

    def resume(self) -> None:
        """In case something has stopped it. A process that runs takes no notice."""
        if self.process.pid and self.process.is_alive():
            with suppress(ProcessLookupError):
                os.kill(self.process.pid, signal.SIGCONT)

    def end(self) -> None:
        self.process.kill()
        self.pool.shutdown()


def _begin(*modules: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # a terminal sends it to the parent too, which drains first
    threading.Thread(target=_outlive_no_parent, daemon=True).start()
    logs.configure("warning")
    for module in modules:
        import_module(module)
    memory.settle_in()


def _outlive_no_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    while parent.is_alive():
        parent.join(memory.EVERY_S)
        memory.trim()
    os._exit(0)
