"""What one key's worst requests cost another key, in `timeomni serve` and over Redis.

    python -m benchmarks.fairness [CASE ...] [--only serve] [--seconds 15]

While `ann` sends each case, `bob` sends a tiny forecast and calls /healthz, in turn, and his slowest of each is shown.
For a refusal, so are the CPU time and the memory that it took in the gateway and its children; the memory is that
beyond the body itself. First, `bob` sends 40 series behind a large job of `ann`'s. It fails if a target is missed.
"""

import argparse
import io
import os
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import orjson
import psutil
import pyarrow.csv
import pyarrow.parquet

from benchmarks import limits
from harness import fairness
from harness.jobs import AS_JOB, client, forecast, history
from harness.processes import Stack, eventually
from timeomni.settings import MIB

TINY_S, HEALTH_S, BEHIND_TIMES, REFUSAL_CPU_S, REFUSAL_GB = 1.0, 0.2, 3.0, 1.0, 0.5
START = np.datetime64("2020-01-01T00:00:00")
FORTY = {"series": [{"values": history(seed, 512)} for seed in range(40)], "horizon": 24}
SKIPPED_WINDOWS = {"horizon": 1, "windows": 15, "on_error": "skip"}
FROM_LIMITS = (
    "just-too-many-points",
    "too-large-a-reply",
    "too-many-values",
    "too-many-series",
    "unknown-fields",
    "too-many-stamps",
    "forecast-many-stamped",
    "forecast-widest-reply",
)
WAITED_FOR = "too-long-a-wait"  # ends the name of each case that would be admitted as a job
# Each is a route and a way to make its body. Those that leave a long piece running come last.
CASES = {
    "empty-grids": ("forecast", lambda: orjson.dumps(fairness.empty_grids())),
    "parquet-too-long": ("forecast?horizon=1", lambda: fairness.tiny_parquet(12_000_000)),
    "parquet-at-the-limit": ("forecast?horizon=1", lambda: fairness.tiny_parquet(6_000_000)),
    "parquet-one-long-series": ("forecast?horizon=1", lambda: table(pyarrow.parquet.write_table, 1, 6_000_000)),
    "parquet-too-large-a-reply": ("forecast?horizon=1000", lambda: table(pyarrow.parquet.write_table, 10_000, 500)),
    "csv-too-many-series": ("forecast?horizon=1", lambda: table(pyarrow.csv.write_csv, 100_000, 50)),
    "workbook-too-large": ("forecast?horizon=1", lambda: fairness.wide_workbook(65_000, 100)),
    "too-large-on-grids": ("forecast", lambda: with_gaps(10_000, 500)),
    "too-long-a-wait": ("backtest", lambda: limits.panel(1, 10_000, 500, stamped=True, horizon=1, windows=15)),
    "skipping-too-long-a-wait": ("backtest", lambda: limits.panel(1, 10_000, 500, stamped=True, **SKIPPED_WINDOWS)),
    "skipping-too-large-on-grids": ("forecast", lambda: with_gaps(10_000, 500, on_error="skip")),
    "days-too-large-on-grids": ("forecast", lambda: with_gaps(10_000, 500, "D")),
    "unordered-too-large-on-grids": ("forecast", lambda: with_gaps(10_000, 560, shuffled=True)),
    "timegpt-too-long-a-wait": ("/v2/cross_validation", lambda: cross_validation(10_000, 500)),
    "csv-too-long-a-wait": ("backtest?horizon=1&windows=15", lambda: table(pyarrow.csv.write_csv, 10_000, 500)),
    "csv-with-spaces": (
        "forecast?horizon=1000",
        lambda: table(pyarrow.csv.write_csv, 10_000, 500).replace(b",", b", "),
    ),
    "parquet-too-large-on-grids": ("forecast?horizon=1", lambda: parquet(with_own_times)),
    "parquet-with-a-covariate": ("impute?covariates=price&effects=true", lambda: parquet(with_price, 2900, 1000)),
    "parquet-with-a-timezone": ("impute?timezone=UTC&effects=true", lambda: parquet(lambda same: same)),
    "parquet-with-inferred-ids": ("forecast?horizon=1000", lambda: parquet(with_stores)),
    "parquet-across": ("impute?effects=true", lambda: across(10_000, 500)),
    "parquet-wide": ("forecast?horizon=1000", lambda: wide(10_000, 500)),
    "blank-lines": ("forecast?horizon=1", lambda: b"ds,y\n1,1\n" + b"\n" * 20_000_000),
    **{name: (limits.CASES[name].route, lambda name=name: limits.CASES[name].body(1)) for name in FROM_LIMITS},
    "most-chunks": ("backtest", lambda: orjson.dumps(most_chunks())),
    "long-imputation": ("impute", lambda: orjson.dumps(fairness.long_imputation())),
    "long-backtest": ("backtest", lambda: orjson.dumps(fairness.long_backtest())),
}


def most_chunks():
    """As many series as are allowed, each of which fills most of a batch."""
    return {"series": [{"values": [1, 2, 3, 4] * 9}] * limits.LIMITS.max_series, "horizon": 1, "windows": 30}


def table(write, series, steps):
    write(fairness.long_table(series, steps), file := io.BytesIO())
    return file.getvalue()


def parquet(change, series=10_000, steps=500):
    return as_parquet(change(fairness.long_table(series, steps)))


def as_parquet(columns):
    pyarrow.parquet.write_table(pyarrow.table(columns), file := io.BytesIO())
    return file.getvalue()


