"""The loop of one thread: take a batch, run its stage off the main event loop, and hand it on."""

import asyncio
import logging
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from typing import Any

from msgspec.structs import replace

from timeomni import metrics, traces
from timeomni.errors import Overloaded, TimeOmniError, Unavailable
from timeomni.logs import log
from timeomni.models.vllm import VllmBroke
from timeomni.pipeline.broker import HEARTBEAT_S, Broker, Delivery, Outcome, Taker
from timeomni.pipeline.messages import Answers, Lane, Problem, Stage
from timeomni.pipeline.spreading import spread
from timeomni.pipeline.stages import Stages, next_stage, origin

MOST_CRASHES = 3
BULK_TURN = 5  # one batch in this many looks at the bulk lane first, so that it never starves
IDLE_S = 0.5  # the longest wait before looking for a dead worker's chunks, or noticing a stop
RETRY_S = 0.25
REGROWTH = 1.02  # of the batch size with each batch, after running out of memory has cut it


class Runner:
    def __init__(self, broker: Broker, stages: Stages[Any], lanes: Sequence[Lane]) -> None:
        self.broker, self.stages, self.lanes, self.model = broker, stages, lanes, stages.name
        self.fault = ""  # why the reasoner cannot work just now
        self.holding: list[Delivery] = []
        self._taker = Taker(stages.name, stages.model, stages.fingerprint)
        self._busy_since: float | None = None
        self._stopping = False
        self._thread = ThreadPoolExecutor(1, "stage")

    @property
    def busy_s(self) -> float:
        """On the batch in hand."""
        since = self._busy_since
        return time.monotonic() - since if since else 0.0

    def stop(self) -> None:
        """`run` returns once the batch in hand is settled."""
        self._stopping = True

    def note(self, fault: str) -> None:
        if fault != self.fault:
            log(logging.WARNING if fault else logging.INFO, fault or "the reasoner works again", model=self.model)
        self.fault = fault

    async def run(self) -> None:
        if twin := self.broker.twin():
            loop = asyncio.get_running_loop()
            await loop.run_in_executor(self._thread, self._take_turns_here, twin, type(loop))
        else:
            await self._take_turns(self.broker)

    def _take_turns_here(self, twin: Broker, kind_of_loop: type[asyncio.AbstractEventLoop]) -> None:
        """On the stage's own thread, which saves each batch two handovers. Heartbeats stay on the main one."""
        with asyncio.Runner(loop_factory=kind_of_loop) as runner:
            runner.run(self._take_turns(twin))
            runner.run(twin.close())

    async def _take_turns(self, broker: Broker) -> None:
        for turn in count(1):
            if self._stopping:
                break
            try:
                await self._take_turn(broker, bulk_first=turn % BULK_TURN == 0)
            except Unavailable, Overloaded:
                await asyncio.sleep(RETRY_S)
            except Exception as error:  # what it held is taken over, as after a crash
                log(logging.ERROR, "a batch was abandoned", error, model=self.model)
                await asyncio.sleep(RETRY_S)

    async def _take_turn(self, broker: Broker, bulk_first: bool) -> None:
        lanes = reversed(self.lanes) if bulk_first else self.lanes
        # Later stages come first, so that work leaves the pipeline before more enters it.
        stages = [stage for stage in reversed(self.stages.served) if stage is not Stage.REASON or not self.fault]
        queues = [(stage, lane) for lane in lanes for stage in stages]
        if not queues:
            await asyncio.sleep(RETRY_S)
            return
        batch = await broker.take(self._taker, queues, self.stages.batch_cost, IDLE_S)
        if not batch:
            return
        self.holding, self._busy_since = batch, time.monotonic()
        try:
            if broker is self.broker:
                outcomes = await asyncio.get_running_loop().run_in_executor(self._thread, self._work, batch)
            else:
                outcomes = self._work(batch)
            self._busy_since = None
            await self._settle(broker, outcomes)
        finally:
            self.holding, self._busy_since = [], None

    async def _settle(self, broker: Broker, outcomes: list[Outcome]) -> None:
        """Finished work is worth holding through an outage."""
        while True:
            try:
                return await broker.settle(self.model, outcomes)
            except Unavailable, Overloaded:
                if self._stopping:
                    raise
                await asyncio.sleep(RETRY_S)

    def _work(self, batch: list[Delivery]) -> list[Outcome]:
        stage, chunks = batch[0].queue[0], [delivery.chunk for delivery in batch]
        if batch[0].crashes and (outcome := self._after_crash(batch[0])):
            return [outcome]
        started = time.perf_counter()
        try:
            answers = self._run_traced(stage, batch)
        except Unavailable as error:
            return self._put_back(batch, error)
        self.stages.batch_cost = min(self.stages.batch_cost * REGROWTH, self.stages.model.costs.batch)
        self._record(stage, batch, time.perf_counter() - started)

        outcomes = []
        for index, (delivery, chunk) in enumerate(zip(batch, chunks, strict=True)):
            problems = [piece.problem for piece in chunk.pieces if piece.problem]
            if problems and not chunk.task.skip_errors:
                outcomes.append(Outcome(delivery, problem=problems[0]))
            elif answers:
                outcomes.append(Outcome(delivery, answers=answers[index]))
            else:
                onward = next_stage(chunk)
                parts = spread(chunk) if onward is Stage.GENERATE else [chunk]
                outcomes.append(Outcome(delivery, [(onward, part) for part in parts]))
        return outcomes

    def _run_traced(self, stage: Stage, batch: list[Delivery]) -> list[Answers] | None:
        """Each chunk gets a span in its own request's trace. While the stage runs, the chunk carries that span."""
        chunks = [delivery.chunk for delivery in batch]
        parents = [chunk.trace for chunk in chunks]
        with traces.spans(stage.value, parents, "CONSUMER") as spans:
            for chunk, span in zip(chunks, spans, strict=True):
                chunk.trace = span.carrier or chunk.trace
            try:
                if stage is Stage.FINISH:
                    return self.stages.finish(chunks)
                self.stages.run(stage, chunks)
                return None
            finally:
                for delivery, span, parent in zip(batch, spans, parents, strict=True):
                    delivery.chunk.trace, pieces = parent, delivery.chunk.pieces
                    attributes: dict[str, str | float] = {
                        "timeomni.model": self.model,
                        "timeomni.pieces": len(pieces),
                        "timeomni.queue_wait_s": delivery.waited_s,
                    }
                    span.describe(attributes, failed=any(piece.problem for piece in pieces))

    def _put_back(self, batch: list[Delivery], error: Unavailable) -> list[Outcome]:
        stage, suspect = batch[0].queue[0], isinstance(error, VllmBroke)
        if suspect:  # if vLLM itself is going down, the next check says so before the batch uses up its tries
            log(logging.WARNING, str(error), model=self.model, **origin(batch[0].chunk))
            time.sleep(HEARTBEAT_S)
        else:
            self.note(str(error))
        metrics.RETRIES.labels(self.model, stage, "unavailable").inc(len(batch))
        return [Outcome(held, [(stage, held.chunk)], crashes=held.crashes + suspect) for held in batch]

    def _after_crash(self, delivery: Delivery) -> Outcome | None:
        """A chunk that a dead worker held is split, so that a piece which kills workers fails alone."""
        (stage, _), chunk = delivery.queue, delivery.chunk
        log(logging.WARNING, "took over a dead worker's chunk", stage=stage, crashes=delivery.crashes, **origin(chunk))
        metrics.RETRIES.labels(self.model, stage, "worker_died").inc()
        if len(chunk.pieces) > 1:
            alone = [replace(chunk, pieces=[piece], timings_ms={}) for piece in chunk.pieces]
            alone[0].timings_ms = chunk.timings_ms
            return Outcome(delivery, [(stage, single) for single in alone], crashes=delivery.crashes)
        if delivery.crashes >= MOST_CRASHES:
            (piece,) = chunk.pieces
            error = TimeOmniError(
                f"{delivery.crashes} workers died in the {stage} stage while they held it, so it was given up."
            )
            piece.problem = Problem.of(error, piece.name)
            metrics.FAILURES.labels(self.model, stage, "worker_died").inc()
        return None

    def _record(self, stage: Stage, batch: list[Delivery], seconds: float) -> None:
        labels = self.model, stage
        metrics.STAGE_SECONDS.labels(*labels).observe(seconds)
        metrics.BATCH_SIZE.labels(*labels).observe(sum(len(delivery.chunk.pieces) for delivery in batch))
        for delivery in batch:
            metrics.WAIT_SECONDS.labels(*labels).observe(delivery.waited_s)
            timings = delivery.chunk.timings_ms
            timings["queue"] = timings.get("queue", 0) + delivery.waited_s * 1000
            timings[stage] = seconds * 1000
            log(logging.DEBUG, "stage done", stage=stage, job=delivery.job, **origin(delivery.chunk))
