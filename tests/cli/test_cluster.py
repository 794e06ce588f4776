"""Faults of a Dask cluster, on one that each test starts on the loopback address."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import dask
import pytest
from distributed import Client, Future, LocalCluster
from known import MODELS

from estimable.cli import main

pytestmark = pytest.mark.slow


@pytest.fixture
def start(monkeypatch):
    monkeypatch.setattr("estimable.cli.cluster._ANSWER", 3)
    clusters = []

    def start(workers):
        quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0", "allowed_failures": 0}
        options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": quiet}
        clusters.append(LocalCluster(n_workers=workers, threads_per_worker=1, **options))
        return clusters[-1]

    with mock.patch.dict(os.environ):
        yield start
    with dask.config.set({"distributed.comm.timeouts.connect": 1}):
        for each in clusters:
            each.close()


def sweep(cluster, out):
    line = ["sweep", MODELS / "paper_variance.toml", "--vary", "b=1:2:300", "-T", "3", "--out", out]
    return main([*map(str, line), "--scheduler", cluster.scheduler_address])


def test_a_cluster_without_workers(start, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("estimable.cli.cluster.PATIENCE", 3)
    assert sweep(start(0), tmp_path) == 3
    assert "has had no worker for 3 seconds" in capsys.readouterr().err


def cancel(cluster):
    with Client(cluster, set_as_default=False) as client:
        client.cancel([Future(key, client) for key in list(cluster.scheduler.tasks)], force=True)


def kill_worker(cluster):
    (nanny,) = cluster.workers.values()
    os.kill(nanny.pid, signal.SIGTERM)


def stop_scheduler(cluster):
    cluster.sync(cluster.scheduler.close)


@pytest.mark.parametrize(
    ("fault", "message"),
    [(cancel, "was cancelled"), (kill_worker, "worker died"), (stop_scheduler, "was lost")],
)
def test_a_fault_is_named_and_finished_points_are_kept(fault, message, start, tmp_path, capsys):
    cluster = start(1)

    def strike():
        for _ in range(1200):
            if kept := set(tmp_path.glob("points/*.json")):
                fault(cluster)
                return kept
            time.sleep(0.1)
        return None

    with ThreadPoolExecutor(1) as pool:
        struck = pool.submit(strike)
        assert sweep(cluster, tmp_path) == 3
    assert struck.result() <= set(tmp_path.glob("points/*.json"))
    assert message in capsys.readouterr().err
