"""The understanding expert's view of an image: SigLIP's encoder between a linear patch embedding and a connector."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers.models.siglip.configuration_siglip import SiglipVisionConfig
from transformers.models.siglip.modeling_siglip import SiglipEncoder

from timeomni.models.bagel.config import VIT_GRID, BagelConfig
from timeomni.models.bagel.patches import corner, patchify, to_signed
from timeomni.models.bagel.weights import Destinations, named_under


class VisionTower(nn.Module):
    def __init__(self, config: BagelConfig) -> None:
        super().__init__()
        siglip = SiglipVisionConfig.from_dict(
            {
                "hidden_size": config.vit_hidden,
                "intermediate_size": config.vit_mlp_hidden,
                "num_hidden_layers": config.vit_layers,
                "num_attention_heads": config.vit_heads,
                "attn_implementation": "sdpa",
            }
        )
        self.patch_side = config.vit_patch
        self.patch_embedding = nn.Linear(3 * config.vit_patch**2, config.vit_hidden)
        self.patch_positions = nn.Parameter(torch.empty(VIT_GRID**2, config.vit_hidden))
        self.encoder = SiglipEncoder(siglip)  # type: ignore[arg-type]  # annotated with the wrong config
        self.norm = nn.LayerNorm(config.vit_hidden, siglip.layer_norm_eps)
        self.fc1 = nn.Linear(config.vit_hidden, config.hidden)
        self.fc2 = nn.Linear(config.hidden, config.hidden)
        self.token_positions = nn.Parameter(torch.empty(VIT_GRID**2, config.hidden))

    def forward(self, pixels: Tensor) -> Tensor:
        """uint8 [height, width, 3] -> [patches, hidden]"""
        features = self.features(pixels)
        tokens: Tensor = self.fc2(F.gelu(self.fc1(features), approximate="tanh"))
        return (tokens + corner(self.token_positions, VIT_GRID, features)).flatten(0, 1)

    def features(self, pixels: Tensor) -> Tensor:
        """uint8 [height, width, 3] -> [rows, columns, vit_hidden]"""
        patches = patchify(to_signed(pixels).to(self.patch_positions), self.patch_side)
        grid = self.patch_embedding(patches) + corner(self.patch_positions, VIT_GRID, patches)
        encoded: Tensor = self.norm(self.encoder(grid.flatten(0, 1)[None]).last_hidden_state)
        return encoded.view_as(grid)

    def destinations(self) -> Destinations:
        vit = "vit_model.vision_model"
        return {
            **named_under(f"{vit}.embeddings.patch_embedding", self.patch_embedding),
            f"{vit}.embeddings.position_embedding.weight": self.patch_positions.data,
            **named_under(f"{vit}.encoder", self.encoder),
            **named_under(f"{vit}.post_layernorm", self.norm),
            **named_under("connector.fc1", self.fc1),
            **named_under("connector.fc2", self.fc2),
            "vit_pos_embed.pos_embed": self.token_positions.data,
        }
