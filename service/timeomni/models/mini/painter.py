"""The generation branch: from the sketch and the CoT to what each masked pixel's flow is conditioned on."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from timeomni.models.mini.canvas import PATCH
from timeomni.models.mini.drafts import CUES, DRAFTS, NUDGES, SUMMARY, Sketch
from timeomni.models.mini.flow import CONDITION, Belief, Flow
from timeomni.models.mini.layers import HEAD, NORM_EPS, Block, mlp, rotary
from timeomni.models.mini.vocabulary import STEERED, TOKENS

WIDTH, LAYERS, PIXEL, HIDDEN = 128, 5, 24, 96
_INPUTS = DRAFTS + NUDGES + CUES + 1


class Thought(NamedTuple):
    """A CoT, as the painter takes it."""

    said: Tensor  # (bands, tokens of the vocabulary): 1 for each statement made
    steering: Tensor  # (bands, STEERED): the changes that the user stated, or 0


class Targets(NamedTuple):
    """The pixels to paint. Each field is (pixels,)."""

    band: Tensor
    step: Tensor
    progress: Tensor  # through the horizon, from 0 to 1


class Painter(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.band = mlp(SUMMARY + DRAFTS + len(TOKENS), WIDTH, WIDTH)
        self.pixel = nn.Linear(_INPUTS, PIXEL)
        self.patch = nn.Linear(PATCH * PIXEL, WIDTH)
        self.blocks = nn.ModuleList(Block(WIDTH) for _ in range(LAYERS))
        self.norm = nn.RMSNorm(WIDTH, NORM_EPS)
        self.unpatch = nn.Linear(WIDTH, PATCH * PIXEL)
        self.from_patch = nn.Linear(WIDTH, HIDDEN, bias=False)
        self.from_band = nn.Linear(WIDTH, HIDDEN, bias=False)
        self.from_pixel = nn.Linear(_INPUTS + PIXEL, HIDDEN)
        self.hidden = nn.Linear(HIDDEN, 2 * HIDDEN)
        self.outputs = (DRAFTS, NUDGES, len(STEERED), 3, CONDITION)
        self.head = nn.Linear(HIDDEN, sum(self.outputs))
        self.trust = nn.Parameter(torch.full((DRAFTS,), 2.0))  # how fast a draft's weight falls with its error
        self.flow = Flow()
        nn.init.zeros_(self.head.weight[:-CONDITION])
        nn.init.zeros_(self.head.bias)

    def forward(self, sketch: Sketch[Tensor], thought: Thought, targets: Targets) -> Belief:
        log_errors = sketch.summary[:, :DRAFTS]
        best = log_errors.amin(1, keepdim=True)
        band = self.band(torch.cat([sketch.summary / 2, torch.tanh(log_errors - best) * 2, thought.said], 1))

        # Differences are shown in units of the best draft's error, so smooth and noisy series look alike.
        anchor = sketch.anchor[..., None]
        differences = torch.cat([sketch.drafts - anchor, sketch.nudges], -1) / best.exp()[..., None]
        pixels = torch.cat([_compress(differences), _compress(anchor), sketch.cues], -1)
        inside = sketch.cues[..., :1]
        x = self.patch((F.silu(self.pixel(pixels)) * inside).unflatten(1, (-1, PATCH)).flatten(2)) + band[:, None]
        turns, bias = _positions(sketch.periods, inside[:, PATCH - 1 :: PATCH, 0] > 0, x.dtype)
        x = x.float()
        for block in self.blocks:
            x = block(x, turns, bias)
        x = self.norm(x)

        at, token = (targets.band, targets.step), (targets.band, targets.step // PATCH)
        own = torch.cat([pixels[at], self.unpatch(x).unflatten(2, (PATCH, PIXEL)).flatten(1, 2)[at]], -1)
        hidden = F.silu(self.from_pixel(own) + (self.from_patch(x) + self.from_band(band)[:, None])[token])
        gate, up = self.hidden(hidden).chunk(2, -1)
        with torch.autocast(x.device.type, enabled=False):
            outputs = self.head((hidden + F.silu(gate) * up).float())
        logits, gates, obedience, shape, condition = outputs.split(self.outputs, -1)

        log_errors, nudges = log_errors[targets.band], sketch.nudges[at]
        weights = (logits - self.trust * log_errors).softmax(-1)
        spreads = (shape[:, :2] + (weights * log_errors).sum(-1, keepdim=True) + 0.5).clamp(-7, 5).exp()
        # A season can dwarf the spread. Unbounded, the least noise in its gate would swamp a smooth series.
        limit = 4 * spreads.detach().mean(-1, keepdim=True)
        bounded = torch.cat([torch.tanh(nudges[:, :2] / limit) * limit, nudges[:, 2:]], -1)
        centre = (weights * sketch.drafts[at]).sum(-1) + (gates * bounded).sum(-1) / 2
        centre = centre + shape[:, 2] * spreads.detach().mean(-1) / 2
        stated = thought.steering[targets.band] * steering_shapes(targets.progress, nudges[:, 0])
        centre = centre + (2 * obedience.sigmoid() * stated).sum(-1)
        return Belief(centre, spreads[:, 0], spreads[:, 1], condition)


def steering_shapes(progress: Tensor, season: Tensor) -> Tensor:
    """What one unit of each steered quantity means for a pixel: (pixels, STEERED)."""
    return torch.stack([torch.ones_like(progress), progress, season], -1)


def _compress(x: Tensor) -> Tensor:
    """Linear near zero, then a square root, and never above 8. Much cheaper than asinh."""
    return x * (1 + x.abs() * (1 + x.abs() / 64)).rsqrt()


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
