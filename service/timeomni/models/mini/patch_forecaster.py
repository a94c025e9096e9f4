"""The decoder's second forecaster: a causal transformer that reads the band itself, in patches."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from timeomni.models.mini.flow import LocationScale
from timeomni.models.mini.layers import HEAD, NORM_EPS, Block, Linear, SwiGlu, rotary, rotary_rates
from timeomni.models.mini.patches import BASES, PIXEL_INPUTS, STEPS, TOKEN_INPUTS, Queries, Shown, pixels_of, show

WIDTH, LAYERS, PIXEL, HIDDEN = 192, 6, 24, 64


class PatchForecaster(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = _Encoder()
        self.blocks = nn.ModuleList(Block(WIDTH) for _ in range(LAYERS))
        self.decoder = _PixelDecoder()

    def forward(self, values: Tensor, periods: Tensor, queries: Queries, first: int = 0) -> tuple[LocationScale, Shown]:
        """Each field of the estimate is (bands, tokens from `first` on, STEPS).

        The first tokens must be those of `next_patches`, since the others attend to them.
        """
        x, shown, turns, bias = self.encoder(values, periods, queries)
        *earlier, last = self.blocks
        for block in earlier:
            x = block(x, turns, bias)
        shown = shown.from_token(first)
        return self.decoder(last(x, turns, bias, first), shown), shown


def with_next_patches(values: Tensor, further: Queries) -> Queries:
    """A token for each patch of the values, which forecasts the next one, and then the `further` ones."""
    origin = torch.arange(values.shape[1] // STEPS, device=values.device).expand(len(values), -1)
    return Queries(torch.cat([origin, further.origin], 1), F.pad(further.skipped, (origin.shape[1], 0)))


class _Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(Linear(TOKEN_INPUTS, 256), nn.SiLU(), Linear(256, WIDTH))

    def forward(
        self, values: Tensor, periods: Tensor, queries: Queries
    ) -> tuple[Tensor, Shown, tuple[Tensor, Tensor], Tensor]:
        """The tokens, what they were made of, and the rotary turns and the bias of their attention."""
        shown = show(values, periods, queries)
        x = self.layers(shown.tokens)

        # A query turns by the patch that it forecasts and a key by the one that it holds, so like phases meet.
        places = torch.stack([queries.origin + queries.skipped + 1, queries.origin]) - values.shape[1] // STEPS
        turns = rotary(places[:, :, None, :, None] * rotary_rates(periods / STEPS)[:, None, None])
        tokens = torch.arange(x.shape[1], device=x.device)
        has_values = F.pad(
            (~values.isnan()).unflatten(1, (-1, STEPS)).any(2), (0, len(tokens) - values.shape[1] // STEPS)
        )
        back = queries.origin[..., None] - queries.origin[:, None]
        is_visible = (has_values[:, None] & (back >= 0)) | (tokens[:, None] == tokens)
        fading = torch.linspace(0, -1.5, WIDTH // HEAD, device=x.device)[:, None, None] * back.abs().log1p()[:, None]
        return x.float(), shown, turns, fading.where(is_visible[:, None], -torch.inf).to(x.dtype)


class _PixelDecoder(nn.Module):
    """It mixes each step's base forecasts, and shifts the mix by a number of spreads."""

    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.RMSNorm(WIDTH, NORM_EPS)
        self.unpatch = Linear(WIDTH, STEPS * PIXEL)
        self.from_token = Linear(WIDTH, HIDDEN, bias=False)
        self.from_pixel = Linear(PIXEL + PIXEL_INPUTS, HIDDEN)
        self.hidden = SwiGlu(HIDDEN, HIDDEN)
        self.head = nn.Linear(HIDDEN, BASES + 3)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def forward(self, x: Tensor, shown: Shown) -> LocationScale:
        x = self.norm(x)
        bases, inputs = pixels_of(shown)
        own = self.unpatch(x).unflatten(-1, (STEPS, PIXEL))
        hidden = F.silu(self.from_pixel(torch.cat([own, inputs.to(own.dtype)], -1)) + self.from_token(x)[:, :, None])
        hidden = hidden + self.hidden(hidden.float())
        logits, log_spreads, shift = self.head(hidden).float().split([BASES, 2, 1], -1)

        unit = (shown.past.error * shown.past.std).sqrt()[..., None]
        spreads = log_spreads.clamp(-5, 4).exp() * unit
        location = (logits.softmax(-1) * bases).sum(-1) + shift[..., 0] * spreads.detach().mean(-1)
        return LocationScale(location, *spreads.unbind(-1))
