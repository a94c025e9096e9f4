import numpy as np
import pandas as pd
import pytest

from timeomni import client as module
from timeomni.client import Client, ServiceError

HOURS = pd.date_range("2024-03-28", periods=73, freq="h", tz="Europe/Berlin")
SHOPS = pd.concat(pd.DataFrame({"shop": n, "at": HOURS, "sold": n * (5 + np.sin(HOURS.hour / 4))}) for n in (3, 1, 2))


@pytest.fixture
def client(service_url):
    with Client(service_url) as client:
        yield client


def test_a_forecast_keeps_the_frames_names_ids_and_zone(client):
    forecast = client.forecast(SHOPS, 2, id_columns="shop")
    assert forecast.shop.tolist() == [3, 3, 1, 1, 2, 2]
    assert forecast["at"][:2].tolist() == list(pd.date_range(HOURS[-1], periods=3, freq="h")[1:])
    assert str(forecast["at"].dt.tz) == "Europe/Berlin"
    assert forecast.rationale.count() == 3


def test_a_table_split_into_jobs_gives_the_same_answer(client, monkeypatch):
    whole = client.forecast(SHOPS, 2, id_columns="shop", rationale=False)
    monkeypatch.setattr(module, "PART_SERIES", 2)
    monkeypatch.setattr(module, "JOB_SERIES", 0)
    pd.testing.assert_frame_equal(client.forecast(SHOPS, 2, id_columns="shop", rationale=False), whole, rtol=1e-3)


def test_a_refusal_carries_the_servers_explanation(client):
    with pytest.raises(ServiceError, match="freq 'often'") as refusal:
        client.impute(SHOPS, id_columns="shop", freq="often")
    assert refusal.value.status == 422 and refusal.value.request_id
