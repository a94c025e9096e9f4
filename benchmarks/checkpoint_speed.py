"""Time one default image of the released checkpoint's architecture, with random weights.

    python -m benchmarks.checkpoint_speed                 # full size, on an NVIDIA GPU
    python -m benchmarks.checkpoint_speed --size small    # on a CPU

Needs only torch, diffusers, transformers and pillow, with `service` on PYTHONPATH. Deviations are in levels of 255
from the exact image. With random weights they show arithmetic, and say nothing about forecast accuracy.
"""

import argparse
import statistics
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers.models.qwen2.tokenization_qwen2 import Qwen2Tokenizer

from timeomni.arrays import Pixels
from timeomni.errors import BadModel
from timeomni.models.bagel.config import IMAGE_MARKERS, TEXT_MARKERS, BagelConfig, Precision, Sampling
from timeomni.models.bagel.context import Context
from timeomni.models.bagel.fp8 import quantise_linears
from timeomni.models.bagel.model import Bagel
from timeomni.models.bagel.network import Network
from timeomni.models.bagel.prompts import forecast_instruction
from timeomni.models.bagel.transformer import GENERATION, attend, rotation

INSTRUCTION = forecast_instruction(variables=2, period=288, context_cycles=4, horizon_cycles=2)
FEWER_STEPS = (24, 12)
SMALL = BagelConfig(
    vocab=512,
    hidden=256,
    mlp_hidden=1024,
    layers=4,
    heads=4,
    kv_heads=2,
    vit_hidden=64,
    vit_mlp_hidden=256,
    vit_layers=2,
    vit_heads=2,
    vae_width=32,
    image_side=112,
)


class Baseline(Bagel):
    """Denoises as the reference does: eagerly, with unfused projections and flash attention, one branch after another,
    with both experts' tokens in one sequence and the cache copied beside the new keys in every layer.

    The prefill and the VAE, 2% of the work, are the tuned path's, which favours the baseline.
    """

    def velocities(self, contexts: Sequence[Context], latent: Tensor, time: float) -> Tensor:
        with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
            return torch.stack([self._branch(context, latent, time) for context in contexts])

    def _branch(self, context: Context, latent: Tensor, time: float) -> Tensor:
        config, head = self.network.config, self.network.latent_head
        x = torch.cat([self.image_markers[:1], head.embed(latent, time), self.image_markers[1:]])
        everything = torch.arange(len(x), device=self.device)
        markers, latents = everything[:: len(x) - 1], everything[1:-1]
        cos, sin = rotation(torch.full_like(everything, context.position), config).repeat(1, 1, 1, 2).unbind()

        def routed(x: Tensor, name: str) -> Tensor:
            """Apply the checkpoint's layer `name`, in which {} stands for the expert's suffix."""
            for_markers = self._apply(x[markers], name.format(""))
            y = x.new_zeros(len(x), *for_markers.shape[1:])
            y[markers], y[latents] = for_markers, self._apply(x[latents], name.format("_moe_gen"))
            return y

        def rotated(heads: Tensor, norm: str) -> Tensor:
            normed = routed(heads.float(), norm)
            low, high = normed.chunk(2, dim=-1)
            return (normed * cos + torch.cat([-high, low], dim=-1) * sin).to(heads.dtype)

        for index, cache in enumerate(context.cache[:, context.scratch : context.scratch + context.length]):
            layer = f"layers.{index}"
            normed = routed(x, layer + ".input_layernorm{}")
            q, k, v = (
                routed(normed, f"{layer}.self_attn.{letter}_proj{{}}").unflatten(1, (-1, config.head_size))
                for letter in "qkv"
            )
            q, k = rotated(q, layer + ".self_attn.q_norm{}"), rotated(k, layer + ".self_attn.k_norm{}")
            attended = attend(q, torch.cat([cache, torch.cat([k, v], dim=1)]), causal=False)
            x = x + routed(attended, layer + ".self_attn.o_proj{}")
            x = x + routed(routed(x, layer + ".post_attention_layernorm{}"), layer + ".mlp{}")
        velocity: Tensor = head.to_velocity(routed(x, "norm{}"))[latents]
        return velocity.float().view_as(latent)

    def _apply(self, x: Tensor, name: str) -> Tensor:
        if ".mlp" in name and not name.endswith("_proj"):
            gated = F.silu(self._apply(x, f"{name}.gate_proj")) * self._apply(x, f"{name}.up_proj")
            return self._apply(gated, f"{name}.down_proj")
        weight = self._tensors[f"language_model.model.{name}.weight"]
        if weight.ndim == 2:
            return F.linear(x, weight, self._tensors.get(f"language_model.model.{name}.bias"))
        wide = x.float()
        return weight * (wide * (wide.square().mean(-1, keepdim=True) + self.network.config.norm_eps).rsqrt()).to(x)

    @cached_property
    def _tensors(self) -> dict[str, Tensor]:
        """Views of the fused weights under the checkpoint's names, so the baseline needs no second copy."""
        return self.transformer.destinations()


