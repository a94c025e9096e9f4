"""Requests that pass a limit are refused before the costly part of their parse, and no others are.

Each holds a fault that only the full parse finds. So a 413 or a 429 shows that the parse was spared, and a 422 that the
request was let through to it.
"""

import gzip
import json
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pandas as pd
import pytest

from harness import fairness
from harness.calls import post, problem
from harness.jobs import AS_JOB
from harness.processes import Stack
from timeomni.models.mini.folder import BUILT_IN

MOST_POINTS, SERIES = 60_000, 1200
UNREAD = {"values": ["which no parser accepts"]}


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    limits = {"max_points": MOST_POINTS, "max_output_numbers": 200_000, "max_series": 2000, "max_body_bytes": 30 << 20}
    with Stack(tmp_path_factory.mktemp("small")) as stack:
        server = stack.start("serve", sync_timeout_s=5, max_backlog_s=1, **limits).ready()
        with httpx.Client(base_url=server.url, timeout=120) as client:
            yield client


def spanning(steps, freq, zone=None):
    """Four values, whose grid has this many steps."""
    times = pd.date_range("2024-03-29", periods=steps, freq=freq, tz=zone)[[0, 1, 2, -1]]
    return {"values": [1] * 4, "timestamps": [time.isoformat() for time in times]}


def first_week_and_last_day(steps):
    days = pd.date_range("2024-03-29", periods=steps)
    return {"values": [1] * 8, "timestamps": [day.isoformat() for day in [*days[:7], days[-1]]]}


def grids(steps):
    hours = spanning(steps, "h")
    return {
        "inferred": (hours, {}),
        "newest first": (hours | {"timestamps": spanning(steps, "-1h")["timestamps"]}, {}),
        "over a change of the clocks": (spanning(steps, "6h", "Europe/Berlin"), {"freq": "6h"}),
        "days in a zone": (spanning(steps, "D", "Europe/Berlin"), {"freq": "D", "timezone": "Europe/Berlin"}),
        "working days": (spanning(steps, "B"), {"freq": "B"}),
        "unordered": (hours | {"timestamps": [hours["timestamps"][place] for place in (1, 3, 0, 2)]}, {}),
        "days": (first_week_and_last_day(steps), {}),
        "skipping": (hours, {"on_error": "skip"}),
        "months": (spanning(steps, "ME"), {"freq": "ME"}),
        "numbers": ({"values": [1] * 4, "timestamps": [0, 1, 2, steps - 1]}, {}),
        "end": ({"values": [1], "start": "2024-03-29"}, {"freq": "h", "end": hours["timestamps"][-1]}),
    }


