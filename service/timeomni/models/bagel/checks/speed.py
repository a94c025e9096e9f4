"""The time of one image on each path: exact, the baseline, fewer steps, and FP8."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from timeomni.arrays import Pixels
from timeomni.bitsi.image import invert
from timeomni.models.bagel import trial
from timeomni.models.bagel.checks.baseline import Baseline
from timeomni.models.bagel.checks.random_weights import SMALL, random_bagel
from timeomni.models.bagel.config import BagelConfig, Precision, Sampling
from timeomni.models.bagel.fp8 import quantise_linears
from timeomni.models.bagel.images import fit_for_vae
from timeomni.models.bagel.model import Bagel
from timeomni.models.bagel.painting import sigmas_apart
from timeomni.models.bagel.transformer import GENERATION


@dataclass(frozen=True)
class Timing:
    path: str
    seconds: float
    peak_bytes: int | None  # reserved on a GPU
    image: Pixels

    def levels_from(self, other: Timing) -> float:
        """The mean difference between the two images, in levels of 255."""
        return float(np.abs(self.image.astype(int) - other.image).mean())

    def errors(self) -> tuple[float, float]:
        """In sigmas, on the trial's known cycles and on its masked ones. They mean something only with real weights."""
        painted = invert(fit_for_vae(self.image, BagelConfig()), 1, *trial.TRUTH.shape)
        known, masked = np.s_[..., : trial.CONTEXT_CYCLES], np.s_[..., trial.CONTEXT_CYCLES :]
        return sigmas_apart(trial.TRUTH[known], painted[known]), sigmas_apart(trial.TRUTH[masked], painted[masked])


def timings(weights: str | Path | None, device: str, small: bool, with_fp8: bool) -> Iterator[Timing]:
    """With no `weights`, they are random. The exact path comes first, and the baseline second."""
    torch.compiler.reset()
    place, config, default = torch.device(device), SMALL if small else BagelConfig(), Sampling()
    precision: Precision = "bf16" if place.type == "cuda" else "fp32"
    if weights:
        bagel = Bagel.load(weights, place, precision, image_side=config.image_side)
    else:
        bagel = random_bagel(config, place, precision)

    yield _measure(f"Exact, in {precision}", bagel, default)
    yield _measure("Baseline", Baseline(bagel.network, bagel.tokenizer), default)
    for steps in (default.steps // 2, default.steps // 4):
        yield _measure(f"{steps} steps", bagel, Sampling(steps=steps))
    if with_fp8:
        quantise_linears(bagel.transformer.experts[GENERATION])  # in place, since a GPU may not hold two networks
        yield _measure("FP8", bagel, default)


def _measure(path: str, bagel: Bagel, sampling: Sampling) -> Timing:
    trial.timed_painting(bagel, Sampling(steps=2))  # compiles, and plans the kernels
    if on_gpu := bagel.device.type == "cuda":
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats(bagel.device)
    seconds, image = trial.timed_painting(bagel, sampling)
    return Timing(path, seconds, torch.cuda.max_memory_reserved(bagel.device) if on_gpu else None, image)
