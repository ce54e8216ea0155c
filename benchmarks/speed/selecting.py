"""Measure the time and memory that `tmcli select` needs to choose 100 of 100,000 texts.

Each command runs twice. The first run fills the cache of embeddings, and the second is reported.
"""

import argparse
import os
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.common import TMCLI, data_folder, read_rows

_SETS = ("banking77", "clinc150", "emotion", "wiki_events", "ag_news")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--texts", type=int, default=100_000)
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    options = parser.parse_args()
    texts = [
        " ".join(row["text"].split())
        for name in _SETS
        for row in read_rows(data_folder() / name / "train.csv")
    ]
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        pool = folder / "pool.txt"
        pool.write_text("\n".join(texts[: options.texts]), encoding="utf-8")
        data = [str(data_folder() / "banking77"), "--train-size", "600", "--eval-size", "300"]
        _run("baseline", *data, "-o", str(folder / "svm"))
        _run("finetune", *data, "--freeze", "--model", options.model, "-o", str(folder / "frozen"))
        cases = {
            "A frozen encoder": ["--model", str(folder / "frozen")],
            "No model": ["--encoder", options.model],
            "An SVM": ["--model", str(folder / "svm")],
        }
        for title, arguments in cases.items():
            command = [
                "select",
                str(pool),
                "-n",
                "100",
                "-o",
                str(folder / "batch.csv"),
                *arguments,
            ]
            first, _ = _run(*command)
            seconds, gigabytes = _run(*command)
            print(f"{title}: {seconds:.1f} s and {gigabytes:.2f} GB; the first time {first:.0f} s")


def _run(*arguments: str) -> tuple[float, float]:
    """Run a command, and return its seconds and its peak memory in gigabytes."""
    started = time.monotonic()
    process = subprocess.Popen(
        [*TMCLI, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"tmcli {arguments[0]} failed.")
    return time.monotonic() - started, usage.ru_maxrss * 1024 / 1e9


if __name__ == "__main__":
    main()
