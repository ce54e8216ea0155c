"""A weight for each feature and label: what every linear method ends as, and is stored as."""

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
from tmcli.methods.linear.features import (
    EXTRACTORS_BY_KIND,
    SparseFeatures,
)
from tmcli.methods.unseen_punctuation import PunctuationFilter
from tmcli.runs.description import ModelDescription, describe_model
from tmcli.tasks.base import DecisionRule, Task, per_input

_NAMES, _ARRAYS = "features.json", "linear.safetensors"


@dataclass
class LinearModel(LogitModel):
    task: Task
    decision_rule: DecisionRule
    features: SparseFeatures
    weights: np.ndarray
    """(features, labels)"""
    bias: np.ndarray
    vectors: str | None = None
    """These word vectors gave the features, if any did."""

    def shown(self, inputs: Sequence[Any]) -> PunctuationFilter:
        return PunctuationFilter(inputs, self.task, self.decision_rule, self.features.knows_token)

    def predict(self, inputs: Sequence[Any]) -> list[Any]:
        shown = self.shown(inputs)
        return shown.restore_predictions(self.decode(*self.features.matrix(shown.inputs)))

    def logits(self, inputs: Sequence[Any]) -> list[np.ndarray]:
        shown = self.shown(inputs)
        matrix, sizes = self.features.matrix(shown.inputs)
        return shown.restore_logits(per_input(self.scores(matrix), sizes))

    def scores(self, matrix: sparse.csr_array) -> np.ndarray:
        return matrix.astype(np.float32) @ self.weights + self.bias

    def decode(self, matrix: sparse.csr_array, sizes: list[int]) -> list[Any]:
        return self.task.decode(per_input(self.scores(matrix), sizes), self.decision_rule)

    def scale_logits(self, factor: float) -> None:
        self.weights, self.bias = self.weights * factor, self.bias * factor

    def hiding(self, private_columns: Collection[int]) -> "LinearModel":
        """Return the same model, with digests for the names of these features."""
        names, idf = list(self.features.columns), self.features.idf
        named = range(len(self.features.extractor.figures), len(names))
        private = {names[column] for column in private_columns if column in named}
        columns, order = TermIndex.hiding(names, private, named)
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
        present = {name: np.ascontiguousarray(a) for name, a in arrays.items() if a is not None}
        (folder / _ARRAYS).write_bytes(safetensors.save(present))
        (folder / _NAMES).write_text(json.dumps(list(self.features.columns)), encoding="utf-8")

    @classmethod
    def load(cls, stored: StoredModel) -> "LinearModel":
        folder, encoder = Path(stored.folder), stored.description.encoder
        arrays = safetensors.load_file(folder / _ARRAYS)
        names = json.loads((folder / _NAMES).read_text(encoding="utf-8"))
        if arrays["weights"].shape != (len(names), len(stored.decision_rule.outputs)):
            raise ValueError(f"{_ARRAYS} does not match the features and labels")
        columns = TermIndex(names, bytes(arrays.get("salt", b"")).decode())
        extractor = EXTRACTORS_BY_KIND[encoder.kind]
        features = SparseFeatures(
            extractor, columns, arrays.get("idf"), CASE_FOLDINGS[encoder.case_folding]
        )
        decision_rule = replace(stored.decision_rule, transitions=arrays.get("transitions"))
        return cls(stored.task, decision_rule, features, arrays["weights"], arrays["bias"])
