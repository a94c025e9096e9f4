"""A checkpoint with the released files and tensor names, two layers and random weights."""

import json
import shutil
import zlib
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

GOLDEN = Path(__file__).parent / "golden"
GOLDEN_SIDE = 112  # pixels; the same weights also run at 896


def write_tiny_checkpoint(folder):
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("llm_config.json", "vit_config.json", "vocab.json", "merges.txt", "tokenizer_config.json"):
        shutil.copyfile(GOLDEN / name, folder / name)
    for file, tensors in json.loads((GOLDEN / "tensors.json").read_text()).items():
        save_file({name: _draw(name, **spec) for name, spec in tensors.items()}, folder / file)
    return folder


def picture(height, width):
    y, x = np.indices((height, width))
    return (np.stack([2 * x + y, x * y // 16 + 3 * y, 5 * (x ^ y)], axis=-1) % 256).astype(np.uint8)


def _draw(name, shape, mean, std):
    return (mean + std * np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape)).astype(np.float32)
