"""Whole series to train the patch forecaster on. Drawing one is far slower than a GPU's step, so each is used often."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.utils.data import Dataset

from timeomni.arrays import Floats
from timeomni.bitsi.scale import Scale
from timeomni.models.mini.layout import fold_periods
from timeomni.models.mini.patch_forecaster import with_next_patches
from timeomni.models.mini.patches import STEPS, Queries
from timeomni.series.cycles import detect
from timeomni.training.panel import Panel
from timeomni.training.parts import chance, log_uniform
from timeomni.training.processes import process_source
from timeomni.training.samples import draw_gaps
from timeomni.training.sources import Source, corpus_source, synthetic_source

REAL, PROCESSES = 0.42, 0.13  # shares of the series; the rest are synthetic likenesses of real ones
MIXUP = 0.6  # of the real ones, since each of those is seen hundreds of times


class Tier(NamedTuple):
    series: int  # in a shard
    shortest: int
    steps: int
    queries: int  # that skip patches, for each series
    most_skipped: int
    weight: float  # in the loss


TIERS = (Tier(84, 40, 192, 2, 1, 0.24), Tier(42, 192, 768, 8, 8, 0.28), Tier(36, 1000, 3072, 40, 31, 0.48))


class Drawn(NamedTuple):
    values: Tensor  # (series, steps) in sigmas, with NaN where missing and after each one's end
    periods: Tensor  # (series, 2)
    lengths: Tensor


def pool_source(panels: Sequence[Panel], real_share: float = REAL) -> Source:
    # A small panel would be learned by heart, so size counts for more than it does for the mixer.
    weighted = [replace(panel, weight=panel.weight * min(panel.values.size, 2e6) ** 0.3) for panel in panels]
    real = corpus_source(weighted, 0, MIXUP) if panels else synthetic_source

    def draw(rng: Generator, steps: int, bands: int) -> tuple[Floats, tuple[int, ...]]:
        kind = rng.random()
        source = real if kind < real_share else process_source if kind < real_share + PROCESSES else synthetic_source
        return source(rng, steps, bands)

    return draw


@dataclass(frozen=True)
class Shards(Dataset[list[Drawn]]):
    """Each is seeded by its number, and holds some series of every tier."""

    source: Source
    seed: int

    def __getitem__(self, number: int) -> list[Drawn]:
        rng = np.random.default_rng([self.seed, number])
        return [self._draw(rng, tier) for tier in TIERS]

    def _draw(self, rng: Generator, tier: Tier) -> Drawn:
        table, periods, lengths = np.full((tier.series, tier.steps), np.nan, np.float32), [], list[int]()
        while len(lengths) < tier.series:
            steps = tier.steps if chance(rng, 0.45) else int(log_uniform(rng, tier.shortest, tier.steps))
            (values,), candidate_periods = self.source(rng, steps, 1)
            if chance(rng, 0.06):
                gaps = draw_gaps(rng, len(values), (*candidate_periods, 24)[0], rng.random())
                values = np.where(gaps & (rng.random(len(values)) < rng.choice([0.2, 1])), np.nan, values)
            head = values[: len(values) * 3 // 4]  # cycles found in all of it would tell of its future
            if np.count_nonzero(~np.isnan(head)) < 8 or (scale := Scale.of(values)).sigma < 1e-6:
                continue
            table[len(lengths), : len(values)] = scale.normalise(values).clip(-100, 100)
            periods.append(fold_periods(detect(head, candidate_periods)))
            lengths.append(len(values))
        return Drawn(torch.from_numpy(table), torch.tensor(periods), torch.tensor(lengths))


class Pool:
    """One tier's series from the latest shards, on the device."""

    def __init__(self, tier: Tier, shards: int, device: str) -> None:
        self.tier, self._size, self._filled = tier, shards * tier.series, 0
        self._drawn = Drawn(
            torch.empty(self._size, tier.steps, device=device),
            torch.empty(self._size, 2, dtype=torch.long, device=device),
            torch.empty(self._size, dtype=torch.long, device=device),
        )

    def add(self, number: int, drawn: Drawn) -> None:
        start = number * self.tier.series % self._size
        for stored, new in zip(self._drawn, drawn, strict=True):
            stored[start : start + len(new)].copy_(new, non_blocking=True)
        self._filled = min((number + 1) * self.tier.series, self._size)

    def batch(self, shards: int, generator: torch.Generator) -> tuple[Drawn, Queries]:
        """As many series as that many shards hold. Each is cut into patches at a new place."""
        tier, device = self.tier, generator.device
        rows = torch.randint(self._filled, (shards * tier.series,), generator=generator, device=device)
        values, periods, lengths = (part[rows] for part in self._drawn)
        shifts = torch.randint(STEPS, (len(rows),), generator=generator, device=device)
        steps = torch.arange(tier.steps, device=device) - shifts[:, None]
        values = values.gather(1, steps.clamp(min=0)).where(steps >= 0, torch.nan)

        patches = ((lengths + shifts).clamp(max=tier.steps)[:, None] + STEPS - 1) // STEPS
        far, late = torch.rand(2, len(rows), tier.queries, generator=generator, device=device)
        skipped = (((patches // 3).clamp(1, tier.most_skipped) + 1) ** far).long()
        origin = ((patches - skipped - 1).clamp(min=0) * late**0.4).long()
        return Drawn(values, periods, lengths), with_next_patches(values, Queries(origin, skipped))
