"""This module defines the base classes of the adapters that fit a transformer to a task."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from tmcli.engine.sequences import Encoded
from tmcli.methods.base import Job
from tmcli.methods.transformer.encoding_options import EncodingOptions
from tmcli.methods.transformer.long_texts.window_pooling import mean_of_windows, unit_length
from tmcli.methods.transformer.tokenization import FastTokenizer
from tmcli.methods.truncation import INPUT_TRUNCATED, flag_records
from tmcli.tasks.base import Record, Task, per_input
from tmcli.tasks.decision_rule import DecisionRule

if TYPE_CHECKING:
    from torch import Tensor

    from tmcli.engine.hf.encoders import Runner
    from tmcli.methods.transformer.encoder import TextEncoder

SummedLoss = Callable[[list[Encoded], "Tensor"], "Tensor"]
"""A `SummedLoss` takes token sequences and their targets, and returns the sum of their losses."""
Forward = Callable[["Runner", Sequence[Encoded]], "Tensor"]
"""A `Forward` is a function that runs a model on token sequences, and returns a tensor.

Each sequence lists in `positions` the tokens that need an output, such as `[CLS]`. The tensor has a
row for each of those tokens.
"""


@dataclass(frozen=True)
class Encoding:
    """An `Encoding` holds the token sequences for a list of inputs, in the order of the inputs.

    A long input may have several sequences. Each sequence's `positions` field selects the tokens
    for which the model gives a row of output.
    """

    sequences: list[Encoded]
    counts: list[int]
    """These are the numbers of rows that the model outputs for each input.

    A tagger outputs a row for each word. A classifier outputs one for each window, which is a part
    of the text that fits the model.
    """


@dataclass(frozen=True)
class TrainingItem:
    """A `TrainingItem` is one token sequence, with the targets that the model should predict.

    It may have several targets, such as a tag for each word. The training loss is averaged over
    targets rather than over items.
    """

    sequence: Encoded
    targets: np.ndarray
    objective: int = 0
    """In multi-task training, this is the index of the item's task. The main task is 0."""

    def __len__(self) -> int:
        return len(self.sequence)


class Adapter:
    """An `Adapter` holds a transformer's task-specific steps: encoding, loss and decoding."""

    architecture: str
    """This is the suffix of the task's `transformers` class, such as `ForTokenClassification`."""
    is_seq2seq = False
    """This is true if the task needs an encoder-decoder model."""

    def has_head(self, config: Any) -> bool:
        """Return whether a `transformers` config describes a model with a head for this task."""
        return any(name.endswith(self.architecture) for name in config.architectures or [])

    def configure(self, config: Any, task: Task) -> None:
        """Prepare a model's `transformers` config for the task, as by setting `problem_type`."""

    def default_options(self, encoder: "TextEncoder", job: Job) -> dict[str, Any]:
        """Return the task's defaults for fields of `EncodingOptions`, keyed by field name.

        A default may depend on the training data, as the maximum length of an answer does.
        """
        return {}

    def training_items(self, encoder: "TextEncoder", job: Job) -> list[TrainingItem]:
        """Encode the training examples in `job.train` as token sequences with their targets."""
        raise NotImplementedError

    def loss(self, encoder: "TextEncoder", job: Job) -> SummedLoss:
        """Return the function that computes the task's summed loss with this encoder."""
        raise NotImplementedError

    def predict(
        self, encoder: "TextEncoder", inputs: Sequence[Any], task: Task, decision_rule: DecisionRule
    ) -> list[Any]:
        """Run the model on the inputs, and return a prediction for each.

        `decision_rule` holds the labels and any thresholds that turn logits into predictions.
        """
        raise NotImplementedError

    def predict_with_truncation(
        self, encoder: "TextEncoder", inputs: Sequence[Any], task: Task, decision_rule: DecisionRule
    ) -> tuple[list[Any], list[Record]]:
        """Return a list of predictions and a list of truncation flags, with an entry per input.

        A flags entry is a dict such as `{"input_truncated": True}`, or `{}` if nothing was cut.
        """
        flags = self.truncation_flags(inputs, encoder.fast_tokenizer, encoder.options)
        return self.predict(encoder, inputs, task, decision_rule), flags

    def truncation_flags(
        self, inputs: Sequence[Any], fast_tokenizer: FastTokenizer, options: EncodingOptions
    ) -> list[Record]:
        """Return `{"input_truncated": True}` for each truncated input, and `{}` for the others."""
        if options.long == "windows":
            return [{} for _ in inputs]
        return flag_records(INPUT_TRUNCATED, self.would_truncate(inputs, fast_tokenizer, options))

    def would_truncate(
        self, inputs: Sequence[Any], fast_tokenizer: FastTokenizer, options: EncodingOptions
    ) -> list[bool]:
        """Return whether each input would lose tokens under `--long truncate`."""
        return [False] * len(inputs)

    def before_saving(self, encoder: "TextEncoder") -> None:
        """Copy options such as the beam size into the model's config, for `transformers` to use."""