class Result(NamedTuple):
    name: str
    seconds: float
    peak_bytes: int
    image: Pixels


def random_network(config: BagelConfig, device: torch.device, precision: Precision) -> Network:
    network = Network(config, precision)
    network.require_fit(device)
    network.to_empty(device=device)
    torch.manual_seed(0)
    for name, parameter in network.named_parameters():
        if parameter.ndim > 1:
            parameter.normal_(std=parameter[0].numel() ** -0.5)
        else:
            parameter.fill_(0 if name.endswith("bias") else 1)
    network.tune(device)
    return network


def word_tokenizer() -> Qwen2Tokenizer:
    """Learnt from the instruction itself, which then has about as many tokens as under the real vocabulary."""
    markers = [*TEXT_MARKERS, *IMAGE_MARKERS]
    tokenizer: Qwen2Tokenizer = Qwen2Tokenizer().train_new_from_iterator(
        [INSTRUCTION], SMALL.vocab, new_special_tokens=markers, show_progress=False
    )
    return tokenizer


def measure(name: str, bagel: Bagel, sampling: Sampling, repeats: int) -> Result:
    side = bagel.network.config.image_side
    source = np.random.default_rng(0).integers(256, size=(side, side, 3), dtype=np.uint8)
    bagel.paint(source, INSTRUCTION, None, replace(sampling, steps=2))  # compiles, and plans the kernels
    reset_peak_memory(bagel.device)
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        image = bagel.paint(source, INSTRUCTION, None, sampling)  # returns on the host, so the GPU has finished
        seconds.append(time.perf_counter() - start)
    return Result(name, statistics.median(seconds), peak_memory(bagel.device), image)


def reset_peak_memory(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats(device)
    else:
        Path("/proc/self/clear_refs").write_text("5")


def peak_memory(device: torch.device) -> int:
    """Bytes reserved on a GPU, or resident on a CPU, the interpreter included."""
    if device.type == "cuda":
        return torch.cuda.max_memory_reserved(device)
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


def run(config: BagelConfig, device: torch.device, repeats: int) -> Iterator[Result]:
    """The exact path comes first, then the baseline, then the presets."""
    tokenizer, default = word_tokenizer(), Sampling()
    network = random_network(config, device, "bf16" if device.type == "cuda" else "fp32")
    yield measure(f"exact ({network.precision})", Bagel(network, tokenizer), default, repeats)
    yield measure("baseline", Baseline(network, tokenizer), default, repeats)
    for steps in FEWER_STEPS:
        yield measure(f"{steps} steps", Bagel(network, tokenizer), replace(default, steps=steps), repeats)
    # In place, since two full-size networks do not fit one GPU.
    quantise_linears(network.transformer.experts[GENERATION])
    yield measure("fp8", Bagel(network, tokenizer), default, repeats)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--size", choices=["full", "small"], default="full")
    parser.add_argument("--device", help="default: cuda at full size, else cpu")
    parser.add_argument("--repeats", type=int, default=1, help="images per row; the median time is shown")
    options = parser.parse_args()
    config, default_device = (BagelConfig(), "cuda") if options.size == "full" else (SMALL, "cpu")
    device = torch.device(options.device or default_device)

    try:
        results = list(run(config, device, options.repeats))
    except BadModel as error:
        parser.exit(1, f"{error}\n")
    exact, baseline = results[:2]
    hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else f"{torch.get_num_threads()} CPU threads"
    print(f"{options.size} size, {config.image_side} px, {hardware}, torch {torch.__version__}\n")
    print("| Path | Seconds | Speed-up | Peak GB | Mean deviation | Largest |\n|---|---|---|---|---|---|")
    for name, seconds, peak_bytes, image in results:
        deviation = np.abs(image.astype(int) - exact.image)
        print(
            f"| {name} | {seconds:.2f} | {baseline.seconds / seconds:.2f} | {peak_bytes / 1e9:.2f} "
            f"| {deviation.mean():.2f} | {deviation.max()} |"
        )


if __name__ == "__main__":
    main()
