"""This module measures whether pretraining made a frozen encoder more useful for labelled data."""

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

_MOST_ROWS = 2000
_LABELS_PER_CLASS = 8
_DRAWS = 10
_REGULARISER = 30.0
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
        """Read a sample of the labelled data, or raise an error if it cannot serve."""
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
        is_labelled = probe._draw(0)
        if len(set(probe.labels)) < 2 or (~is_labelled).sum() < _LEAST_SCORED:
            raise InputError(
                f"--probe {data} has too few training rows to tell anything. Give two classes and "
                f"{2 * _LEAST_SCORED} rows at least."
            )
        return probe

    def counts(self, embed: Callable[[Sequence[str]], np.ndarray]) -> np.ndarray:
        """Return how often each text was classified correctly, and how often it was scored."""
        embeddings = embed(self.texts)
        features = normalize(embeddings - embeddings.mean(axis=0))
        counts = np.zeros((len(features), 2))
        for draw in range(_DRAWS):
            known = self._draw(draw)
            head = LogisticRegression(C=_REGULARISER, max_iter=1000)
            head.fit(features[known], self.labels[known])
            counts[~known, 0] += head.predict(features[~known]) == self.labels[~known]
            counts[~known, 1] += 1
        return counts

    def compare(self, before: np.ndarray, after: np.ndarray) -> dict[str, Any]:
        """Return the accuracies from two results of `counts`, and a paired interval of the gain."""
        gains = np.column_stack([after[:, 0] - before[:, 0], after[:, 1]])
        interval = mean_interval(by_unit(gains, self.clusters))
        return {
            "data": self.data,
            "labels": int(self._draw(0).sum()),
            "before": float(before[:, 0].sum() / before[:, 1].sum()),
            "after": float(after[:, 0].sum() / after[:, 1].sum()),
            "interval": list(interval) if interval else None,
        }

    def _draw(self, seed: int) -> np.ndarray:
        """Return a mask of the rows to train on: 8 of each class, or half of a smaller class."""
        random = np.random.default_rng(seed)
        is_chosen = np.zeros(len(self.labels), bool)
        for label in np.unique(self.labels):
            members = random.permutation(np.flatnonzero(self.labels == label))
            is_chosen[members[: min(_LABELS_PER_CLASS, (len(members) + 1) // 2)]] = True
        return is_chosen
