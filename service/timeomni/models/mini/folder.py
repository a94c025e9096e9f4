"""How a `mini` model is stored: one safetensors file, with its format version inside."""

from pathlib import Path

from safetensors import SafetensorError, safe_open

from timeomni.errors import BadModel

BUILT_IN = Path(__file__).parent
WEIGHTS = "mini.safetensors"
METADATA = {"format_version": "1"}


def check(folder: Path) -> None:
    try:
        with safe_open(folder / WEIGHTS, "numpy") as file:
            found = (file.metadata() or {}).get("format_version")
    except (SafetensorError, OSError) as error:
        raise BadModel(f"{folder / WEIGHTS} cannot be read: {error}") from error
    if found != METADATA["format_version"]:
        raise BadModel(
            f"{folder / WEIGHTS} has format version {found}, and this release reads {METADATA['format_version']}. "
            "Upgrade timeomni."
        )
