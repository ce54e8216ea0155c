"""This module defines the interface that every language model trainer implements."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from tmcli.data.corpus.load import Corpus
from tmcli.settings.pretraining import PretrainSettings

_DEFAULT_EPOCHS = 3
_MIN_DEFAULT_STEPS = 100

DEFAULT_TOP_K = 5
"""A language model lists this many words for each position, unless --top-k is given."""


@dataclass(frozen=True)
class Trained:
    """A `Trained` holds the outcome of pretraining: its duration, loss history and statistics."""

    seconds: float
    history: list[dict[str, Any]]
    facts: dict[str, Any]
    """These statistics, such as the token count, go into `run.json` under the key `training`."""


class Trainer(Protocol):
    """A `Trainer` pretrains one kind of language model on a corpus, and scores it."""

    model: Any
    """This is the language model. After `fit`, its `save` method writes it to a folder."""
    resolved: dict[str, Any]
    """These are the values that the trainer chose for the settings that the user did not give."""

    def __init__(self, corpus: Corpus, settings: PretrainSettings, scratch: Path | None) -> None:
        """Tokenise the corpus into an anonymous temporary file in the folder `scratch`."""

    def expected_seconds(self) -> float:
        """Estimate how many seconds `fit` will take."""

    def fit(self, checkpoint: Path | None) -> Trained:
        """Train the model, saving progress to `checkpoint` and resuming from it if it exists."""

    def score(self) -> dict[str, Any]:
        """Return the model's metrics on the held-out documents."""


class EmbeddingTrainer(Protocol):
    """An `EmbeddingTrainer` is a trainer whose model can embed texts, as `--probe` requires."""

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        """Return one vector for each text, from the model's current weights."""


def default_step_count(settings: PretrainSettings, per_epoch: int) -> int | None:
    """Return the default number of pretraining steps: 3 epochs or 100 steps, whichever is more.

    `per_epoch` is the number of steps in an epoch. With `--max-time` the result is None, so that
    training lasts for all of that time.
    """
    return None if settings.max_time else max(_DEFAULT_EPOCHS * per_epoch, _MIN_DEFAULT_STEPS)
