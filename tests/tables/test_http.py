import io

import pandas as pd
import pytest

from tests.processes import eventually

DAYS = pd.date_range("2024-01-01", periods=28)
LONG = pd.DataFrame({"unique_id": "a", "ds": DAYS, "y": 1200.5 + 130 * DAYS.day_of_week})
CSV = LONG.to_csv(index=False)


def saved(write):
    file = io.BytesIO()
    getattr(LONG, write)(file, index=False)
    return file.getvalue()


def ask(api, body, route="forecast", headers=None, **query):
    return api.post(f"/v1/{route}", content=body, params=query, headers=headers)


@pytest.mark.parametrize(
    "body",
    [
        saved("to_parquet"),
        saved("to_excel"),
        "\ufeffSales\n\n" + LONG[::-1].to_csv(index=False, sep=";", decimal=",", date_format="%d.%m.%Y"),
        "Source:,till\n\n" + LONG.set_index("ds").y.rename("a").to_csv(),
        LONG.set_index("ds").y.rename("a").to_csv() + "Total,99999\n",
    ],
    ids=["parquet", "xlsx", "continental", "details", "wide"],
)
def test_a_table_saved_another_way_holds_the_same_series(api, body):
    (series,) = ask(api, body, "impute").json()["series"]
    assert (series["id"], series["values"]) == ("a", LONG.y.tolist())
    assert series["timestamps"] == DAYS.strftime("%Y-%m-%d").tolist()


def test_a_row_a_day_runs_up_to_midnight(api):
    body = "date,12:00,24:00\n" + "".join(f"2024-01-0{day},{2 * day},{2 * day + 1}\n" for day in range(1, 9))
    (series,) = ask(api, body, "impute").json()["series"]
    assert series["values"] == list(range(2, 18))
    assert series["timestamps"][-1] == "2024-01-09T00:00:00"


@pytest.mark.parametrize(
    ("body", "query", "named"),
    [
        (LONG[:12].to_csv(index=False, date_format="%d/%m/%Y"), {}, "date_order"),
        ("ds;y\n2024-01-01;1.234\n2024-01-02;1.567\n", {}, "decimal"),
        (CSV, {"horizont": 3}, "horizont"),
    ],
    ids=["dates", "numbers", "parameter"],
)
def test_a_refusal_names_what_settles_it(api, body, query, named):
    reply = ask(api, body, horizon=2, **query)
    assert reply.status_code == 422 and named in reply.json()["detail"]


def test_a_csv_answer_keeps_a_formula_as_text_and_carries_warnings(api):
    body = LONG.assign(unique_id="=1+1").drop(9).to_csv(index=False)
    table = pd.read_csv(io.StringIO(ask(api, body, headers={"Accept": "text/csv"}, horizon=2).text))
    assert table.unique_id.tolist() == ["'=1+1"] * 2
    assert "missing_timestamps" in table.warnings[0]


def test_a_job_gives_its_table(api):
    job = ask(api, CSV, headers={"Prefer": "respond-async"}, horizon=2, format="parquet").headers["Location"]
    eventually(lambda: api.get(job).status_code == 200)
    assert pd.read_parquet(io.BytesIO(api.get(job).content)).ds.dt.day.tolist() == [29, 30]


def test_rows_past_the_last_value_are_a_covariates_future(api):
    table = LONG.assign(price=DAYS.day % 5 * 1.0, y=LONG.y.mask(LONG.index >= 26))
    covariates = {"price": {"past": table.price[:26].tolist(), "future": table.price[26:].tolist()}}
    sent = {"values": table.y[:26].tolist(), "start": "2024-01-01", "covariates": covariates}
    (expected,) = api.post("/v1/forecast", json={"series": [sent], "freq": "D", "horizon": 2}).json()["series"]
    (series,) = ask(api, table[::-1].to_csv(index=False), horizon=2, covariates="price").json()["series"]
    assert series["timestamps"] == expected["timestamps"]
    assert series["values"] == pytest.approx(expected["values"], rel=1e-4)


def test_a_csv_answer_has_the_mean_and_the_total(api):
    (series,) = ask(api, CSV, horizon=3, mean=True, total_over=2).json()["series"]
    table = pd.read_csv(io.StringIO(ask(api, CSV, horizon=3, mean=True, total_over=2, format="csv").text))
    assert table["mean"].tolist() == pytest.approx(series["mean"], rel=1e-4)
    assert table.total_median.tolist() == pytest.approx([series["total"]["median"]] * 3, rel=1e-4)
