"""Predictions that say where a model cut its input or its output."""

from collections.abc import Sequence
from typing import Any, Protocol, runtime_checkable

from tmcli.methods.base import Model
from tmcli.tasks.base import Record

INPUT_TRUNCATED = "input_truncated"
OUTPUT_TRUNCATED = "output_truncated"


@runtime_checkable
class Truncating(Protocol):
    """A model with a limit on what it reads or writes."""

    def predict_with_cuts(self, inputs: Sequence[Any]) -> tuple[list[Any], list[Record]]:
        """Return the predictions, and for each the keys that tell what was cut."""


def predict_with_cuts(model: Model, inputs: Sequence[Any]) -> tuple[list[Any], list[Record]]:
    """Return any model's predictions, and for each the keys to add to its record."""
    if isinstance(model, Truncating):
        return model.predict_with_cuts(inputs)
    return model.predict(inputs), [{} for _ in inputs]


def marked(key: str, flags: Sequence[bool]) -> list[Record]:
    """Return a record for each flag, which has `key` only if the flag is set."""
    return [{key: True} if flag else {} for flag in flags]
