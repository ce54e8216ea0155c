"""This module trains the SVM, Naive Bayes and majority baselines, and holds their base class.

The regularisation strength is chosen by grid search on the validation data.
"""

import time
import warnings
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, ClassVar, cast

import numpy as np
from scipy import sparse

from tmcli.data.dataset import labels_of
from tmcli.data.formats import limits
from tmcli.data.splits.sampling import stratified_sample
from tmcli.data.text.private_terms import TermIndex, private_terms
from tmcli.errors import InputError
from tmcli.methods.base import Fitted, Job, StoredModel, require_words
from tmcli.methods.linear.features import EXTRACTORS, SparseFeatures
from tmcli.methods.linear.model import LinearModel
from tmcli.methods.regulariser_search import search_regularisers
from tmcli.methods.unseen_punctuation import PunctuationFilter
from tmcli.progress import duration, log
from tmcli.settings.methods import LinearSettings, LogisticSettings

_TRIAL_EXAMPLES = 1500


class Linear:
    """`Linear` is the base class of the linear methods, and runs their grid search.

    A subclass implements `learn`, which trains a model with one value of the regulariser.
    """

    grids: ClassVar[dict[str, tuple[float, ...]]]
    """This maps each task to the regularisation values (such as 1 / C) that grid search tries.

    The first value wins ties, and is used when there is no validation set. A task with no entry
    uses the grid for classification.
    """

    only_counts: ClassVar = False
    """This is true if training only counts, and so stays quick with thousands of labels."""

    def __init__(self, job: Job[LinearSettings | LogisticSettings]) -> None:
        self.job = job
        most = limits.raised(limits.ONE_VS_REST_LABELS)
        if len(job.labels) > most and not self.only_counts:
            # An SVM takes about 5 ms for each label and each thousand examples.
            seconds = 0.005 * len(job.labels) * len(job.train) / 1000 * len(self.default_grid())
            raise InputError(
                f"This method takes up to {most:,} labels. With {len(job.labels):,}, it would "
                f"train for very roughly {duration(seconds)}. Use `baseline --method nb` or "
                f"`finetune --freeze`. {limits.REMEDY}"
            )
        # This import takes a second, which inside `fit` would count as training time.
        from sklearn import feature_extraction, linear_model, naive_bayes, svm  # noqa: F401

        self.grid = self.default_grid()
        if job.settings.regulariser:
            self.grid = (job.settings.regulariser,)
        self.resolved: dict[str, Any] = {}

    def default_grid(self) -> tuple[float, ...]:
        """Return the values of the regulariser to try if the user gives none."""
        return self.grids.get(self.job.task.name) or self.grids["classification"]

    def features(self) -> tuple[SparseFeatures, sparse.csr_array]:
        """Return a `SparseFeatures` fitted on the training inputs, and their feature matrix."""
        inputs = [example.input for example in self.job.train]
        most = limits.raised(limits.LINEAR_WEIGHTS) // self.job.output_count
        return SparseFeatures.learn(EXTRACTORS[self.job.task.input_shape], inputs, most)

    def learn(
        self, features: SparseFeatures, matrix: sparse.csr_array, regulariser: float
    ) -> LinearModel:
        """Train a model on the training set's feature matrix, with one value of the regulariser."""
        raise NotImplementedError

    def parameter_count(self, model: LinearModel) -> int:
        """Return the number of trained parameters to report for a linear model."""
        return model.weights.size + model.bias.size

    def expected_seconds(self, scored: Sequence[Any]) -> float:
        """Estimate the training time in seconds, by training on a small sample of the data.

        `scored`, the inputs to predict after training, is ignored because prediction is so fast.
        """
        sample = stratified_sample(
            self.job.train, max(_TRIAL_EXAMPLES, len(self.job.labels)), 0, cover=True
        )
        share = len(sample) / len(self.job.train)
        selection = self.job.selection[: int(share * len(self.job.selection)) + 1]
        trial = replace(
            self.job, train=sample, selection=selection, labels=labels_of(sample), folds=()
        )
        started = time.perf_counter()
        type(self)(trial).fit(None)
        return (1 + len(self.job.folds)) * (time.perf_counter() - started) / share

    def fit(self, checkpoint: Path | None) -> Fitted:
        # Each fold has a learner of its own, which computes its features once for the whole grid.
        fold_learners = [type(self)(cast(Job[Any], fold)) for fold in self.job.folds]

        def fit_part(part: Job, regulariser: float) -> tuple[LinearModel, list[Any]]:
            learner = next((each for each in fold_learners if each.job is part), self)
            return learner.fit_and_predict(regulariser)

        search = search_regularisers(self.job, self.grid, fit_part)
        best = search.model
        self.resolved = {"regulariser": search.regulariser}
        features, matrix = self._training_features
        facts = {
            "features": len(features.columns),
            "trainable_parameters": self.parameter_count(best),
        }
        # Hiding renames features without changing a prediction, so the validation ones still hold.
        model = best.hiding(self._private_columns(matrix))
        return Fitted(model, search.history, facts, self.resolved, search.predictions)

    def fit_and_predict(self, regulariser: float) -> tuple[LinearModel, list[Any]]:
        """Train with one regulariser, and return the model and its `selection` predictions."""
        model = self.learn(*self._training_features, regulariser)
        if not self.job.selection:
            return model, []
        punctuation, selection_features = self._selection_features
        return model, punctuation.restore_predictions(model.decode(*selection_features))

    def constant(self, model: LinearModel, parameter_count: int) -> Fitted:
        """Return the result of a method whose model ignores the text.

        That one model answers for every fold. A fold's own model would score below chance, since
        the commonest label of its training part is the rarest of the part that it holds out.
        """
        predictions = model.predict([example.input for example in self.job.validation])
        facts = {"trainable_parameters": parameter_count}
        return Fitted(model, [], facts, selection_predictions=predictions)

    @cached_property
    def _training_features(self) -> tuple[SparseFeatures, sparse.csr_array]:
        features, matrix = self.features()
        require_words(features.columns)
        return features, matrix

    @cached_property
    def _selection_features(self) -> tuple[PunctuationFilter, Any]:
        job = self.job
        features, _ = self._training_features
        inputs = [example.input for example in job.selection]
        punctuation = PunctuationFilter(inputs, job.task, job.decision_rule, features.knows_token)
        return punctuation, features.matrix(punctuation.inputs)

    def _private_columns(self, matrix: sparse.csr_array) -> Collection[int]:
        """Return the columns of the features that occur in only one training text."""
        first_rows = np.cumsum([0, *map(len, self.job.training_targets())])
        edges = pairwise(matrix.indptr[first_rows])
        columns = (matrix.indices[start:stop].tolist() for start, stop in edges)
        return private_terms(self.job.train, columns)

    def targets(self) -> np.ndarray:
        """Return the training targets as one array, with an entry for each text or tagged word."""
        return np.concatenate(self.job.training_targets())

    def fitted(self, estimator: Any, matrix: Any) -> tuple[np.ndarray, np.ndarray]:
        """Fit a scikit-learn estimator on `matrix`, and return its weight matrix and biases.

        The weights have the shape (features, labels). A multi-label task is fitted one-vs-rest.
        """
        targets = self.targets()
        class_weights = self.job.class_weights
        if self.job.task.spec.has_one_label:
            sample_weights = None if class_weights is None else class_weights[targets]
            return self._fit_once(estimator, matrix, targets, sample_weights)
        weights = np.zeros((matrix.shape[1], targets.shape[1]), np.float32)
        bias = self.job.prior_logits
        for label in np.flatnonzero(~targets.all(axis=0)):
            # Each label is trained one-vs-rest. Its logit is the score of class 1 minus class 0.
            binary_weights, binary_bias = self._fit_once(estimator, matrix, targets[:, label], None)
            weights[:, label] = binary_weights @ [-1, 1]
            bias[label] = binary_bias @ [-1, 1]
        return weights, bias

    def _fit_once(
        self, estimator: Any, matrix: Any, targets: np.ndarray, sample_weights: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Fit the estimator once, and return its weights and bias. Warn if it did not converge."""
        from sklearn.exceptions import ConvergenceWarning

        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            estimator.fit(matrix, targets, sample_weight=sample_weights)
        if any(issubclass(warning.category, ConvergenceWarning) for warning in caught):
            log.warning(f"The learner stopped before it converged, at C = {estimator.C:g}.")
        return self.arrays_of(estimator)

    def arrays_of(self, estimator: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the weight matrix and the bias vector of a fitted scikit-learn estimator.

        The matrix has the shape (features, labels), even for a binary classifier.
        """
        weights = estimator.coef_
        bias = estimator.intercept_
        if len(weights) == 1:
            # For two classes, scikit-learn keeps only the second class's score minus the first's.
            weights = np.vstack([-weights, weights]) / 2
            bias = np.hstack([-bias, bias]) / 2
        return weights.T, bias

    def model(self, features: SparseFeatures, weights: np.ndarray, bias: np.ndarray) -> LinearModel:
        """Return a `LinearModel` for the current task, with `weights` and `bias` in float32."""
        weights = np.ascontiguousarray(weights, np.float32)
        bias = np.ascontiguousarray(bias, np.float32)
        return LinearModel(self.job.task, self.job.decision_rule, features, weights, bias)

    @staticmethod
    def load(stored: StoredModel) -> LinearModel:
        return LinearModel.load(stored)


class Svm(Linear):
    """The `svm` method trains a linear support vector machine. Its regulariser is 1 / C."""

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
    """The `nb` method trains multinomial Naive Bayes. Its regulariser is the additive smoothing."""

    only_counts: ClassVar = True
    grids: ClassVar = {
        "classification": (0.1, 0.03, 0.3, 0.01, 1.0),
        "tagging": (0.1, 0.03, 0.01, 0.3),
    }

    def learn(
        self, features: SparseFeatures, matrix: sparse.csr_array, regulariser: float
    ) -> LinearModel:
        from sklearn.naive_bayes import MultinomialNB

        if not self.job.task.spec.has_one_label:
            return self.model(features, *self.fitted(MultinomialNB(alpha=regulariser), matrix))
        # scikit-learn would make a dense array of examples times labels, and several of the
        # weights.
        targets, class_weights = self.targets(), self.job.class_weights
        ones = np.ones(len(targets)) if class_weights is None else class_weights[targets]
        shape = (len(targets), self.job.output_count)
        members = sparse.csr_array((ones, (np.arange(len(targets)), targets)), shape=shape)
        weights = (matrix.T @ members).astype(np.float32).toarray(order="C")
        totals = weights.sum(axis=0, dtype=np.float64) + regulariser * len(weights)
        weights += regulariser
        np.log(weights, out=weights)
        weights -= np.log(totals)
        sizes = members.sum(axis=0)
        return self.model(features, weights, np.log(sizes / sizes.sum()))

    def arrays_of(self, estimator: Any) -> tuple[np.ndarray, np.ndarray]:
        return estimator.feature_log_prob_.T, estimator.class_log_prior_


class Majority(Linear):
    """The `majority` method ignores the text, and scores each label by its training frequency."""

    only_counts: ClassVar = True
    grids: ClassVar = {"classification": ()}

    def fit(self, checkpoint: Path | None) -> Fitted:
        job = self.job
        counts = job.label_counts
        bias = np.log(counts / counts.sum()) if job.task.spec.has_one_label else job.prior_logits
        features = SparseFeatures(EXTRACTORS[self.job.task.input_shape], TermIndex())
        model = self.model(features, np.zeros((0, len(counts))), bias)
        return self.constant(model, len(counts))
