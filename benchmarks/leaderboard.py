# /// script
# requires-python = ">=3.14"
# dependencies = ["datasets>=4.8.5", "fev>=0.10", "httpx>=0.29", "orjson>=3.13"]
# ///
"""A running service under the `fev` package, which cuts the windows and does the scoring.

    uv run benchmarks/leaderboard.py [TASKS] [--only WORD] [--url URL] [--out fev.csv]

TASKS is the path or the URL of a task list in fev's YAML form, and fev-bench's own by default. A task's `dataset_path`
may be a local Parquet file. The output has a row for each task, in the form that `fev.leaderboard` reads.

uv gives it an environment of its own, since fev needs an older huggingface-hub than the service does.
"""

import argparse
import time
from pathlib import Path

import fev
import httpx
import numpy as np
import orjson
import pandas as pd

FEV_BENCH = "https://raw.githubusercontent.com/autogluon/fev/refs/heads/main/benchmarks/fev_bench/tasks.yaml"
HISTORY, SERIES_PER_REQUEST = 20_000, 50


def series_of(task, past, future):
    """An item's series, one for each target. The service gets values, dates and covariates, and never the period."""
    covariates = {name: {"past": past[name][-HISTORY:]} for name in task.dynamic_columns}
    for name in task.known_dynamic_columns:
        covariates[name]["future"] = future[name]
    start = pd.Timestamp(past[task.timestamp_column][-HISTORY:][0]).isoformat()
    return [{"values": past[name][-HISTORY:], "start": start, "covariates": covariates} for name in task.target_columns]


def predictions_for(api, task, window):
    items = [series_of(task, past, future) for past, future in zip(*window.get_input_data(), strict=True)]
    fields = {"horizon": task.horizon, "freq": task.freq, "quantiles": task.quantile_levels, "rationale": False}
    size, answers = 1 if task.is_multivariate else SERIES_PER_REQUEST, []
    for first in range(0, len(items), size):
        series = [one for item in items[first : first + size] for one in item]
        body = {"series": series, "multivariate": task.is_multivariate, **fields}
        reply = api.post("/v1/forecast", content=orjson.dumps(body, np.ndarray.tolist))
        if reply.is_error:
            raise SystemExit(f"{task.task_name}: {reply.text}")
        answers += reply.json()["series"]
    rows = [{"predictions": answer["values"], **answer["quantiles"]} for answer in answers]
    return {name: rows[place :: len(task.target_columns)] for place, name in enumerate(task.target_columns)}


def summary_of(api, task):
    task.load_full_dataset(num_proc=1)
    started = time.perf_counter()
    predictions = [predictions_for(api, task, window) for window in task.iter_windows()]
    return task.evaluation_summary(predictions, "timeomni-mini", inference_time_s=time.perf_counter() - started)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tasks", nargs="?", default=FEV_BENCH)
    parser.add_argument("--only", default="", metavar="WORD", help="the tasks with this in their name")
    parser.add_argument("--url", default="http://127.0.0.1:8000")
    parser.add_argument("--out", type=Path, default=Path("fev.csv"))
    options, summaries = parser.parse_args(), []
    tasks = [task for task in fev.Benchmark.from_yaml(options.tasks).tasks if options.only in task.task_name]
    with httpx.Client(base_url=options.url, timeout=600) as api:
        for task in tasks:
            summaries.append(summary_of(api, task))
            print(f"{task.task_name:40} {summaries[-1]['test_error']:.4f}", flush=True)
            pd.DataFrame(summaries).to_csv(options.out, index=False)


if __name__ == "__main__":
    main()
