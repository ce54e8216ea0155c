"""This module defines what every method receives (a `Job`) and returns (a trained `Model`)."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, Protocol

import numpy as np
from typing_extensions import TypeVar

from tmcli.data.examples import Example
from tmcli.errors import InputError
from tmcli.runs.description import ModelDescription
from tmcli.settings.method_options import TransferOptions
from tmcli.settings.methods import SupervisedSettings
from tmcli.settings.model_options import LoadSettings
from tmcli.tasks.base import Record, Task
from tmcli.tasks.decision_rule import DecisionRule

S = TypeVar("S", bound=SupervisedSettings, default=SupervisedSettings, covariant=True)


class Model(Protocol):
    """A `Model` is a trained model of any method, which can predict and save itself."""

    task: Task
    decision_rule: DecisionRule

    def predict(self, inputs: Sequence[Any]) -> list[Any]:
        """Return one prediction for each input, in order and in the task's format."""

    def predict_with_truncation(self, inputs: Sequence[Any]) -> tuple[list[Any], list[Record]]:
        """Return the predictions, and for each input a dict that says what was truncated.

        The dict may have `input_truncated` and `output_truncated`. It is empty if nothing was cut.
        """
        return self.predict(inputs), [{} for _ in inputs]

    def describe(self) -> ModelDescription:
        """Return the description of the encoder, head and decision rule that `run.json` stores."""

    def save(self, folder: Path) -> None:
        """Write the model's files into `folder`, in the form that `Method.load` reads."""


class LogitModel(Model, Protocol):
    """A `LogitModel` is a model that gives a fixed number of logits for each text or word."""

    def logits(self, inputs: Sequence[Any]) -> list[np.ndarray]:
        """Return an array of logits for each input. `predict` decodes these into predictions.

        The array has shape (1, labels) for a text or a pair, and (words, labels) for a sentence to
        tag.
        """

    def scale_logits(self, factor: float) -> None:
        """Multiply all future logits by `factor`, also after the model is saved and loaded."""


@dataclass(frozen=True)
class Job(Generic[S]):
    """A `Job` holds the data and settings that a method may use to train one model.

    The test split is left out, so that no choice can depend on it.
    """

    task: Task
    labels: list[str]
    train: list[Example]
    selection: list[Example]
    """These are the validation examples, whose score chooses checkpoints and hyperparameters."""
    settings: S
    folds: Sequence["Job"] = ()
    """If labels are too few to hold any out, these jobs cross-validate on the training examples.

    Each fold trains on most of them, and has the others as its `selection`.
    """
    default_model: str = ""
    """A transformer method starts from this pretrained model if its settings name none."""
    descriptions: Mapping[str, str] = field(default_factory=dict)
    """This maps a label to the user's description of it, from --classes."""
    unlabeled: Sequence[Any] = ()
    also: Sequence["AuxiliaryTask"] = ()
    """These extra tasks, each with its own data, train the same encoder as the main task."""
    teacher: LogitModel | None = None
    """Distillation trains the new model to imitate this teacher model."""
    watch: Callable[[float], None] | None = None
    """This callback receives each validation score during training, except the final one.

    It may raise an exception to stop training, which lets `tmcli tune` abandon a poor trial.
    """

    @cached_property
    def decision_rule(self) -> DecisionRule:
        """Return the initial, uncalibrated rule for turning a model's logits into predictions."""
        return self.task.initial_rule(self.labels, self.train, self.settings.decode)

    @property
    def validation(self) -> list[Example]:
        """Return the examples that judge the model: `selection`, or those of each fold in turn."""
        return self.selection or [example for fold in self.folds for example in fold.selection]

    @property
    def output_count(self) -> int:
        """Return how many logits a head gives for each text or word."""
        return len(self.decision_rule.outputs)

    def training_targets(self) -> list[np.ndarray]:
        """Return an array of training targets, such as gold label indices, for each example.

        The array has one entry for a whole text, or one for each word of a sentence to tag.
        """
        return [self.task.training_targets(example, self.decision_rule) for example in self.train]

    @cached_property
    def label_counts(self) -> np.ndarray:
        """Return how often each label occurs in the training examples, in the order of `labels`."""
        counts = Counter(label for example in self.train for label in example.labels)
        return np.array([counts[label] for label in self.labels])

    @property
    def class_weights(self) -> np.ndarray | None:
        """Return each class's inverse-frequency weight in the loss, or None without --class-weight.

        The mean weight over the training examples is 1.
        """
        if not self.settings.class_weight:
            return None
        counts = self.label_counts
        return counts.sum() / (len(counts) * counts)

    @property
    def positive_weights(self) -> np.ndarray | None:
        """Return the weight of each label's positive examples in a transformer's multi-label loss.

        It is the square root of the odds against the label. Without it, a rare label is never
        predicted, and with the full odds it is predicted far too often.
        """
        settings = self.settings
        is_on = isinstance(settings, TransferOptions) and settings.adapts_to_labels
        if not is_on or self.task.spec.target != "label-set":
            return None
        return np.exp(-self.prior_logits / 2).clip(min=1)

    @property
    def prior_logits(self) -> np.ndarray:
        """Return the smoothed log odds of each label in the training set of a multi-label task."""
        return np.log((self.label_counts + 0.5) / (len(self.train) - self.label_counts + 0.5))

    def selection_score(self, predictions: Sequence[Any]) -> float:
        """Score predictions for `validation` by the task's main metric. Higher is better."""
        gold = [self.task.gold(example) for example in self.validation]
        return self.task.selection_score(gold, predictions, self.decision_rule)


