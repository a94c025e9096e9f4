"""From the names and folders in `TIMEOMNI_MODEL` to models."""

from pathlib import Path
from typing import Any

from timeomni.errors import BadModel
from timeomni.models.bagel.served import TimeOmniVL
from timeomni.models.base import Model
from timeomni.models.mini.folder import WEIGHTS
from timeomni.models.mini.model import Mini
from timeomni.settings import Settings


def served_models(settings: Settings) -> dict[str, Model[Any]]:
    """By name, with the default first."""
    models = [_open(source.strip(), settings) for source in settings.model.split(",")]
    by_name = {model.name: model for model in models}
    if len(by_name) < len(models):
        raise BadModel(f"TIMEOMNI_MODEL={settings.model} names two models of one kind. Serve them separately.")
    return by_name


def _open(source: str, settings: Settings) -> Model[Any]:
    if source == Mini.name:
        return Mini()
    if source == TimeOmniVL.name:
        return TimeOmniVL(settings)
    folder = Path(source)
    if (folder / WEIGHTS).is_file():
        return Mini(folder)
    if (folder / "llm_config.json").is_file():
        return TimeOmniVL(settings, folder)
    raise BadModel(
        f"{source!r} in TIMEOMNI_MODEL is not `mini`, `timeomni-vl`, or a folder that holds {WEIGHTS} or "
        "llm_config.json. A gateway or cpu worker needs no folder for `timeomni-vl`: give it the name."
    )
