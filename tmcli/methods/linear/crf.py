"""A linear-chain CRF, trained by CRFsuite and kept as plain arrays."""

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
    grids: ClassVar = {"tagging": (0.5, 2.0)}

    def learn(
        self, features: SparseFeatures, matrix: sparse.csr_array, regulariser: float
    ) -> LinearModel:
        parameters = {"c2": regulariser / 2, "max_iterations": _ITERATIONS}
        trainer = pycrfsuite.Trainer("lbfgs", parameters, verbose=False)
        trainer.set("feature.possible_transitions", True)
        # Features and tags go by number, so that no user's text passes through CRFsuite's dump.
        names = np.arange(matrix.shape[1]).astype(str).astype(object)[matrix.indices]
        words = (names[start:stop].tolist() for start, stop in pairwise(matrix.indptr))
        for targets in self.job.training_targets():
            trainer.append([next(words) for _ in targets], [str(target) for target in targets])
        with TemporaryDirectory() as folder:
            path = str(Path(folder) / "crf")
            trainer.train(path)
            with pycrfsuite.Tagger().open(path) as tagger:
                learnt = tagger.info()
        labels = len(self.job.labels)
        model = self.model(
            features, _dense(learnt.state_features, matrix.shape[1], labels), np.zeros(labels)
        )
        model.decision_rule = replace(
            model.decision_rule, transitions=_dense(learnt.transitions, labels, labels)
        )
        return model


def _dense(weights: dict[tuple[str, str], float], rows: int, columns: int) -> np.ndarray:
    array = np.zeros((rows, columns), dtype=np.float32)
    for (row, column), weight in weights.items():
        array[int(row), int(column)] = weight
    return array
