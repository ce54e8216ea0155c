"""This module defines the static student as it predicts, which needs no torch."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from model2vec import StaticModel
from safetensors import numpy as safetensors

from tmcli.methods.base import LogitModel, StoredModel
from tmcli.runs.description import ModelDescription, describe_model
from tmcli.tasks.base import Task
from tmcli.tasks.decision_rule import DecisionRule

_ENCODER_FOLDER = "encoder"
_HEAD_FILE = "head.safetensors"


@dataclass
class StaticStudent(LogitModel):
    """A `StaticStudent` is a linear head on the weighted sum of a text's token vectors."""

    task: Task
    decision_rule: DecisionRule
    encoder: StaticModel
    """This gives each text's sum at unit length, however long the text is."""
    weights: np.ndarray
    """The head's matrix has the shape (vector size, labels)."""
    bias: np.ndarray
    source: str | None
    """The tokenizer and the initial vectors came from this transformer."""
    revision: str | None

    def __post_init__(self) -> None:
        # model2vec sets itself up on first use, which must not be timed as part of a prediction.
        self.encoder.encode([""])

    def predict(self, inputs: Sequence[Any]) -> list[Any]:
        return self.task.decode(self.logits(inputs), self.decision_rule)

    def logits(self, inputs: Sequence[Any]) -> list[np.ndarray]:
        if not inputs:
            return []
        logits = self.encoder.encode(list(inputs)) @ self.weights + self.bias
        return list(logits[:, None])

    def scale_logits(self, factor: float) -> None:
        self.weights = self.weights * factor
        self.bias = self.bias * factor

    def describe(self) -> ModelDescription:
        return describe_model(
            self.task,
            self.decision_rule,
            "numpy",
            "linear",
            kind="static",
            weights=self.source,
            revision=self.revision,
            folder=_ENCODER_FOLDER,
            pooling="mean",
        )

    def save(self, folder: Path) -> None:
        encoder_folder = folder / _ENCODER_FOLDER
        self.encoder.save_pretrained(encoder_folder)
        # model2vec's own card would give the user's model a licence.
        (encoder_folder / "README.md").unlink(missing_ok=True)
        # safetensors lets only the owner read its file.
        shutil.copymode(encoder_folder / "config.json", encoder_folder / "model.safetensors")
        head = {"weights": np.ascontiguousarray(self.weights), "bias": self.bias}
        (folder / _HEAD_FILE).write_bytes(safetensors.save(head))

    @classmethod
    def load(cls, stored: StoredModel) -> "StaticStudent":
        """Load a student from the files that `save` wrote."""
        folder = Path(stored.folder)
        head = safetensors.load_file(folder / _HEAD_FILE)
        # model2vec would take a path that does not exist for a name on the Hub.
        encoder = StaticModel.from_pretrained((folder / _ENCODER_FOLDER).resolve(strict=True))
        if head["weights"].shape != (encoder.dim, len(stored.decision_rule.outputs)):
            raise ValueError(f"{_HEAD_FILE} does not match the vectors and labels")
        described = stored.description.encoder
        return cls(
            stored.task,
            stored.decision_rule,
            encoder,
            head["weights"],
            head["bias"],
            described.weights,
            described.revision,
        )
