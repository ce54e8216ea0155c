"""This module lists the benchmark's data sets, and draws their training and scoring files."""

import json
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from random import Random

from benchmarks.common import data_folder
from tmcli.data.load import load_dataset
from tmcli.settings.data_options import ReadSettings

ENGLISH = ("banking77", "clinc150", "ag_news", "wiki_events", "emotion", "sst2", "sst5")
HELD_OUT = ("bbc", "sib200_zh")
"""No default may be tuned on these sets, so the quick form leaves them out."""
CLASSIFICATION = (*ENGLISH, "sib200_de", *HELD_OUT)
DEFAULT_BUDGETS = {
    **dict.fromkeys(CLASSIFICATION, (8, 32)),
    "goemotions": (250, 4000),
    "conll2003": (100,),
    "mit_restaurant": (100,),
}
"""A budget counts the examples of each class, or all examples if a text has no single class."""


@dataclass(frozen=True)
class Draw:
    """A `Draw` holds the files of one random training sample."""

    train: Path
    scored: Path
    """This file holds the dev or test rows on which the methods are scored."""
    classes: Path
    unlabeled: Path
    """This is the whole data set, whose training texts `zeroshot` reads without their labels."""


def write_draw(name: str, budget: int, seed: int, split: str, size: int, folder: Path) -> Draw:
    """Write a training sample of `budget` examples, and at most `size` rows of `split` to score.

    The scored rows are the same for every budget and seed.
    """
    dataset = load(name)
    train = Random(seed).sample(dataset.examples("train"), len(dataset.examples("train")))
    if dataset.task == "classification":
        by_class = defaultdict(list)
        for example in train:
            by_class[example.label].append(example)
        sample = [example for examples in by_class.values() for example in examples[:budget]]
    else:
        sample = train[:budget]
    held_out = dataset.examples(split)
    scored = Random(0).sample(held_out, min(size, len(held_out)))
    draw = Draw(
        folder / "train.jsonl", folder / "scored.jsonl", folder / "names.txt", data_folder() / name
    )
    for path, examples in ((draw.train, sample), (draw.scored, scored)):
        lines = (json.dumps(as_record(example)) + "\n" for example in examples)
        path.write_text("".join(lines), encoding="utf-8")
    labels = sorted({label for example in train for label in example.labels})
    draw.classes.write_text("\n".join(labels), encoding="utf-8")
    return draw


def task_of(name: str) -> str:
    """Return the task of a data set, such as `classification`."""
    return load(name).task


@cache
def load(name: str):
    """Load a data set, without the training rows that duplicate its dev or test rows."""
    return load_dataset(str(data_folder() / name), ReadSettings())


def as_record(example) -> dict:
    """Return an example as a line of JSON Lines that tmcli reads."""
    if example.task == "tagging":
        return {"tokens": list(example.input), "tags": list(example.targets)}
    if example.task == "multi-label":
        return {"text": example.text, "labels": list(example.labels)}
    return {"text": example.text, "label": example.label}