def with_own_times(long):
    """Every fourth minute has no row, and no two rows have the same time."""
    return long.set_column(1, "ds", [START + (np.arange(len(long)) * 4 // 3).astype("m8[m]")])


def with_price(long):
    return long.append_column("price", long["y"])


def with_stores(long):
    return long.rename_columns(["store", "ds", "y"])


def across(series, days):
    """A row for each series, and a column for each day."""
    dates = (START.astype("M8[D]") + np.arange(days).astype("m8[D]")).astype(str)
    return as_parquet({"item": [f"s{number}" for number in range(series)]} | dict.fromkeys(dates, np.ones(series)))


def wide(series, steps):
    values = np.random.default_rng(0).normal(100, 10, (series, steps)).round(2)
    return as_parquet({"ds": np.arange(steps)} | {f"shop {number}": own for number, own in enumerate(values)})


def with_gaps(count, steps, unit="m", shuffled=False, **fields):
    """Every fourth step has no stamp, and no two series have the same ones."""
    order = np.random.default_rng(0).permutation if shuffled else np.arange
    stamps = (START + (order(steps) * 4 // 3 + index).astype(f"m8[{unit}]") for index in range(count))
    series = [{"values": np.ones(steps), "timestamps": own} for own in stamps]
    return orjson.dumps({"series": series, "horizon": 1, **fields}, option=orjson.OPT_SERIALIZE_NUMPY)


def cross_validation(count, steps):
    """As TimeGPT's client asks for it."""
    series = {"y": np.random.default_rng(0).normal(100, 10, count * steps).round(3), "sizes": [steps] * count}
    return orjson.dumps({"series": series, "freq": "h", "h": 1, "n_windows": 15}, option=orjson.OPT_SERIALIZE_NUMPY)


def timed(call, *arguments, **options):
    started = time.perf_counter()
    call(*arguments, **options).raise_for_status()
    return time.perf_counter() - started


def cpu_in_s(server):
    return sum(sum(process.cpu_times()[:2]) for process in (server, *server.children()))


def measure(name, gateway, ann, bob, seconds):
    """Prints a row, and returns whether it met the targets."""
    route, body = CASES[name][0], CASES[name][1]()
    headers = ({} if name.endswith(WAITED_FOR) else AS_JOB) | {"Content-Length": str(len(body))}

    def send():
        """A job is followed to its result, or for `seconds`."""
        blocks = (body[start : start + MIB] for start in range(0, len(body), MIB))  # or copying it would stall `bob`
        reply = ann.post(route if route.startswith("/") else f"/v1/{route}", content=blocks, headers=headers)
        if path := reply.headers.get("location"):
            deadline = time.monotonic() + seconds
            while time.monotonic() < deadline and b'"result"' not in ann.get(path).content[:500]:
                time.sleep(0.5)
            ann.delete(path)
        return reply.status_code

    tiny, health = [], []
    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(send)
        while not (tiny and sending.done()):
            tiny.append(timed(bob.post, "/v1/forecast", json=forecast()))
            health.append(timed(bob.get, "/healthz"))
            time.sleep(0.03)
    met, cost = max(tiny) < TINY_S and max(health) < HEALTH_S, " | "
    if sending.result() in (413, 429):  # once more, with nothing else going on
        time.sleep(3)  # for freed memory to be given back
        limits.start_peak_afresh(server := psutil.Process(gateway.popen.pid))
        before_s, before_gb = cpu_in_s(server), limits.peak_in_gb(server)
        send()
        cpu_s, beyond_gb = cpu_in_s(server) - before_s, max(limits.peak_in_gb(server) - before_gb - len(body) / 1e9, 0)
        met, cost = met and cpu_s < REFUSAL_CPU_S and beyond_gb < REFUSAL_GB, f"{cpu_s:.2f} | {beyond_gb:.2f}"
    row = f"{name} | {len(body) / 1e6:.1f} | {sending.result()} | {max(tiny):.2f} | {max(health):.3f} | {cost}"
    print(f"| {row} | {'yes' if met else 'NO'} |", flush=True)
    return met


def behind_a_job(ann, bob):
    def median_s():
        return statistics.median(timed(bob.post, "/v1/forecast", json=FORTY) for _ in range(9))

    idle_s = median_s()
    path = ann.post("/v1/backtest", json=fairness.large_backtest(), headers=AS_JOB).headers["location"]
    eventually(lambda: ann.get(path).json()["progress"])
    behind_s = median_s()
    still_running = ann.get(path).json()["status"] == "running"
    ann.delete(path)
    print(
        f"40 series take {idle_s:.2f} s when idle, and {behind_s:.2f} s behind a large job: {behind_s / idle_s:.1f}x."
    )
    return still_running and behind_s < BEHIND_TIMES * idle_s


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--only", choices=["serve", "redis"])
    parser.add_argument("--seconds", type=float, default=15, help="for which a job runs before it is cancelled")
    options, met = parser.parse_args(), []
    for way in [options.only] if options.only else ["serve", "redis"]:
        with tempfile.TemporaryDirectory() as folder, Stack(Path(folder)) as stack:
            if way == "serve":
                gateway = stack.start("serve", api_keys=fairness.API_KEYS).ready()
            else:
                stack.start_redis()
                gateway = stack.start_roles(api_keys=fairness.API_KEYS)["gateway"]
            ann, bob = (client(gateway, key) for key in fairness.KEYS.values())
            print(f"\n{way}, with a load average of {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")
            met.append(behind_a_job(ann, bob))
            print("| Case | Body, MB | Status | Tiny forecast, s | /healthz, s | CPU, s | Memory, GB | Met |")
            print("|---" * 8 + "|")
            met += [measure(name, gateway, ann, bob, options.seconds) for name in options.cases or CASES]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
