"""Wherever the work runs, the figures are those of the local run."""

import json
import multiprocessing
import os
import signal
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor

import pytest
from known import MODELS

import estimable
from estimable.study.work import Progress

FILE = MODELS / "paper_state_space.toml"
MODEL = estimable.load(FILE)
STUDIES = {
    "check": lambda **where: estimable.check(MODEL, T=[4, 6], K=32, **where),
    "sweep": lambda **where: estimable.sweep(MODEL, {"a": "0.2:1:9"}, T=6, K=16, **where),
    "plan": lambda **where: estimable.plan(MODEL, {"a": 0.04}, K=40, **where),
}


def figures(content):
    return {key: value for key, value in content.items() if key != "seconds"}


@pytest.fixture(scope="module")
def processes():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        yield pool


@pytest.fixture(scope="module")
def client():
    from distributed import Client, LocalCluster

    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": quiet}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, memory_limit=0, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_a_quick_sweep_in_another_process(processes):
    there, here = (
        estimable.sweep(MODEL, {"a": [0.5, 2]}, T=4, executor=each) for each in (processes, None)
    )
    assert there.points == here.points


@pytest.mark.slow
@pytest.mark.parametrize("name", STUDIES)
def test_fits_in_another_process(name, processes):
    study = STUDIES[name]
    assert figures(study(executor=processes).to_dict()) == figures(study().to_dict())


class KillAWorker(Progress):
    """When the first task of the last stage is done, and the others are under way."""

    def __init__(self, client):
        self.client, self.armed, self.killed = client, False, None

    def begin(self, label, total):
        self.armed = label in ("Fits", "Points")

    def advance(self):
        if self.armed and not self.killed:
            busy = self.client.processing()
            worker = max(busy, key=lambda address: len(busy[address]))
            assert busy[worker]
            self.killed = self.client.run(os.getpid, workers=[worker])[worker]
            os.kill(self.killed, signal.SIGTERM)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["check", "sweep"])
def test_killing_a_dask_worker_loses_nothing(name, client):
    client.wait_for_workers(2, timeout=120)
    killer, study = KillAWorker(client), STUDIES[name]
    there = study(executor=client.get_executor(pure=False), progress=killer)
    assert killer.killed not in (None, *client.run(os.getpid).values())
    assert figures(there.to_dict()) == figures(study().to_dict())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "options"),
    [("check", "-T 4,6 -K 32"), ("sweep", "--vary a=0.2:1:9 -T 6 -K 16")],
)
def test_the_command_runs_on_a_dask_scheduler(name, options, client):
    from distributed import get_task_stream

    line = [sys.executable, "-m", "estimable", name, FILE, *options.split(), "--json"]
    with get_task_stream(client) as stream:
        done = subprocess.run(
            [*line, "--scheduler", client.scheduler.address], capture_output=True, check=True
        )
    assert len(stream.data) > 5
    assert figures(json.loads(done.stdout)) == figures(STUDIES[name]().to_dict())