@pytest.mark.parametrize("name", grids(8))
@pytest.mark.parametrize(("steps", "status"), [(MOST_POINTS // SERIES, 422), (60, 413)])
def test_points_on_their_grids_are_counted_unparsed(small, name, steps, status):
    series, fields = grids(steps)[name]
    detail = problem(post(small, "forecast", series | UNREAD, *[series] * (SERIES - 1), horizon=1, **fields), status)
    assert ("60,000 points" if status == 413 else "values[0]") in detail


def test_one_step_too_many_is_counted_unparsed(small):
    series = spanning(MOST_POINTS // SERIES, "h")
    longer = spanning(MOST_POINTS // SERIES + 1, "h") | UNREAD
    assert "60,000 points" in problem(post(small, "forecast", longer, *[series] * (SERIES - 1), horizon=1), 413)


def heavy(body):
    """Long enough to be parsed in the child process, where a request meets the load before its parse."""
    return json.dumps(body) + " " * (3 << 20)


@pytest.mark.parametrize("on_error", ["fail", "skip"])
@pytest.mark.parametrize("last", [1, np.nan])
def test_too_long_a_wait_is_refused_unparsed_and_a_job_is_not(small, on_error, last):
    series = [UNREAD, *[{"values": [1] * 39 + [last]}] * SERIES]
    body = heavy({"series": series, "horizon": 1, "windows": 7, "on_error": on_error})
    assert "respond-async" in problem(small.post("/v1/backtest", content=body), 413)
    assert "values[0]" in problem(small.post("/v1/backtest", content=body, headers=AS_JOB))


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        (UNREAD, "series[1].values[0]"),
        ({"values": [1], "colour": "red"}, "series[1].colour: unknown field"),
        ({"values": [1]} | {f"field{number}": 0 for number in range(10_001)}, "series[1]: it has over 10,000 fields"),
    ],
)
def test_a_heavy_body_names_the_series_at_fault(small, second, cause):
    body = heavy({"series": [{"values": [1, 2]}, second], "horizon": 1})
    assert cause in problem(small.post("/v1/forecast", content=body))


@pytest.mark.parametrize("missing", [None, np.nan])
def test_a_heavy_body_gets_the_answer_of_a_light_one(small, missing):
    days = pd.date_range("2024-01-01", periods=60).strftime("%Y-%m-%d").tolist()
    series = [{"id": "NaN", "values": [1, 5, missing, 2, 8] * 4, "timestamps": days[::step][:20]} for step in (2, 3)]
    body = {"series": series, "absent": "zero"}
    light, other = (small.post("/v1/impute", content=pack(body)).json()["series"] for pack in (json.dumps, heavy))
    assert light == other


def test_a_series_that_is_too_long_is_still_only_skipped(small):
    stray = {"values": [1] * 4, "timestamps": [0, 1, 2, 10**9]}
    body = heavy({"series": [stray, {"values": [1] * 20}], "horizon": 1, "on_error": "skip"})
    skipped, answered = small.post("/v1/forecast", content=body).json()["series"]
    assert skipped["error"]["status"] == 413 and answered["values"]


@pytest.mark.parametrize(("windows", "status", "cause"), [(7, 413, "respond-async"), (1, 422, "y[0]")])
def test_a_call_of_timegpt_is_priced_unparsed(small, windows, status, cause):
    series = {"y": UNREAD["values"] + [1] * (40 * SERIES - 1), "sizes": [40] * SERIES}
    body = heavy({"series": series, "freq": "h", "h": 1, "n_windows": windows})
    assert cause in problem(small.post("/v2/cross_validation", content=body), status)


def test_a_request_that_passed_on_its_price_is_still_not_left_to_time_out(small):
    """A threshold is an option of single series, which the price leaves out. Here it is most of the work."""
    series = [{"values": [1, 2, 4] * 4, "threshold": {"above": 3}}] * 600  # estimated at 6.5 s; a caller may wait 5
    body = heavy({"series": series, "horizon": 50, "quantiles": []})
    assert "respond-async" in problem(small.post("/v1/forecast", content=body), 413)


@pytest.mark.parametrize("write", [pd.DataFrame.to_csv, pd.DataFrame.to_parquet])
@pytest.mark.parametrize(
    ("series", "steps", "route", "cause"),
    [
        (2001, 2, "forecast?horizon=1", "2,000 series"),
        (100, 2, "forecast?horizon=1000", "200,000"),
        (SERIES, 40, "backtest?horizon=1&windows=7", "respond-async"),
    ],
)
def test_a_table_is_refused_by_its_ids_before_its_times_are_read(small, write, series, steps, route, cause):
    table = fairness.long_table(series, steps).to_pandas().astype({"ds": str})
    table.loc[1, "ds"] = "2020-13-45 00:00:00"
    table["remark"] = [
        np.random.default_rng(row).bytes(32).hex() for row in range(len(table))
    ]  # so that the largest is heavy
    assert cause in problem(small.post(f"/v1/{route}", content=write(table, index=False)), 413)
    assert "2020-13-45" in problem(small.post(f"/v1/{route}", content=write(table[:4], index=False)))


def with_an_unread_value(table):
    """In the middle, which the samples that tell a column's kind pass over."""
    table = table.astype({"y": str})
    table.loc[len(table) // 2 + 1, "y"] = "12 or so"
    return table


def tables():
    long = fairness.long_table(100, 200).to_pandas()
    days = pd.date_range("2024-01-01", periods=200).strftime("%Y-%m-%d")
    across = pd.DataFrame("1", pd.Index(long.unique_id.unique(), name="item"), days).reset_index()
    across.iloc[51, 7] = "12 or so"
    long, large_reply = with_an_unread_value(long), "impute?quantiles=" + ",".join(str(n / 20) for n in range(1, 20))
    sparse = long.assign(ds=long.ds.where(long.index % 200 < 199, long.ds + pd.Timedelta(minutes=500)))
    return {
        "on its grids": (sparse, "forecast?horizon=1", "60,000 points"),
        "with a covariate": (long.assign(price=1), f"{large_reply}&covariates=price", "200,000"),
        "with a timezone": (long, f"{large_reply}&timezone=UTC", "200,000"),
        "with inferred ids": (long.rename(columns={"unique_id": "store"}), large_reply, "200,000"),
        "skipping": (long, f"{large_reply}&on_error=skip&freq=unknown", "200,000"),
        "across": (across, large_reply, "200,000"),
    }


@pytest.mark.parametrize("write", [pd.DataFrame.to_csv, pd.DataFrame.to_parquet])
@pytest.mark.parametrize("name", tables())
def test_a_table_is_priced_before_its_numbers_are_read(small, write, name):
    table, route, cause = tables()[name]
    assert cause in problem(small.post(f"/v1/{route}", content=write(table, index=False)), 413)


@pytest.mark.parametrize("delimiter", [",", ", "])
@pytest.mark.parametrize(
    ("series", "horizon", "status", "cause"),
    [(2200, 1, 413, "2,000 series"), (1900, 100, 413, "200,000"), (2000, 25, 400, "close every quote")],
)
def test_a_long_csv_is_refused_by_its_ids_before_it_is_loaded(small, delimiter, series, horizon, status, cause):
    rows = [("unique_id", "ds", "y"), *((f"s{one}", str(step), "1") for one in range(series) for step in range(3))]
    text = "\n".join(map(delimiter.join, [*rows, ("Total", "", "6000"), ("A short row",), ("s0", "3", '"1')]))
    assert cause in problem(small.post(f"/v1/forecast?horizon={horizon}", content=text), status)


def test_one_overlong_series_is_refused_before_its_times_are_read(api):
    table = pd.DataFrame({"unique_id": "a", "ds": pd.Categorical(["2020-13-45"] * 1_000_001), "y": 1.0})
    detail = problem(api.post("/v1/forecast?horizon=1", content=table.to_parquet()), 413)
    assert "series[0] ('a'): it has 1,000,001 values" in detail


def test_rows_of_future_covariates_do_not_count_as_values(small):
    table = pd.DataFrame({"unique_id": "a", "ds": range(25_000), "price": 1.0}).join(pd.Series(range(50), name="y"))
    route = "/v1/backtest?horizon=1&windows=40&known_covariates=price"
    reply = small.post(route, content=table.to_csv(index=False), headers=AS_JOB)
    assert reply.status_code == 202
    small.delete(reply.headers["location"])


def test_a_workbook_is_refused_by_its_count_of_values(small):
    assert "values" in problem(small.post("/v1/forecast?horizon=1", content=fairness.wide_workbook(19_000, 100)), 413)
    assert small.post("/v1/forecast?horizon=1", content=fairness.wide_workbook(19, 2)).status_code == 200


def test_large_requests_are_not_parsed_for_a_queue_that_the_first_has_filled(small):
    def send(series, key):
        body = heavy({"series": series, "horizon": 1, "windows": 15})
        return small.post("/v1/backtest", content=body, headers=AS_JOB | {"Idempotency-Key": key})

    series = [{"values": [1, 2, 3, 4] * 6}] * 1000
    with ThreadPoolExecutor() as pool:
        replies = dict(zip("abc", pool.map(send, [series] * 3, "abc"), strict=True))
    (key,) = (key for key, reply in replies.items() if reply.status_code != 429)
    try:
        assert "queue is full" in problem(send([UNREAD], "d"), 429)
        unpacking = gzip.compress(b"ds,y\n" + b"1,which no parser accepts\n" * 400_000)
        assert "queue is full" in problem(small.post("/v1/impute", content=unpacking, headers=AS_JOB), 429)
        assert send(series, key).headers["location"] == replies[key].headers["location"]
    finally:
        small.delete(replies[key].headers["location"])


@pytest.mark.parametrize("over_redis", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_full_memory_and_one_busy_model_are_met_unparsed(stack, over_redis):
    settings = {"model": f"mini,other={BUILT_IN}", "max_backlog_s": 1, "max_held_bytes": 20_000_000}
    if over_redis:
        stack.start_redis()
    server = stack.start("gateway" if over_redis else "serve", **settings).ready()
    with httpx.Client(base_url=server.url, timeout=120, headers=AS_JOB) as client:

        def send(count, *more, **fields):
            series = [{"values": [1, 2, 3, 4] * 6}] * count + list(more)
            return client.post("/v1/backtest", content=heavy({"series": series, "horizon": 1, "windows": 15} | fields))

        assert send(1500).status_code == 202
        assert "queue is full" in problem(send(1, UNREAD), 429)
        assert "memory for jobs" in problem(send(1500, UNREAD, model="other"), 429)
        assert "values[0]" in problem(send(1, UNREAD, model="other"))
