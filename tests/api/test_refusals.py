"""Bad and oversize requests."""

import json
import socket

import httpx
import numpy as np
import pytest

from harness.calls import answers, forecast, post, problem, stamped, wave
from timeomni.api import intake
from timeomni.api.pricing import Pricer
from timeomni.errors import TooLarge
from timeomni.models.catalogue import served_models
from timeomni.pipeline.lanes import MOST_CHUNKS
from timeomni.schema.estimates import BacktestRequest
from timeomni.schema.series import SeriesIn
from timeomni.settings import Settings
from timeomni.tasks import Backtest, Forecast, Impute

EMPTY = {"id": "dead", "values": [None, None, None]}


@pytest.fixture(scope="module")
def limits(api):
    return api.get("/v1/models").json()["models"][0]["limits"]


@pytest.mark.parametrize("body", [b"", b'{"series": [', b"\xff\xfe", b"[" * 5000])
def test_a_body_that_is_not_json_gets_a_reason(api, body):
    reply = api.post("/v1/forecast", content=body, headers={"Content-Type": "application/json"})
    assert "not JSON" in problem(reply, 400)


@pytest.mark.parametrize(
    ("series", "fields", "cause"),
    [
        ([1, 2], {"horizn": 3}, "horizn: unknown field"),
        ([1, "2"], {}, "series[0].values[1]: "),
        ([1, True], {}, "series[0].values[1]: "),
        ([1, float("inf")], {}, "values[1] is infinite"),
        ([1, 10**400], {}, "values[1]"),
        ([], {}, "no values"),
        ([1, 2], {"quantiles": [0.5, 1]}, "quantiles[1]: "),
        ([1, 2], {"quantiles": [float("nan")]}, "quantiles[0]: "),
        ([1, 2], {"model": "other"}, "Choose from mini"),
        ({"values": [1, 2], "bounds": [float("nan"), 1]}, {}, "series[0].bounds[0]: "),
        ({"values": [1, 2], "timestamps": [1]}, {}, "2 values and 1 timestamps"),
        ({"values": [1, 2], "timestamps": [1, 2], "start": 1}, {}, "both `timestamps` and `start`"),
        ([1, 2], {"end": 5}, "`end` needs"),
    ],
)
def test_a_bad_field_is_named_with_its_cause(api, series, fields, cause):
    assert cause in problem(post(api, "forecast", series, horizon=3, **fields))


@pytest.mark.parametrize(("method", "path", "status"), [("GET", "/v1/forecast", 405), ("POST", "/v1/predict", 404)])
def test_a_wrong_route_points_to_the_docs(api, method, path, status):
    assert "/docs" in problem(api.request(method, path), status)


def test_a_series_with_nothing_observed_refuses_the_request_by_name(api):
    detail = problem(post(api, "forecast", wave(30), EMPTY, horizon=3))
    assert "series[1] ('dead')" in detail and "missing" in detail and "`on_error`" in detail
    assert "on_error" not in answers(api, "forecast", EMPTY, horizon=3, on_error="skip")[0]["error"]["detail"]


@pytest.mark.parametrize("multivariate", [False, True])
def test_skipped_series_get_errors_in_place_and_the_rest_are_unharmed(api, multivariate):
    far = stamped([0, 1, 2, 1e12])
    dead, good, huge = answers(
        api, "forecast", EMPTY, wave(30), far, horizon=3, on_error="skip", multivariate=multivariate
    )
    assert dead["id"] == "dead" and set(dead) == {"id", "error"}
    assert (dead["error"]["status"], huge["error"]["status"]) == (422, 413)
    assert good == forecast(api, wave(30))


def test_a_request_whose_every_series_is_skipped_is_answered(api):
    assert "error" in answers(api, "impute", EMPTY, on_error="skip", multivariate=True)[0]


FAR_APART = {
    "seconds": ([stamped(["1970-01-01T00:00:00", "2024-01-01T00:00:00"])], {"freq": "s"}),
    "inferred": ([stamped(["2024-01-01T00:00:00", "2024-01-01T00:00:01", "9000-01-01T00:00:00"])], {}),
    "business days": ([stamped(["1001-01-01", "9001-01-01"])], {"freq": "B"}),
    "business hours": ([stamped(["2024-01-01T09:00", "9001-01-01T09:00"])], {"freq": "bh"}),
    "numbers": ([stamped([0, 5e-324, 1e100])], {}),
    "end": ([{"values": [1, 2], "start": "2024-01-01"}], {"freq": "ms", "end": "9000-01-01"}),
    "multivariate": ([stamped([0, 1]), stamped([1e9, 1e9 + 1])], {"multivariate": True}),
    "multivariate days": (
        [{"values": [1], "start": "1001-01-01"}, {"values": [1], "start": "9001-01-01"}],
        {"multivariate": True, "freq": "B"},
    ),
    "many series": ([stamped([0, 1, 2, 999_999])] * 5000, {}),
}


@pytest.mark.parametrize(("series", "fields"), FAR_APART.values(), ids=FAR_APART)
def test_stamps_that_would_expand_into_a_huge_grid_are_refused(api, series, fields):
    assert "limit" in problem(post(api, "impute", *series, **fields), 413)


