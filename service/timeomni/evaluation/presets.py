"""Comparing presets. Those that are settings get a server of their own, whose exit gives the GPU's memory back."""

import os
import secrets
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import groupby, product
from typing import Any, NamedTuple

import httpx
import pandas as pd

from timeomni.client import Client
from timeomni.errors import InvalidInput, Unavailable
from timeomni.evaluation.scores import evaluate
from timeomni.tables import Table


class Preset(NamedTuple):
    """None leaves the default."""

    precision: str | None
    thought: str | None
    steps: int | None

    @classmethod
    def combinations(cls, *choices: Sequence[Any] | None) -> list[Preset]:
        return [cls(*chosen) for chosen in product(*(own or [None] for own in choices))]

    @property
    def settings(self) -> dict[str, str]:
        thought = None if self.thought == "off" else self.thought  # that one is a field of the request
        stated = {"TIMEOMNI_PRECISION": self.precision, "TIMEOMNI_THOUGHT": thought}
        return {name: value for name, value in stated.items() if value}


def compare(
    tables: Mapping[str, Table], presets: Sequence[Preset], url: str | None, **options: Any
) -> Iterator[tuple[Preset, pd.DataFrame, float]]:
    """Each preset, its scores, and the seconds that it took. `options` are a backtest's."""
    if url and any(preset.settings for preset in presets):
        raise InvalidInput("A running service has its own precision and kind of thought. Leave out those, or --url.")
    for settings, alike in groupby(presets, lambda preset: preset.settings):
        with Client(url) if url else _own_server(settings) as client:
            for preset in alike:
                started = time.perf_counter()
                scores = evaluate(client, tables, steps=preset.steps, think=preset.thought != "off", **options)
                yield preset, scores, time.perf_counter() - started


@contextmanager
def _own_server(settings: Mapping[str, str]) -> Iterator[Client]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url, key = f"http://127.0.0.1:{port}", secrets.token_hex(16)
    private = {"TIMEOMNI_API_KEYS": key, "TIMEOMNI_REDIS_URL": "", "TIMEOMNI_LOG_LEVEL": "error"}
    command = [sys.executable, "-m", "timeomni", "serve", "--port", str(port)]
    with subprocess.Popen(command, env={**os.environ, **private, **settings}, stdout=subprocess.DEVNULL) as server:
        try:
            _await_start(server, url)
            with Client(url, key) as client:
                yield client
        finally:
            server.kill()  # it holds nothing worth finishing


def _await_start(server: subprocess.Popen[bytes], url: str) -> None:
    """With no time limit, since it may be downloading the weights."""
    while server.poll() is None:
        with suppress(httpx.TransportError):
            if httpx.get(f"{url}/healthz", trust_env=False).is_success:
                return
        time.sleep(0.1)
    raise Unavailable("The model did not start, for the reason above.")
