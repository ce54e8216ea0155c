"""These tests kill real processes, train with two at once, and list what a process imports."""

import json
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import tmcli
from tests.helpers.processes import Forked

MAIN_SCRIPT = Path(tmcli.__file__).with_name("__main__.py")


def strings(parts):
    return [str(part) for part in parts]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def losses(folder):
    return [json.loads(line)["loss"] for line in (folder / "history.jsonl").open()]


@pytest.fixture
def training(request, bert, vocabulary):
    if request.param == "awd-lstm":
        return ["pretrain", "sample:corpus", "--arch", "awd-lstm", "--batch-size", 4]
    if request.param == "bilstm":
        return ["baseline", "sample:ner", "--method", "bilstm", "--hidden", 16]
    if request.param == "finetune":
        return ["finetune", "sample:ner", "--model", bert]
    return ["pretrain", "sample:corpus", "--vocab", vocabulary, "--batch-size", 8]


def weights_of(folder):
    return next(path for path in folder.iterdir() if path.stem in ("model", "weights"))


@pytest.mark.parametrize("training", ["finetune", "pretrain", "awd-lstm", "bilstm"], indirect=True)
def test_a_killed_run_resumes_to_the_same_bytes(cli, training, tmp_path):
    command = [*training, "--steps", 40, "--device", "cpu"]
    cli(*command, "-o", tmp_path / "unbroken")
    folder = tmp_path / "killed"
    with Forked("tmcli", *command, "-o", folder, "--checkpoint-every", "0.05s") as child:
        while child.process.is_alive() and not (folder / "unfinished/checkpoint.pt").exists():
            time.sleep(0.005)
        child.process.kill()
    assert "--resume" in cli(*command, "-o", folder, status=2).err
    assert (
        "--lr (was not given, is 0.5)"
        in cli(*command, "-o", folder, "--resume", "--lr", 0.5, status=2).err
    )
    assert "Resuming from step" in cli(*command, "-o", folder, "--resume").err
    assert weights_of(folder).read_bytes() == weights_of(tmp_path / "unbroken").read_bytes()
    assert not (folder / "unfinished").exists()


def launch_two(launcher, *command):
    """Run a command in two processes, and return the one JSON object that they print.

    `accelerate` starts new interpreters. `torchrun` forks its workers, which is much faster.
    """
    port = free_port()
    if launcher == "accelerate":
        starts = [["accelerate.commands.launch", "--multi_gpu", "--num_processes", 2]]
        options = ["--main_process_ip", "127.0.0.1", "--main_process_port", port, "-m", "tmcli"]
    else:
        if launcher == "one node":
            starts = [["torch.distributed.run", "--nproc-per-node", 2]]
        else:
            node = ["torch.distributed.run", "--nnodes", 2, "--nproc-per-node", 1, "--node-rank"]
            starts = [[*node, rank] for rank in range(2)]
        options = ["--master-addr", "127.0.0.1", "--master-port", port]
        options += ["--start-method", "fork", "--run-path", MAIN_SCRIPT]
    with ExitStack() as stack:
        launched = [stack.enter_context(Forked(*start, *options, *command)) for start in starts]
        return json.loads("".join(child.output() for child in launched))


def test_a_second_node_stops_too_when_the_run_is_finished(cli, bert, tmp_path):
    command = ["finetune", "sample:news", "--model", bert, "--steps", 1, "--json", "-o", tmp_path]
    finished = cli(*command).json
    assert launch_two("two nodes", *command, "--resume") == finished


@pytest.mark.parametrize(
    ("training", "launcher"),
    [("finetune", "one node"), ("pretrain", "two nodes"), ("awd-lstm", "accelerate")],
    indirect=["training"],
)
def test_two_processes_train_as_one(cli, training, launcher, tmp_path):
    command = [*training, "--steps", 8, "--dropout", 0, "--device", "cpu", "--json", "-o"]
    alone = cli(*command, tmp_path / "one").json
    together = launch_two(launcher, *command, tmp_path / "two")
    assert losses(tmp_path / "two") == pytest.approx(losses(tmp_path / "one"), abs=1e-4)
    saved = [load_file(weights_of(tmp_path / name)) for name in ("one", "two")]
    torch.testing.assert_close(*saved, atol=2e-3, rtol=0)
    for split, metrics in alone["metrics"].items():
        for key in ("n", "tokens", "entities", "masked", "mlm_loss") if metrics else ():
            assert together["metrics"][split].get(key) == pytest.approx(metrics.get(key), abs=1e-3)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_no_thread_of_gloo_is_left_when_python_shuts_down():
    script = """
import atexit, pathlib
def count():
    print(sum("gloo" in p.read_text() for p in pathlib.Path("/proc/self/task").glob("*/comm")))
atexit.register(count)  # The first registered is the last to run.
from torch import distributed
from tmcli.engine.devices import gather_from_processes
distributed.init_process_group("gloo", store=distributed.HashStore(), rank=0, world_size=1)
gather_from_processes(None)
count()
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    at_work, at_exit = map(int, printed.split())
    assert at_work > at_exit == 0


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
