"""A real Dask cluster on 127.0.0.1 gives the results of one process, even if a worker dies."""

import json
import os
import platform
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from distributed import Client, LocalCluster

from tests.helpers.topics import topic_table
from tmcli.runs.cluster import Cluster


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": 0}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@contextmanager
def killing_a_busy_worker(client):
    client.wait_for_workers(2)
    process_ids = client.run(os.getpid)

    def kill():
        deadline = time.monotonic() + 100
        while not (busy := [name for name, tasks in client.processing().items() if tasks]):
            assert time.monotonic() < deadline
        os.kill(process_ids[busy[0]], signal.SIGKILL)

    with ThreadPoolExecutor() as threads:
        killed = threads.submit(kill)
        yield
        killed.result()


def test_compare_gives_the_runs_of_one_process(cli, client, small_bert, tmp_path):
    command = ["compare", "sample:news", "--methods", "nb,svm,ffn,frozen", "--model", small_bert]
    cli(*command, "-o", tmp_path / "here")
    with killing_a_busy_worker(client):
        cli(*command, "-o", tmp_path / "there", "--scheduler", client.scheduler.address)
    here, there = (
        {
            path.parent.name: json.loads(path.read_text())["metrics"]
            for path in (tmp_path / name).glob("*/run.json")
        }
        for name in ("here", "there")
    )
    assert len(here) == 4
    assert there == here


def test_predict_gives_the_file_of_one_process(cli, client, trained, write, tmp_path, monkeypatch):
    monkeypatch.setattr("tmcli.inference.jobs.blocks._BLOCK_ROWS", 20)
    command = ["predict", trained("svm", "news"), write("in.csv", topic_table(600, 0))]
    cli(*command, "-o", tmp_path / "here.csv")
    with killing_a_busy_worker(client):
        cli(*command, "-o", tmp_path / "there.csv", "--scheduler", client.scheduler.address)
    assert (tmp_path / "there.csv").read_bytes() == (tmp_path / "here.csv").read_bytes()


def test_a_scheduler_that_does_not_answer_is_named(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("tmcli.runs.cluster._TIMEOUT_SECONDS", 0.2)
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unanswered.getsockname()[1]}"
        told = cli("compare", "sample:news", "-o", tmp_path, "--scheduler", address, status=2).err
    assert "No Dask scheduler answers" in told


def test_a_worker_logs_where_the_command_was_told_to(client, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_API_KEY", "secret")
    cluster = Cluster(client)
    seen = [cluster.submit(os.getenv, name).result() for name in ("WANDB_MODE", "WANDB_API_KEY")]
    assert seen == ["offline", None]
    assert set(client.run(os.getenv, "WANDB_MODE").values()) == {None}


@pytest.mark.parametrize(
    ("given", "sent"),
    [
        ("https://user:secret@127.0.0.1:5000/runs", "https://127.0.0.1:5000/runs"),
        ("postgresql+psycopg2://user:s/e@t@127.0.0.1/db", "postgresql+psycopg2://127.0.0.1/db"),
        ("sqlite:////data/team@2/mlflow.db", "sqlite:////data/team@2/mlflow.db"),
    ],
)
def test_a_password_in_a_url_is_not_sent(client, monkeypatch, given, sent):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", given)
    assert Cluster(client).submit(os.getenv, "MLFLOW_TRACKING_URI").result() == sent


def test_a_worker_keeps_its_own_password_for_the_same_server(client, monkeypatch):
    name, workers_own = "MLFLOW_TRACKING_URI", "https://worker:own@127.0.0.1:5000"
    monkeypatch.setenv(name, "https://user:secret@127.0.0.1:5000")
    client.wait_for_workers(2)
    client.run(lambda: os.environ.update({name: workers_own}))
    try:
        assert Cluster(client).submit(os.getenv, name).result() == workers_own
    finally:
        client.run(lambda: os.environ.pop(name))


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="tunes glibc's allocator")
def test_a_worker_that_predicts_reuses_freed_memory(cli, client, trained, write, tmp_path):
    def page_faults_of_a_second_allocation():
        import resource

        bytearray(30_000_000)
        before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
        bytearray(30_000_000)
        return resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before

    command = ["predict", trained("svm", "news"), write("in.csv", topic_table(20, 0))]
    cli(*command, "-o", tmp_path / "out.csv", "--scheduler", client.scheduler.address)
    # Only the worker that got the one block has predicted. New memory would take 7,000 faults.
    assert min(client.run(page_faults_of_a_second_allocation).values()) < 1000
