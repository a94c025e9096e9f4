"""Muon (Jordan et al. 2024), with steps of AdamW's size (Liu et al. 2025).

torch's own works in bfloat16, which on a CPU without it takes several times as long as the rest of a step.
"""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

MOMENTUM, WEIGHT_DECAY = 0.95, 0.05
_QUINTIC, _ITERATIONS = (3.4445, -4.775, 2.0315), 5
_ADAMW_RMS = 0.2


class Muon(torch.optim.Optimizer):
    def __init__(self, matrices: Iterable[nn.Parameter]) -> None:
        super().__init__(matrices, {"lr": 0.0})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        matrices = [matrix for matrix in group["params"] if matrix.grad is not None]
        for shape in {matrix.shape for matrix in matrices}:  # those of one shape share their products
            alike = [matrix for matrix in matrices if matrix.shape == shape]
            gradients, state = torch.stack([matrix.grad for matrix in alike]), self.state[alike[0]]
            state["momentum"] = gradients.lerp(state.get("momentum", torch.zeros_like(gradients)), MOMENTUM)
            updates = _orthogonalised(gradients.lerp(state["momentum"], MOMENTUM)) * _ADAMW_RMS * max(shape) ** 0.5
            for matrix, update in zip(alike, updates, strict=True):
                matrix.mul_(1 - group["lr"] * WEIGHT_DECAY).sub_(update, alpha=group["lr"])


def _orthogonalised(matrices: Tensor) -> Tensor:
    """Newton-Schulz steps that bring every singular value near 1."""
    if matrices.shape[-2] > matrices.shape[-1]:
        return _orthogonalised(matrices.mT).mT
    linear, cubic, quintic = _QUINTIC
    x = matrices / matrices.norm(dim=(-2, -1), keepdim=True).clamp(min=1e-7)
    for _ in range(_ITERATIONS):
        gram = x @ x.mT
        x = x.baddbmm(gram.baddbmm(gram, gram, beta=cubic, alpha=quintic), x, beta=linear)
    return x
