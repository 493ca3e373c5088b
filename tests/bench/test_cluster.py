"""The same grid on a Dask cluster on loopback."""

import os
import signal
import socket
import sys
from pathlib import Path

import dask
import distributed
import pytest
from distributed import Client, LocalCluster
from distributed.utils import get_mp_context

from simplextune.bench import runner
from simplextune.bench.records import Records

GRID = "--tasks sst2,stsb --sizes 20 --methods lora,prefix-simplex --draws 2 --grid 1"


@pytest.fixture
def forked_workers():
    """On Linux, a worker and its replacement are forked from one process that imports torch."""
    method = "forkserver" if sys.platform == "linux" else "spawn"
    with dask.config.set({"distributed.worker.multiprocessing-method": method}):
        modules = ["distributed", runner.__name__, "transformers.models.bert.modeling_bert"]
        get_mp_context().set_forkserver_preload(modules)
        yield


@pytest.mark.slow
def test_a_cluster_gives_the_serial_records_though_a_worker_is_killed(
    bench, small, records, forked_workers, monkeypatch
):
    serial = bench(f"glue {small} {GRID}")
    write, killed = Records.write, []
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=1, threads_per_worker=1, memory_limit=0, **loopback) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        (worker,) = client.run(os.getpid).values()

        def write_and_kill(self, record):
            if not killed:
                os.kill(worker, getattr(signal, "SIGKILL", signal.SIGTERM))
                killed.append(worker)
            return write(self, record)

        monkeypatch.setattr(Records, "write", write_and_kill)
        spread = bench(f"glue {small} {GRID} --out spread --scheduler {cluster.scheduler_address}")
        assert list(client.run(os.getpid).values()) not in ([], killed)
    assert len(records()) == 8 and records("spread").keys() == records().keys()
    for name, record in records().items():
        for part in ("settings", "result", "versions"):
            assert records("spread")[name][part] == record[part]
    assert spread.out.partition("\n\n")[0] == serial.out.partition("\n\n")[0]


def test_a_scheduler_without_workers_that_is_then_lost_is_named(bench, small, monkeypatch):
    monkeypatch.setattr(runner, "CONNECTION_SECONDS", 2)
    wait = distributed.as_completed
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:

        def close_and_wait(*arguments, **options):
            waiting = wait(*arguments, **options)
            cluster.close()
            return waiting

        monkeypatch.setattr(distributed, "as_completed", close_and_wait)
        done = bench(f"glue {small} {GRID} --scheduler {cluster.scheduler_address}", 2)
    for words in ("has no worker yet", "was lost", "The same command tries them again"):
        assert words in done.err


def test_a_scheduler_that_does_not_answer_is_one_message(bench, small, monkeypatch):
    monkeypatch.setattr(runner, "CONNECTION_SECONDS", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        done = bench(f"glue {small} {GRID} --scheduler {address}", 2)
    assert f"There is no Dask scheduler at {address}" in done.err
    assert not Path("out").exists()
