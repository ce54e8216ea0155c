"""BERT-base with random weights, and texts to suit: a race that needs no network and no data."""

import csv
from pathlib import Path

import numpy as np
import transformers

from tmcli.pretraining.wordpiece import SPECIAL

_ROWS, _CLASSES = 24_000, 4
# Log-normal lengths with the median and spread of AG News in pieces.
_MEDIAN_LENGTH, _LENGTH_SIGMA = 50, 0.32


def make_workload(folder: Path) -> tuple[str, str]:
    """Gives the data file and the model's folder."""
    config, random = transformers.BertConfig(), np.random.default_rng(0)
    words = [f"w{number}" for number in range(config.vocab_size - len(SPECIAL))]
    vocabulary = {piece: number for number, piece in enumerate(SPECIAL + words)}
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained(folder / "model")
    transformers.BertModel(config).save_pretrained(folder / "model")
    with (folder / "data.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["text", "label"])
        for length in random.lognormal(np.log(_MEDIAN_LENGTH), _LENGTH_SIGMA, _ROWS):
            chosen = random.integers(len(words), size=round(length))
            writer.writerow([" ".join(words[at] for at in chosen), random.integers(_CLASSES)])
    return str(folder / "data.csv"), str(folder / "model")
