"""Time and peak memory of `timeomni forecast` on a CSV of 1,000 series with 1,000 points, and on ten times that."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--series", type=int, nargs="+", default=[1000, 10_000])
hours, noise = pd.date_range("2026-01-01", periods=1000, freq="h", unit="s").to_numpy(), np.random.default_rng(0)
for count in parser.parse_args().series:
    with tempfile.TemporaryDirectory() as folder:
        source, answer = Path(folder, "in.csv"), Path(folder, "out.csv")
        with source.open("wb") as file:  # a series at a time, since a child inherits its parent's peak
            for number in range(count):
                values = (50 + 9 * np.sin(np.arange(1000) * np.pi / 12) + noise.normal(size=1000)).round(2)
                rows = pa.table({"unique_id": [f"s{number}"] * 1000, "ds": hours, "y": values})
                pyarrow.csv.write_csv(rows, file, pyarrow.csv.WriteOptions(include_header=not number))
        started = time.perf_counter()
        child = subprocess.Popen(
            [sys.executable, "-m", "timeomni", "forecast", source, "--horizon=24", "--out", answer]
        )
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - started
        assert status == 0 and len(pd.read_csv(answer)) == 24 * count
        print(f"{count:,} series: {seconds:.1f} s, peak {usage.ru_maxrss * 1024 / 1e9:.2f} GB")
