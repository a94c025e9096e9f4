"""The four stages, as plain functions of a batch. They know nothing of queues."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from timeomni import metrics, traces
from timeomni.errors import TimeOmniError, Unavailable
from timeomni.logs import log
from timeomni.models.base import Model, Picture, paint, think
from timeomni.pipeline.messages import Answers, Chunk, Piece, Problem, Stage
from timeomni.pipeline.piecework import attempted, finished, paintings_of, prepared, skipped, thoughts_of
from timeomni.pipeline.sidecar import Sidecar, SidecarLost
from timeomni.tasks import AnyTask

FEWEST_LENT = 3  # pieces; fewer short ones are done sooner than sent to another process
WORTH_A_CHILD_S, LATELY_S = 2.0, 30.0  # so much estimated work on one thread, within so long, starts its child

type Work[P: Picture] = Sequence[tuple[Chunk[P], Piece[P]]]


class Lending(NamedTuple):
    """How a batch that is large enough is handed to a child process."""

    sidecar: Sidecar
    networks: bool  # the child runs the reasoner and the decoder too, on its own copy of the weights
    waits: bool  # for the child to start, where a long piece would else hold this process's interpreter lock


class Stages[P: Picture]:
    def __init__(
        self,
        model: Model[P],
        stages: Sequence[Stage],
        device: str | None,
        vllm_url: str | None,
        lending: Lending | None = None,
        name: str | None = None,
    ) -> None:
        """Loads what these stages need of the model, and no more. `name` is the one that it is served under."""
        self.model, self.served, self.name = model, tuple(stages), name or model.name
        self._lending = lending
        self._unlent: list[tuple[float, float]] = []  # the time and cost of recent batches that a child could take
        self.batch_cost = model.costs.batch
        # The decoder comes first, since a reasoner in the same process may share its weights.
        self._decoder = model.load_decoder(device) if Stage.GENERATE in stages else None
        self._reasoner = model.load_reasoner(device, vllm_url) if Stage.REASON in stages else None
        self.fingerprint = model.fingerprint() if self._reasoner or self._decoder else ""

    def warm_up(self) -> float:
        """The pace of this machine: the seconds that it takes for one that the model estimates."""
        warm_up = getattr(self._decoder, "warm_up", None)
        return (warm_up and warm_up()) or 1.0

    def check(self) -> None:
        if self._reasoner:
            self._reasoner.check()

    def run(self, stage: Stage, chunks: Sequence[Chunk[P]]) -> None:
        """Any stage before the last. A piece that fails gets its problem, and the rest go on."""
        if stage is Stage.PREPARE:
            for piece, views in self._each(stage, prepared, chunks):
                piece.views = views
        else:
            self._isolating(stage, self._reason if stage is Stage.REASON else self._generate, _open_work(chunks))

    def finish(self, chunks: Sequence[Chunk[P]]) -> list[Answers]:
        texts = {id(piece): texts for piece, texts in self._each(Stage.FINISH, finished, chunks)}

        def entries(piece: Piece[P]) -> Iterator[tuple[int, bytes]]:
            own = texts.get(id(piece)) or skipped(piece)
            return zip((series.index for series in piece.series), own, strict=True)

        return [
            Answers([entry for piece in chunk.pieces for entry in entries(piece)], chunk.timings_ms) for chunk in chunks
        ]

    def _each[Result](
        self, stage: Stage, step: Callable[[Model[P], AnyTask, Piece[P]], Result], chunks: Sequence[Chunk[P]]
    ) -> Iterator[tuple[Piece[P], Result]]:
        """For the stages that take a piece at a time: each piece that succeeds, and its result."""
        work = _open_work(chunks)
        calls = [(self.model, chunk.task, piece) for chunk, piece in work]
        for (chunk, piece), call, result in zip(work, calls, self._lend(work, step, calls), strict=True):
            try:
                yield piece, step(*call) if result is None else result
            except Exception as error:
                self._blame(stage, chunk, piece, error)

    def _reason(self, work: Work[P]) -> None:
        assert self._reasoner
        traces.of_pictures.set([chunk.trace for chunk, piece in work for p in piece.pictures() if p.needs_thought])
        write = partial(self._run_network, work, thoughts_of, self._reasoner.think)
        for thought in think(write, _pictures(work)):
            metrics.COT_TOKENS.labels(self.name).inc(self._reasoner.count_tokens(thought))

    def _generate(self, work: Work[P]) -> None:
        assert self._decoder
        paint(partial(self._run_network, work, paintings_of, self._decoder.paint), _pictures(work))

    def _run_network[Result](
        self,
        work: Work[P],
        in_child: Callable[..., Result],
        here: Callable[[Sequence[P]], Result],
        pictures: Sequence[P],
    ) -> Result:
        if self._lending and self._lending.networks:
            (result,) = self._lend(work, in_child, [(self.model, self.fingerprint, pictures)])
            if result is not None:
                return result
        return here(pictures)

    def _lend[Result](
        self, work: Work[P], step: Callable[..., Result], calls: Sequence[tuple[Any, ...]]
    ) -> list[Result | None]:
        """The child's result of each call, or None for one that is left to this process."""
        lending, cost = self._lending, sum(piece.cost for _, piece in work)
        is_long = cost > self.model.costs.batch
        is_worth_it = is_long or len(work) >= FEWEST_LENT
        if lending and is_worth_it and ((is_long and lending.waits) or self._has_child(lending, cost)):
            with suppress(SidecarLost):
                return lending.sidecar.call(attempted, step, calls, patience_s=30 + 20 * cost, probes=is_long)
        return [None] * len(calls)

    def _has_child(self, lending: Lending, cost: float) -> bool:
        """One with its own torch takes seconds to start and half a gigabyte, so it waits for a load that needs it."""
        if lending.networks and not lending.sidecar.has_started:
            now = time.monotonic()
            self._unlent = [(then, own) for then, own in self._unlent if now - then < LATELY_S] + [(now, cost)]
            if sum(own for _, own in self._unlent) / len(self.served) < WORTH_A_CHILD_S:  # each stage counts it again
                return False
        return lending.sidecar.is_ready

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
        metrics.RETRIES.labels(self.name, stage, "out_of_memory" if out_of_memory else "batch_error").inc()
        self._isolating(stage, step, work[: len(work) // 2])
        self._isolating(stage, step, work[len(work) // 2 :])

    def _blame(self, stage: Stage, chunk: Chunk[P], piece: Piece[P], error: Exception) -> None:
        if not isinstance(error, TimeOmniError):
            log(logging.ERROR, "a piece failed", error, stage=stage, series=piece.series[0].index, **origin(chunk))
            cause = "ran out of memory. Send less of it" if isinstance(error, MemoryError) else "failed on it"
            error = TimeOmniError(f"the {stage} stage {cause}. The logs have more under request id {chunk.request_id}.")
        piece.problem = Problem.of(error, piece.name)
        metrics.FAILURES.labels(self.name, stage, error.code).inc()


def next_stage(chunk: Chunk[Any]) -> Stage:
    """Where a prepared chunk goes. A stage with nothing to do for it is skipped."""
    pictures = [picture for piece in chunk.pieces for picture in piece.pictures()]
    if any(picture.needs_thought for picture in pictures):
        return Stage.REASON
    return Stage.GENERATE if any(picture.needs_painting for picture in pictures) else Stage.FINISH


def origin(chunk: Chunk[Any]) -> dict[str, Any]:
    """What ties a log line to its request."""
    return {"request_id": chunk.request_id, **traces.log_fields(chunk.trace)}


def _open_work[P: Picture](chunks: Sequence[Chunk[P]]) -> Work[P]:
    return [(chunk, piece) for chunk in chunks for piece in chunk.pieces if not piece.problem]


def _pictures[P: Picture](work: Work[P]) -> Iterator[P]:
    return (picture for _, piece in work for picture in piece.pictures())
