"""Split SQuAD's dev set by article, with the first 40 as train and the last 8 as test."""

import argparse
import gzip
import json
from pathlib import Path

_TRAIN_ARTICLES = 40


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="This is the file dev-v1.1.json.gz.")
    parser.add_argument("target", type=Path, help="Write train.json and test.json to this folder.")
    options = parser.parse_args()
    articles = json.loads(gzip.decompress(options.source.read_bytes()))["data"]
    splits = {"train": articles[:_TRAIN_ARTICLES], "test": articles[_TRAIN_ARTICLES:]}
    options.target.mkdir(parents=True, exist_ok=True)
    for name, split in splits.items():
        (options.target / f"{name}.json").write_text(json.dumps({"data": split}), encoding="utf-8")


if __name__ == "__main__":
    main()
