"""Measure how a command's time and heap memory grow with ten times the input. This needs Linux."""

import argparse
import csv
import gzip
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import psutil

from benchmarks.common import TMCLI, data_folder

_CHECK_FOUND_A_FAULT = 3

Cost = tuple[float, int]
"""A `Cost` is a command's time in seconds, and its peak heap memory in bytes."""


def measure(*arguments: object, until: Path | None = None) -> Cost:
    """Run a tmcli command to its end, or until the file `until` appears, and return its cost.

    Memory-mapped files, such as Arrow's, do not count as heap.
    """
    started = time.perf_counter()
    peak = 0
    with tempfile.TemporaryFile("w+") as log:
        command = TMCLI + [str(argument) for argument in arguments]
        process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=log)
        while process.poll() is None and not (until and until.exists()):
            memory = process.memory_info()
            peak = max(peak, memory.rss - memory.shared)
            time.sleep(0.02)
        seconds = time.perf_counter() - started
        if process.returncode is None:
            process.kill()
            process.wait()
        elif process.returncode not in (0, _CHECK_FOUND_A_FAULT):
            log.seek(0)
            sys.exit(log.read())
    return seconds, peak


def print_growth(title: str, small: Cost, large: Cost) -> None:
    """Print a command's cost on the small and the large input, and the ratios of the two."""
    small_seconds, small_heap = small
    large_seconds, large_heap = large
    print(
        f"{title}: {small_seconds:.1f} s to {large_seconds:.1f} s "
        f"({large_seconds / small_seconds:.1f} ×), heap {small_heap / 1e6:.0f} MB to "
        f"{large_heap / 1e6:.0f} MB ({large_heap / small_heap:.2f} ×)"
    )


def corpus(folder: Path) -> None:
    """Measure `vocab` and the start of `pretrain` on a tenth of Wikipedia and on all of it."""
    whole = data_folder() / "wikipedia/articles.jsonl.gz"
    tenth = folder / "tenth.jsonl.gz"
    with gzip.open(whole) as source, gzip.open(tenth, "w") as target:
        target.writelines(islice(source, 0, None, 10))
    sizes = {"tenth": tenth, "whole": whole}
    costs = [measure("vocab", file, "-o", folder / name) for name, file in sizes.items()]
    print_growth("vocab", *costs)
    costs = []
    for name, file in sizes.items():
        run = Path(tempfile.mkdtemp(dir=folder))
        options = ["--vocab", folder / name, "--checkpoint-every", "0.001s", "-o", run]
        costs.append(measure("pretrain", file, *options, until=run / "unfinished/checkpoint.pt"))
    print_growth("pretrain, to the first step", *costs)


def predict(folder: Path) -> None:
    """Measure `predict` on 100,000 and a million lines, each six words from an AG News text."""
    lines = [" ".join(text.split()[:6]) + "\n" for text, _ in _news()[1:]]
    files = [folder / "some.txt", folder / "many.txt"]
    for file, count in zip(files, (10**5, 10**6), strict=True):
        file.write_text("".join(islice(cycle(lines), count)), encoding="utf-8")
    measure("baseline", "sample:news", "-o", folder / "svm")
    measure("pretrain", data_folder() / "ag_news_original", "--steps", 0, "-o", folder / "start")
    measure("finetune", "sample:news", "--model", folder / "start", "-o", folder / "tiny")
    for model in ("svm", "tiny"):
        costs = [measure("predict", folder / model, file) for file in files]
        print_growth(f"predict, {model}", *costs)


def check(folder: Path) -> None:
    """Measure `check` on a tenth of AG News and on all of it."""
    for split in ("train", "test"):
        header, *rows = _news(split)
        with (folder / f"{split}.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([header, *rows[::10]])
    print_growth("check", measure("check", folder), measure("check", data_folder() / "ag_news"))


def _news(split: str = "train") -> list[list[str]]:
    """Return the rows of an AG News split, beginning with the header."""
    with (data_folder() / f"ag_news/{split}.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def main() -> None:
    cases = {"corpus": corpus, "predict": predict, "check": check}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", choices=cases, help="Take these measurements.")
    for name in parser.parse_args().cases:
        with tempfile.TemporaryDirectory() as scratch:
            cases[name](Path(scratch))


if __name__ == "__main__":
    main()
