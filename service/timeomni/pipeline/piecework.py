"""The work of each stage, as functions that can be lent to another process."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import orjson

from timeomni.errors import BadModel
from timeomni.models.base import Decoder, Model, Picture, Reasoner
from timeomni.pipeline.messages import Piece
from timeomni.schema.replies import Answered, SeriesError, Skipped
from timeomni.tasks import AnyTask
from timeomni.tasks.base import View

_loaded: dict[str, tuple[Reasoner[Any], Decoder[Any]]] = {}  # in a child process, by fingerprint


def attempted[Result](step: Callable[..., Result], calls: Sequence[tuple[Any, ...]]) -> list[Result | None]:
    """The step's result for each tuple of arguments, or None where it fails."""
    results: list[Result | None] = [None] * len(calls)
    for index, arguments in enumerate(calls):
        with suppress(Exception):  # the lender meets it again, and logs and counts it
            results[index] = step(*arguments)
    return results


def prepared[P: Picture](model: Model[P], task: AnyTask, piece: Piece[P]) -> list[View[P]]:
    return task.prepare(model, piece.series)


def finished[P: Picture](model: Model[P], task: AnyTask, piece: Piece[P]) -> list[bytes]:
    """The JSON of each series."""
    return [_json(entry) for entry in task.finish(model, piece.series, piece.views)]


def thoughts_of[P: Picture](model: Model[P], fingerprint: str, pictures: Sequence[P]) -> list[str]:
    return _networks(model, fingerprint)[0].think(pictures)


def paintings_of[P: Picture](model: Model[P], fingerprint: str, pictures: Sequence[P]) -> list[np.ndarray]:
    return _networks(model, fingerprint)[1].paint(pictures)


def _networks[P: Picture](model: Model[P], fingerprint: str) -> tuple[Reasoner[P], Decoder[P]]:
    if fingerprint not in _loaded:
        networks = model.load_reasoner("cpu", None), model.load_decoder("cpu")
        if model.fingerprint() != fingerprint:  # then the lender, which still holds the right ones, does the work
            raise BadModel("The weights on disk have changed since the service started.")
        _loaded[fingerprint] = networks
    return _loaded[fingerprint]


def skipped[P: Picture](piece: Piece[P]) -> list[bytes]:
    assert piece.problem
    error = SeriesError(status=piece.problem.status, code=piece.problem.code, detail=piece.problem.detail)
    entries = [Skipped(id=series.id, error=error) for series in piece.series]
    for series, entry in zip(piece.series, entries, strict=True):
        if series.source:
            entry["source"] = series.source
    return [_json(entry) for entry in entries]


def _json(entry: Answered | Skipped) -> bytes:
    return orjson.dumps(entry, option=orjson.OPT_SERIALIZE_NUMPY)
