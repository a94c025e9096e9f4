"""What a request costs, and whether that fits the limits and the present load."""

import math
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import Any

from timeomni.errors import Overloaded, TooLarge
from timeomni.models.base import Model
from timeomni.pipeline.broker import no_memory
from timeomni.pipeline.messages import Piece
from timeomni.series.series import Series
from timeomni.settings import Settings
from timeomni.tasks import AnyTask

# The most that one value occupies: as input in every stage at once, and as a number or a stamp in the reply.
BYTES_PER_POINT, BYTES_PER_NUMBER, BYTES_PER_SERIES = 48, 28, 4096
Alike = Sequence[tuple[Series, int]]  # each series, and the number of the request's series that it stands for


@dataclass(frozen=True)
class Price:
    cost: float  # estimated seconds
    longest: float  # of those, the most that one worker must do alone
    held_bytes: int

    @classmethod
    def of(cls, model: Model[Any], task: AnyTask, alike: Alike, settings: Settings) -> Price:
        """From stand-ins for a request's series. Refuses what passes a limit."""
        held = held_bytes(model, task, alike, settings)
        if task.asked.multivariate:  # splitting a group never makes it cheaper
            return cls(task.cost(model, [series for series, times in alike for _ in range(times)]), 0, held)
        cost = longest = 0.0
        for series, times in alike:
            check_piece(piece := Piece[Any]([series], cost=task.cost(model, [series])), settings)
            cost, longest = cost + times * piece.cost, max(longest, piece.cost)
        return cls(cost, longest / (task.options.samples or 1), held)


@dataclass(frozen=True)
class Load:
    """What one request meets when its turn to be parsed comes. It travels to the process that parses."""

    speeds: Mapping[str, list[float]] = field(default_factory=dict)  # of each model's workers, if the caller waits
    full: Mapping[str, Overloaded] = field(default_factory=dict)  # the refusal for each model whose queue is full
    free_bytes: float = math.inf

    def check(self, model: str, price: Price, settings: Settings) -> None:
        if speeds := self.speeds.get(model):
            check_wait(price, speeds, settings)
        if refusal := self.full.get(model):
            raise copy(refusal)  # or its traceback would keep the body alive for as long as this object
        if price.held_bytes > self.free_bytes:
            raise no_memory()


def held_bytes(model: Model[Any], task: AnyTask, alike: Alike, settings: Settings) -> int:
    """Refuses a reply or a job that is too large."""
    numbers = sum(times * task.output_numbers(series) for series, times in alike)
    if numbers > settings.max_output_numbers:
        raise TooLarge(
            f"The reply would hold at least {numbers:,} numbers, and the limit is {settings.max_output_numbers:,}. "
            "Send fewer series, or ask for fewer quantiles."
        )
    points = sum(times * len(series.values) * (1 + len(series.covariates)) for series, times in alike)
    held = points * BYTES_PER_POINT + numbers * BYTES_PER_NUMBER + sum(times for _, times in alike) * BYTES_PER_SERIES
    if task.asked.images:
        held += sum(times * model.image_bytes(len(series.values) + task.options.horizon) for series, times in alike)
    if held > settings.max_held_bytes:
        raise TooLarge(f"The request needs {held:,} bytes, and the limit is {settings.max_held_bytes:,}. Split it.")
    return held


def check_piece(piece: Piece[Any], settings: Settings) -> None:
    if piece.cost > settings.stuck_s * 0.6:  # a worker would be taken for stuck
        raise TooLarge(f"{piece.name} alone needs about {piece.cost:,.0f} s. Ask for less, such as fewer windows.")


def check_wait(price: Price, speeds: list[float], settings: Settings) -> None:
    needs_s = max(price.cost / sum(speeds), price.longest / max(speeds))
    if needs_s > settings.sync_timeout_s:
        raise TooLarge(
            f"This needs about {needs_s:,.0f} s or more, and a caller may wait {settings.sync_timeout_s:,.0f} s. "
            "Send it with `Prefer: respond-async` to run it as a job."
        )
