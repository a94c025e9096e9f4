"""A sample of stamps never promises more steps than its series gets, or a request that fits would be refused."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pytest

from timeomni.api.spans import fewest_steps
from timeomni.errors import InvalidInput
from timeomni.schema.estimates import ForecastRequest
from timeomni.series.placement import placer_for
from timeomni.series.series import Series

FREQS = ["7s", "15min", "h", "2h", "6h", "D", "3D", "B", "W", "2W", "SMS", "SME", "MS", "ME", "BME", "QS", "YE"]
THREE_DAYS = pd.offsets.CustomBusinessDay(weekmask="Mon Tue Fri")


def written(rng, freq):
    """Stamps around a change of the clocks, with gaps and in any order, and the options that go with them."""
    zone = rng.choice([None, "Europe/Berlin", "Australia/Lord_Howe"])
    start = pd.Timestamp(rng.choice(["2024-03-31 04:00", "2024-10-27 04:00"])) - pd.Timedelta(days=rng.integers(3))
    times = pd.date_range(start, periods=rng.choice([2, 5, 20, 150]), freq=freq, tz=zone)
    times = times[(rng.random(len(times)) < rng.choice([0.3, 0.8, 1])) | (np.arange(len(times)) == 0)]
    options = {"absent": str(rng.choice(["missing", "zero"]))}
    if zone and rng.random() < 0.5:
        options["timezone"] = str(zone)
        times = times.tz_localize(None) if rng.random() < 0.5 else times
    if isinstance(freq, str) and rng.random() < 0.4:
        options |= {"freq": freq} | ({"resample": "sum"} if rng.random() < 0.3 else {})
    if rng.random() < 0.2:
        options["end"] = times[rng.integers(len(times))].isoformat()
    stamps = [time.isoformat() for time in times]
    return [stamps, stamps[::-1], rng.permutation(stamps).tolist()][rng.integers(3)], options


@pytest.mark.parametrize("freq", [*FREQS, THREE_DAYS], ids=str)
def test_a_sample_never_promises_more_steps_than_a_series_has(freq):
    rng, placed = np.random.default_rng(0), 0
    for _ in range(100):
        stamps, options = written(rng, freq)
        request = ForecastRequest(series=[{"values": [1], "timestamps": stamps}], horizon=1, **options)
        series = Series(index=0, values=np.ones(len(stamps)))
        with suppress(InvalidInput):
            placer_for(request).place(series, stamps, None)
            placed += 1
            for size in (4, 16):
                sample = (stamps[: size - 1] + stamps[-1:] * size)[: size - 1] + stamps[-1:]
                assert fewest_steps([sample], request)[0] <= len(series.values), (stamps, options)
    assert placed > 20
