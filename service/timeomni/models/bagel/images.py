"""The sizes at which the VAE and the ViT see an image. Needs no torch."""

import numpy as np
from PIL import Image

from timeomni.arrays import Pixels
from timeomni.models.bagel.config import LATENT_STRIDE, BagelConfig


def fit_for_vae(image: Pixels, config: BagelConfig) -> Pixels:
    return _fit(image, config.image_side, LATENT_STRIDE)


def fit_for_vit(image: Pixels, config: BagelConfig) -> Pixels:
    """Resized from the VAE's copy, as in training. A square of the trained size passes through both unchanged."""
    return _fit(fit_for_vae(image, config), config.image_side, config.vit_patch)


def _fit(image: Pixels, long_side: int, stride: int) -> Pixels:
    scale = long_side / max(image.shape[:2])
    height, width = (max(1, round(side * scale / stride)) * stride for side in image.shape[:2])
    return np.array(Image.fromarray(image).resize((width, height), Image.Resampling.BICUBIC))
