"""The pre-norm transformer block that both branches stack. Its arithmetic is that of a stock Llama layer."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

HEAD = 32  # the smallest head size that vLLM serves
NORM_EPS = 1e-6
_HAS_ONEDNN = torch.backends.mkldnn.is_available()
_ROWS = 64  # oneDNN takes a millisecond to build each new shape's kernel, so it gets multiples of this


class Linear(nn.Linear):
    """For inference on a CPU it calls oneDNN. torch's default, MKL, runs at half that speed on AMD's processors."""

    def forward(self, x: Tensor) -> Tensor:
        rows = x.numel() // x.shape[-1]
        if rows < 1.5 * _ROWS or not (_HAS_ONEDNN and x.is_cpu and torch.is_inference_mode_enabled()):
            return F.linear(x, self.weight, self.bias)
        padded = F.pad(x.flatten(0, -2), (0, 0, 0, -rows % _ROWS))
        product: Tensor = torch.ops.mkldnn._linear_pointwise(padded, self.weight, self.bias, "none", [], "")
        return product[:rows].unflatten(0, x.shape[:-1])


class SwiGlu(nn.Module):
    """A pre-norm gated MLP, which starts as no change."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.norm = nn.RMSNorm(width, NORM_EPS)
        self.gate_up = Linear(width, 2 * hidden, bias=False)
        self.down = Linear(hidden, width, bias=False)
        nn.init.zeros_(self.down.weight)

    def forward(self, x: Tensor) -> Tensor:
        gate, up = self.gate_up(self.norm(x)).chunk(2, -1)
        change: Tensor = self.down(F.silu(gate) * up)
        return change


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.attention_norm = nn.RMSNorm(width, NORM_EPS)
        self.qkv = Linear(width, 3 * width, bias=False)
        self.out = Linear(width, width, bias=False)
        self.mlp = SwiGlu(width, 2 * width)
        nn.init.zeros_(self.out.weight)

    def forward(self, x: Tensor, turns: tuple[Tensor, Tensor], bias: Tensor, first: int = 0) -> Tensor:
        """`x` is (batch, tokens, width), and `bias` is added to the scores. Returns the tokens from `first` on."""
        qkv = self.qkv(self.attention_norm(x)).unflatten(-1, (3, -1, HEAD)).permute(2, 0, 3, 1, 4)
        cos, sin = turns
        qk = qkv[:2]
        query, key = (qk * cos + qk.roll(HEAD // 2, -1) * sin).to(qkv.dtype)
        if first:
            x, query, bias = x[:, first:], query[..., first:, :], bias[..., first:, :]
        if torch.is_grad_enabled():  # the fused CPU kernel trains five times slower at these sizes
            mixed = (query * HEAD**-0.5 @ key.mT + bias).softmax(-1) @ qkv[2]
        else:
            mixed = F.scaled_dot_product_attention(query, key, qkv[2], bias)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        out: Tensor = x + self.mlp(x)
        return out


def rotary(angles: Tensor) -> tuple[Tensor, Tensor]:
    """(..., tokens, HEAD / 2) angles to the factors that turn dimension i with dimension i + HEAD / 2."""
    cos, sin = angles.cos(), angles.sin()
    return torch.cat([cos, cos], -1), torch.cat([-sin, sin], -1)


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.SiLU(), nn.Linear(hidden, outputs))


def compress(x: Tensor) -> Tensor:
    """Linear near zero, then a square root, and never above 8. Much cheaper than asinh."""
    size = x.abs()
    return (size / 64).add_(1).mul_(size).add_(1).rsqrt_().mul_(x)
