"""A run's optimisers, their schedule, the average of its last weights, and the checkpoint that it resumes from."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from torch import nn
from torch.optim.swa_utils import AveragedModel

from timeomni.errors import InvalidInput
from timeomni.training.muon import Muon

CHECKPOINT = "checkpoint.pt"
AVERAGED = 0.15  # the last share of the steps, whose weights are averaged so that luck does not decide


@dataclass(frozen=True)
class Schedule:
    steps: int
    seed: int = 0
    learning_rate: float = 3e-3


class Descent:
    """It trains the network's parameters that require a gradient."""

    def __init__(self, network: nn.Module, recipe: Schedule, folder: Path) -> None:
        self._network, self._recipe, self._file = network, recipe, folder / CHECKPOINT
        self.average, self.done = AveragedModel(network), 0
        # Muon for the hidden matrices, and AdamW for embeddings, heads and vectors.
        matrices, rest = list[nn.Parameter](), list[nn.Parameter]()
        for name, parameter in network.named_parameters():
            is_hidden = parameter.ndim == 2 and not any(part in name for part in ("head", "embed"))
            if parameter.requires_grad:
                (matrices if is_hidden else rest).append(parameter)
        self._optimisers = [
            Muon(matrices),
            torch.optim.AdamW(rest, betas=(0.9, 0.98), weight_decay=0.01, fused=True),
        ]
        self._stateful: list[nn.Module | torch.optim.Optimizer] = [network, self.average, *self._optimisers]
        if self._file.exists():
            self._resume()

    @property
    def is_finished(self) -> bool:
        return self.done == self._recipe.steps

    def step(self, branches: Sequence[nn.Module], largest_norm: float) -> None:
        """Apply the gradients, with each branch's clipped on its own."""
        for branch in branches:
            nn.utils.clip_grad_norm_(branch.parameters(), largest_norm, error_if_nonfinite=True)
        # A short warm-up, then a linear fall over the last 60% of the run.
        steps = self._recipe.steps
        share = min((self.done + 1) / min(100, steps / 10), 1, (1 - self.done / steps) / 0.6)
        for optimiser in self._optimisers:
            optimiser.param_groups[0]["lr"] = share * self._recipe.learning_rate
            optimiser.step()
            optimiser.zero_grad()
        self.done += 1
        if self.done > (1 - AVERAGED) * steps:
            self.average.update_parameters(self._network)

    def save(self) -> None:
        self._file.parent.mkdir(parents=True, exist_ok=True)
        states, unfinished = [part.state_dict() for part in self._stateful], self._file.with_suffix(".part")
        torch.save({"recipe": asdict(self._recipe), "done": self.done, "states": states}, unfinished)
        unfinished.replace(self._file)

    def _resume(self) -> None:
        saved = torch.load(self._file, map_location="cpu")
        if saved["recipe"] != asdict(self._recipe):
            raise InvalidInput(
                f"{self._file.parent} holds a run with other settings or another corpus, {saved['recipe']}. "
                "Repeat them, or use a new folder."
            )
        self.done = saved["done"]
        for part, state in zip(self._stateful, saved["states"], strict=True):
            part.load_state_dict(state)
