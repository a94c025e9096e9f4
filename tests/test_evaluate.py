import io

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from tests.bagel.tiny import write_tiny_checkpoint
from timeomni.cli import app
from timeomni.client import ServiceError
from timeomni.errors import InvalidInput, Unavailable

DAYS = np.arange(140)
NOISE = np.random.default_rng(0).standard_normal((3, len(DAYS)))
WEEKLY = (50 + 10 * np.sin(2 * np.pi * DAYS / 7) + NOISE) * [[1], [1000], [3]]


def write(path, **columns):
    pd.DataFrame({"day": pd.date_range("2026-01-05", periods=len(DAYS)), **columns}).to_csv(path, index=False)


def evaluate(folder, *arguments, **environment):
    command = ["evaluate", folder, "--horizon", 7, "--windows", 1, *arguments]
    result = CliRunner().invoke(app, list(map(str, command)), env=environment, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return pd.read_csv(io.StringIO(result.stdout)), result.stderr


def test_the_scores_are_those_of_forecasts_made_by_hand(tmp_path, api, service_url):
    write(tmp_path / "shops.csv", north=WEEKLY[0], south=WEEKLY[1])
    write(tmp_path / "site.csv", visits=WEEKLY[2])
    scores, _ = evaluate(tmp_path, "--url", service_url, "--detail")

    levels, (history, future) = np.arange(1, 10) / 10, np.split(WEEKLY[:2], [-7], axis=1)
    series = [{"values": row.tolist(), "start": "2026-01-05"} for row in history]
    body = {"series": series, "freq": "D", "horizon": 7, "quantiles": levels.tolist()}
    quantiles = np.array(
        [[*each["quantiles"].values()] for each in api.post("/v1/forecast", json=body).json()["series"]]
    )
    unit = np.abs(history[:, 7:] - history[:, :-7]).mean(axis=1, keepdims=True)
    misses = ((future[:, None] - quantiles) / unit[:, None]).swapaxes(1, 2)
    naive = np.abs((future - history[:, -7:]) / unit).mean()
    expected = [
        np.abs(misses[..., 4]).mean() / naive,
        2 * np.maximum(levels * misses, (levels - 1) * misses).mean() / naive,
        np.mean((misses[..., 0] >= 0) & (misses[..., -1] <= 0)),
    ]
    assert scores["table"].tolist() == ["./shops.csv", "./site.csv", "all"]
    assert scores.loc[0, ["nMASE", "nCRPS", "coverage"]].tolist() == pytest.approx(expected, abs=1e-3)
    assert scores["nMASE"][2] == pytest.approx(scores["nMASE"][:2].prod() ** 0.5, abs=1e-3)


def test_each_preset_gets_a_row_and_what_is_left_out_is_counted(tmp_path, service_url):
    write(tmp_path / "shops.csv", north=WEEKLY[0], new=np.where(DAYS > 135, WEEKLY[1], np.nan))
    scores, complaints = evaluate(tmp_path, "--url", service_url, "--task", "impute", "--steps", 1, "--steps", 4)
    assert scores[["steps", "scored", "left out"]].to_numpy().tolist() == [[1, 1, 1], [4, 1, 1]]
    assert "shops.csv: 1 left out" in complaints and "new" in complaints
    with pytest.raises(ServiceError, match="steps: the limit"):
        evaluate(tmp_path, "--url", service_url, "--steps", 1000)


def test_a_folder_without_tables_or_with_a_bad_one_is_refused(tmp_path):
    with pytest.raises(InvalidInput, match="holds no file"):
        evaluate(tmp_path)
    (tmp_path / "empty.csv").touch()
    with pytest.raises(InvalidInput, match=r"empty\.csv"):
        evaluate(tmp_path)


def test_a_setting_cannot_be_changed_on_a_running_service(tmp_path, service_url):
    write(tmp_path / "site.csv", visits=WEEKLY[0])
    with pytest.raises(InvalidInput, match="its own precision"):
        evaluate(tmp_path, "--url", service_url, "--precision", "fp8")


def test_a_model_that_cannot_start_ends_the_command(tmp_path, capfd):
    write(tmp_path / "site.csv", visits=WEEKLY[0])
    with pytest.raises(Unavailable, match="did not start"):
        evaluate(tmp_path, TIMEOMNI_MODEL="nowhere")
    assert "'nowhere' in TIMEOMNI_MODEL" in capfd.readouterr().err


@pytest.mark.slow
def test_the_checkpoint_is_started_with_a_preset_and_scored_on_its_median(tmp_path):
    write(tmp_path / "site.csv", visits=WEEKLY[0])
    environment = {"TIMEOMNI_MODEL": str(write_tiny_checkpoint(tmp_path / "tiny")), "TIMEOMNI_SYNC_TIMEOUT_S": "600"}
    scores, _ = evaluate(tmp_path, "--thought", "templated", "--steps", 1, **environment)
    (row,) = scores.to_dict("records")
    assert (row["thought"], row["scored"]) == ("templated", 1)
    assert row["nMASE"] > 0 and np.isnan([row["nCRPS"], row["coverage"]]).all()
