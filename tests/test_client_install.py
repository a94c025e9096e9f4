"""`pip install ./client`, in an environment that holds nothing else but the tests' own tools."""

import subprocess
import sys
import tomllib

import pytest

from tests.deploy.environments import ROOT, UV, run

CALLER = """
import importlib.util, sys
import pandas as pd
from timeomni.client import Client

assert not any(map(importlib.util.find_spec, ["torch", "scipy", "fastapi", "matplotlib"]))
hours = pd.date_range("2024-03-28", periods=96, freq="h", tz="Europe/Berlin")
sales = pd.DataFrame({"shop": "a", "at": hours, "sold": hours.hour + 1.0})
with Client(sys.argv[1]) as client:
    forecast = client.forecast(sales, 2)
    assert forecast["at"][0] == hours[-1] + pd.Timedelta(hours=1) and forecast.warnings.isna().all()
    assert client.impute(sales.to_csv(index=False).encode()).y.tolist() == sales.sold.tolist()
    assert client.understand(sales).shop.tolist() == client.backtest(sales, 4).shop.tolist() == ["a"]
"""


def test_the_client_imports_only_what_its_package_holds():
    build = tomllib.loads((ROOT / "client/pyproject.toml").read_text())["tool"]["hatch"]["build"]
    packed = {path.removesuffix(".py").split("/")[1] for path in build["targets"]["wheel"]["force-include"].values()}
    script = "import sys, timeomni.client; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {name.split(".")[1] for name in imported if name.startswith("timeomni.")} <= packed


@pytest.mark.slow
def test_the_client_installs_alone(service_url, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.chdir(tmp_path)
    run(UV, "venv", "--python", sys.executable, "venv")
    run(UV, "pip", "install", "--python", "venv", ROOT / "client")
    run(tmp_path / "venv/bin/python", "-W", "error::FutureWarning", "-c", CALLER, service_url)
