"""Prediction: tmcli beside `pipeline()` at its best batch size."""

import csv
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.speed import tmcli_side, transformers_side
from benchmarks.speed.interleaving import ROUNDS, WARM_UP, by_round, race, tell

_BATCH_SIZES = (1, 2, 4, 8, 16, 32, 64)
_TRIAL_TEXTS, _TURNS = 64, 20


def compare(data: Path, model: str) -> None:
    """The head is untrained, which costs the same."""
    with tempfile.TemporaryDirectory() as folder:
        tmcli_side.finetuning(str(data), model).model.save(Path(folder))
        against_pipeline(data, folder, folder)


def against_pipeline(data: Path, our_model: str, folder: str) -> None:
    """On all of the test file. `folder` has the stock model."""
    with (data / "test.csv").open(newline="", encoding="utf-8") as file:
        texts = [row["text"] for row in csv.DictReader(file)]
    trial = [texts[at * _TRIAL_TEXTS :][:_TRIAL_TEXTS] for at in range(WARM_UP + 2 * ROUNDS)]
    chunks = trial[:WARM_UP] + [part.tolist() for part in np.array_split(np.array(texts), _TURNS)]
    sizes = {
        str(size): partial(transformers_side.predict, folder, trial, size) for size in _BATCH_SIZES
    }
    tried = race(sizes, len(trial))
    best = int(min(tried, key=lambda size: tried[size].rounds.sum()))
    contenders = {
        "tmcli": partial(tmcli_side.predict, our_model, chunks),
        "pipeline": partial(transformers_side.predict, folder, chunks, best),
    }
    mine, theirs = race(contenders, len(chunks)).values()
    mine.work = theirs.work = by_round([*map(len, chunks[WARM_UP:])])
    tell(mine, {f"pipeline() at batch size {best}": theirs}, "texts")
