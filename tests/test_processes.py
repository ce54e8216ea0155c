"""Real processes: killed ones, several at once, and what they import."""

import json
import os
import socket
import subprocess
import sys
import time

import pytest
import torch
from safetensors.torch import load_file

TMCLI = [sys.executable, "-m", "tmcli"]


def strings(parts):
    return [str(part) for part in parts]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def losses(folder):
    return [json.loads(line)["loss"] for line in (folder / "history.jsonl").open()]


@pytest.fixture(params=["finetune", "pretrain"])
def training(request, bert, vocabulary):
    if request.param == "finetune":
        return ["finetune", "sample:ner", "--model", bert]
    return ["pretrain", "sample:corpus", "--vocab", vocabulary, "--batch-size", 8]


def test_a_killed_run_resumes_to_the_same_bytes(cli, training, tmp_path):
    command = [*training, "--steps", 60, "--device", "cpu"]
    cli(*command, "-o", tmp_path / "unbroken")
    folder = tmp_path / "killed"
    with subprocess.Popen(
        strings([*TMCLI, *command, "-o", folder, "--checkpoint-every", "0.1s"])
    ) as process:
        while process.poll() is None and not (folder / "unfinished/checkpoint.pt").exists():
            time.sleep(0.005)
        process.kill()
    assert "--resume" in cli(*command, "-o", folder, status=2).err
    assert (
        "--lr (was not given, is 0.5)"
        in cli(*command, "-o", folder, "--resume", "--lr", 0.5, status=2).err
    )
    assert "Going on from step" in cli(*command, "-o", folder, "--resume").err
    assert (folder / "model.safetensors").read_bytes() == (
        tmp_path / "unbroken/model.safetensors"
    ).read_bytes()
    assert not (folder / "unfinished").exists()


@pytest.mark.parametrize("nodes", [1, 2])
def test_two_processes_train_as_one(training, nodes, tmp_path):
    command = [*training, "--steps", 8, "--dropout", 0, "--device", "cpu", "--json", "-o"]
    # One thread on both sides: the thread count changes rounding, which SVD and Adam magnify.
    options = {
        "stdout": subprocess.PIPE,
        "text": True,
        "env": os.environ | {"OMP_NUM_THREADS": "1"},
    }
    single = subprocess.run(strings([*TMCLI, *command, tmp_path / "one"]), check=True, **options)
    alone = json.loads(single.stdout)
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nnodes",
        nodes,
        "--nproc-per-node",
        2 // nodes,
    ]
    launch += ["--master-addr", "127.0.0.1", "--master-port", free_port()]
    launched = [
        subprocess.Popen(
            strings([*launch, "--node-rank", node, "-m", "tmcli", *command, tmp_path / "two"]),
            **options,
        )
        for node in range(nodes)
    ]
    together = json.loads("".join(process.communicate(timeout=300)[0] for process in launched))
    assert [process.returncode for process in launched] == [0] * nodes
    assert losses(tmp_path / "two") == pytest.approx(losses(tmp_path / "one"), abs=1e-4)
    saved = [load_file(tmp_path / name / "model.safetensors") for name in ("one", "two")]
    torch.testing.assert_close(*saved, atol=2e-3, rtol=0)
    for split, metrics in alone["metrics"].items():
        for key in ("n", "tokens", "entities", "masked", "mlm_loss") if metrics else ():
            assert together["metrics"][split].get(key) == pytest.approx(metrics.get(key), abs=1e-3)


def imported_by(*arguments, stdin=None):
    command = strings([sys.executable, "-X", "importtime", "-m", "tmcli", *arguments])
    done = subprocess.run(command, capture_output=True, text=True, input=stdin, check=True)
    return {line.rsplit("|", 1)[-1].strip() for line in done.stderr.splitlines()}, done.stdout


def test_help_imports_nothing_heavy():
    modules, _ = imported_by("finetune", "--help")
    assert "typer" in modules
    assert not modules & {"torch", "transformers", "sklearn", "numpy", "datasets"}


def test_a_baseline_trains_and_reads_a_pipe_without_torch(tmp_path):
    training, _ = imported_by("baseline", "sample:news", "-o", tmp_path)
    predicting, output = imported_by(
        "predict", tmp_path, "-", stdin="The striker scored a goal\n\n"
    )
    assert "sklearn" in training
    assert not (training | predicting) & {"torch", "transformers", "evaluate"}
    records = [json.loads(line) for line in output.splitlines()]
    assert [record["text"] for record in records] == ["The striker scored a goal", ""]
    assert records[0]["label"] == "Sports"
