"""Training the reasoner and the mixer. Each step is seeded by its number, so a resumed run equals an unbroken one."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from timeomni.models.mini.folder import BUILT_IN
from timeomni.models.mini.network import Network
from timeomni.training.batches import Batch, Shape, draw_batch
from timeomni.training.descent import Descent, Schedule
from timeomni.training.loss import WEIGHTS, mixer_losses, reasoner_losses
from timeomni.training.sources import Source, synthetic_source

SAVE_EVERY = 200  # steps
RETAINED = (0.0, 0.25, 0.5, 0.75)  # the starting weights' shares in the result, among which held-back series choose
JUDGING_STEPS = 150  # whose batches are drawn from those series
_TRAINED_LATER = ("reasoner.ahead.", "blender.", "flow.")  # by `blend_trainer`, on what this one leaves

# A step takes one batch from each tier: short, medium and long series.
TIERS = (
    (Shape(20, 48, 12, 4), Shape(24, 96, 16, 40), Shape(24, 160, 16, 90), Shape(20, 256, 32, 150)),
    (Shape(14, 384, 48, 250), Shape(14, 544, 64, 380), Shape(10, 800, 64, 540), Shape(8, 1280, 96, 900)),
    (Shape(8, 1728, 128, 1400), *[Shape(8, 2112, 128, 2048)] * 2, *[Shape(7, 2784, 160, 2400)] * 2),
)
BEYOND_ONE_TILE = Shape(4, 7168, 160, 3500)


@dataclass(frozen=True)
class Recipe(Schedule):
    bfloat16: bool = False
    keep_reasoner: bool = False
    corpus: str = ""  # a digest of the real series


@dataclass(frozen=True)
class _Steps(Dataset[tuple[list[Batch], int]]):
    source: Source
    seed: int

    def __getitem__(self, step: int) -> tuple[list[Batch], int]:
        """The step's batches, and a seed for the noise in its loss."""
        rng, batches = np.random.default_rng([self.seed, step]), []
        for tier in TIERS:
            shape = BEYOND_ONE_TILE if tier is TIERS[-1] and rng.random() < 0.15 else tier[rng.integers(len(tier))]
            batches.append(draw_batch(rng, self.source, shape, most_bands=7 if rng.random() < 0.2 else 1))
        return batches, int(rng.integers(1 << 62))


def train(
    recipe: Recipe,
    out: Path,
    start: Path | None = None,
    source: Source = synthetic_source,
    device: str = "cpu",
    workers: int = 0,
    held_back: Source | None = None,
) -> Iterator[tuple[int, dict[str, float]]]:
    """Yield each finished step's number and losses. `out` gets the weights, and a checkpoint to resume from."""
    torch.manual_seed(recipe.seed)
    network = (Network.load(start) if start else _untrained()).to(device)
    at_start = {name: weights.clone() for name, weights in network.state_dict().items()}
    kept = (*_TRAINED_LATER, "reasoner.") if recipe.keep_reasoner else _TRAINED_LATER
    for name, parameter in network.named_parameters():
        parameter.requires_grad_(not name.startswith(kept))
    descent = Descent(network, recipe, out)

    drawn = DataLoader(
        _Steps(source, recipe.seed),
        batch_size=None,
        sampler=range(descent.done, recipe.steps),
        num_workers=workers,
        multiprocessing_context="fork" if workers else None,  # a source is a closure, which does not pickle
    )
    for batches, seed in drawn:
        generator = torch.Generator().manual_seed(seed)
        report: dict[str, float] = {}
        for batch in (_on(device, own) for own in batches):
            losses = mixer_losses(network, batch, generator, recipe.bfloat16)
            if not recipe.keep_reasoner:
                losses |= reasoner_losses(network, batch)
            torch.stack([WEIGHTS[name] * losses[name] for name in WEIGHTS if name in losses]).sum().backward()
            for name, loss in losses.items():
                report[name] = report.get(name, 0.0) + loss.item() / len(TIERS)

        descent.step([network.reasoner, network.mixer], largest_norm=3.0)
        if descent.is_finished:
            trained, share = descent.average.module.state_dict(), 0.0
            if start and held_back:
                errors = _held_back_errors(network, trained, at_start, held_back, recipe, device)
                share = min(errors, key=errors.__getitem__)
                report |= {f"held back, retaining {own:.0%}:": error for own, error in errors.items()}
            network.load_state_dict(_drawn_back(trained, at_start, share))

        if descent.done % SAVE_EVERY == 0 or descent.is_finished:
            network.save(out)
            descent.save()
        yield descent.done, report


def _untrained() -> Network:
    """The parts that this trainer leaves alone are the shipped ones, so that the result can be served."""
    network, shipped = Network(), Network.load(BUILT_IN).state_dict()
    network.load_state_dict({name: shipped[name] for name in shipped if name.startswith(_TRAINED_LATER)}, strict=False)
    return network


@torch.no_grad()
def _held_back_errors(
    network: Network,
    trained: dict[str, Tensor],
    at_start: dict[str, Tensor],
    source: Source,
    recipe: Recipe,
    device: str,
) -> dict[float, float]:
    """The mean log error for each of `RETAINED`. Mixing the starting weights back in keeps more of what they knew."""
    candidates = {share: deepcopy(network) for share in RETAINED}
    for share, candidate in candidates.items():
        candidate.load_state_dict(_drawn_back(trained, at_start, share))
    errors: dict[float, list[float]] = {share: [] for share in RETAINED}
    for step in range(min(JUDGING_STEPS, recipe.steps)):
        batches, seed = _Steps(source, recipe.seed)[step]
        for batch, (share, candidate) in product([_on(device, own) for own in batches], candidates.items()):
            losses = mixer_losses(candidate, batch, torch.Generator().manual_seed(seed), bfloat16=False)
            errors[share].append(losses["error"].item())
    return {share: float(np.mean(own)) for share, own in errors.items()}


def _drawn_back(trained: dict[str, Tensor], at_start: dict[str, Tensor], share: float) -> dict[str, Tensor]:
    """The refiner may have started from noise under a head of zeros, so its head alone is drawn back."""
    is_kept = {name: ".refiner." in name and ".head." not in name for name in trained}
    return {name: own if is_kept[name] else own.lerp(at_start[name], share) for name, own in trained.items()}


def _on(device: str, batch: Batch) -> Batch:
    moved: Batch = torch.utils._pytree.tree_map(lambda tensor: tensor.to(device), batch)
    return moved
