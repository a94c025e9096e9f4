"""Training the patch forecaster. It is made for a GPU with many CPU cores beside it, and runs slowly on a CPU alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor
from torch.utils.data import DataLoader

from timeomni.models.mini.flow import LocationScale
from timeomni.models.mini.patch_forecaster import PatchForecaster
from timeomni.models.mini.patches import STEPS, Past, Queries
from timeomni.training.descent import Descent, Schedule
from timeomni.training.loss import WORST_SURPRISE, spread_loss
from timeomni.training.series_pool import TIERS, Drawn, Pool, Shards
from timeomni.training.sources import Source

POOL = 250  # batches that the pool holds; it starts with a twenty-fifth of that
SAVE_EVERY, REPORT_EVERY = 2000, 100  # steps; a report waits for the GPU


@dataclass(frozen=True)
class PatchRecipe(Schedule):
    batch: int = 16  # in shards. One shard is drawn for each step, so this is also how often a series is used
    corpus: str = ""  # a digest of the real series


def train_patches(
    recipe: PatchRecipe,
    out: Path,
    network: PatchForecaster,
    source: Source,
    held_back: Source | None,
    device: str,
    workers: int,
) -> Iterator[tuple[int, dict[str, float]]]:
    descent = Descent(network, recipe, out)
    is_gpu = torch.device(device).type == "cuda"
    losses_of = torch.compile(_losses, dynamic=False) if is_gpu else _losses
    if is_gpu:
        for part in (network.encoder, *network.blocks, network.decoder):
            part.compile(dynamic=False)

    def losses(pools: list[Pool], seed: int) -> Tensor:
        generator, total = torch.Generator(device).manual_seed(seed), torch.zeros(2, device=device)
        for pool in pools:
            drawn, queries = pool.batch(recipe.batch, generator)
            with torch.autocast("cuda", torch.bfloat16, enabled=is_gpu):
                estimate, shown = network(drawn.values, drawn.periods, queries)
            total = total + pool.tier.weight * losses_of(estimate, shown.past, drawn, queries)
        return total

    size, lead = POOL * recipe.batch, POOL * recipe.batch // 25
    pools = [Pool(tier, size, device) for tier in TIERS]
    numbers = range(max(descent.done + lead - size, 0), recipe.steps + lead)
    for number, shard in zip(numbers, _loader(Shards(source, recipe.seed), numbers, workers, is_gpu), strict=True):
        for pool, drawn in zip(pools, shard, strict=True):
            pool.add(number, drawn)
        if number - lead < descent.done:
            continue
        quantile, error = losses(pools, recipe.seed << 32 | descent.done)
        quantile.backward()
        descent.step([network], largest_norm=1.0)
        if descent.done % REPORT_EVERY == 0 or descent.is_finished:
            yield descent.done, {"quantile": quantile.item(), "error": error.item()}
        if descent.done % SAVE_EVERY == 0 or descent.is_finished:
            descent.save()


def _loader(shards: Shards, numbers: range, workers: int, pin_memory: bool) -> DataLoader[list[Drawn]]:
    context = "fork" if workers else None  # a source is a closure, which does not pickle
    return DataLoader(
        shards,
        None,
        sampler=numbers,
        num_workers=workers,
        pin_memory=pin_memory,
        multiprocessing_context=context,
        prefetch_factor=8 if workers else None,
    )


def _losses(estimate: LocationScale, past: Past, drawn: Drawn, queries: Queries) -> Tensor:
    """The quantile loss that is trained on, and the mean log of each token's absolute error, which is not."""
    steps = queries.steps()
    truth = drawn.values.gather(1, steps.clamp(max=drawn.values.shape[1] - 1).flatten(1)).view_as(steps)
    is_known = ~truth.isnan() & (steps < drawn.values.shape[1])
    # Most horizons are short, so a patch's first steps count for more.
    weights = is_known * (steps - (queries.origin[..., None] + 1) * STEPS + 4.0) ** -0.5
    known_share = is_known.float().mean(-1)
    weights = weights / weights.sum(-1, keepdim=True).clamp(min=1e-6)
    misses, count, std = truth.nan_to_num() - estimate.location, past.count[..., 0], past.std[..., 0]

    pinball = (spread_loss(misses, estimate) * weights).sum(-1)
    spread = ((estimate.below + estimate.above).detach() * weights).sum(-1) / 2 + 0.01 * std
    error = ((misses.detach().abs() * weights).sum(-1) / std + 0.01).log()
    # A forecast from a series' first values is rarely asked for, and one from a constant teaches nothing.
    counted = (2 * count / drawn.lengths[:, None]).clamp(max=1) * (count >= 6) * (std > 0.01) * known_share.sqrt()
    relative = pinball / torch.maximum(spread, pinball.detach() / WORST_SURPRISE)
    return torch.stack([(relative * counted).sum(), (error * counted).sum()]) / counted.sum().clamp(min=1)
