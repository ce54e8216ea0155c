"""The one protocol that every way of learning from labels stands behind."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, Protocol

import numpy as np
from typing_extensions import TypeVar

from tmcli.data.examples import Example
from tmcli.errors import InputError
from tmcli.runs.description import ModelDescription
from tmcli.settings.methods import SupervisedSettings
from tmcli.settings.model_options import LoadSettings
from tmcli.tasks.base import DecisionRule, Record, Task

S = TypeVar("S", bound=SupervisedSettings, default=SupervisedSettings, covariant=True)


class Model(Protocol):
    """A trained model."""

    task: Task
    decision_rule: DecisionRule

    def predict(self, inputs: Sequence[Any]) -> list[Any]:
        """One prediction of the task's kind for each input, in order."""

    def predict_with_cuts(self, inputs: Sequence[Any]) -> tuple[list[Any], list[Record]]:
        """Return the predictions, and for each the keys that say whether it was truncated."""
        return self.predict(inputs), [{} for _ in inputs]

    def describe(self) -> ModelDescription:
        """Return its encoder, its head and its decision rule, as `run.json` keeps them."""

    def save(self, folder: Path) -> None:
        """Write the files that the method's `load` reads."""


class LogitModel(Model, Protocol):
    """A model whose head gives a fixed number of logits for each text or word."""

    def logits(self, inputs: Sequence[Any]) -> list[np.ndarray]:
        """For each input, (decisions, labels): what `predict` decodes."""

    def scale_logits(self, factor: float) -> None:
        """Multiply them from now on, in the saved model too."""


@dataclass(frozen=True)
class Job(Generic[S]):
    """All that a method may see. Test is not here, so nothing can be chosen on it."""

    task: Task
    labels: list[str]
    train: list[Example]
    selection: list[Example]
    settings: S
    cache: Path | None = None
    """A file in which to share work with other runs."""
    unlabeled: Sequence[Any] = ()
    also: Sequence["AuxiliaryTask"] = ()
    teacher: LogitModel | None = None
    watch: Callable[[float], None] | None = None
    """Is told each selection score that more training follows, and may raise to end it."""

    @cached_property
    def decision_rule(self) -> DecisionRule:
        return self.task.initial_rule(self.labels, self.train, self.settings.decode)

    @property
    def output_count(self) -> int:
        """Return how many logits a head gives for each text or word."""
        return len(self.decision_rule.outputs)

    def training_targets(self) -> list[np.ndarray]:
        """For each training example and decision: the right label, or a 0 or 1 for each label."""
        return [self.task.training_targets(example, self.decision_rule) for example in self.train]

    @cached_property
    def label_counts(self) -> np.ndarray:
        counts = Counter(label for example in self.train for label in example.labels)
        return np.array([counts[label] for label in self.labels])

    @property
    def class_weights(self) -> np.ndarray | None:
        """Their mean over the training examples is 1."""
        counts = self.label_counts
        return counts.sum() / (len(counts) * counts) if self.settings.class_weight else None

    @property
    def prior_logits(self) -> np.ndarray:
        """Where any number of labels may apply: the log odds of each, from its share alone."""
        return np.log((self.label_counts + 0.5) / (len(self.train) - self.label_counts + 0.5))

    def selection_score(self, predictions: Sequence[Any]) -> float:
        gold = [*map(self.task.gold, self.selection)]
        return self.task.selection_score(gold, predictions, self.decision_rule)


@dataclass(frozen=True)
class AuxiliaryTask:
    """Another task to train beside the main one. Its selection set is only reported."""

    name: str
    weight: float
    job: Job


@dataclass(frozen=True)
class Fitted:
    model: Model
    history: list[dict[str, Any]]
    facts: dict[str, Any] = field(default_factory=dict)
    """What `run.json` keeps under `training`."""
    chosen: dict[str, Any] = field(default_factory=dict)
    """The settings that would repeat this training on more data, with no selection set."""
    selection_predictions: list[Any] | None = None
    """The final model's, where training made them anyway."""
    seconds: float | None = None
    """Spent in training, where the method counts it across interruptions."""


@dataclass(frozen=True)
class StoredModel:
    """All that a method needs to load a model."""

    folder: str
    """For a model that another tool trained, this may be a name on the Hub."""
    description: ModelDescription
    task: Task
    decision_rule: DecisionRule
    settings: LoadSettings
    """These are the user's, with the description's values for those that were left open."""


class Learner(Protocol):
    """A method that has been given its job, and is ready to train."""

    resolved: dict[str, Any]
    """These are the values that it gave to the settings that were left open."""

    def expected_seconds(self, scored: Sequence[Any]) -> float:
        """Estimate the time of `fit` and of predicting the `scored` inputs, from a short trial."""

    def fit(self, checkpoint: Path | None) -> Fitted:
        """Train. A method that can be interrupted keeps its progress in `checkpoint`."""


class Method(Learner, Protocol):
    """The class behind a row of the registry. Its constructor checks the job, and does no work."""

    def __init__(self, job: Job[Any]) -> None:
        """Take a job whose settings are of the class that the registry row names."""

    @staticmethod
    def load(stored: StoredModel) -> Model:
        """Read what `Model.save` wrote."""


def require_words(words: Collection[str]) -> None:
    if not words:
        raise InputError("The texts hold no words to learn from. Check --text-column.")
