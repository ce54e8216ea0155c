"""Resample train.csv and test.csv so that the classes hold 70, 20, 7 and 3% of the rows.

Run `python -m benchmarks.accuracy.make_imbalanced FROM TO`.
"""

import csv
import random
import sys
from collections import defaultdict
from pathlib import Path

SHARES = (0.70, 0.20, 0.07, 0.03)


def skewed(rows: list[dict[str, str]]) -> list[dict[str, str]]:
    """As many rows as the first class allows. The classes are in alphabetical order."""
    classes, draw = defaultdict(list), random.Random(0)
    for row in rows:
        classes[row["label"]].append(row)
    groups = [classes[label] for label in sorted(classes)]
    total = len(groups[0]) / SHARES[0]
    kept = [
        row
        for group, share in zip(groups, SHARES, strict=True)
        for row in draw.sample(group, round(share * total))
    ]
    return draw.sample(kept, len(kept))


if __name__ == "__main__":
    source, target = map(Path, sys.argv[1:])
    target.mkdir(exist_ok=True)
    for name in ("train.csv", "test.csv"):
        with (source / name).open(encoding="utf-8", newline="") as file:
            rows = skewed(list(csv.DictReader(file)))
        with (target / name).open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, ["text", "label"])
            writer.writeheader()
            writer.writerows(rows)
