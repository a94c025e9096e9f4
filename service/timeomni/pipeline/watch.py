"""A process's running picture of the workers and queues. It feeds readiness, admission and the gauges."""

import asyncio
import logging
from collections.abc import Sequence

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

    def require_broker(self) -> None:
        """A Redis that has stopped answering would otherwise cost every caller a timeout."""
        if self.outage:
            raise Unavailable(self.outage)

    async def require(self, model: str, stages: Sequence[Stage]) -> None:
        """Raise `Unavailable` naming the first role that cannot work. Bad news is checked again before it is told."""
        if not self.outage and self._obstacle(model, stages):
            await self.refresh()
        self.require_broker()
        if cause := self._obstacle(model, stages):
            raise Unavailable(f"{cause} Retry shortly, or send `Prefer: respond-async` to queue the work as a job.")

    def _obstacle(self, model: str, stages: Sequence[Stage]) -> str:
        weights = []
        for stage in stages:
            if not (able := self.census.able(model, stage)):
                role = next(role for role, served in ROLES.items() if stage in served)
                faults = [beat.fault for beat in self.census.workers if beat.model == model and stage in beat.stages]
                return (
                    f"The {role} worker cannot work: {faults[0]}"
                    if faults
                    else f"No {role} worker is running for {model}."
                )
            if stage in (Stage.REASON, Stage.GENERATE):
                weights.append({beat.fingerprint for beat in able})
        if weights and not set.intersection(*weights):
            return f"The reasoner and diffusion workers of {model} hold different weights."
        return ""
