"""`timeomni-vl`, as the pipeline sees it. Nothing here touches the weights until a role asks for them."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from timeomni.arrays import Pixels
from timeomni.bitsi.grid import cycles_in
from timeomni.bitsi.image import MOST_VARIABLES, SIDE
from timeomni.errors import BadModel, InvalidInput
from timeomni.insight.question import Question, Said
from timeomni.models.bagel import asking, layout
from timeomni.models.bagel.config import HUB_REPO, Sampling
from timeomni.models.bagel.costs import PREFILL_S, THOUGHT_S, painting_s
from timeomni.models.bagel.picture import BagelPicture, sampling_of
from timeomni.models.base import Ability, Band, Completion, Costs, Decoder, Model, ModelLimits, ModelOptions, Reasoner
from timeomni.settings import Settings

if TYPE_CHECKING:
    from timeomni.models.bagel.roles import LocalRoles

LEVELS = (0.1, 0.5, 0.9)
MOST_IMAGES = 20  # at the default settings, for one series or group: a worker holds them all at once


class TimeOmniVL(Model[BagelPicture]):
    name = "timeomni-vl"
    abilities = frozenset({Ability.FREE_QUESTIONS, Ability.GUIDANCE_SCALES})
    limits = ModelLimits(horizon=10_000, steps=100, samples=MOST_IMAGES, bands=MOST_VARIABLES, covariates=0)
    costs = Costs(batch=18.0, interactive=36.0, backlog=90.0)
    picture_type = BagelPicture

    def __init__(self, settings: Settings, folder: Path | None = None) -> None:
        """Without a folder, the roles that need the weights fetch them from the Hugging Face Hub."""
        self.settings, self.folder = settings, folder

    def __reduce__(self) -> tuple[type[TimeOmniVL], tuple[Settings, Path | None]]:
        """What `serve` sends to its second process is the description, never the loaded weights."""
        return TimeOmniVL, (self.settings, self.folder)

    def settle(self, options: ModelOptions) -> ModelOptions:
        if options.text_guidance == 1 and (options.image_guidance or 1) > 1:
            raise InvalidInput("image_guidance: it has no effect when text_guidance is 1. Raise that, or leave it out.")
        samples, levels = options.samples or 1, options.levels
        if levels is None:
            levels = LEVELS if samples >= _samples_for(LEVELS) else ()
        if levels and samples < (needed := _samples_for(levels)):
            remedy = f"Set `samples` to {needed}" if needed <= self.limits.samples else "Ask for 0.05 to 0.95"
            raise InvalidInput(
                f"quantiles: timeomni-vl takes them from several images, and these levels need {needed:,}. "
                f"{remedy}, or leave out `quantiles`."
            )
        return replace(options, levels=levels, samples=samples, **asdict(sampling_of(options)))

    def cost(self, bands: int, steps: int, wanted: int, options: ModelOptions) -> float:
        """The periods are not known yet, so this takes the bands to share their images, and the period to be 24."""
        images = cycles_in(bands, MOST_VARIABLES) * (1 if options.horizon else min(cycles_in(steps, 24 * SIDE), wanted))
        thinking_s = max(images, 1) * (THOUGHT_S if options.think else PREFILL_S)
        return thinking_s + images * painting_s(sampling_of(options), options.samples or 1)

    def asking_cost(self, steps: int) -> float:
        return THOUGHT_S

    def image_bytes(self, steps: int) -> int:
        return 4 * SIDE * SIDE

    def lay_out(self, bands: Sequence[Band], options: ModelOptions) -> list[BagelPicture]:
        pictures = layout.lay_out(bands, options, templated=self.settings.thought == "templated")
        images = len(pictures) * (options.samples or 1)
        if images > MOST_IMAGES or images * sampling_of(options).passes > MOST_IMAGES * Sampling().passes:
            raise InvalidInput(
                f"it needs {images:,} images of {options.steps} steps, and the limit is {MOST_IMAGES} of "
                f"{Sampling.steps}. Ask for fewer `samples` or `steps`, or send it in parts."
            )
        return pictures

    def read(self, bands: Sequence[Band], pictures: Sequence[BagelPicture], options: ModelOptions) -> list[Completion]:
        return layout.read(bands, pictures, options)

    def pose(self, bands: Sequence[Band], questions: Sequence[Question], options: ModelOptions) -> list[BagelPicture]:
        return asking.pose(bands, questions, options)

    def interpret(self, picture: BagelPicture) -> Said:
        return asking.interpret(picture)

    def images(self, picture: BagelPicture) -> tuple[Pixels, Pixels | None]:
        return picture.source(), None if picture.painting is None else picture.painting[0]

    def fingerprint(self) -> str:
        from timeomni.models.bagel.download import locate
        from timeomni.models.bagel.folder import fingerprint

        return fingerprint(locate(self._source))

    def load_reasoner(self, device: str | None, vllm_url: str | None) -> Reasoner[BagelPicture]:
        if not vllm_url:
            # Without Redis there are no other workers, so this process will paint too.
            self._local.load(device, paints=self.settings.redis_url is None)
            return self._local
        if self.settings.thought == "reference":
            raise BadModel("TIMEOMNI_THOUGHT=reference needs the VAE, which vLLM lacks. Unset it or TIMEOMNI_VLLM_URL.")
        from timeomni.models.bagel.vllm_reasoner import VllmReasoner

        return VllmReasoner(vllm_url, self.served_name())

    def load_decoder(self, device: str | None) -> Decoder[BagelPicture]:
        self._local.load(device, paints=True)
        return self._local

    def export_for_vllm(self, target: Path) -> dict[str, object]:
        from timeomni.models.bagel.vllm_plugin.export import MAX_TOKENS, export_for_vllm

        export_for_vllm(self._source, target)
        return {"max-model-len": MAX_TOKENS}

    @property
    def _source(self) -> str | Path:
        return self.folder or HUB_REPO

    @cached_property
    def _local(self) -> LocalRoles:
        from timeomni.models.bagel.roles import LocalRoles

        return LocalRoles(self._source, self.settings.precision, self.settings.thought == "reference")


def _samples_for(levels: Sequence[float]) -> int:
    """The fewest that reach these levels: n samples span 1 / (n + 1) to n / (n + 1)."""
    return max(2, math.ceil(1 / max(min(levels[0], 1 - levels[-1]), 1e-9) - 1 - 1e-6))
