"""Linear layers in 8-bit floats, with one scale per output channel and one per token."""

import torch
from torch import Tensor, nn

FP8 = torch.float8_e4m3fn
FP8_MAX = torch.finfo(FP8).max


class Fp8Linear(nn.Module):
    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        weight, scale = _quantise_rows(linear.weight.data)
        self.weight, self.scale = nn.Buffer(weight), nn.Buffer(scale)
        self.bias: Tensor | None = linear.bias

    def forward(self, x: Tensor) -> Tensor:
        rows, scale = _quantise_rows(x)
        y = torch._scaled_mm(rows, self.weight.t(), scale, self.scale.t(), out_dtype=x.dtype, use_fast_accum=True)
        return y if self.bias is None else y + self.bias


def quantise_linears(module: nn.Module) -> None:
    """In place and one layer at a time, so that memory only falls."""
    for name, child in module.named_children():
        if isinstance(child, nn.Linear):
            setattr(module, name, Fp8Linear(child))
        else:
            quantise_linears(child)


def _quantise_rows(matrix: Tensor) -> tuple[Tensor, Tensor]:
    scale = matrix.abs().amax(dim=1, keepdim=True).float().clamp(min=1e-12) / FP8_MAX
    return (matrix / scale).clamp(-FP8_MAX, FP8_MAX).to(FP8), scale
