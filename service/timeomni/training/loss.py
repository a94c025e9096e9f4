"""The joint loss: cross-entropy of the CoT, plus the errors of the painting that is conditioned on it."""

import torch
import torch.nn.functional as F
from torch import Tensor

from timeomni.models.mini.flow import LocationScale
from timeomni.models.mini.network import Network
from timeomni.models.mini.vocabulary import IDS, IMAGE_TOKENS, THINK, TOKENS
from timeomni.training.batches import Batch

COT_DROPOUT = 0.15
WORST_SURPRISE = 4.0  # spreads; a band that misses by more counts no more
WEIGHTS = {"cot": 0.5, "answers": 0.1, "quantile": 1.0}


def reasoner_losses(network: Network, batch: Batch) -> dict[str, Tensor]:
    ids = F.pad(batch.statements[:, :-1], (1, 0), value=IDS[THINK])
    ids = torch.cat([ids, batch.questions[:, :1].expand(-1, ids.shape[1])])
    images = network.reasoner.see(torch.cat([batch.thumbnails, batch.crops]))
    logits, answers = network.reasoner(images, ids)[..., : len(IMAGE_TOKENS)].tensor_split([len(batch.truth)])
    return {
        "cot": F.cross_entropy(logits.flatten(0, 1), batch.statements.flatten()),
        "answers": F.cross_entropy(answers[:, 0], batch.questions[:, 1], reduction="sum") / max(len(answers), 1),
    }


def mixer_losses(network: Network, batch: Batch, generator: torch.Generator, bfloat16: bool) -> dict[str, Tensor]:
    """`error` is the mean log of each band's absolute error. It is not trained on, and compares two networks."""
    bands, device = len(batch.truth), batch.truth.device
    is_told = torch.rand(bands, 1, generator=generator).to(device) >= COT_DROPOUT
    said = F.one_hot(batch.statements, len(TOKENS)).amax(1) * is_told
    with torch.autocast(device.type, torch.bfloat16, enabled=bfloat16):
        estimate: LocationScale = network.mixer(batch.features, said.float(), batch.targets)

    truth = batch.truth.flatten()
    misses = truth - estimate.location
    pinball = (
        pinball_loss(misses + estimate.below, 0.1)
        + 2 * pinball_loss(misses, 0.5)
        + pinball_loss(misses - estimate.above, 0.9)
    )
    # Each band counts in units of its own expected spread, so that noisy series do not drown the rest.
    spread = (estimate.below + estimate.above).detach().view(bands, -1).mean(1) / 2 + 0.01
    pinball = pinball.view(bands, -1).mean(1)
    unit = torch.maximum(spread, pinball.detach() / WORST_SURPRISE)
    return {
        "quantile": (pinball / unit).mean(),
        "error": (misses.detach().abs().view(bands, -1).mean(1) + 0.01).log().mean(),
    }


def pinball_loss(misses: Tensor, level: float | Tensor) -> Tensor:
    return torch.maximum(level * misses, (level - 1) * misses)
