"""A process's running picture of the workers and queues. It feeds readiness, admission and the gauges."""

import asyncio
import logging
from collections.abc import Iterable, Sequence

from timeomni import metrics
from timeomni.errors import Overloaded, Unavailable
from timeomni.logs import log
from timeomni.pipeline.broker import HEARTBEAT_S, Broker, Census
from timeomni.pipeline.messages import ROLES, Stage


class Watch:
    def __init__(self, broker: Broker, models: Sequence[str]) -> None:
        self.broker, self.models = broker, models
        self.census = Census()
        self.outage = ""  # why the broker cannot be reached

    async def run(self) -> None:
        while True:
            await asyncio.sleep(HEARTBEAT_S)
            await self.refresh()

    async def refresh(self) -> None:
        try:
            self.census, outage = await self.broker.census(self.models), ""
        except (Unavailable, Overloaded) as error:
            outage = str(error)
        if outage != self.outage:
            log(logging.WARNING if outage else logging.INFO, outage or "Redis is back")
        self.outage = outage
        metrics.BROKER_UP.set(not outage)
        for (model, stage, lane), depth in self.census.depths.items():
            metrics.QUEUE_DEPTH.labels(model, stage, lane).set(depth)
            metrics.WORKERS.labels(model, stage).set(len(self.census.able(model, stage)))

    async def require(self, model: str, stages: Iterable[Stage]) -> None:
        """Raise `Unavailable` naming the first role that cannot work. Bad news is checked again before it is told."""
        missing = [stage for stage in stages if not self.census.able(model, stage)]
        if missing:
            await self.refresh()
        if missing and self.outage:
            raise Unavailable(self.outage)
        for stage in missing:
            if not self.census.able(model, stage):
                role = next(role for role, served in ROLES.items() if stage in served)
                faults = [beat.fault for beat in self.census.workers if beat.model == model and stage in beat.stages]
                cause = (
                    f"The {role} cannot work: {faults[0]}" if faults else f"No {role} worker is running for {model}."
                )
                raise Unavailable(f"{cause} Retry shortly, or send `Prefer: respond-async` to queue the work as a job.")
