"""Time the reading and splitting of 470,000 rows: `python -m benchmarks.speed.splitting`.

The rows are ten versions of each AG News training text. They are near-duplicates of each other
in one file, and have their words shuffled, which makes them all different, in the other.
"""

import csv
import random
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.common import data_folder
from tmcli.data.load import load_dataset
from tmcli.settings.data_options import ReadSettings

VERSIONS = 10


def write_versions(path: Path, shuffled: bool) -> None:
    chance = random.Random(0)
    with (data_folder() / "ag_news/train.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["text", "label"])
        for version in range(VERSIONS):
            for row in rows:
                words = row["text"].split()
                if shuffled:
                    chance.shuffle(words)
                writer.writerow([" ".join([*words, f"v{version}"]), row["label"]])


def measure(path: Path) -> str:
    started = time.perf_counter()
    dataset = load_dataset(str(path), ReadSettings())
    seconds = time.perf_counter() - started
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    examples = [example for split in dataset.splits.values() for example in split.examples]
    copies = sum(example.cluster is not None for example in examples)
    return f"{len(examples):,} rows, {copies:,} with a copy: {seconds:.0f} s, {gigabytes:.2f} GB"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for shuffled in (False, True):
            path = Path(folder, "rows.csv")
            write_versions(path, shuffled)
            # A process of its own gives each file its own peak of memory.
            with ProcessPoolExecutor(1) as pool:
                print(pool.submit(measure, path).result())


if __name__ == "__main__":
    main()
