"""The patch forecaster's estimates of a batch's forecasts."""

import numpy as np
import torch

from timeomni.arrays import Floats, Ints
from timeomni.models.mini.patch_forecaster import PatchForecaster, with_next_patches
from timeomni.models.mini.patches import STEPS, Queries

CONTEXT, REACH = 2560, 1024  # steps before and after the origin; training shows it no more


def patch_estimates(
    network: PatchForecaster, histories: list[Floats], periods: Ints, steps: int, device: str
) -> Floats:
    """(3, bands, steps): the location and the spreads of the steps after each history, which ends with a value."""
    length = -(-min(max(map(len, histories)), CONTEXT) // STEPS) * STEPS
    padded = np.full((len(histories), length), np.nan, np.float32)
    for row, history in zip(padded, histories, strict=True):
        row[-len(history) :] = history[-length:]
    values, last = torch.from_numpy(padded).to(device), length // STEPS - 1
    skipped = torch.arange(1, -(-steps // STEPS), device=device).expand(len(values), -1)
    queries = with_next_patches(values, Queries(torch.full_like(skipped, last), skipped))
    estimate, _ = network(values, torch.from_numpy(periods).to(device), queries, first=last)
    return torch.stack(estimate).flatten(2)[..., :steps].cpu().numpy()
