"""This module holds the baselines for regression: ridge regression and the mean target."""

from pathlib import Path
from typing import ClassVar

import numpy as np
from scipy import sparse

from tmcli.data.text.private_terms import TermIndex
from tmcli.methods.base import Fitted
from tmcli.methods.linear.features import EXTRACTORS, SparseFeatures
from tmcli.methods.linear.learners import Linear
from tmcli.methods.linear.model import LinearModel


class Ridge(Linear):
    """`Ridge` trains ridge regression, which the `svm` method uses for numeric targets."""

    grids: ClassVar = {"regression": (1.0, 3.0, 0.3, 10.0, 0.1, 30.0)}

    def learn(
        self, features: SparseFeatures, matrix: sparse.csr_array, regulariser: float
    ) -> LinearModel:
        from sklearn import linear_model

        ridge = linear_model.Ridge(alpha=regulariser, solver="lsqr", tol=1e-6)
        ridge.fit(matrix, self.targets().astype(np.float64))
        return self.model(features, ridge.coef_[:, None], np.array([ridge.intercept_]))


class Mean(Linear):
    """`Mean` always predicts the mean training target. It is the `majority` method's regressor."""

    grids: ClassVar = {"regression": (1.0,)}

    def fit(self, checkpoint: Path | None) -> Fitted:
        features = SparseFeatures(EXTRACTORS[self.job.task.input_shape], TermIndex())
        # The targets are standardised, so their mean is zero.
        model = self.model(features, np.zeros((0, 1)), np.zeros(1))
        return self.constant(model, 1)
