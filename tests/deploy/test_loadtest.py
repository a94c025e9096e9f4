import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import numpy as np
import orjson
import pytest

from loadtest.cases import Case, WrongAnswer
from tests.deploy.environments import ROOT


def swap_answers(first, second):
    first["id"], second["id"] = second["id"], first["id"]
    return [second, first]


def flatten(first, second):
    level = [float(np.mean(first["values"]))] * len(first["values"])
    return [first | {"values": level, "quantiles": {"0.1": level, "0.9": level}}, second]


def cross(first, second):
    return [first | {"quantiles": dict(zip(["0.9", "0.1"], first["quantiles"].values(), strict=True))}, second]


@pytest.mark.parametrize("horizon", [24, 0])
@pytest.mark.parametrize(
    "spoil",
    [
        swap_answers,
        flatten,
        cross,
        lambda first, _: [first],
        lambda first, second: [first | {"values": first["values"][1:]}, second],
        lambda first, second: [first | {"values": [None, *first["values"][1:]]}, second],
    ],
)
def test_the_services_answer_passes_and_a_spoilt_one_does_not(spoil, horizon, api):
    case = Case.draw(np.random.default_rng(0), series=2, points=336, horizon=horizon)
    reply = api.post(case.route, json=orjson.loads(orjson.dumps(case.body))).json()
    case.check(reply)
    with pytest.raises(WrongAnswer):
        case.check({"series": spoil(*reply["series"])})


@pytest.mark.slow
def test_a_run_against_a_service_that_answers_wrongly_fails(service_url):
    class Flattening(BaseHTTPRequestHandler):
        def do_POST(self):
            body = orjson.loads(self.rfile.read(int(self.headers["Content-Length"])))
            first, *rest = httpx.post(service_url + self.path, json=body, timeout=120).json()["series"]
            self.send_response(200)
            self.end_headers()
            self.wfile.write(orjson.dumps({"series": [flatten(first, None)[0], *rest]}))

    with ThreadingHTTPServer(("127.0.0.1", 0), Flattening) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        options = f"--url http://127.0.0.1:{server.server_port} --users 1 --run-time 2s --p95-ms 1e9"
        done = subprocess.run(
            [sys.executable, "-m", "loadtest", *options.split()], cwd=ROOT, capture_output=True, text=True
        )
        server.shutdown()
    assert done.returncode == 1 and "small forecast: WrongAnswer: far from the truth" in done.stdout
