"""Time the reading and splitting of 470,000 rows, with and without many near-duplicates.

The rows are ten versions of each AG News training text. In the first file, the versions are
near-duplicates of each other. In the second, their words are shuffled so that all are different.
"""

import argparse
import csv
import random
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.common import data_folder, read_rows
from tmcli.data.load import load_dataset
from tmcli.settings.data_options import ReadSettings

VERSIONS = 10


def write_versions(path: Path, shuffled: bool) -> None:
    """Write a CSV file with ten versions of each AG News text, optionally with shuffled words."""
    rng = random.Random(0)
    rows = read_rows(data_folder() / "ag_news/train.csv")
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["text", "label"])
        for version in range(VERSIONS):
            for row in rows:
                words = row["text"].split()
                if shuffled:
                    rng.shuffle(words)
                writer.writerow([" ".join([*words, f"v{version}"]), row["label"]])


def measure(path: Path) -> str:
    """Read and split a data file, and return a line with its duplicates, time and peak memory."""
    started = time.perf_counter()
    dataset = load_dataset(str(path), ReadSettings())
    seconds = time.perf_counter() - started
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    examples = [example for split in dataset.splits.values() for example in split.examples]
    duplicates = sum(example.cluster is not None for example in examples)
    return f"{len(examples):,} rows, {duplicates:,} duplicated: {seconds:.0f} s, {gigabytes:.2f} GB"


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for shuffled in (False, True):
            path = Path(folder, "rows.csv")
            write_versions(path, shuffled)
            # Each file is read in a new process, so that its peak memory is measured separately.
            with ProcessPoolExecutor(1) as pool:
                print(pool.submit(measure, path).result())


if __name__ == "__main__":
    main()
