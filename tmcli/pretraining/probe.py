"""This module measures whether pretraining made a frozen encoder more useful for labelled data.

The measure is a linear probe: a linear classifier that is trained on the encoder's embeddings.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from tmcli.data.load import load_dataset
from tmcli.data.text.unicode_forms import composed
from tmcli.errors import InputError
from tmcli.scoring.bootstrap import by_unit, mean_interval
from tmcli.settings.data_options import ReadSettings

# At most this many texts are embedded, so that the probe stays quick.
_MOST_ROWS = 2000
_LABELS_PER_CLASS = 8
# So few labels give a noisy accuracy, so it is averaged over this many random training sets.
_DRAWS = 10
# This is scikit-learn's `C`. Features of unit length need only weak regularisation.
_INVERSE_REGULARISATION = 30.0
# At least this many texts must be left to score on.
_LEAST_SCORED = 20


@dataclass(frozen=True)
class Probe:
    """A `Probe` fits logistic regression on a few embedded texts, and scores it on the others.

    It uses only the train split, so that no choice between encoders depends on test rows.
    """

    data: str
    texts: list[str]
    labels: np.ndarray
    clusters: list[Any]
    """Duplicates share a value here, and count as one example in the confidence interval."""

    @classmethod
    def of(cls, data: str, settings: ReadSettings) -> "Probe":
        """Read a sample of the labelled data, or raise an `InputError` if it is unsuitable."""
        dataset = load_dataset(data, settings)
        if dataset.task != "classification":
            raise InputError(
                f"--probe needs a class for each text, and {data} is {dataset.task} data."
            )
        examples = dataset.examples("train")
        examples = Random(0).sample(examples, min(len(examples), _MOST_ROWS))
        probe = cls(
            data,
            [composed(example.text) for example in examples],
            np.array([example.targets[0] for example in examples]),
            [example.cluster for example in examples],
        )
        is_scored = ~probe._training_mask(0)
        if len(set(probe.labels)) < 2 or is_scored.sum() < _LEAST_SCORED:
            raise InputError(
                f"--probe {data} has too few training rows to tell anything. Give two classes and "
                f"{2 * _LEAST_SCORED} rows at least."
            )
        return probe

    def measure(self, embed: Callable[[Sequence[str]], np.ndarray]) -> np.ndarray:
        """Return how often each text was classified correctly, and how often it was scored.

        The result has the shape (texts, 2). The training sets are the same in every call.
        """
        embeddings = embed(self.texts)
        features = normalize(embeddings - embeddings.mean(axis=0))
        counts = np.zeros((len(features), 2))
        for draw in range(_DRAWS):
            is_trained = self._training_mask(draw)
            is_scored = ~is_trained
            head = LogisticRegression(C=_INVERSE_REGULARISATION, max_iter=1000)
            head.fit(features[is_trained], self.labels[is_trained])
            counts[is_scored, 0] += head.predict(features[is_scored]) == self.labels[is_scored]
            counts[is_scored, 1] += 1
        return counts

    def compare(self, before: np.ndarray, after: np.ndarray) -> dict[str, Any]:
        """Return the accuracies in two results of `measure`, and the gain's paired interval."""
        gains = np.column_stack([after[:, 0] - before[:, 0], after[:, 1]])
        interval = mean_interval(by_unit(gains, self.clusters))
        return {
            "data": self.data,
            "labels": int(self._training_mask(0).sum()),
            "before": float(before[:, 0].sum() / before[:, 1].sum()),
            "after": float(after[:, 0].sum() / after[:, 1].sum()),
            "interval": list(interval) if interval else None,
        }

    def _training_mask(self, seed: int) -> np.ndarray:
        """Return a mask of the rows to train on: 8 of each class, or half of a smaller class."""
        random = np.random.default_rng(seed)
        is_chosen = np.zeros(len(self.labels), bool)
        for label in np.unique(self.labels):
            members = random.permutation(np.flatnonzero(self.labels == label))
            is_chosen[members[: min(_LABELS_PER_CLASS, (len(members) + 1) // 2)]] = True
        return is_chosen