@dataclass(frozen=True)
class AuxiliaryTask:
    """An `AuxiliaryTask` is trained jointly with the main task, on the same encoder.

    Its validation score is only reported, and does not affect which checkpoint is kept.
    """

    name: str
    weight: float
    job: Job


@dataclass(frozen=True)
class Fitted:
    """`Fitted` is the result of training: the model, and a record of how it was trained."""

    model: Model
    history: list[dict[str, Any]]
    facts: dict[str, Any] = field(default_factory=dict)
    """These are statistics of the training, such as the number of trainable parameters.

    They are saved in the model's `run.json` file, under the key `training`.
    """
    chosen: dict[str, Any] = field(default_factory=dict)
    """These are the hyperparameter values that training settled on, such as the learning rate.

    They allow the model to be trained again without a validation set.
    """
    selection_predictions: list[Any] | None = None
    """These are the predictions for `Job.validation`, if training made them.

    They come from the final model, or under cross-validation from each fold's model.
    """
    seconds: float | None = None
    """This is the total training time in seconds, including any before training was resumed."""


@dataclass(frozen=True)
class StoredModel:
    """A `StoredModel` holds everything that a method needs to load a saved model."""

    folder: str
    """This is the path of the model's folder, or the model's name on the Hugging Face Hub."""
    description: ModelDescription
    task: Task
    decision_rule: DecisionRule
    settings: LoadSettings
    """These are the user's loading options, with the model's saved values for those left unset."""


class Learner(Protocol):
    """A `Learner` is a learning algorithm that has its data and settings, and is ready to train."""

    resolved: dict[str, Any]
    """These are the values that the method chose for the settings that the user left unset."""

    def expected_seconds(self, scored: Sequence[Any]) -> float:
        """Estimate the seconds needed to train and then to predict the inputs in `scored`.

        The estimate comes from timing a small part of the work.
        """

    def fit(self, checkpoint: Path | None) -> Fitted:
        """Train the model. A method that can be resumed saves its progress in `checkpoint`."""


class Method(Learner, Protocol):
    """A `Method` is a learning algorithm, such as an SVM, that trains models and loads saved ones.

    Its constructor validates the `Job` (the data and settings), and `fit` does the training.
    """

    def __init__(self, job: Job[Any]) -> None:
        """Prepare to train on `job`, whose settings have the type in `MethodSpec.settings`."""

    @staticmethod
    def load(stored: StoredModel) -> Model:
        """Load a trained model from the files that `Model.save` wrote."""


def require_words(words: Collection[str]) -> None:
    """Raise an `InputError` if the vocabulary of the training texts is empty."""
    if not words:
        raise InputError("The texts hold no words to learn from. Check --text-column.")
