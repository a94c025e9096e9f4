"""The four stages, as plain functions of a batch. They know nothing of queues."""

import logging
from collections.abc import Callable, Sequence
from typing import Any, Generic

import msgspec
import orjson

from timeomni import metrics
from timeomni.errors import TimeOmniError, Unavailable
from timeomni.logs import log
from timeomni.models.base import Model, P
from timeomni.pipeline.messages import Answers, Chunk, Piece, Problem, Stage

Work = Sequence[tuple[Chunk[P], Piece[P]]]


class Stages(Generic[P]):
    def __init__(self, model: Model[P], stages: Sequence[Stage], device: str | None, vllm_url: str | None) -> None:
        """Loads what these stages need of the model, and no more."""
        self.model, self.served = model, tuple(stages)
        self.batch_cost = model.costs.batch
        # The generator comes first, since a reasoner in the same process may share its weights.
        self._generator = model.load_generator(device) if Stage.GENERATE in stages else None
        self._reasoner = model.load_reasoner(device, vllm_url) if Stage.REASON in stages else None
        self.fingerprint = model.fingerprint() if self._reasoner or self._generator else ""

    def check(self) -> None:
        if self._reasoner:
            self._reasoner.check()

    def run(self, stage: Stage, chunks: Sequence[Chunk[P]]) -> None:
        """Any stage before the last. A piece that fails gets its problem, and the rest go on."""
        step = {Stage.PREPARE: self._prepare, Stage.REASON: self._reason, Stage.GENERATE: self._generate}[stage]
        work = [(chunk, piece) for chunk in chunks for piece in chunk.pieces if not piece.problem]
        for batch in ([item] for item in work) if stage is Stage.PREPARE else [work]:
            self._isolating(stage, step, batch)

    def finish(self, chunk: Chunk[P]) -> Answers:
        entries: list[tuple[int, bytes]] = []

        def answer(work: Work[P]) -> None:
            ((_, piece),) = work
            texts = [_json(entry) for entry in chunk.task.finish(self.model, piece.series, piece.views)]
            entries.extend(zip((series.index for series in piece.series), texts, strict=True))

        for piece in chunk.pieces:
            if not piece.problem:
                self._isolating(Stage.FINISH, answer, [(chunk, piece)])
            if piece.problem:
                entries += [(series.index, _json({"id": series.id, "error": piece.problem})) for series in piece.series]
        return Answers(entries, chunk.timings_ms)

    def _prepare(self, work: Work[P]) -> None:
        for chunk, piece in work:
            piece.views = chunk.task.prepare(self.model, piece.series)

    def _reason(self, work: Work[P]) -> None:
        assert self._reasoner
        if pictures := [picture for _, piece in work for picture in piece.pictures() if picture.needs_thought]:
            for picture, thought in zip(pictures, self._reasoner.think(pictures), strict=True):
                picture.thought = thought
                metrics.COT_TOKENS.labels(self.model.name).inc(self._reasoner.count_tokens(thought))

    def _generate(self, work: Work[P]) -> None:
        assert self._generator
        if pictures := [picture for _, piece in work for picture in piece.pictures() if picture.needs_painting]:
            for picture, painting in zip(pictures, self._generator.paint(pictures), strict=True):
                picture.painting = painting

    def _isolating(self, stage: Stage, step: Callable[[Work[P]], None], work: Work[P]) -> None:
        """Halve a failing batch until the fault has one owner. That also finds a size that fits in memory."""
        try:
            step(work)
            return
        except Unavailable:
            raise
        except Exception as error:
            out_of_memory = isinstance(error, MemoryError)
            if len(work) == 1:
                self._blame(stage, *work[0], error)
                return
        if out_of_memory:
            self.batch_cost = min(self.batch_cost, sum(piece.cost for _, piece in work) / 2)
        metrics.RETRIES.labels(self.model.name, stage, "out_of_memory" if out_of_memory else "batch_error").inc()
        self._isolating(stage, step, work[: len(work) // 2])
        self._isolating(stage, step, work[len(work) // 2 :])

    def _blame(self, stage: Stage, chunk: Chunk[P], piece: Piece[P], error: Exception) -> None:
        if not isinstance(error, TimeOmniError):
            log(
                logging.ERROR,
                "a piece failed",
                error,
                stage=stage,
                request_id=chunk.request_id,
                series=piece.series[0].index,
            )
            cause = "ran out of memory. Send less of it" if isinstance(error, MemoryError) else "failed on it"
            error = TimeOmniError(f"the {stage} stage {cause}. The logs have more under request id {chunk.request_id}.")
        piece.problem = Problem.of(error, piece.name)
        metrics.FAILURES.labels(self.model.name, stage, error.code).inc()


def next_stage(chunk: Chunk[Any]) -> Stage:
    """Where a prepared chunk goes. A stage with nothing to do for it is skipped."""
    pictures = [picture for piece in chunk.pieces for picture in piece.pictures()]
    if any(picture.needs_thought for picture in pictures):
        return Stage.REASON
    return Stage.GENERATE if any(picture.needs_painting for picture in pictures) else Stage.FINISH


def _json(entry: dict[str, Any]) -> bytes:
    return orjson.dumps(entry, msgspec.to_builtins, orjson.OPT_SERIALIZE_NUMPY)