class LogitAdapter(Adapter):
    """A `LogitAdapter` runs a transformer for classification, regression or tagging.

    These tasks have a fixed number of logits for each text or word, so they also work with a frozen
    encoder and with an ONNX export.
    """

    feature_layers: int
    """By default, a head on a frozen encoder reads this many of the encoder's last layers."""
    pools: bool
    """This is true if the task labels a whole input, and false if it labels each word."""

    def encode(
        self, inputs: Sequence[Any], fast_tokenizer: FastTokenizer, options: EncodingOptions
    ) -> Encoding:
        """Tokenize the inputs into sequences that mark the positions where logits are needed."""
        raise NotImplementedError

    def encoding(self, encoder: "TextEncoder", inputs: Sequence[Any]) -> Encoding:
        """Tokenize the inputs with the tokenizer and encoding options of `encoder`."""
        return self.encode(inputs, encoder.fast_tokenizer, encoder.options)

    def input_logits(self, encoder: "TextEncoder", inputs: Sequence[Any]) -> list[np.ndarray]:
        """Run the model with its own head on the inputs, and return an array of logits for each.

        An array has shape (words, labels) for tagging, and shape (1, labels) for other tasks.
        """
        encoding = self.encoding(encoder, inputs)
        rows = encoder.read(encoding.sequences, self.logits, "Predicting")
        return self.logits_per_input(rows, encoding.counts, encoder.options, encoder.logit_scale)

    def head_features(
        self, pooled: np.ndarray, counts: list[int], options: EncodingOptions
    ) -> tuple[np.ndarray, list[int]]:
        """Turn a frozen encoder's embeddings into features for a linear head.

        `pooled` is an array of shape (windows, hidden size), where a window is a part of an input
        that fits the model. `counts` gives each input's number of windows. Return the feature rows,
        and each input's number of rows.
        """
        if options.window_pooling == "mean":
            return unit_length(mean_of_windows(pooled, counts)), [1] * len(counts)
        return unit_length(pooled), counts

    def logits_per_input(
        self,
        logits: np.ndarray,
        counts: list[int],
        options: EncodingOptions,
        logit_scale: float = 1.0,
    ) -> list[np.ndarray]:
        """Split the model's rows of logits into an array for each input.

        `counts` gives each input's number of rows. An array has shape (words, labels) for tagging.
        For other tasks it has shape (1, labels), because the rows for the parts of a long text are
        pooled. If `logits` were multiplied by a factor to calibrate the probabilities, pass that
        factor as `logit_scale`, so that the pooling can allow for it.
        """
        return per_input(logits, counts)

    def training_logits(
        self, forward: "Forward", encoder: "TextEncoder", sequences: Sequence[Encoded]
    ) -> "Tensor":
        """Run the model on training sequences with `forward`, and return logits with gradients.

        The result has shape (words, labels) for tagging, and shape (texts, labels) for other tasks.
        """
        return forward(encoder.runner, sequences)

    def logits(self, runner: "Runner", batch: Sequence[Encoded]) -> "Tensor":
        """Run the model and its output layer, and return logits of shape (positions, labels).

        Each sequence in `batch` lists in `positions` the tokens that need logits, such as `[CLS]`
        for classification, or each word's first subword token for tagging.
        """
        raise NotImplementedError

    def head_learning_rate(self, job: Job) -> float:
        """Return the default learning rate of a linear head on a frozen encoder."""
        raise NotImplementedError

    def configure(self, config: Any, task: Task) -> None:
        config.problem_type = task.spec.problem_type

    def training_items(self, encoder: "TextEncoder", job: Job) -> list[TrainingItem]:
        inputs = [example.input for example in job.train]
        return self.training_items_for(encoder, inputs, np.concatenate(job.training_targets()))

    def training_items_for(
        self, encoder: "TextEncoder", inputs: Sequence[Any], targets: np.ndarray
    ) -> list[TrainingItem]:
        """Encode inputs as training items. `targets` has an entry for each text or tagged word."""
        encoding = self.encoding(encoder, inputs)
        sizes = [len(sequence.positions) for sequence in encoding.sequences]
        return [
            TrainingItem(sequence, sequence_targets)
            for sequence, sequence_targets in zip(
                encoding.sequences, per_input(targets, sizes), strict=True
            )
        ]

    def loss(self, encoder: "TextEncoder", job: Job) -> SummedLoss:
        from tmcli.methods.losses import TaskLoss

        task_loss = TaskLoss(job, encoder.runner.model.device)

        def loss(sequences: list[Encoded], targets: "Tensor") -> "Tensor":
            return task_loss(self.training_logits(self.logits, encoder, sequences), targets)

        return loss

    def predict(
        self, encoder: "TextEncoder", inputs: Sequence[Any], task: Task, decision_rule: DecisionRule
    ) -> list[Any]:
        return task.decode(self.input_logits(encoder, inputs), decision_rule)
