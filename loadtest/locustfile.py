"""The mix of calls, and the verdict on a run."""

import itertools
import logging
import os
import time
from typing import NamedTuple

import numpy as np
import orjson
import requests
from locust import HttpUser, constant_throughput, events, task

from loadtest.cases import Case, WrongAnswer

TIMEOUT_S = 120
POLL_S = 0.2
PERCENTILES = (0.5, 0.95, 0.99)


class Kind(NamedTuple):
    name: str
    share: int  # of every 20 calls
    series: int
    points: int
    horizon: int  # 0 for an imputation
    patience: int  # its objective, in multiples of --p95-ms
    is_job: bool = False


MIX = [
    Kind("small forecast", 12, series=1, points=336, horizon=24, patience=1),
    Kind("imputation", 4, series=1, points=720, horizon=0, patience=1),
    Kind("long forecast", 2, series=1, points=2048, horizon=168, patience=1),
    Kind("large forecast", 1, series=25, points=720, horizon=48, patience=5),
    Kind("job", 1, series=100, points=336, horizon=24, patience=20, is_job=True),
]
_seeds = itertools.count()


class Caller(HttpUser):
    wait_time = constant_throughput(1)

    def on_start(self):
        seed = next(_seeds)
        self.random = np.random.default_rng(seed)
        # Each kind comes early, and to each user at another moment, so that even a short run has them all.
        turns = MIX + [kind for kind in MIX for _ in range(kind.share - 1)]
        self.kinds = itertools.islice(itertools.cycle(turns), seed % len(turns), None)
        self.client.headers["Content-Type"] = "application/json"
        if key := os.environ.get("TIMEOMNI_API_KEY"):
            self.client.headers["Authorization"] = f"Bearer {key}"

    @task
    def call(self):
        """One entry in the statistics, from sending to holding the result, however many polls that takes."""
        kind = next(self.kinds)
        case = Case.draw(self.random, kind.series, kind.points, kind.horizon)
        body = orjson.dumps(case.body)
        with self.client.post(
            case.route,
            body,
            name=kind.name,
            headers={"Prefer": "respond-async"} if kind.is_job else {},
            timeout=TIMEOUT_S,
            catch_response=True,
        ) as response:
            try:
                response.raise_for_status()
                case.check(self.collect(response) if kind.is_job else response.json())
            except (WrongAnswer, OSError, LookupError, TypeError) as error:
                response.failure(f"{type(error).__name__}: {error}")

    def collect(self, accepted):
        url, started = self.host + accepted.headers["Location"], time.monotonic()
        while time.monotonic() - started < TIMEOUT_S:
            time.sleep(POLL_S)
            poll = requests.get(url, headers=self.client.headers, timeout=TIMEOUT_S)
            poll.raise_for_status()
            if (job := poll.json())["status"] not in ("queued", "running"):
                accepted.request_meta["response_time"] += (time.monotonic() - started) * 1000
                if job["status"] != "succeeded":
                    raise WrongAnswer(f"the job ended as {job['status']}")
                return job["result"]
        raise WrongAnswer("the job did not end")


@events.init_command_line_parser.add_listener
def add_objective(parser):
    parser.add_argument("--p95-ms", type=float, default=500, help="The objective for a call of one series.")


@events.quitting.add_listener
def judge(environment):
    logging.getLogger("locust.stats_logger").disabled = True  # its own tables would follow, and bury the verdict
    stats, faults = environment.stats, []
    print(f"{'':16}{'calls':>8}{'failed':>8}{'per s':>8}{'p50 ms':>8}{'p95 ms':>8}{'p99 ms':>8}")
    for entry in [*(stats.get(kind.name, "POST") for kind in MIX), stats.total]:
        times = "".join(f"{entry.get_response_time_percentile(share):8.0f}" for share in PERCENTILES)
        print(f"{entry.name:16}{entry.num_requests:8}{entry.num_failures:8}{entry.total_rps:8.1f}{times}")

    for kind in MIX:
        entry, objective = stats.get(kind.name, "POST"), kind.patience * environment.parsed_options.p95_ms
        if not entry.num_requests:
            faults.append(f"{kind.name}: none was answered")
        elif entry.get_response_time_percentile(0.95) > objective:
            faults.append(f"{kind.name}: p95 is above the objective of {objective:g} ms")
    faults += [f"{error.name}: {error.error} ({error.occurrences} times)" for error in stats.errors.values()]
    faults += [f"the load test crashed: {crash['msg']}" for crash in environment.runner.exceptions.values()]
    print("\n".join(f"FAILED {fault}" for fault in faults) or "Every answer was right, and every objective was met.")
    environment.process_exit_code = 1 if faults else 0
