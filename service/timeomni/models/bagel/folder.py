"""Finding the checkpoint and its files. Needs no torch."""

import hashlib
import json
import shutil
from pathlib import Path

from huggingface_hub import constants, snapshot_download
from huggingface_hub.errors import HfHubHTTPError

from timeomni.errors import BadModel
from timeomni.models.bagel.config import HUB_REPO, read_json

DOWNLOAD_BYTES = 30e9
VAE_FILE = "ae.safetensors"
TOKENIZER_FILES = ("vocab.json", "merges.txt", "tokenizer_config.json")
SAMPLED_BYTES = 4096  # of each tensor, for the fingerprint
SHARD_INDEX = "model.safetensors.index.json"
# The forms of the main weights in the authors' order of preference, each with the other files that it needs.
WEIGHT_FORMS = {"ema.safetensors": [], "model.safetensors": [], SHARD_INDEX: ["model-*.safetensors"]}


def locate(source: str | Path) -> Path:
    """`source` is a folder, or `HUB_REPO`, which is downloaded into the Hugging Face cache once."""
    if source == HUB_REPO:
        return _download()
    if not Path(source).is_dir():
        raise BadModel(f"{source} is not a folder. Give the checkpoint's folder, or {HUB_REPO} to download it.")
    return Path(source)


def weight_files(folder: Path) -> list[Path]:
    """The files that hold everything but the VAE."""
    name = next((name for name in WEIGHT_FORMS if (folder / name).is_file()), None)
    if name is None:
        raise BadModel(f"{folder} holds none of {', '.join(WEIGHT_FORMS)}.")
    if name != SHARD_INDEX:
        return [folder / name]
    shards = read_json(folder / name).get("weight_map")
    if not shards:
        raise BadModel(f"{folder / name} has no weight_map.")
    return require_files(folder, *sorted(set(shards.values())))


def fingerprint(folder: Path) -> str:
    """A hash of each main tensor's name and middle: 5 MB of 29 GB, which any further training would change."""
    samples = {}
    for path in weight_files(folder):
        try:
            with path.open("rb") as file:
                header = json.loads(file.read(min(int.from_bytes(file.read(8), "little"), 1 << 27)))
                start = file.tell()
                for name in header.keys() - {"__metadata__"}:
                    first, last = header[name]["data_offsets"]
                    size = min(last - first, SAMPLED_BYTES)
                    file.seek(start + (first + last - size) // 2)
                    samples[name] = file.read(size)
        except (OSError, ValueError) as error:
            raise BadModel(f"Cannot read {path}, which may be a partial download: {error}") from error
    return hashlib.sha256(b"".join(name.encode() + samples[name] for name in sorted(samples))).hexdigest()[:16]


def require_files(folder: Path, *names: str) -> list[Path]:
    if missing := [name for name in names if not (folder / name).is_file()]:
        raise BadModel(f"{folder} lacks {', '.join(missing)}.")
    return [folder / name for name in names]


def _download() -> Path:
    _require_disk_space()
    # One form at a time, so that a repository with two forms costs one download.
    for name, companions in WEIGHT_FORMS.items():
        patterns = ["*_config.json", "tokenizer.json", *TOKENIZER_FILES, VAE_FILE, name, *companions]
        try:
            folder = Path(snapshot_download(HUB_REPO, allow_patterns=patterns))
        except (HfHubHTTPError, OSError) as error:
            raise BadModel(f"Cannot download {HUB_REPO}: {error}") from error
        if (folder / name).is_file():
            break
    return folder


def _require_disk_space() -> None:
    cache = Path(constants.HF_HUB_CACHE)
    cache.mkdir(parents=True, exist_ok=True)
    fetched = sum(blob.stat().st_size for blob in cache.glob(f"models--{HUB_REPO.replace('/', '--')}/blobs/*"))
    room = shutil.disk_usage(cache).free + fetched
    if room < DOWNLOAD_BYTES:
        raise BadModel(
            f"{HUB_REPO} needs {DOWNLOAD_BYTES / 1e9:.0f} GB of disk, and {cache} has room for {room / 1e9:.0f} GB. "
            "Set HF_HUB_CACHE to a larger disk."
        )
