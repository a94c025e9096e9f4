"""What a model supplies: a way to lay series out as pictures, a reasoner, and a decoder.

A `Model` needs no torch. Its reasoner and decoder do, and only the roles that run them load them.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Protocol

import numpy as np
from msgspec import Struct

from timeomni.arrays import Floats, Mask, Pixels
from timeomni.errors import BadModel, InvalidInput
from timeomni.insight.effects import Effects
from timeomni.insight.question import Question, Said
from timeomni.schema.replies import Notice
from timeomni.series.cycles import Cycles


class Ability(StrEnum):
    """What not every model can do. `/v1/models` lists each one's."""

    ANY_QUANTILE = "any_quantile"  # it gives any level exactly, and any number of paths, with no `samples`
    EFFECTS = "effects"  # of the calendar, of holidays and of covariates
    FREE_QUESTIONS = "free_questions"
    GUIDANCE_SCALES = "guidance_scales"  # `text_guidance` and `image_guidance`


class ModelOptions(Struct, frozen=True, kw_only=True):
    """What a request asks of a model. `Model.settle` fills in whatever is None."""

    horizon: int = 0  # 0 for an imputation
    levels: tuple[float, ...] | None = None  # ascending
    think: bool = True
    seed: int = 0
    steps: int | None = None
    samples: int | None = None
    text_guidance: float | None = None
    image_guidance: float | None = None


@dataclass(frozen=True)
class ModelLimits:
    horizon: int
    steps: int
    samples: int
    bands: int  # series of a multivariate group that inform each other
    covariates: int  # of one series


@dataclass(frozen=True)
class Costs:
    """In estimated seconds of one worker."""

    batch: float  # a worker takes on about this much at once
    interactive: float  # a request above this travels in the bulk lane
    backlog: float  # the interactive lane is full at this much


@dataclass(frozen=True)
class Band:
    """One variable to complete. Both arrays run to the end of the horizon."""

    values: Floats
    wanted: Mask
    cycles: Cycles
    name: str = ""
    effects: Effects | None = None  # given to `lay_out` alone
    paths: int = 0  # to draw; a model that samples images gives those instead
    seed: int = 0  # of the paths


def with_horizon(history: Floats, horizon: int) -> tuple[Floats, Mask]:
    values = np.concatenate([history, np.full(horizon, np.nan)])
    return values, np.arange(len(values)) >= len(history)


@dataclass
class Completion:
    median: Floats  # (wanted steps,), in the band's own units
    quantiles: Floats  # (levels, wanted steps)
    notices: list[Notice] = field(default_factory=list)
    drivers: dict[int, float] = field(
        default_factory=dict
    )  # other bands, and the share of its moves that each explains
    paths: Floats | None = None  # (paths, wanted steps)
    baseline: Floats | None = None  # where the band has effects: the median without them
    trust: Floats | None = None  # and the weight that they got, from 0 to 1


class Picture(Struct, kw_only=True):
    """One image. A model adds what it needs, and the stages fill in the last two fields."""

    bands: list[int]  # which of the group's bands it shows
    options: ModelOptions
    question: Question | None = None  # then it is answered in `thought`, and not painted
    thought: str | None = None
    painting: np.ndarray | None = None

    @property
    def needs_thought(self) -> bool:
        return self.thought is None and (self.options.think or self.question is not None)

    @property
    def needs_painting(self) -> bool:
        return self.painting is None and self.question is None


class Reasoner[P: Picture](Protocol):
    def think(self, pictures: Sequence[P]) -> list[str]: ...

    def count_tokens(self, thought: str) -> int: ...

    def check(self) -> None:
        """Raise `Unavailable` if a server that it relies on is down."""


class Decoder[P: Picture](Protocol):
    def paint(self, pictures: Sequence[P]) -> list[np.ndarray]:
        """Raises `MemoryError` where the batch does not fit."""


class Model[P: Picture](ABC):
    name: str
    abilities: frozenset[Ability]
    limits: ModelLimits
    costs: Costs
    picture_type: type[P]
    modules: tuple[str, ...] = ()  # slow imports of its networks, which a child process makes before it takes work

    def require(self, ability: Ability, option: str) -> None:
        if ability not in self.abilities:
            raise InvalidInput(
                f"{option}: {self.name} lacks the ability `{ability}`. Leave that out, or choose from /v1/models."
            )

    @abstractmethod
    def settle(self, options: ModelOptions) -> ModelOptions:
        """Fill in the defaults, and refuse what this model cannot do."""

    @abstractmethod
    def cost(self, bands: int, steps: int, wanted: int, options: ModelOptions) -> float:
        """Estimated seconds for a group of equally long bands with `wanted` steps to paint in all."""

    def extra_cost(self, steps: int, covariates: int, path_numbers: int) -> float:
        """Estimated seconds that one band's covariates and paths add."""
        return 0.0

    def asking_cost(self, steps: int) -> float:
        """Estimated seconds for one question. Writing is a small part of painting."""
        return self.cost(1, steps, 0, self.settle(ModelOptions(steps=1)))

    def image_bytes(self, steps: int) -> int:
        """About the most that one series' `images` take in a reply."""
        return 8 * steps

    @abstractmethod
    def lay_out(self, bands: Sequence[Band], options: ModelOptions) -> list[P]: ...

    @abstractmethod
    def read(self, bands: Sequence[Band], pictures: Sequence[P], options: ModelOptions) -> list[Completion]:
        """The painted pictures, as numbers for each band."""

    def pose(self, bands: Sequence[Band], questions: Sequence[Question], options: ModelOptions) -> list[P]:
        """A picture for each question that this model was trained to answer. The rest are measured."""
        return []

    def interpret(self, picture: P) -> Said:
        """The answer to a posed question."""
        return Said(picture.thought or "")

    @abstractmethod
    def images(self, picture: P) -> tuple[Pixels, Pixels | None]:
        """RGB, as the model saw it and as it painted it."""

    @abstractmethod
    def fingerprint(self) -> str:
        """A hash of the weights. Only roles that load them may ask."""

    @abstractmethod
    def load_reasoner(self, device: str | None, vllm_url: str | None) -> Reasoner[P]: ...

    @abstractmethod
    def load_decoder(self, device: str | None) -> Decoder[P]: ...

    def export_for_vllm(self, target: Path) -> dict[str, object]:
        """Write the reasoner to a folder, and return the options that `vllm serve` needs for it."""
        raise BadModel(f"{self.name} has no reasoner that vLLM can serve.")

    def served_name(self) -> str:
        """What vLLM must call these weights."""
        return f"{self.name}-{self.fingerprint()}"


def think[P: Picture](write: Callable[[Sequence[P]], list[str]], pictures: Iterable[P]) -> list[str]:
    """Give a thought to each picture that needs one, and return those thoughts."""
    waiting = [picture for picture in pictures if picture.needs_thought]
    thoughts = write(waiting) if waiting else []
    for picture, thought in zip(waiting, thoughts, strict=True):
        picture.thought = thought
    return thoughts


def paint[P: Picture](draw: Callable[[Sequence[P]], list[np.ndarray]], pictures: Iterable[P]) -> None:
    if waiting := [picture for picture in pictures if picture.needs_painting]:
        for picture, painting in zip(waiting, draw(waiting), strict=True):
            picture.painting = painting
