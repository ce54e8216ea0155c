"""What every task offers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from tmcli.data.examples import Example

Metrics = dict[str, Any]
Record = dict[str, Any]
RawInput = str | Sequence[str]
"""A text, or ready tokens."""


@dataclass(frozen=True)
class Decoding:
    """What is needed, besides a model's scores, to read them."""

    labels: list[str]
    only_valid: bool = True
    transitions: np.ndarray | None = None
    """(labels, labels): a score for each label following another."""


class Task(Protocol):
    """A model makes one or more decisions per input, with a score for each label in each."""

    name: str
    headline_metric: str
    gives_probabilities: bool

    def prepare(self, raw: RawInput) -> Any:
        """A user's input in the form that `Example.input` has."""

    def decode(self, scores: Sequence[np.ndarray], decoding: Decoding) -> list[Any]:
        """Per input, from logits (decisions, labels) to a prediction."""

    def answer(self, prediction: Any) -> Any:
        """What a prediction says, in the form that `gold` gives."""

    def gold(self, example: Example) -> Any:
        """The right answer."""

    def score(self, gold: Sequence[Any], answers: Sequence[Any], strict: bool = False) -> Metrics:
        """The task's metrics object."""

    def tallies(
        self, gold: Sequence[Any], answers: Sequence[Any], strict: bool = False
    ) -> np.ndarray:
        """(examples, 2): each one's part of the headline metric's numerator and denominator."""

    def record(self, raw: RawInput, prediction: Any, top_k: int | None = None) -> Record:
        """What `predict` writes for one input."""

    def recorded(self, record: Record) -> Any:
        """The answer in a record, in the form that `gold` gives."""

    def cells(self, record: Record) -> Record:
        """The columns that a record adds to a spreadsheet."""

    def classes(self, labels: Sequence[str]) -> set[str]:
        """The names by which a model's labels and the data's are matched."""


def score_predictions(
    task: Task, examples: Sequence[Example], predictions: Sequence[Any], strict: bool = False
) -> Metrics:
    """The one way from any method's predictions to its metrics."""
    answers = [task.answer(prediction) for prediction in predictions]
    return task.score([task.gold(example) for example in examples], answers, strict)


def with_interval(
    task: Task, examples: Sequence[Example], answers: Sequence[Any], metrics: Metrics
) -> Metrics:
    """Add the headline metric's 95% interval. A document or a group is resampled whole."""
    from tmcli.scoring.statistics import FEW_UNITS, by_unit, interval

    gold = [task.gold(example) for example in examples]
    tallies = task.tallies(gold, answers, metrics.get("strict", False))
    units = by_unit(tallies, [example.group for example in examples])
    few = {"interval_units": len(units)} if len(units) < min(FEW_UNITS, len(examples)) else {}
    return metrics | {"interval": [*interval(units)]} | few


def per_input(rows: np.ndarray, sizes: Sequence[int]) -> list[np.ndarray]:
    """Split the rows of all decisions, given how many each input has."""
    return np.split(rows, np.cumsum(sizes, dtype=int))[:-1]
