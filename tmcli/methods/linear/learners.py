"""scikit-learn's linear learners, with the regulariser chosen on the selection set."""

import time
import warnings
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from tmcli.data.dataset import labels_of
from tmcli.data.splits.sampling import draw
from tmcli.data.text.private_terms import TermIndex, private_terms
from tmcli.methods.base import Fitted, Job, StoredModel, require_words
from tmcli.methods.linear.features import EXTRACTORS, SparseFeatures
from tmcli.methods.linear.model import LinearModel
from tmcli.methods.unseen_punctuation import PunctuationFilter
from tmcli.progress import log, track
from tmcli.settings.methods import LinearSettings, LogisticSettings

_TRIAL_EXAMPLES = 1500


class Linear:
    """What the linear methods share. Each says how to get weights for one regulariser."""

    grids: ClassVar[dict[str, tuple[float, ...]]]
    """Per task, the regularisers to try. The first wins ties, and serves with no selection set.

    A task with no entry takes that of classification.
    """

    def __init__(self, job: Job[LinearSettings | LogisticSettings]) -> None:
        self.job = job
        # Now, or the second that this takes would count as the first method's training time.
        from sklearn import feature_extraction, linear_model, naive_bayes, svm  # noqa: F401

        given, grid = job.settings.regulariser, self.usual_grid()
        self.grid = (given,) if given else grid if job.selection else grid[:1]
        self.resolved: dict[str, Any] = {}

    def usual_grid(self) -> tuple[float, ...]:
        return self.grids.get(self.job.task.name) or self.grids["classification"]

    def features(self) -> tuple[SparseFeatures, sparse.csr_array]:
        """With the matrix of the training inputs."""
        return SparseFeatures.learn(
            EXTRACTORS[self.job.task.input_shape], [e.input for e in self.job.train]
        )

    def learn(
        self, features: SparseFeatures, matrix: sparse.csr_array, regulariser: float
    ) -> LinearModel:
        raise NotImplementedError

    def parameter_count(self, model: LinearModel) -> int:
        return model.weights.size + model.bias.size

    def expected_seconds(self, scored: Sequence[Any]) -> float:
        """Of the training, beside which predicting is short."""
        sample = draw(self.job.train, max(_TRIAL_EXAMPLES, len(self.job.labels)), 0, cover=True)
        share = len(sample) / len(self.job.train)
        selection = self.job.selection[: int(share * len(self.job.selection)) + 1]
        trial = replace(self.job, train=sample, selection=selection, labels=labels_of(sample))
        started = time.perf_counter()
        type(self)(trial).fit(None)
        return (time.perf_counter() - started) / share

    def fit(self, checkpoint: Path | None) -> Fitted:
        job = self.job
        history: list[dict[str, Any]] = []
        with track("Training") as show:
            features, matrix = self.features()
            require_words(features.columns)
            inputs = [example.input for example in job.selection]
            shown = PunctuationFilter(inputs, job.task, job.decision_rule, features.knows_token)
            held_out = features.matrix(shown.inputs)
            best_score = -np.inf
            for tried, regulariser in enumerate(self.grid):
                show(tried / len(self.grid), f"regulariser {regulariser:g}")
                model = self.learn(features, matrix, regulariser)
                score = None
                if job.selection:
                    score = job.selection_score(shown.restore_predictions(model.decode(*held_out)))
                history.append({"regulariser": regulariser, "selection_score": score})
                if (score or 0.0) > best_score:
                    best = model
                    best_score = score or 0.0
                    self.resolved = {"regulariser": regulariser}
        count = self.parameter_count(best)
        facts = {"features": len(features.columns), "trainable_parameters": count}
        return Fitted(best.hiding(self._private_columns(matrix)), history, facts, self.resolved)

    def _private_columns(self, matrix: sparse.csr_array) -> Collection[int]:
        """Return the columns of the training matrix that only one text has."""
        first_rows = np.cumsum([0, *map(len, self.job.training_targets())])
        edges = pairwise(matrix.indptr[first_rows])
        columns = (matrix.indices[start:stop].tolist() for start, stop in edges)
        return private_terms(self.job.train, columns)

    def targets(self) -> np.ndarray:
        return np.concatenate(self.job.training_targets())

    def fitted(self, estimator: Any, matrix: Any) -> tuple[np.ndarray, np.ndarray]:
        """Its weights, as (features, labels), and its bias."""
        targets, by_class = self.targets(), self.job.class_weights
        if self.job.task.spec.has_one_label:
            counted = None if by_class is None else by_class[targets]
            return self._solved(estimator, matrix, targets, counted)
        weights = np.zeros((matrix.shape[1], targets.shape[1]), np.float32)
        bias = self.job.prior_logits
        for label in np.flatnonzero(~targets.all(axis=0)):
            # Each label against the rest: its logit is the lead of 1 over 0.
            both = self._solved(estimator, matrix, targets[:, label], None)
            weights[:, label], bias[label] = (part @ [-1, 1] for part in both)
        return weights, bias

    def _solved(
        self, estimator: Any, matrix: Any, targets: np.ndarray, counted: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        from sklearn.exceptions import ConvergenceWarning

        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            estimator.fit(matrix, targets, sample_weight=counted)
        if any(issubclass(warning.category, ConvergenceWarning) for warning in caught):
            log.warning(f"The learner stopped before it converged, at C = {estimator.C:g}.")
        return self.arrays_of(estimator)

    def arrays_of(self, estimator: Any) -> tuple[np.ndarray, np.ndarray]:
        weights, bias = estimator.coef_, estimator.intercept_
        if len(weights) == 1:
            # For two classes, scikit-learn keeps only the second's lead over the first.
            weights, bias = np.vstack([-weights, weights]) / 2, np.hstack([-bias, bias]) / 2
        return weights.T, bias

    def model(self, features: SparseFeatures, weights: np.ndarray, bias: np.ndarray) -> LinearModel:
        weights, bias = (np.ascontiguousarray(array, np.float32) for array in (weights, bias))
        return LinearModel(self.job.task, self.job.decision_rule, features, weights, bias)

    @staticmethod
    def load(stored: StoredModel) -> LinearModel:
        return LinearModel.load(stored)


class Svm(Linear):
    grids: ClassVar = {
        "classification": (1.0, 3.0, 0.3, 10.0),
        "multi-label": (3.0, 1.0, 10.0),
        "pairs": (10.0, 3.0, 30.0, 1.0),
        "tagging": (5.0, 1.5, 15.0),
    }

    def learn(
        self, features: SparseFeatures, matrix: sparse.csr_array, regulariser: float
    ) -> LinearModel:
        from sklearn.svm import LinearSVC

        svm = LinearSVC(C=1 / regulariser, tol=1e-3, max_iter=5000, random_state=0)
        return self.model(features, *self.fitted(svm, matrix))


class NaiveBayes(Linear):
    grids: ClassVar = {
        "classification": (0.1, 0.03, 0.3, 0.01, 1.0),
        "tagging": (0.1, 0.03, 0.01, 0.3),
    }

    def learn(
        self, features: SparseFeatures, matrix: sparse.csr_array, regulariser: float
    ) -> LinearModel:
        from sklearn.naive_bayes import MultinomialNB

        return self.model(features, *self.fitted(MultinomialNB(alpha=regulariser), matrix))

    def arrays_of(self, estimator: Any) -> tuple[np.ndarray, np.ndarray]:
        return estimator.feature_log_prob_.T, estimator.class_log_prior_


class Majority(Linear):
    """No features: each label's probability is its share of the training labels."""

    grids: ClassVar = {"classification": ()}

    def fit(self, checkpoint: Path | None) -> Fitted:
        job, counts = self.job, self.job.label_counts
        bias = np.log(counts / counts.sum()) if job.task.spec.has_one_label else job.prior_logits
        features = SparseFeatures(EXTRACTORS[self.job.task.input_shape], TermIndex())
        model = self.model(features, np.zeros((0, len(counts))), bias)
        return Fitted(model, [], {"trainable_parameters": len(counts)})
