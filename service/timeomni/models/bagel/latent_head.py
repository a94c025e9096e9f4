"""Between the VAE's latent patches and the generation expert's tokens."""

import torch
from torch import Tensor, nn

from timeomni.models.bagel.config import LATENT_FEATURES, LATENT_GRID
from timeomni.models.bagel.patches import corner
from timeomni.models.bagel.weights import Destinations, named_under

TIME_FREQUENCIES = 128


class LatentHead(nn.Module):
    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.to_token = nn.Linear(LATENT_FEATURES, hidden)
        self.time_mlp = nn.Sequential(nn.Linear(2 * TIME_FREQUENCIES, hidden), nn.SiLU(), nn.Linear(hidden, hidden))
        self.positions = nn.Parameter(torch.empty(LATENT_GRID**2, hidden))
        self.to_velocity = nn.Linear(hidden, LATENT_FEATURES)

    def embed(self, latent: Tensor, time: float) -> Tensor:
        """[rows, columns, 64] -> [rows * columns, hidden]. Time runs from 1 (noise) to 0 (a clean image)."""
        angles = time * 10000 ** -(torch.arange(TIME_FREQUENCIES, device=latent.device) / TIME_FREQUENCIES)
        clock = self.time_mlp(torch.cat([angles.cos(), angles.sin()]).to(self.positions))
        tokens: Tensor = self.to_token(latent.to(self.positions)) + clock + corner(self.positions, LATENT_GRID, latent)
        return tokens.flatten(0, 1)

    def destinations(self) -> Destinations:
        return {
            **named_under("vae2llm", self.to_token),
            **named_under("time_embedder.mlp", self.time_mlp),
            "latent_pos_embed.pos_embed": self.positions.data,
            **named_under("llm2vae", self.to_velocity),
        }
