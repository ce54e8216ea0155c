"""How much checking a run's digests adds to its first prediction.

Each trial is a new process, which times the hashing inside one `tmcli predict`. Both parts of
the ratio then come from the same run, under the same load.
"""

import argparse
import subprocess
import sys
import tempfile
import time

import tmcli
from benchmarks.common import spread

_TRIALS = 5
_TIMED_PREDICTION = """
import atexit, sys, time
from tmcli.cli.app import main
from tmcli.runs import integrity

spent, file_digest = [], integrity.file_digest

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
    """Return the seconds from the start to the answer, and those of them spent on digests."""
    command = [sys.executable, "-c", _TIMED_PREDICTION, "predict", run, "--text", "A late goal."]
    started = time.perf_counter()
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as process:
        process.stdout.readline()
        whole = time.perf_counter() - started
        files, hashing = process.stdout.readline().split()
    if process.returncode or not int(files):
        sys.exit(f"{run} did not predict, or has no digests.")
    return whole, float(hashing)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", nargs="?", help="Default: MiniLM, fine-tuned for one step.")
    run = parser.parse_args().run
    with tempfile.TemporaryDirectory() as folder:
        if run is None:
            tmcli.finetune("sample:news", folder, steps=1)
        trials = [first_prediction(run or folder) for _ in range(_TRIALS)]
    added = [100 * hashing / (whole - hashing) for whole, hashing in trials]
    print(f"Start to first prediction: {spread([whole for whole, _ in trials])} s")
    print(f"Checking digests: {spread([hashing for _, hashing in trials], 3)} s")
    print(f"Added by the check: {spread(added, 1)} %")


if __name__ == "__main__":
    main()
