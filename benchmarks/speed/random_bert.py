"""Make a BERT-base with random weights and random texts, for a benchmark that works offline."""

import csv
from pathlib import Path

import numpy as np
import transformers

from tmcli.pretraining.wordpiece import SPECIAL

_ROWS = 24_000
_CLASSES = 4
# The lengths are log-normal, with the median and spread that AG News has in subword tokens.
_MEDIAN_LENGTH = 50
_LENGTH_SIGMA = 0.32


def make_workload(folder: Path) -> tuple[str, str]:
    """Write a random data set and model into the folder, and return the paths of the two."""
    config = transformers.BertConfig()
    rng = np.random.default_rng(0)
    words = [f"w{number}" for number in range(config.vocab_size - len(SPECIAL))]
    vocabulary = {token: number for number, token in enumerate(SPECIAL + words)}
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained(folder / "model")
    transformers.BertModel(config).save_pretrained(folder / "model")
    with (folder / "data.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["text", "label"])
        for length in rng.lognormal(np.log(_MEDIAN_LENGTH), _LENGTH_SIGMA, _ROWS):
            chosen = rng.integers(len(words), size=round(length))
            writer.writerow([" ".join(words[index] for index in chosen), rng.integers(_CLASSES)])
    return str(folder / "data.csv"), str(folder / "model")
