"""Kill training at random moments, resume it, and compare the model with an unbroken run's."""

import argparse
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from tmcli.cli.app import app
from tmcli.runs.folder import Draft
from tmcli.runs.whole_files import is_draft

_SIGNALS = (signal.SIGKILL, signal.SIGINT, signal.SIGKILL, signal.SIGTERM, signal.SIGKILL)
# Forked from a process that has the libraries loaded, so that the kills do not land in imports.
_PRELOADED = [
    "tmcli.cli.running",
    "tmcli.workflows.pretrain",
    "tmcli.workflows.train",
    "tmcli.methods.transformer.finetune",
    "tmcli.pretraining.masked_lm.trainer",
]
_CONTEXT = multiprocessing.get_context("forkserver")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=20)
    trials, chance, same = parser.parse_args().trials, random.Random(0), 0
    _CONTEXT.set_forkserver_preload(_PRELOADED)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        _finish(["vocab", "sample:corpus", "sample:ner"], folder / "vocab")
        commands = {
            "pretrain": ["sample:corpus", "--vocab", str(folder / "vocab"), "--batch-size", "8"],
            "finetune": ["sample:ner", "--model", str(folder / "pretrain")],
        }
        shared = [
            "--steps",
            "100",
            "--dropout",
            "0.1",
            "--checkpoint-every",
            "0.2s",
            "--device",
            "cpu",
        ]
        commands = {name: [name, *options, *shared] for name, options in commands.items()}
        seconds = {name: _finish(command, folder / name) for name, command in commands.items()}
        for trial in range(trials):
            name, number = [*commands][trial % 2], _SIGNALS[trial % len(_SIGNALS)]
            run, delay = folder / str(trial), chance.uniform(0.05, 0.75) * seconds[name]
            moment = _kill(commands[name], run, number, delay, in_a_save=trial % len(_SIGNALS) == 0)
            _finish([*commands[name], "--resume"], run)
            equal = (
                len({(path / "model.safetensors").read_bytes() for path in (run, folder / name)})
                == 1
            )
            same += equal
            verdict = "same" if equal else "DIFFERENT"
            print(f"{name}, {number.name} at {delay:.2f} s, {moment}: {verdict}")
    print(f"{same} of {trials} ended on the same bytes")
    sys.exit(same < trials)


def _kill(command: list[str], run: Path, number: int, delay: float, in_a_save: bool) -> str:
    """Gives the state that the run was left in."""
    process, checkpoint = _start(command, run), Draft(run).checkpoint

    def half_written() -> bool:
        return any(map(is_draft, checkpoint.parent.glob(f".{checkpoint.name}.*")))

    time.sleep(delay)
    while in_a_save and process.is_alive() and not half_written():
        time.sleep(0.0005)
    if process.is_alive():
        os.kill(process.pid, number)
    process.join()
    if half_written():
        return "during a save"
    if (run / "run.json").exists():
        return "when finished"
    return "after a checkpoint" if checkpoint.exists() else "before any checkpoint"


def _finish(command: list[str], run: Path) -> float:
    process, started = _start(command, run), time.perf_counter()
    process.join()
    if process.exitcode:
        sys.exit(f"tmcli {' '.join(command)} ended with status {process.exitcode}")
    return time.perf_counter() - started


def _start(command: list[str], run: Path) -> Any:
    process = _CONTEXT.Process(target=_quietly, args=([*command, "-o", str(run)],))
    process.start()
    return process


def _quietly(arguments: list[str]) -> None:
    # A shell starts its background jobs with Ctrl-C ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    app(arguments)


if __name__ == "__main__":
    main()
