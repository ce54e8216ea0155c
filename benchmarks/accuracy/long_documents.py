"""Measure accuracy when one part of a long text decides its label.

Run `python -m benchmarks.accuracy.long_documents DIR [OPTION...]`.

Each text is 600 words of an unrelated Wikipedia article and 250 words of a BBC article, whose topic
is the label. There are 200 texts for training and 120 for testing. Options that this script does
not know go to `tmcli finetune`, such as `--freeze`.
"""

import argparse
import csv
import gzip
import json
import random
import subprocess
from collections.abc import Iterator
from pathlib import Path

from benchmarks.common import TMCLI, data_folder, read_rows

_FILLER_WORDS = 600
_ARTICLE_WORDS = 250
_TRAIN_TEXTS = 200
_TEST_TEXTS = 120
_FILLER_BEFORE = {"start": 0, "middle": _FILLER_WORDS // 2, "end": _FILLER_WORDS}


def write_documents(folder: Path, place: str, tuning: bool) -> None:
    """Write train.csv and test.csv, with the BBC text at the start, middle or end of each row.

    With `tuning`, the files hold the sample on which tmcli's defaults were tuned. That sample
    shares no article with the one whose scores are reported.
    """
    offset = 1 if tuning else 0
    fillers = iter(_fillers()[offset::2])
    train = _articles("train")[offset::2][:_TRAIN_TEXTS]
    test = _articles("dev" if tuning else "test")[:_TEST_TEXTS]
    folder.mkdir(parents=True, exist_ok=True)
    for name, articles in (("train", train), ("test", test)):
        with (folder / f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([("text", "label"), *_rows(articles, fillers, place)])


def _rows(
    articles: list[dict[str, str]], fillers: Iterator[list[str]], place: str
) -> Iterator[tuple[str, str]]:
    before = _FILLER_BEFORE[place]
    for article in articles:
        filler = next(fillers)
        words = article["text"].split()[:_ARTICLE_WORDS]
        yield " ".join([*filler[:before], *words, *filler[before:]]), article["label"]


def _articles(split: str) -> list[dict[str, str]]:
    """Return the BBC articles of a split, in a fixed random order."""
    articles = read_rows(data_folder() / f"bbc/{split}.csv")
    random.Random(0).shuffle(articles)
    return articles


def _fillers() -> list[list[str]]:
    """Return the first words of each long Wikipedia article, in a fixed random order."""
    with gzip.open(data_folder() / "wikipedia/articles.jsonl.gz", "rt", encoding="utf-8") as file:
        articles = (json.loads(line)["text"].split() for line in file)
        fillers = [words[:_FILLER_WORDS] for words in articles if len(words) >= _FILLER_WORDS]
    random.Random(0).shuffle(fillers)
    return fillers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("folder", type=Path, help="Write the data and the run here.")
    parser.add_argument(
        "--place", choices=_FILLER_BEFORE, default="end", help="Put the BBC text at this place."
    )
    parser.add_argument(
        "--tuning", action="store_true", help="Use the sample on which the defaults were tuned."
    )
    arguments, options = parser.parse_known_args()
    data = arguments.folder / "data"
    run = arguments.folder / "run"
    write_documents(data, arguments.place, arguments.tuning)
    subprocess.run([*TMCLI, "finetune", data, "-o", run, "--overwrite", *options], check=True)


if __name__ == "__main__":
    main()
