"""The child processes of `timeomni serve` change no answer, heal, and do not outlive it."""

import os
import shutil
import signal
import time
from pathlib import Path

import psutil
import pytest

from harness.jobs import agree, client, forecast
from harness.processes import eventually
from timeomni.api.offload import LIGHT_BYTES
from timeomni.models.mini.folder import BUILT_IN, WEIGHTS
from timeomni.pipeline.sidecar import Sidecar, SidecarLost

LEVELS = [level / 20 for level in range(1, 20)]


def children_of(server):
    return [child for child in psutil.Process(server.popen.pid).children() if "spawn_main" in command_of(child)]


def command_of(child):
    try:
        return " ".join(child.cmdline())
    except psutil.NoSuchProcess:
        return ""


def has_ended(child):
    try:
        return not child.is_running() or child.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.slow
def test_children_that_are_stopped_or_killed_change_no_answer_and_all_end_with_the_server(stack):
    server, body = stack.start("serve").ready(), forecast(200)
    with client(server) as api:

        def answer():  # so large a body is parsed in a child
            text = api.build_request("POST", "/", json=body).content + b" " * LIGHT_BYTES
            return api.post("/v1/forecast", content=text).raise_for_status().json()

        first = answer()
        # One parses, and others start for the batches once there have been enough of them.
        eventually(lambda: answer() and len(children_of(server)) > 1)
        children = children_of(server)
        for child in children:
            child.suspend()
        assert agree(answer(), first)
        for child in children:
            child.kill()
        eventually(lambda: all(map(has_ended, children)))

        def are_replaced():  # each when its runner next takes a batch that is worth lending
            assert agree(answer(), first)
            return len(children_of(server)) > 1

        eventually(are_replaced)

    successors = children_of(server)
    server.stop()
    assert eventually(lambda: all(map(has_ended, successors)))


@pytest.mark.slow
def test_light_use_starts_no_second_copy_of_the_model(stack):
    with client(server := stack.start("serve").ready()) as api:
        for _ in range(3):
            api.post("/v1/forecast", json=forecast(100)).raise_for_status()
    assert len(children_of(server)) == 1


@pytest.mark.slow
def test_children_use_no_weights_but_those_that_the_server_started_with(stack, tmp_path):
    shutil.copy(BUILT_IN / WEIGHTS, tmp_path)
    server, body = stack.start("serve", model=tmp_path).ready(), forecast(horizon=10_000, quantiles=LEVELS, steps=8)
    shutil.copy(Path(__file__).parents[1] / "stored/0.1.0/tuned" / WEIGHTS, tmp_path)
    with client(server) as changed, client(stack.start("serve").ready()) as stock:
        ours, theirs = (api.post("/v1/forecast", json=body).raise_for_status().json() for api in (changed, stock))
    assert len(children_of(server)) > 1  # so long a piece is lent
    assert agree(ours, theirs)


def test_a_call_that_comes_just_after_a_kill_gets_a_new_child():
    sidecar = Sidecar("os")
    try:
        for _ in range(3):
            os.kill(killed := sidecar.call(os.getpid, patience_s=90), signal.SIGKILL)
            assert sidecar.call(os.getpid, patience_s=90) != killed
    finally:
        sidecar.close()


@pytest.mark.parametrize("call", [(time.sleep, 600), (signal.raise_signal, signal.SIGKILL)], ids=["hangs", "dies"])
def test_a_child_that_is_lost_with_a_call_in_hand_is_replaced(call):
    sidecar = Sidecar("os")
    try:
        first = sidecar.call(os.getpid, patience_s=90)
        with pytest.raises(SidecarLost):
            sidecar.call(*call, patience_s=0.1)
        assert not psutil.pid_exists(first)
        assert sidecar.call(os.getpid, patience_s=90) not in (first, os.getpid())
    finally:
        sidecar.close()
