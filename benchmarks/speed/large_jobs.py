"""Measure a killed prediction job, a Dask cluster on this machine, and inputs at the limits."""

import argparse
import csv
import filecmp
import gzip
import json
import os
import resource
import signal
import time
from collections.abc import Iterable
from itertools import cycle, islice
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from threading import Timer

from benchmarks.common import data_folder, measured, read_rows, started

_MINILM = "sentence-transformers/all-MiniLM-L6-v2"
_MEMORY_CAP = 6 * 2**30


def main() -> None:
    parts = {"resume": _resume, "cluster": _cluster, "limits": _limits}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=list(parts))
    parser.add_argument("--rows", type=int, default=5_000_000, help="Resume a job of this size.")
    parser.add_argument("--scale", type=int, default=2, help="Multiply the cluster's jobs by this.")
    parser.add_argument("--kill", action="store_true", help="Kill a worker during each job.")
    options = parser.parse_args()
    os.environ |= {"OMP_NUM_THREADS": "1", "RAYON_NUM_THREADS": "1", "TMCLI_CACHE_MB": "0"}
    for name in options.parts:
        with TemporaryDirectory() as folder:
            parts[name](Path(folder), options)


def _write(path: Path, header: list[str], rows: Iterable[Iterable[object]]) -> Path:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        writer.writerows(rows)
    return path


def _texts(name: str, count: int) -> Iterable[str]:
    return islice(cycle(row["text"] for row in read_rows(data_folder() / name / "test.csv")), count)


def _numbered_texts(folder: Path, name: str, count: int) -> Path:
    """Write a table of texts that all differ, so that no block of work equals another."""
    rows = ((number, f"{text} {number}") for number, text in enumerate(_texts(name, count)))
    return _write(folder / "texts.csv", ["id", "text"], rows)


def _resume(folder: Path, options: argparse.Namespace) -> None:
    measured("baseline", data_folder() / "banking77", "-o", folder / "svm")
    command = ["predict", folder / "svm", _numbered_texts(folder, "banking77", options.rows), "-o"]
    seconds, gigabytes = measured(*command, folder / "unbroken.parquet")
    print(f"{options.rows:,} rows: {seconds:.0f} s and {gigabytes:.2f} GB")
    with started(*command, folder / "resumed.parquet") as process:
        time.sleep(seconds / 2)
        process.kill()
    seconds, gigabytes = measured(*command, folder / "resumed.parquet", "--resume")
    is_same = filecmp.cmp(folder / "unbroken.parquet", folder / "resumed.parquet", shallow=False)
    print(f"Killed halfway and resumed: {seconds:.0f} s and {gigabytes:.2f} GB; same: {is_same}")


def _cluster(folder: Path, options: argparse.Namespace) -> None:
    from distributed import Client, LocalCluster

    data = [data_folder() / "banking77", "--model", _MINILM, "--eval-size", 500]
    measured("finetune", *data, "--freeze", "--train-size", 400, "-o", folder / "model")
    texts = _numbered_texts(folder, "ag_news", 22_000 * options.scale)
    methods = ["--methods", "svm,frozen,fewshot", "--train-sizes", 600]
    jobs = {
        "answers.csv": ["predict", folder / "model", texts],
        "compared": ["compare", *data, *methods, "--seeds", 4 * options.scale],
    }
    addresses = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    for name, command in jobs.items():
        here, there = folder / f"here-{name}", folder / f"there-{name}"
        alone, _ = measured(*command, "-o", here)
        with (
            LocalCluster(n_workers=2, threads_per_worker=1, memory_limit=0, **addresses) as cluster,
            Client(cluster) as client,
        ):
            if options.kill:
                worker = min(client.run(os.getpid).values())
                Timer(alone / 4, os.kill, (worker, signal.SIGKILL)).start()
            shared, _ = measured(*command, "-o", there, "--scheduler", cluster.scheduler_address)
        print(
            f"{command[0]}: {alone:.0f} s in one process, {shared:.0f} s on two workers, "
            f"{alone / shared:.2f} times as fast; same: {_results(here) == _results(there)}"
        )


def _results(path: Path) -> object:
    """Return a file's content, or the predictions of every run in a comparison."""
    if path.is_file():
        return path.read_bytes()
    return {file.relative_to(path): file.read_bytes() for file in path.glob("*/predictions/*")}


def _limits(folder: Path, options: argparse.Namespace) -> None:
    def report(title: str, *command: object, status: int = 0) -> None:
        seconds, gigabytes = measured(
            *command,
            status=status,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_CAP,) * 2),
        )
        outcome = "refused" if status else "done"
        print(f"| {title} | {outcome} | {seconds:.0f} s | {gigabytes:.2f} GB |")

    news = [row["text"] for row in read_rows(data_folder() / "ag_news/train.csv")]
    words = sorted({word for text in news[:5000] for word in text.split() if word.isalpha()})
    random = Random(0)
    kinds = {
        "news rows": news,
        "three-word texts": [" ".join(random.sample(words, 3)) for _ in news],
    }
    output = ["-o", folder / "run", "--overwrite"]
    for classes in (500, 5000):
        for kind, texts in kinds.items():
            rows = ((text, f"c{at % classes}") for at, text in enumerate(texts[: 5 * classes]))
            path = _write(folder / "classes.csv", ["text", "label"], rows)
            for method in ("majority", "nb", "svm"):
                status = 2 if method == "svm" and classes > 1000 else 0
                title = f"`{method}`, {classes:,} classes in {5 * classes:,} {kind}"
                report(title, "baseline", path, "--method", method, *output, status=status)
    measured("baseline", "sample:ner", "--method", "crf", *output)
    for length in (1000, 4000):
        text = "She flew to Norway with Ingrid Solberg on Monday . " * (length // 10)
        report(f"`explain` with a CRF, {length:,} words", "explain", folder / "run", "--text", text)
    # A gzip file may have many members, so one line is compressed only once.
    line = gzip.compress(b"word " * 1_400_000 + b",a\n")
    (folder / "lines.csv.gz").write_bytes(gzip.compress(b"text,label\n") + line * 1000)
    report("1,000 gzipped lines of 7 MB", "check", folder / "lines.csv.gz", status=2)
    array = json.dumps([{}] * 49_000_000, separators=(",", ":"))
    (folder / "empty.json.gz").write_bytes(gzip.compress(array.encode(), 1))
    del array
    report("A gzipped array of 49 million objects", "check", folder / "empty.json.gz", status=2)


if __name__ == "__main__":
    main()
