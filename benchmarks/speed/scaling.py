"""Time and heap memory of a command, on some input and on ten times as much. Linux only."""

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

Cost = tuple[float, int]
"""Seconds, and the peak heap in bytes."""


def measure(*arguments: object, until: Path | None = None) -> Cost:
    """Run tmcli to its end, or until a file appears. Mapped files, Arrow's too, are no heap."""
    started, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as log:
        process = psutil.Popen(
            [*TMCLI, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=log
        )
        while process.poll() is None and not (until and until.exists()):
            memory = process.memory_info()
            peak = max(peak, memory.rss - memory.shared)
            time.sleep(0.02)
        seconds = time.perf_counter() - started
        if process.returncode is None:
            process.kill()
            process.wait()
        elif process.returncode not in (0, 3):
            log.seek(0)
            sys.exit(log.read())
    return seconds, peak


def tell(title: str, small: Cost, large: Cost) -> None:
    print(
        f"{title}: {small[0]:.1f} s to {large[0]:.1f} s ({large[0] / small[0]:.1f} ×), heap "
        f"{small[1] / 1e6:.0f} MB to {large[1] / 1e6:.0f} MB ({large[1] / small[1]:.2f} ×)"
    )


def corpus(folder: Path) -> None:
    """A tenth of Wikipedia and all of it."""
    whole, tenth = data_folder() / "wikipedia/articles.jsonl.gz", folder / "tenth.jsonl.gz"
    with gzip.open(whole) as source, gzip.open(tenth, "w") as target:
        target.writelines(islice(source, 0, None, 10))
    sizes = {"tenth": tenth, "whole": whole}
    tell("vocab", *(measure("vocab", file, "-o", folder / name) for name, file in sizes.items()))
    costs = []
    for name, file in sizes.items():
        run = Path(tempfile.mkdtemp(dir=folder))
        options = ["--vocab", folder / name, "--checkpoint-every", "0.001s", "-o", run]
        costs.append(measure("pretrain", file, *options, until=run / "unfinished/checkpoint.pt"))
    tell("pretrain, to the first step", *costs)


def predict(folder: Path) -> None:
    """100,000 lines and a million, each the first six words of an AG News text."""
    lines = [" ".join(text.split()[:6]) + "\n" for text, _ in _news()[1:]]
    files = [folder / "some.txt", folder / "many.txt"]
    for file, count in zip(files, (10**5, 10**6), strict=True):
        file.write_text("".join(islice(cycle(lines), count)), encoding="utf-8")
    measure("baseline", "sample:news", "-o", folder / "svm")
    measure("pretrain", data_folder() / "ag_news_original", "--steps", 0, "-o", folder / "start")
    measure("finetune", "sample:news", "--model", folder / "start", "-o", folder / "tiny")
    for model in ("svm", "tiny"):
        tell(f"predict, {model}", *(measure("predict", folder / model, file) for file in files))


def check(folder: Path) -> None:
    """A tenth of AG News and all of it."""
    for split in ("train", "test"):
        header, *rows = _news(split)
        with (folder / f"{split}.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([header, *rows[::10]])
    tell("check", measure("check", folder), measure("check", data_folder() / "ag_news"))


def _news(split: str = "train") -> list[list[str]]:
    with (data_folder() / f"ag_news/{split}.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


if __name__ == "__main__":
    cases = {case.__name__: case for case in (corpus, predict, check)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", choices=cases)
    for name in parser.parse_args().cases:
        with tempfile.TemporaryDirectory() as scratch:
            cases[name](Path(scratch))
