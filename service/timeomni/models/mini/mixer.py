"""The decoder's transformer. It weighs the base forecasts into a location and a scale for each masked pixel."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from timeomni.models.mini.band_batch import PATCH
from timeomni.models.mini.base_forecasts import BASE_FORECASTS, CORRECTIONS
from timeomni.models.mini.features import BASES, CUES, SMALLEST_ERROR, SUMMARY, Features
from timeomni.models.mini.flow import LocationScale
from timeomni.models.mini.layers import HEAD, NORM_EPS, Block, Linear, SwiGlu, compress, mlp, rotary
from timeomni.models.mini.refiner import Refiner
from timeomni.models.mini.vocabulary import IDS

WIDTH, LAYERS, PIXEL, HIDDEN = 128, 4, 24, 128
_FADING = (1.0, 2.5)  # powers of the distance by which the errors of other patches count for less
_SETTLED = BASE_FORECASTS.index("season+level:long")
_LOG_SPREADS = (-7, 5)  # from a thousandth of a sigma to 150 sigmas
_LOG_SPREAD_PER_ERROR = 0.5  # of a normal distribution, the 90% quantile lies 1.6 mean absolute errors out
_INPUTS = BASES + len(CORRECTIONS) + CUES + 1
_OUTLOOK = IDS["Outlook steady."]  # the mixer reads the topics before it. This one is a guess from what it sees itself


class Targets(NamedTuple):
    """The pixels to paint. Each field is (pixels,)."""

    band: Tensor
    step: Tensor


class Mixer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.band = mlp(SUMMARY + BASES + _OUTLOOK, WIDTH, WIDTH)
        self.pixel = nn.Linear(_INPUTS, PIXEL)
        self.patch = Linear(PATCH * PIXEL, WIDTH)
        self.patch_errors = nn.Linear(BASES + 1, WIDTH, bias=False)
        self.blocks = nn.ModuleList(Block(WIDTH) for _ in range(LAYERS))
        self.norm = nn.RMSNorm(WIDTH, NORM_EPS)
        self.unpatch = Linear(WIDTH, PATCH * PIXEL)
        self.from_patch = Linear(WIDTH + len(_FADING) * BASES, HIDDEN, bias=False)
        self.from_band = nn.Linear(WIDTH, HIDDEN, bias=False)
        self.from_pixel = Linear(_INPUTS + BASES + len(CORRECTIONS) + PIXEL, HIDDEN)
        self.hidden = nn.ModuleList(SwiGlu(HIDDEN, HIDDEN) for _ in range(2))
        self.outputs = (BASES, len(CORRECTIONS), 3)
        self.head = nn.Linear(HIDDEN, sum(self.outputs))
        self.trust = nn.Parameter(torch.full((BASES,), 2.0))  # how fast a weight falls with its error
        self.local_trust = nn.Parameter(torch.ones(len(_FADING), BASES))
        self.refiner = Refiner(HIDDEN)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def forward(self, features: Features[Tensor], said: Tensor, targets: Targets) -> LocationScale:
        """`said` is the CoT: (bands, tokens of the vocabulary), with 1 for each statement made."""
        log_errors = features.summary[:, :BASES]
        best = log_errors.amin(1, keepdim=True)
        band = self.band(torch.cat([features.summary / 2, torch.tanh(log_errors - best) * 2, said[:, :_OUTLOOK]], 1))
        with torch.autocast(band.device.type, enabled=False):
            own_errors, near_errors = _local_errors(features)

        # Differences are shown in units of the best base forecast's error, so smooth and noisy series look alike.
        anchor = features.anchor[..., None]
        differences = _joined(features.base_forecasts - anchor, features.corrections)
        pixels = _joined(compress(differences / best.exp()[..., None]), compress(anchor), features.cues)
        inside = features.cues[..., :1]
        x = self.patch((F.silu(self.pixel(pixels)) * inside).unflatten(1, (-1, PATCH)).flatten(2))
        x = x + self.patch_errors(own_errors) + band[:, None]
        turns, bias = _positions(features.periods, inside[:, PATCH - 1 :: PATCH, 0] > 0, x.dtype)
        x = x.float()
        *earlier, last = self.blocks
        for block in earlier:
            x = block(x, turns, bias)
        first = int(targets.step.min()) // PATCH  # nothing reads the patches before it again
        x, near_errors = self.norm(last(x, turns, bias, first)), near_errors[:, first:]

        at, token = (targets.band, targets.step), (targets.band, targets.step // PATCH - first)
        log_errors = log_errors[targets.band]
        # Far into a gap, the base forecasts differ on a larger scale.
        coarse = compress(differences[at] / log_errors[:, _SETTLED, None].exp())
        own = torch.cat(
            [pixels[at], coarse, self.unpatch(x).unflatten(2, (PATCH, PIXEL))[*token, targets.step % PATCH]], -1
        )
        shared = self.from_patch(torch.cat([x, 2 * near_errors.flatten(2)], -1)) + self.from_band(band)[:, None]
        hidden = F.silu(self.from_pixel(own) + shared[token]).float()
        for layer in self.hidden:
            hidden = hidden + layer(hidden)
        with torch.autocast(x.device.type, enabled=False):
            logits, gates, shape = self.head(hidden).split(self.outputs, -1)

        weights = (logits - self.trust * log_errors - (self.local_trust * near_errors).sum(2)[token]).softmax(-1)
        log_spreads, shift = shape[:, :2], shape[:, 2] / 2
        mixed_log_error = (weights * log_errors).sum(-1, keepdim=True)
        spreads = (log_spreads + mixed_log_error + _LOG_SPREAD_PER_ERROR).clamp(*_LOG_SPREADS).exp()

        # All that is added to the mix is counted in spreads, and each correction is held to two of them.
        # Unbounded, one would swamp a smooth series, and its gate would swamp all other gradients.
        spread, corrections = spreads.detach().mean(-1, keepdim=True), features.corrections[at]
        corrected = (gates * torch.tanh(corrections / (2 * spread))).sum(-1)
        location = (weights * features.base_forecasts[at]).sum(-1) + (corrected + shift) * spread[:, 0]
        mix = LocationScale(location, spreads[:, 0], spreads[:, 1])
        waves = features.waves[targets.band]
        refined: LocationScale = self.refiner(mix, hidden, features.fits[at], features.fit_errors[at], waves)
        return refined


def _local_errors(features: Features[Tensor]) -> tuple[Tensor, Tensor]:
    """How each base forecast does in each patch, and around it, as the log of the ratio to its error on the whole band.

    The first is (bands, patches, BASES + 1) and ends with the share observed; the second (bands, patches, 2, BASES).
    """
    counts = features.cues[..., 1].unflatten(1, (-1, PATCH)).sum(-1, keepdim=True)
    ratios = (features.misses + SMALLEST_ERROR * counts) / features.summary[:, None, :BASES].exp()
    places = torch.arange(counts.shape[1], device=counts.device)
    distances = (places - places[:, None]).abs() + 1.0
    kernels = torch.stack([distances**-power for power in _FADING], 1).flatten(0, 1)
    around = (kernels @ ratios + 1e-9) / (kernels @ counts + 1e-9)
    own = torch.cat([((ratios + 1) / (counts + 1)).log(), counts / PATCH], -1)
    return own, (around + 0.02).log().unflatten(1, (-1, len(_FADING)))


def _joined(*features: Tensor) -> Tensor:
    """Along the last axis. Each feature's pixels lie together in memory, and turning them round is slow."""
    return torch.cat([feature.movedim(-1, 0) for feature in features]).movedim(0, -1)


def _positions(periods: Tensor, inside: Tensor, dtype: torch.dtype) -> tuple[tuple[Tensor, Tensor], Tensor]:
    """Rotary turns that include the band's own cycles, and an attention bias that fades with distance."""
    device, (bands, tokens) = periods.device, inside.shape
    back = torch.arange(tokens - 1, -1, -1, device=device)  # counted from the end, which padding does not move
    cyclic = 2 * math.pi * PATCH / torch.cat([periods, periods / 2], 1)
    steady = F.pad(0.45 ** torch.arange(8, device=device), (0, HEAD // 2 - 12))
    rates = torch.cat([cyclic, steady.expand(bands, -1)], 1)
    fading = torch.linspace(0, -1.5, WIDTH // HEAD, device=device)[:, None, None] * (back - back[:, None]).abs().log1p()
    bias = torch.where(inside[:, None, None], fading, -torch.inf)
    return rotary(back[:, None] * rates[:, None, None]), bias.to(dtype)
