"""Subsample train.csv and test.csv so that their four classes hold 70, 20, 7 and 3% of the rows."""

import argparse
import csv
import random
from collections import defaultdict
from pathlib import Path

from benchmarks.common import read_rows

CLASS_SHARES = (0.70, 0.20, 0.07, 0.03)
"""These shares go to the classes in alphabetical order."""


def imbalanced_sample(rows: list[dict[str, str]]) -> list[dict[str, str]]:
    """Return a shuffled sample with the `CLASS_SHARES` that keeps every row of the first class."""
    rng = random.Random(0)
    rows_by_label = defaultdict(list)
    for row in rows:
        rows_by_label[row["label"]].append(row)
    classes = [rows_by_label[label] for label in sorted(rows_by_label)]
    total = len(classes[0]) / CLASS_SHARES[0]
    kept = []
    for class_rows, share in zip(classes, CLASS_SHARES, strict=True):
        kept += rng.sample(class_rows, round(share * total))
    return rng.sample(kept, len(kept))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="Read the two files from this folder.")
    parser.add_argument("target", type=Path, help="Write the subsamples to this folder.")
    options = parser.parse_args()
    options.target.mkdir(exist_ok=True)
    for name in ("train.csv", "test.csv"):
        rows = imbalanced_sample(read_rows(options.source / name))
        with (options.target / name).open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, ["text", "label"])
            writer.writeheader()
            writer.writerows(rows)


if __name__ == "__main__":
    main()
