"""Pixels to latent patches and back, by FLUX.1's autoencoder."""

import re

import torch
from diffusers.models.autoencoders.autoencoder_kl import AutoencoderKL
from diffusers.models.autoencoders.vae import DiagonalGaussianDistribution
from torch import Tensor, nn

from timeomni.models.bagel.config import LATENT_CHANNELS, LATENT_PATCH
from timeomni.models.bagel.patches import patchify, to_signed, unpatchify
from timeomni.models.bagel.weights import Destinations

SCALE, SHIFT = 0.3611, 0.1159
WIDTH_MULTIPLIERS = (1, 2, 4, 4)
# From diffusers' names to the file's. This direction lets an error name the tensor as the file would.
RENAMES = {
    r"down_blocks\.": "down.",
    **{rf"up_blocks\.{level}": f"up.{3 - level}" for level in range(4)},
    r"mid_block\.resnets\.0": "mid.block_1",
    r"mid_block\.resnets\.1": "mid.block_2",
    r"mid_block\.attentions\.0": "mid.attn_1",
    r"resnets": "block",
    r"samplers\.0": "sample",
    r"conv_shortcut": "nin_shortcut",
    r"(?:conv|group)_norm": "norm",
    r"to_out\.0": "proj_out",
    r"to_([qkv])": r"\1",
}


class Vae(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.autoencoder = AutoencoderKL(
            down_block_types=("DownEncoderBlock2D",) * len(WIDTH_MULTIPLIERS),
            up_block_types=("UpDecoderBlock2D",) * len(WIDTH_MULTIPLIERS),
            block_out_channels=tuple(width * multiplier for multiplier in WIDTH_MULTIPLIERS),
            layers_per_block=2,
            latent_channels=LATENT_CHANNELS,
            use_quant_conv=False,
            use_post_quant_conv=False,
        )

    def encode(self, pixels: Tensor) -> Tensor:
        """uint8 [height, width, 3] -> [rows, columns, 64]. The posterior's mean, where the authors draw from it."""
        return to_latent(self.posterior(pixels).mean)

    def posterior(self, pixels: Tensor) -> DiagonalGaussianDistribution:
        image = to_signed(pixels).to(next(self.parameters())).permute(2, 0, 1)[None]
        return DiagonalGaussianDistribution(self.autoencoder.encoder(image))

    def decode(self, latent: Tensor) -> Tensor:
        """[rows, columns, 64] -> float32 [height, width, 3], nominally in [-1, 1]."""
        code = unpatchify(latent / SCALE + SHIFT, LATENT_PATCH).permute(2, 0, 1)[None]
        image: Tensor = self.autoencoder.decoder(code.to(next(self.parameters())))
        return image[0].permute(1, 2, 0).float()

    def destinations(self) -> Destinations:
        destinations = {}
        for name, parameter in self.autoencoder.named_parameters():
            for pattern, replacement in RENAMES.items():
                name = re.sub(pattern, replacement, name)
            # The file stores the attention's linear layers as 1 x 1 convolutions.
            destinations[name] = parameter.data[..., None, None] if parameter.ndim == 2 else parameter.data
        return destinations


def to_latent(code: Tensor) -> Tensor:
    """The autoencoder's [1, 16, height / 8, width / 8] -> float32 [rows, columns, 64] of about unit variance."""
    return patchify(SCALE * (code[0].float() - SHIFT).permute(1, 2, 0), LATENT_PATCH)


def to_pixels(image: Tensor) -> Tensor:
    """Truncates, as the renderer of the training images does."""
    return ((image / 2 + 0.5).clamp(0, 1) * 255).to(torch.uint8)
