"""This module defines `LinearModel`, which every linear method produces and stores."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import numpy as safetensors
from scipy import sparse

from tmcli.data.text.private_terms import TermIndex
from tmcli.data.text.tokenization import CASE_FOLDINGS
from tmcli.methods.base import LogitModel, StoredModel
from tmcli.methods.linear.features import EXTRACTORS_BY_KIND, SparseFeatures
from tmcli.methods.unseen_punctuation import PunctuationFilter
from tmcli.runs.description import ModelDescription, describe_model
from tmcli.tasks.base import Task, per_input
from tmcli.tasks.decision_rule import DecisionRule

_NAMES_FILE = "features.json"
_ARRAYS_FILE = "linear.safetensors"


@dataclass
class LinearModel(LogitModel):
    """A `LinearModel` scores sparse features with one weight for each feature and label."""

    task: Task
    decision_rule: DecisionRule
    features: SparseFeatures
    weights: np.ndarray
    """The weight matrix has the shape (features, labels)."""
    bias: np.ndarray
    vectors: str | None = None
    """This names the word vectors that the model was trained on, if there were any."""

    def punctuation_filter(self, inputs: Sequence[Any]) -> PunctuationFilter:
        """Return a `PunctuationFilter` that hides from a tagger the punctuation unseen in training.

        The filter's `inputs` attribute is a copy of the sentences in `inputs` without those marks.
        """
        return PunctuationFilter(inputs, self.task, self.decision_rule, self.features.knows_token)

    def predict(self, inputs: Sequence[Any]) -> list[Any]:
        punctuation = self.punctuation_filter(inputs)
        return punctuation.restore_predictions(
            self.decode(*self.features.matrix(punctuation.inputs))
        )

    def logits(self, inputs: Sequence[Any]) -> list[np.ndarray]:
        punctuation = self.punctuation_filter(inputs)
        matrix, sizes = self.features.matrix(punctuation.inputs)
        return punctuation.restore_logits(per_input(self.scores(matrix), sizes))

    def scores(self, matrix: sparse.csr_array) -> np.ndarray:
        """Return an array of logits, with a row for each row of `matrix` and a column per label."""
        return matrix.astype(np.float32) @ self.weights + self.bias

    def decode(self, matrix: sparse.csr_array, sizes: list[int]) -> list[Any]:
        """Return a prediction for each input, given the inputs' stacked features in `matrix`.

        `sizes` gives each input's number of rows: 1 for a text, or one for each word to tag.
        """
        return self.task.decode(per_input(self.scores(matrix), sizes), self.decision_rule)

    def scale_logits(self, factor: float) -> None:
        self.weights = self.weights * factor
        self.bias = self.bias * factor

    def hiding(self, private_columns: Collection[int]) -> "LinearModel":
        """Return an equivalent model in which the features in `private_columns` have hashed names.

        This keeps the words that occur in only one training text out of the saved files.
        """
        names = list(self.features.columns)
        idf = self.features.idf
        term_columns = range(len(self.features.extractor.dense_names), len(names))
        private = {names[column] for column in private_columns if column in term_columns}
        columns, order = TermIndex.hiding(names, private, term_columns)
        features = replace(self.features, columns=columns, idf=None if idf is None else idf[order])
        return replace(self, features=features, weights=self.weights[order])

    def describe(self) -> ModelDescription:
        head = "linear" if self.decision_rule.transitions is None else "crf"
        kind = self.features.extractor.kind
        return describe_model(
            self.task, self.decision_rule, "numpy", head, kind=kind, weights=self.vectors
        )

    def save(self, folder: Path) -> None:
        salt = self.features.columns.salt
        arrays = {
            "weights": self.weights,
            "bias": self.bias,
            "idf": self.features.idf,
            "transitions": self.decision_rule.transitions,
            "salt": np.frombuffer(salt.encode(), np.uint8) if salt else None,
        }
        present = {
            name: np.ascontiguousarray(array) for name, array in arrays.items() if array is not None
        }
        (folder / _ARRAYS_FILE).write_bytes(safetensors.save(present))
        (folder / _NAMES_FILE).write_text(json.dumps(list(self.features.columns)), encoding="utf-8")

    @classmethod
    def load(cls, stored: StoredModel) -> "LinearModel":
        """Load a linear model from the files that `save` wrote."""
        folder = Path(stored.folder)
        encoder = stored.description.encoder
        arrays = safetensors.load_file(folder / _ARRAYS_FILE)
        names = json.loads((folder / _NAMES_FILE).read_text(encoding="utf-8"))
        if arrays["weights"].shape != (len(names), len(stored.decision_rule.outputs)):
            raise ValueError(f"{_ARRAYS_FILE} does not match the features and labels")
        columns = TermIndex(names, bytes(arrays.get("salt", b"")).decode())
        extractor = EXTRACTORS_BY_KIND[encoder.kind]
        features = SparseFeatures(
            extractor, columns, arrays.get("idf"), CASE_FOLDINGS[encoder.case_folding]
        )
        decision_rule = replace(stored.decision_rule, transitions=arrays.get("transitions"))
        return cls(stored.task, decision_rule, features, arrays["weights"], arrays["bias"])
