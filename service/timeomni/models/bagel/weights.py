"""Streaming tensors from safetensors files into a model's own memory, one at a time."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from timeomni.errors import BadModel

# A tensor's name in the checkpoint -> the parameter, or the part of a fused one, that receives it.
type Destinations = dict[str, Tensor]


def named_under(prefix: str, module: nn.Module) -> Destinations:
    return {f"{prefix}.{name}": parameter.data for name, parameter in module.named_parameters()}


class TensorFiles:
    def __init__(self, paths: Sequence[Path]) -> None:
        self._label = ", ".join(map(str, paths))
        self._file_of: dict[str, safe_open] = {}
        for path in paths:
            try:
                file = safe_open(path, framework="pt")
            except (SafetensorError, OSError) as error:
                raise BadModel(f"Cannot read {path}, which may be a partial download: {error}") from error
            self._file_of |= dict.fromkeys(file.keys(), file)

    def shape(self, name: str) -> list[int]:
        if name not in self._file_of:
            raise BadModel(f"The tensor {name} is missing from {self._label}.")
        return list(self._file_of[name].get_slice(name).get_shape())

    def check(self, destinations: Mapping[str, Tensor]) -> None:
        """Reads only the headers, so a wrong folder fails before any memory is taken."""
        for name, destination in destinations.items():
            if self.shape(name) != list(destination.shape):
                raise BadModel(
                    f"The tensor {name} in {self._label} has shape {self.shape(name)}, "
                    f"but the folder's configuration implies {list(destination.shape)}."
                )

    def copy_to(self, destinations: Mapping[str, Tensor]) -> None:
        for name, destination in destinations.items():
            destination.copy_(self._file_of[name].get_tensor(name))
