"""A weight for each feature and label: what every linear method ends as, and is stored as."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import numpy as safetensors
from scipy import sparse

from tmcli.methods.linear.features import EXTRACTORS, MEAN_OF_WORDS, Features
from tmcli.runs.record import read_run
from tmcli.tasks.base import Decoding, Task, per_input

_NAMES, _ARRAYS = "features.json", "linear.safetensors"


@dataclass
class LinearModel:
    task: Task
    decoding: Decoding
    features: Features
    weights: np.ndarray
    """(features, labels)"""
    bias: np.ndarray

    def predict(self, inputs: Sequence[Any]) -> list[Any]:
        return self.task.decode(self.logits(inputs), self.decoding)

    def logits(self, inputs: Sequence[Any]) -> list[np.ndarray]:
        matrix, sizes = self.features.matrix(inputs)
        return per_input(self.scores(matrix), sizes)

    def scores(self, matrix: sparse.csr_array) -> np.ndarray:
        return matrix.astype(np.float32) @ self.weights + self.bias

    def decode(self, matrix: sparse.csr_array, sizes: list[int]) -> list[Any]:
        return self.task.decode(per_input(self.scores(matrix), sizes), self.decoding)

    def scale_logits(self, factor: float) -> None:
        self.weights, self.bias = self.weights * factor, self.bias * factor

    def save(self, folder: Path) -> None:
        arrays = {
            "weights": self.weights,
            "bias": self.bias,
            "idf": self.features.idf,
            "transitions": self.decoding.transitions,
        }
        present = {name: np.ascontiguousarray(a) for name, a in arrays.items() if a is not None}
        (folder / _ARRAYS).write_bytes(safetensors.save(present))
        (folder / _NAMES).write_text(json.dumps(list(self.features.columns)), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path, task: Task, decoding: Decoding) -> "LinearModel":
        arrays = safetensors.load_file(folder / _ARRAYS)
        names = json.loads((folder / _NAMES).read_text(encoding="utf-8"))
        if arrays["weights"].shape != (len(names), len(decoding.labels)):
            raise ValueError(f"{_ARRAYS} does not match the features and labels")
        columns = {name: column for column, name in enumerate(names)}
        on_vectors = read_run(folder).settings.get("vectors")
        extractor = MEAN_OF_WORDS if on_vectors else EXTRACTORS[task.name]
        features = Features(extractor, columns, arrays.get("idf"))
        decoding = replace(decoding, transitions=arrays.get("transitions"))
        return cls(task, decoding, features, arrays["weights"], arrays["bias"])
