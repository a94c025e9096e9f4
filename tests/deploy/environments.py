"""Clean Python environments, and the proof that a service in one works."""

import subprocess
import sys
import sysconfig
from importlib.metadata import distribution
from pathlib import Path

import httpx
import numpy as np
from uv import find_uv_bin

ROOT = Path(__file__).parents[2]
UV = find_uv_bin()
WEEK = [50.0, 70.0, 80.0, 70.0, 90.0, 30.0, 20.0]


def run(*command, **options):
    """Its standard output. A failure shows all that it printed."""
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def lend_torch(venv):
    """Link this environment's torch into one that was installed without it, which saves gigabytes each time."""
    torch = distribution("torch")
    run(UV, "pip", "install", "--python", venv, *(need for need in torch.requires if ";" not in need))
    packages = venv / Path(sysconfig.get_path("purelib")).relative_to(sys.prefix)
    for name in {file.parts[0] for file in torch.files} - {".."}:
        (packages / name).symlink_to(torch.locate_file(name))


def without_torch(folder):
    """A file for uv's `--excludes`."""
    (folder / "without-torch.txt").write_text("torch")
    return folder / "without-torch.txt"


def assert_forecasts(url, key=None):
    reply = httpx.post(
        f"{url}/v1/forecast",
        json={"series": [{"values": WEEK * 12}], "horizon": 7},
        headers={"Authorization": f"Bearer {key}"} if key else {},
        timeout=120,
    )
    assert reply.status_code == 200, reply.text
    np.testing.assert_allclose(reply.json()["series"][0]["values"], WEEK, atol=np.std(WEEK) / 2)
