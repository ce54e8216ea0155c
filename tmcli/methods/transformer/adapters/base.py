"""What an adapter is, and what those for labels share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from tmcli.engine.sequences import Encoded
from tmcli.methods.base import Job
from tmcli.methods.transformer.splitter import Splitter
from tmcli.settings.groups import Context, Long
from tmcli.tasks.base import Decoding, Task, per_input

if TYPE_CHECKING:
    from torch import Tensor

    from tmcli.engine.encoders import Encoder
    from tmcli.methods.transformer.reader import Reader

Summed = Callable[[list[Encoded], "Tensor"], "Tensor"]
"""From sequences and their targets to the sum of their losses."""


@dataclass(frozen=True)
class Reach:
    """How much of an input, and of what is around it, a model reads, and how it may answer."""

    max_length: int
    long: Long = "truncate"
    context: Context = "sentence"
    prefix: str | None = None
    beams: int | None = None
    max_output: int | None = None
    unanswerable: bool | None = None


@dataclass(frozen=True)
class Encoding:
    """Sequences whose picks, end to end, belong to one input after another."""

    sequences: list[Encoded]
    picks: list[int]
    """How many each input has."""


@dataclass(frozen=True)
class Lesson:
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
    writes = False
    """Whether its models are encoder-decoders."""

    def has_head(self, config: Any) -> bool:
        """Whether a model was trained for this task."""
        return any(name.endswith(self.architecture) for name in config.architectures or [])

    def configure(self, config: Any) -> None:
        """Set what the stock classes need for this task, in a model that is to be trained."""

    def manner(self, reader: "Reader", job: Job) -> dict[str, Any]:
        """Values for the parts of `Reach` that the training data decides."""
        return {}

    def lessons(self, reader: "Reader", job: Job) -> list[Lesson]:
        raise NotImplementedError

    def loss(self, reader: "Reader", job: Job) -> Summed:
        raise NotImplementedError

    def predict(
        self, reader: "Reader", inputs: Sequence[Any], task: Task, decoding: Decoding
    ) -> list[Any]:
        raise NotImplementedError

    def before_saving(self, reader: "Reader") -> None:
        """Tell the stock classes how the model is to be used."""


class LabelAdapter(Adapter):
    """Each decision has a logit for each label, so frozen encoders and exports can serve too."""

    feature_layers: int
    """How many of the last layers a head on the frozen encoder reads."""
    pools: bool
    """Whether a decision is about all of an input's pieces."""
    problem_type: str | None = None

    def encode(self, inputs: Sequence[Any], splitter: Splitter, reach: Reach) -> Encoding:
        """Sequences that pick the places of the inputs' decisions."""
        raise NotImplementedError

    def decisions(self, rows: np.ndarray, picks: list[int]) -> tuple[np.ndarray, list[int]]:
        """From a row for each pick to a row for each decision, with their counts by input."""
        return rows, picks

    def targets(self, rows: np.ndarray, picks: list[int]) -> np.ndarray:
        """From a row for each decision to a row for each pick."""
        return rows

    def logits(self, encoder: "Encoder", batch: Sequence[Encoded]) -> "Tensor":
        """(picks, labels), from the stock head."""
        raise NotImplementedError

    def head_rate(self, examples: int) -> float:
        """The default learning rate of a linear head on the frozen encoder."""
        raise NotImplementedError

    def configure(self, config: Any) -> None:
        config.problem_type = self.problem_type

    def lessons(self, reader: "Reader", job: Job) -> list[Lesson]:
        inputs = [example.input for example in job.train]
        return self.lessons_of(reader, inputs, np.concatenate(job.target_ids()))

    def lessons_of(
        self, reader: "Reader", inputs: Sequence[Any], answers: np.ndarray
    ) -> list[Lesson]:
        """`answers` has an entry for each decision."""
        encoding = reader.encode(inputs)
        sizes = [len(sequence.picks) for sequence in encoding.sequences]
        targets = per_input(self.targets(answers, encoding.picks), sizes)
        return [*map(Lesson, encoding.sequences, targets)]

    def loss(self, reader: "Reader", job: Job) -> Summed:
        from tmcli.methods.label_loss import LabelLoss

        summed = LabelLoss(job, reader.encoder.model.device)
        return lambda sequences, targets: summed(self.logits(reader.encoder, sequences), targets)

    def predict(
        self, reader: "Reader", inputs: Sequence[Any], task: Task, decoding: Decoding
    ) -> list[Any]:
        return task.decode(reader.logits(reader.encode(inputs)), decoding)
