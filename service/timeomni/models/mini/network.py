"""Both branches of `mini`, as they are trained and stored."""

from pathlib import Path

from safetensors.torch import load_model, save_model
from torch import nn

from timeomni.models.mini.folder import METADATA, WEIGHTS
from timeomni.models.mini.painter import Painter
from timeomni.models.mini.reader import Reader


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.reader = Reader()
        self.painter = Painter()

    @classmethod
    def load(cls, folder: Path) -> "Network":
        network = cls()
        load_model(network, folder / WEIGHTS)
        return network

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        draft = folder / f"{WEIGHTS}.part"
        save_model(self, str(draft), dict(METADATA))
        draft.replace(folder / WEIGHTS)
