"""This module trains logistic regression on sparse features or on averaged word vectors."""

from collections import Counter
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from tmcli.data.text.private_terms import TermIndex
from tmcli.data.text.tokenization import terms
from tmcli.errors import InputError
from tmcli.methods.base import Job
from tmcli.methods.linear.features import MEAN_OF_WORDS, SparseFeatures
from tmcli.methods.linear.learners import Linear
from tmcli.methods.linear.model import LinearModel
from tmcli.methods.word_vectors import vectors_for
from tmcli.settings.methods import LogisticSettings

_GRID_ON_VECTORS = (0.25, 1.0, 4.0, 0.03)


class Logistic(Linear):
    """The `logreg` method trains logistic regression. Its regulariser is 1 / C.

    With --vectors, a text's features are the mean of its word vectors.
    """

    grids: ClassVar = {
        "classification": (0.03, 0.3, 0.003),
        "multi-label": (0.3, 1.0, 0.1),
        "pairs": (1.0, 3.0, 0.3),
        "tagging": (0.3, 1.0),
    }

    def __init__(self, job: Job[LogisticSettings]) -> None:
        self.vectors = None
        self._vectors_name = job.settings.vectors
        if name := job.settings.vectors:
            if job.task.input_shape != "text":
                raise InputError(
                    "logreg uses --vectors only to classify single texts. Drop --vectors, or for "
                    "tagging, use --method bilstm."
                )
            counts = Counter(word for example in job.train for word in terms(example.text))
            self.vectors = vectors_for(name, counts, job.settings.encoding)
        super().__init__(job)

    def default_grid(self) -> tuple[float, ...]:
        return _GRID_ON_VECTORS if self.vectors else super().default_grid()

    def features(self) -> tuple[SparseFeatures, sparse.csr_array]:
        if not self.vectors:
            return super().features()
        features = SparseFeatures(MEAN_OF_WORDS, TermIndex(self.vectors.words))
        return features, features.matrix([example.input for example in self.job.train])[0]

    def learn(
        self, features: SparseFeatures, matrix: sparse.csr_array, regulariser: float
    ) -> LinearModel:
        if not self.vectors:
            return self.model(features, *self.fitted(_estimator(regulariser), matrix))
        # The vectors are centred and scaled, so that one grid of regularisers suits any file. A
        # text with no known word lies at the centre.
        means = matrix[np.diff(matrix.indptr) > 0] @ self.vectors.matrix
        centre = means.mean(axis=0)
        spread = np.sqrt(means.var(axis=0).sum()) or 1.0
        table = (self.vectors.matrix - centre.astype(np.float32)) / np.float32(spread)
        weights, bias = self.fitted(_estimator(regulariser), matrix @ table)
        # The mean is linear, so the model only needs to store each word's score for each label.
        return replace(
            self.model(features, table @ weights.astype(np.float32), bias),
            vectors=self._vectors_name,
        )

    def parameter_count(self, model: LinearModel) -> int:
        if not self.vectors:
            return super().parameter_count(model)
        return (self.vectors.matrix.shape[1] + 1) * model.bias.size


def _estimator(regulariser: float) -> Any:
    from sklearn.linear_model import LogisticRegression

    return LogisticRegression(C=1 / regulariser, solver="newton-cg", tol=1e-5, max_iter=200)
