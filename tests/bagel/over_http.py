"""What the tiny checkpoint must do behind any deployment. Its weights are random, so its numbers mean nothing."""

import base64
import io

import httpx
import numpy as np
from PIL import Image

from timeomni.models.bagel import prompts

HISTORY = [5.0, 7.0, 8.0, 7.5, 9.0, 3.0, 2.0] * 6
INSTRUCTION = prompts.forecast_instruction(1, 7, context_cycles=4, horizon_cycles=2)
QUICK = {"steps": 1, "text_guidance": 1, "images": True}


def decoded(data_url):
    return np.array(Image.open(io.BytesIO(base64.b64decode(data_url.partition(",")[2]))))


def assert_answers_over_http(url):
    """Returns the forecast."""

    def ask(route, values, **fields):
        reply = httpx.post(f"{url}/v1/{route}", json={"series": [{"values": values}], **QUICK, **fields}, timeout=600)
        assert reply.is_success, reply.text
        assert reply.json()["model"] == "timeomni-vl"
        (entry,) = reply.json()["series"]
        assert decoded(entry["images"][0]["after"]).shape == (896, 896, 3)
        return entry

    forecast = ask("forecast", HISTORY, horizon=10)
    assert (len(forecast["values"]), forecast["quantiles"]) == (10, {})
    assert np.ptp(forecast["values"]) > 0 and forecast["rationale"]["chain_of_thought"]

    imputation = ask("impute", HISTORY[:14] + [None] * 7 + HISTORY[21:], think=False)
    assert imputation["filled"] == list(range(14, 21))
    assert imputation["values"][:14] + imputation["values"][21:] == HISTORY[:14] + HISTORY[21:]
    assert np.ptp(imputation["values"][14:21]) > 0 and imputation["rationale"]["chain_of_thought"] is None
    return forecast
