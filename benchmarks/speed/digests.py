"""Measure how much time checking a run's file digests adds to its first prediction.

Each trial is a new process, which times the hashing inside one `tmcli predict`. The hashing time
and the total time therefore come from the same process, under the same load.
"""

import argparse
import subprocess
import sys
import tempfile
import time

import tmcli
from benchmarks.common import median_and_range

_TRIALS = 5
_TIMED_PREDICTION = """
import atexit, sys, time
from tmcli.cli.app import main
from tmcli.runs import integrity

spent = []
file_digest = integrity.file_digest

def timed(path):
    started = time.perf_counter()
    digest = file_digest(path)
    spent.append(time.perf_counter() - started)
    return digest

integrity.file_digest = timed
atexit.register(lambda: print(len(spent), sum(spent), flush=True))
main()
"""


def first_prediction(run: str) -> tuple[float, float]:
    """Return the seconds from launch to a run's first prediction, and the part spent on hashing."""
    command = [sys.executable, "-c", _TIMED_PREDICTION, "predict", run, "--text", "A late goal."]
    started = time.perf_counter()
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as process:
        process.stdout.readline()
        total = time.perf_counter() - started
        files, hashing = process.stdout.readline().split()
    if process.returncode or not int(files):
        sys.exit(f"{run} did not predict, or has no digests.")
    return total, float(hashing)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "run", nargs="?", help="Time this run. The default is MiniLM, fine-tuned for one step."
    )
    run = parser.parse_args().run
    with tempfile.TemporaryDirectory() as folder:
        if run is None:
            tmcli.finetune("sample:news", folder, steps=1)
        trials = [first_prediction(run or folder) for _ in range(_TRIALS)]
    added = [100 * hashing / (total - hashing) for total, hashing in trials]
    print(f"Launch to first prediction: {median_and_range([total for total, _ in trials])} s")
    print(f"Checking digests: {median_and_range([hashing for _, hashing in trials], 3)} s")
    print(f"Added by the check: {median_and_range(added, 1)} %")


if __name__ == "__main__":
    main()
