"""Both branches of `mini`, as they are trained and stored."""

from pathlib import Path

from safetensors.torch import save_model
from torch import nn

from timeomni.models.mini.blender import PATH_CUES, Blender
from timeomni.models.mini.flow import Flow
from timeomni.models.mini.folder import METADATA, WEIGHTS
from timeomni.models.mini.llama import Llama
from timeomni.models.mini.migrations import weights_in
from timeomni.models.mini.mixer import Mixer


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.reasoner = Llama()
        self.mixer = Mixer()
        self.blender = Blender()
        self.flow = Flow(PATH_CUES)

    @classmethod
    def load(cls, folder: Path) -> Network:
        network = cls()
        network.load_state_dict(weights_in(folder))
        return network

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        unfinished = folder / f"{WEIGHTS}.part"
        save_model(self, str(unfinished), dict(METADATA))
        unfinished.replace(folder / WEIGHTS)
