"""What an adapter is, and what those for labels share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from tmcli.engine.sequences import Encoded
from tmcli.methods.base import Job
from tmcli.methods.transformer.encoding_options import EncodingOptions
from tmcli.methods.transformer.long_texts.window_pooling import mean_of_windows, unit_length
from tmcli.methods.transformer.tokenization import FastTokenizer
from tmcli.methods.truncation import INPUT_TRUNCATED, marked
from tmcli.tasks.base import DecisionRule, Record, Task, per_input

if TYPE_CHECKING:
    from torch import Tensor

    from tmcli.engine.hf.encoders import Runner
    from tmcli.methods.transformer.encoder import TextEncoder

SummedLoss = Callable[[list[Encoded], "Tensor"], "Tensor"]
"""From sequences and their targets to the sum of their losses."""
Forward = Callable[["Runner", Sequence[Encoded]], "Tensor"]
"""From an encoder and sequences to a row for each pick."""


@dataclass(frozen=True)
class Encoding:
    """Sequences whose picks, end to end, belong to one input after another."""

    sequences: list[Encoded]
    counts: list[int]
    """How many each input has."""


@dataclass(frozen=True)
class TrainingItem:
    """A sequence, with what is right for it. The loss is a mean over the targets."""

    sequence: Encoded
    targets: np.ndarray
    objective: int = 0

    def __len__(self) -> int:
        return len(self.sequence)


class Adapter:
    default_model: str
    multilingual_model: str
    architecture: str
    """How the name of the stock class for this task ends."""
    is_seq2seq = False
    """Whether its models are encoder-decoders."""

    def has_head(self, config: Any) -> bool:
        """Whether a model was trained for this task."""
        return any(name.endswith(self.architecture) for name in config.architectures or [])

    def configure(self, config: Any, task: Task) -> None:
        """Set what the stock classes need for this task, in a model that is to be trained."""

    def default_options(self, encoder: "TextEncoder", job: Job) -> dict[str, Any]:
        """Values for the parts of `EncodingOptions` that the training data decides."""
        return {}

    def training_items(self, encoder: "TextEncoder", job: Job) -> list[TrainingItem]:
        raise NotImplementedError

    def loss(self, encoder: "TextEncoder", job: Job) -> SummedLoss:
        raise NotImplementedError

    def predict(
        self, encoder: "TextEncoder", inputs: Sequence[Any], task: Task, decision_rule: DecisionRule
    ) -> list[Any]:
        raise NotImplementedError

    def predict_with_cuts(
        self, encoder: "TextEncoder", inputs: Sequence[Any], task: Task, decision_rule: DecisionRule
    ) -> tuple[list[Any], list[Record]]:
        """Return the predictions, and for each the keys that tell what was cut."""
        cuts = self.cuts(inputs, encoder.fast_tokenizer, encoder.options)
        return self.predict(encoder, inputs, task, decision_rule), cuts

    def cuts(
        self, inputs: Sequence[Any], fast_tokenizer: FastTokenizer, options: EncodingOptions
    ) -> list[Record]:
        """Return for each input the keys that tell whether only a part of it is read."""
        if options.long == "windows":
            return [{} for _ in inputs]
        return marked(INPUT_TRUNCATED, self.too_long(inputs, fast_tokenizer, options))

    def too_long(
        self, inputs: Sequence[Any], fast_tokenizer: FastTokenizer, options: EncodingOptions
    ) -> list[bool]:
        """Return which inputs lose tokens under `--long truncate`."""
        return [False] * len(inputs)

    def before_saving(self, encoder: "TextEncoder") -> None:
        """Tell the stock classes how the model is to be used."""


class LogitAdapter(Adapter):
    """Each decision has a logit for each label, so frozen encoders and exports can serve too."""

    feature_layers: int
    """How many of the last layers a head on the frozen encoder reads."""
    pools: bool
    """Whether a decision is about all of an input's pieces."""

    def encode(
        self, inputs: Sequence[Any], fast_tokenizer: FastTokenizer, options: EncodingOptions
    ) -> Encoding:
        """Sequences that pick the places of the inputs' decisions."""
        raise NotImplementedError

    def encoding(self, encoder: "TextEncoder", inputs: Sequence[Any]) -> Encoding:
        """Return `encode` with this encoder's tokenizer and options."""
        return self.encode(inputs, encoder.fast_tokenizer, encoder.options)

    def input_logits(self, encoder: "TextEncoder", inputs: Sequence[Any]) -> list[np.ndarray]:
        """Return each input's logits from the model's own head, as (decisions, outputs)."""
        encoding = self.encoding(encoder, inputs)
        rows = encoder.read(encoding.sequences, self.logits, "Predicting")
        return self.decisions(rows, encoding.counts, encoder.options, encoder.logit_scale)

    def head_features(
        self, pooled: np.ndarray, counts: list[int], options: EncodingOptions
    ) -> tuple[np.ndarray, list[int]]:
        """Turn a frozen encoder's vector for each window into the rows that a head reads.

        `counts` says how many windows each input has. The result says how many rows it has.
        """
        if options.window_pooling == "mean":
            return unit_length(mean_of_windows(pooled, counts)), [1] * len(counts)
        return unit_length(pooled), counts

    def decisions(
        self,
        logits: np.ndarray,
        counts: list[int],
        options: EncodingOptions,
        logit_scale: float = 1.0,
    ) -> list[np.ndarray]:
        """Turn the logits of all picks into each input's (decisions, labels)."""
        return per_input(logits, counts)

    def training_logits(
        self, forward: "Forward", encoder: "TextEncoder", sequences: Sequence[Encoded]
    ) -> "Tensor":
        """Return (decisions, labels) for the sequences of some lessons, with gradients."""
        return forward(encoder.runner, sequences)

    def logits(self, runner: "Runner", batch: Sequence[Encoded]) -> "Tensor":
        """(picks, labels), from the stock head."""
        raise NotImplementedError

    def head_rate(self, job: Job) -> float:
        """The default learning rate of a linear head on the frozen encoder."""
        raise NotImplementedError

    def configure(self, config: Any, task: Task) -> None:
        config.problem_type = task.spec.problem_type

    def training_items(self, encoder: "TextEncoder", job: Job) -> list[TrainingItem]:
        inputs = [example.input for example in job.train]
        return self.training_items_of(encoder, inputs, np.concatenate(job.training_targets()))

    def training_items_of(
        self, encoder: "TextEncoder", inputs: Sequence[Any], answers: np.ndarray
    ) -> list[TrainingItem]:
        """`answers` has an entry for each decision."""
        encoding = self.encoding(encoder, inputs)
        sizes = [len(sequence.positions) for sequence in encoding.sequences]
        return [*map(TrainingItem, encoding.sequences, per_input(answers, sizes))]

    def loss(self, encoder: "TextEncoder", job: Job) -> SummedLoss:
        from tmcli.methods.losses import TaskLoss

        summed = TaskLoss(job, encoder.runner.model.device)

        def loss(sequences: list[Encoded], targets: "Tensor") -> "Tensor":
            return summed(self.training_logits(self.logits, encoder, sequences), targets)

        return loss

    def predict(
        self, encoder: "TextEncoder", inputs: Sequence[Any], task: Task, decision_rule: DecisionRule
    ) -> list[Any]:
        return task.decode(self.input_logits(encoder, inputs), decision_rule)
