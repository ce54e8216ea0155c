"""This module trains a linear-chain CRF with CRFsuite, and stores it as plain arrays."""

from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import ClassVar

import numpy as np
import pycrfsuite
from scipy import sparse

from tmcli.methods.linear.features import SparseFeatures
from tmcli.methods.linear.learners import Linear
from tmcli.methods.linear.model import LinearModel

_ITERATIONS = 100


class Crf(Linear):
    """The `crf` method trains a linear-chain CRF tagger with L-BFGS and L2 regularisation."""

    grids: ClassVar = {"tagging": (0.5, 2.0)}

    def learn(
        self, features: SparseFeatures, matrix: sparse.csr_array, regulariser: float
    ) -> LinearModel:
        parameters = {"c2": regulariser / 2, "max_iterations": _ITERATIONS}
        trainer = pycrfsuite.Trainer("lbfgs", parameters, verbose=False)
        trainer.set("feature.possible_transitions", True)
        # Features and tags are passed as numbers, so that no user text reaches CRFsuite's dump.
        names = np.arange(matrix.shape[1]).astype(str).astype(object)[matrix.indices]
        word_features = (names[start:stop].tolist() for start, stop in pairwise(matrix.indptr))
        for targets in self.job.training_targets():
            trainer.append(
                [next(word_features) for _ in targets], [str(target) for target in targets]
            )
        with TemporaryDirectory() as folder:
            path = str(Path(folder) / "crf")
            trainer.train(path)
            with pycrfsuite.Tagger().open(path) as tagger:
                learnt = tagger.info()
        label_count = len(self.job.labels)
        model = self.model(
            features,
            _dense(learnt.state_features, matrix.shape[1], label_count),
            np.zeros(label_count),
        )
        model.decision_rule = replace(
            model.decision_rule, transitions=_dense(learnt.transitions, label_count, label_count)
        )
        return model


def _dense(weights: dict[tuple[str, str], float], rows: int, columns: int) -> np.ndarray:
    """Convert CRFsuite's weights to an array of shape (rows, columns), with 0 for missing ones.

    The keys of `weights` are indices written as strings, so `("2", "5")` means row 2, column 5.
    """
    array = np.zeros((rows, columns), dtype=np.float32)
    for (row, column), weight in weights.items():
        array[int(row), int(column)] = weight
    return array
