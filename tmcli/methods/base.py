"""The one protocol that every way of learning from labels stands behind."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from tmcli.data.examples import Example
from tmcli.settings.groups import LoadSettings
from tmcli.settings.training import SupervisedSettings
from tmcli.tasks.base import Decoding, Task, score_predictions

S = TypeVar("S", bound=SupervisedSettings)


class Model(Protocol):
    """A trained model."""

    task: Task
    decoding: Decoding

    def predict(self, inputs: Sequence[Any]) -> list[Any]:
        """One prediction of the task's kind for each input, in order."""

    def logits(self, inputs: Sequence[Any]) -> list[np.ndarray]:
        """For each input, (decisions, labels): what `predict` decodes."""

    def scale_logits(self, factor: float) -> None:
        """Multiply them from now on, in the saved model too."""

    def save(self, folder: Path) -> None:
        """Write the files that the method's `load` reads."""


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
    also: Sequence["Further"] = ()
    teacher: Model | None = None
    watch: Callable[[float], None] | None = None
    """Is told each selection score that more training follows, and may raise to end it."""

    @property
    def decoding(self) -> Decoding:
        return Decoding(self.labels, only_valid=self.settings.decode == "valid")

    def target_ids(self) -> list[list[int]]:
        """For each training example, the index of the right label in each decision."""
        index = {label: number for number, label in enumerate(self.labels)}
        return [[index[label] for label in example.targets] for example in self.train]

    def selection_score(self, predictions: Sequence[Any]) -> float:
        return score_predictions(self.task, self.selection, predictions)[self.task.headline_metric]


@dataclass(frozen=True)
class Further:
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


class Method(Protocol):
    """Made from a `Job`, which checks it and resolves the settings. The work is in `fit`."""

    resolved: dict[str, Any]
    """The values that it gave to settings left open."""

    def __init__(self, job: Job) -> None: ...

    def expected_seconds(self, scored: Sequence[Any]) -> float:
        """A rough time for `fit` and for predicting the `scored` inputs, from a short trial."""

    def fit(self, checkpoint: Path | None) -> Fitted:
        """Train. A method that can be interrupted keeps its progress in `checkpoint`."""

    @staticmethod
    def load(folder: str, task: Task, decoding: Decoding, settings: LoadSettings) -> Model:
        """Read what `Model.save` wrote."""