def test_too_many_series_values_or_output_numbers_are_refused_with_the_limit(api, limits):
    wide = {"horizon": limits["horizon"], "quantiles": np.arange(1, 200) / 200}
    for name, series, fields in [
        ("series", [[1]] * (limits["series"] + 1), {"horizon": 1}),
        ("points_per_series", [[1] * (limits["points_per_series"] + 1)], {"horizon": 1}),
        ("output_numbers", [[1]] * 20, wide),
    ]:
        assert f"{limits[name]:,}" in problem(post(api, "forecast", *series, **fields), 413)


def test_an_oversize_body_is_refused_before_it_is_sent(api, limits):
    with socket.create_connection((api.base_url.host, api.base_url.port), timeout=120) as connection:
        head = f"POST /v1/forecast HTTP/1.1\r\nHost: localhost\r\nContent-Length: {limits['body_bytes'] + 1}\r\n\r\n"
        connection.sendall(head.encode())
        assert connection.recv(4096).startswith(b"HTTP/1.1 413")


def planned(body, **limits):
    settings = Settings(**limits)
    return intake.plan_json(Pricer(Forecast, served_models(settings), None, settings), body, "test")


@pytest.mark.parametrize("item", [b"1,", b"[]", b'"a" :0', b'"values"'])
def test_a_body_too_crowded_for_the_limits_is_refused_unparsed(item):
    with pytest.raises(TooLarge):
        planned(item * 1000, max_series=2, max_points=10)


@pytest.mark.parametrize(
    "series",
    [
        [{"values": [1] * 60}],
        [{"values": [1], "timestamps": [1] * 60}],
        [{"values": [1] * 30, "covariates": {"a": {"past": [1] * 30}}}],
        [{"covariates": {}}] * 3,
        [{"values": [1] * 21}],
        {"y": [1] * 21, "sizes": [21]},
        {"y": [1] * 11, "X": [[1] * 11], "sizes": [11]},
        {"y": [1] * 20, "sizes": [10, 5, 5]},
    ],
)
def test_a_body_that_the_rough_counts_let_through_is_counted_exactly_before_it_is_parsed(series):
    body = json.dumps({"series": series, "future": "which no parser accepts"}).encode()
    with pytest.raises(TooLarge):
        planned(body, max_series=2, max_points=20)


def test_a_body_with_exactly_the_most_points_is_parsed():
    series = [{"values": [1] * 5, "timestamps": [*range(5)], "covariates": {"a": {"past": [1] * 5}}}] * 2
    body = json.dumps({"series": series, "horizon": 1}).encode()
    assert planned(body, max_series=2, max_points=20).series == 2


@pytest.mark.parametrize(
    ("lengths", "fields", "cause"),
    [
        ([1, 1_000_001], {}, "series[1]: it has 1,000,001 values"),
        ([600_000] * 2, {"quantiles": [n / 30 for n in range(1, 30)]}, "36,000,000 numbers"),
    ],
)
def test_lengths_that_are_past_a_limit_are_refused_unparsed_unless_that_skips_a_series(api, lengths, fields, cause):
    series = [["which no parser accepts", *[1] * (length - 1)] for length in lengths]
    assert cause in problem(post(api, "impute", *series, **fields), 413)
    skipping = post(api, "impute", *series, **fields, on_error="skip")
    assert skipping.status_code == (422 if cause.startswith("series[") else 413)


def test_a_reply_is_priced_by_what_is_left_of_its_series_after_end(api):
    series, levels = {"values": [1] * 600_000, "start": 1}, [n / 30 for n in range(1, 30)]
    assert len(answers(api, "impute", series, series, end=20, quantiles=levels)[0]["values"]) == 20


def test_skipped_series_count_against_the_limit_on_points(api, limits):
    empty = [{"values": [None], "start": 0}] * 10
    assert f"{limits['points']:,}" in problem(post(api, "impute", *empty, end=999_999, on_error="skip"), 413)


@pytest.mark.parametrize(("count", "steps"), [(10_000, 500), (5, 1_000_000)])
@pytest.mark.parametrize(("kind", "fields"), [(Forecast, {"horizon": 48}), (Impute, {})])
def test_five_million_points_are_admitted_within_the_default_wait(kind, fields, count, steps):
    """`benchmarks.limits` runs them to the end."""
    settings = Settings()
    series = SeriesIn(values=([1.0] * 9 + [None]) * (steps // 10))
    request = kind.request_type(series=[series] * count, **fields)
    plan = intake.plan(kind, request, served_models(settings), settings, "test")
    assert plan.series == count and plan.cost <= settings.sync_timeout_s


def test_a_vast_job_is_stored_in_few_chunks():
    settings = Settings()
    request = BacktestRequest(series=[SeriesIn(values=[1.0, 2.0] * 20)] * 12_000, horizon=1, windows=30)
    plan = intake.plan(Backtest, request, served_models(settings), settings, "test")
    assert plan.cost > MOST_CHUNKS * plan.model.costs.batch and len(plan.chunks) <= 2 * MOST_CHUNKS


@pytest.mark.slow
def test_a_backend_that_is_down_gets_a_503_with_a_reason(stack):
    redis = stack.start_redis()
    gateway = stack.start("gateway").ready()
    redis.stop()
    with httpx.Client(base_url=gateway.url, timeout=120) as api:
        reply = post(api, "forecast", wave(30), horizon=3)
    assert problem(reply, 503) and "retry-after" in reply.headers
