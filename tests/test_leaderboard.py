"""The command that lets anyone repeat the leaderboard's figures, on local files."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from uv import find_uv_bin

from harness.calls import wave


@pytest.mark.slow
def test_fev_scores_the_service_with_covariates_and_several_targets(service_url, tmp_path):
    shops = []
    for shop in range(3):
        promotion = np.random.default_rng(shop).choice(["none", "leaflet"], 300)
        sales = 10 * (shop + 1) + wave(300, 7, seed=shop) + 5 * (promotion == "leaflet")
        columns = {"sales": sales, "visits": 900 + wave(300, 7, seed=shop + 9), "promotion": promotion}
        shops.append(pd.DataFrame({"id": str(shop), "timestamp": pd.date_range("2024-01-01", periods=300), **columns}))
    pd.concat(shops).to_parquet(tmp_path / "shops.parquet", index=False)
    shared = {"dataset_path": str(tmp_path / "shops.parquet"), "horizon": 14, "num_windows": 2, "seasonality": 7}
    shared |= {"eval_metric": "SQL", "extra_metrics": ["MAE"], "quantile_levels": [0.1, 0.5, 0.9]}
    tasks = [
        shared | {"task_name": "blind", "target": "sales"},
        shared | {"task_name": "told", "target": ["sales", "visits"], "known_dynamic_columns": ["promotion"]},
    ]
    (tmp_path / "tasks.yaml").write_text(yaml.safe_dump({"tasks": tasks}))

    arguments = [tmp_path / "tasks.yaml", "--url", service_url, "--out", tmp_path / "scores.csv"]
    subprocess.run(
        [find_uv_bin(), "run", "benchmarks/leaderboard.py", *arguments],
        cwd=Path(__file__).parents[1],
        env=os.environ | {"HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "1"},
        check=True,
    )
    errors = pd.read_csv(tmp_path / "scores.csv", index_col="task_name")["MAE"]
    assert errors["told"] < 0.3 < 1.5 < errors["blind"] < 3.5
