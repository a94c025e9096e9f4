"""Meter exports with a row a day. Readings count up, so one that is lost or misplaced shows."""

import pandas as pd
import pytest

from timeomni.client import Client

ZONE = "Europe/Berlin"
SPRING, AUTUMN = "2024-03-30", "2024-10-26"


def export(first_day, minutes, names_ends):
    """Three days, and the instant that each reading's column names."""
    step, start = pd.Timedelta(minutes=minutes), pd.Timestamp(first_day, tz=ZONE)
    starts = pd.date_range(start, start + pd.DateOffset(days=3), freq=step, inclusive="left")
    cells = pd.DataFrame({"date": starts.date, "minute": starts.hour * 60 + starts.minute + minutes * names_ends})
    cells = cells.assign(again=cells.duplicated(), reading=range(len(cells)))
    table = cells.pivot(index="date", columns=["minute", "again"], values="reading")
    table = table[
        sorted(
            table, key=lambda column: (3 * 60 - minutes * (not names_ends), column[0]) if column[1] else (column[0], 0)
        )
    ]
    table.columns = [f"{minute // 60:02}:{minute % 60:02}" for minute, _ in table.columns]
    return table, starts + step * int(names_ends)


@pytest.mark.parametrize("first_day", [SPRING, AUTUMN])
@pytest.mark.parametrize(
    ("minutes", "names_ends", "order"), [(60, False, 1), (60, True, -1), (30, False, -1), (30, True, 1)]
)
def test_every_reading_keeps_its_instant(api, first_day, minutes, names_ends, order):
    table, instants = export(first_day, minutes, names_ends)
    reply = api.post("/v1/impute", content=table[::order].to_csv(), params={"timezone": ZONE, "rationale": False})
    assert reply.is_success, reply.text
    (series,) = reply.json()["series"]
    assert series["values"] == list(range(len(instants)))
    assert series["timestamps"] == [instant.isoformat() for instant in instants]


def test_the_client_reads_the_spring_day_too(service_url):
    table, instants = export(SPRING, 60, False)
    with Client(service_url) as client:
        assert client.impute(table.to_csv().encode(), timezone=ZONE).ds.tolist() == list(instants)


def test_an_autumn_hour_with_no_column_is_a_gap(api):
    table, _ = export(AUTUMN, 60, False)
    body = table.loc[:, ~table.columns.duplicated()].to_csv()
    (series,) = api.post("/v1/impute", content=body, params={"timezone": ZONE}).json()["series"]
    assert [series["timestamps"][step] for step in series["filled"]] == ["2024-10-27T02:00:00+01:00"]
