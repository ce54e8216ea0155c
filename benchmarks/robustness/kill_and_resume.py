"""Kill training at random moments, resume it, and compare the weights with an unbroken run's."""

import argparse
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import time
from multiprocessing.process import BaseProcess
from pathlib import Path

from tmcli.cli.app import app
from tmcli.runs.atomic_writes import is_draft
from tmcli.runs.folder import Draft

# The trials cycle through these signals. The first one waits until a checkpoint is being saved.
_SIGNALS = (signal.SIGKILL, signal.SIGINT, signal.SIGKILL, signal.SIGTERM, signal.SIGKILL)
_SHARED_OPTIONS = [
    "--steps", "100", "--dropout", "0.1", "--checkpoint-every", "0.2s", "--device", "cpu",
]  # fmt: skip
# Each trial is forked from a process that has imported these, so that no kill lands in an import.
_PRELOADED = [
    "tmcli.cli.running",
    "tmcli.workflows.pretrain",
    "tmcli.workflows.train",
    "tmcli.methods.transformer.finetuning.finetune",
    "tmcli.pretraining.masked_lm.trainer",
]
_CONTEXT = multiprocessing.get_context("forkserver")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=20, help="Kill this many runs.")
    trials = parser.parse_args().trials
    _CONTEXT.set_forkserver_preload(_PRELOADED)
    with tempfile.TemporaryDirectory() as folder:
        identical = _run_trials(trials, Path(folder))
    print(f"{identical} of {trials} runs ended with identical weights.")
    if identical < trials:
        sys.exit(1)


def _run_trials(trials: int, folder: Path) -> int:
    """Kill and resume `pretrain` and `finetune` in turn, and count the runs with intact weights."""
    _run_to_end(["vocab", "sample:corpus", "sample:ner"], folder / "vocab")
    arguments = {
        "pretrain": ["sample:corpus", "--vocab", str(folder / "vocab"), "--batch-size", "8"],
        "finetune": ["sample:ner", "--model", str(folder / "pretrain")],
    }
    names = list(arguments)
    commands = {name: [name, *arguments[name], *_SHARED_OPTIONS] for name in names}
    seconds = {name: _run_to_end(commands[name], folder / name) for name in names}
    rng = random.Random(0)
    identical = 0
    for trial in range(trials):
        name = names[trial % len(names)]
        position = trial % len(_SIGNALS)
        run = folder / str(trial)
        delay = rng.uniform(0.05, 0.75) * seconds[name]
        moment = _kill(commands[name], run, _SIGNALS[position], delay, during_save=position == 0)
        _run_to_end([*commands[name], "--resume"], run)
        if _weights(run) == _weights(folder / name):
            identical += 1
            verdict = "identical"
        else:
            verdict = "DIFFERENT"
        print(f"{name}, {_SIGNALS[position].name} at {delay:.2f} s, {moment}: {verdict}")
    return identical


def _weights(run: Path) -> bytes:
    return (run / "model.safetensors").read_bytes()


def _kill(
    command: list[str], run: Path, signal_number: int, delay: float, during_save: bool
) -> str:
    """Start a tmcli command, signal it after `delay` seconds, and describe when it stopped.

    With `during_save`, the signal also waits until a checkpoint is half written.
    """
    process = _start(command, run)
    checkpoint = Draft(run).checkpoint

    def is_saving() -> bool:
        return any(is_draft(path) for path in checkpoint.parent.glob(f".{checkpoint.name}.*"))

    time.sleep(delay)
    while during_save and process.is_alive() and not is_saving():
        time.sleep(0.0005)
    if process.is_alive():
        os.kill(process.pid, signal_number)
    process.join()
    if is_saving():
        return "during a save"
    if (run / "run.json").exists():
        return "when finished"
    return "after a checkpoint" if checkpoint.exists() else "before any checkpoint"


def _run_to_end(command: list[str], run: Path) -> float:
    """Run a tmcli command that writes to `run`, and return how many seconds it took."""
    process = _start(command, run)
    started = time.perf_counter()
    process.join()
    if process.exitcode:
        sys.exit(f"tmcli {' '.join(command)} ended with status {process.exitcode}.")
    return time.perf_counter() - started


def _start(command: list[str], run: Path) -> BaseProcess:
    process = _CONTEXT.Process(target=_run_silently, args=([*command, "-o", str(run)],))
    process.start()
    return process


def _run_silently(arguments: list[str]) -> None:
    # A shell starts its background jobs with Ctrl-C ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    app(arguments)


if __name__ == "__main__":
    main()
