"""What an adapter is, and what those for labels share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

import numpy as np

from tmcli.engine.sequences import Encoded
from tmcli.methods.base import Job
from tmcli.methods.transformer.tokenization import Splitter
from tmcli.methods.truncation import INPUT_TRUNCATED, marked
from tmcli.settings.groups import DEFAULT_LONG, Context, Long, WindowPooling
from tmcli.tasks.base import Decoding, Record, Task, per_input

if TYPE_CHECKING:
    from torch import Tensor

    from tmcli.engine.hf.encoders import Encoder
    from tmcli.methods.transformer.encoder import Reader

Summed = Callable[[list[Encoded], "Tensor"], "Tensor"]
"""From sequences and their targets to the sum of their losses."""
Forward = Callable[["Encoder", Sequence[Encoded]], "Tensor"]
"""From an encoder and sequences to a row for each pick."""


@dataclass(frozen=True)
class Reach:
    """How much of an input, and of what is around it, a model reads, and how it may answer."""

    max_length: int
    long: Long = DEFAULT_LONG
    context: Context = "sentence"
    window_length: int | None = None
    """Of the windows over a text that is longer than `max_length`. With none, they are as long."""
    window_pooling: WindowPooling = "log-sum-exp"
    prefix: str | None = None
    beams: int | None = None
    max_output: int | None = None
    split_over: int | None = None
    unanswerable: bool | None = None

    @classmethod
    def of(cls, settings: Any, max_length: int) -> "Reach":
        """Take the values that a command's settings give, and the defaults for the others."""
        given = {one.name: getattr(settings, one.name, None) for one in fields(cls)}
        values: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
        values["max_length"] = max_length
        return cls(**values)

    def window_room(self, special_tokens: int) -> int:
        """Return how many tokens of a long text one window holds."""
        return min(self.window_length or self.max_length, self.max_length) - special_tokens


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

    def predict_with_cuts(
        self, reader: "Reader", inputs: Sequence[Any], task: Task, decoding: Decoding
    ) -> tuple[list[Any], list[Record]]:
        """Return the predictions, and for each the keys that tell what was cut."""
        cuts = self.cuts(inputs, Splitter.of(reader.tokenizer), reader.reach)
        return self.predict(reader, inputs, task, decoding), cuts

    def cuts(self, inputs: Sequence[Any], splitter: Splitter, reach: Reach) -> list[Record]:
        """Return for each input the keys that tell whether only a part of it is read."""
        if reach.long == "windows":
            return [{} for _ in inputs]
        return marked(INPUT_TRUNCATED, self.too_long(inputs, splitter, reach.max_length))

    def too_long(self, inputs: Sequence[Any], splitter: Splitter, max_length: int) -> list[bool]:
        """Return which inputs lose tokens under `--long truncate`."""
        return [False] * len(inputs)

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

    def decisions(
        self, logits: np.ndarray, picks: list[int], reach: Reach, logit_scale: float = 1.0
    ) -> list[np.ndarray]:
        """Turn the logits of all picks into each input's (decisions, labels)."""
        return per_input(logits, picks)

    def training_logits(
        self, forward: "Forward", reader: "Reader", sequences: Sequence[Encoded]
    ) -> "Tensor":
        """Return (decisions, labels) for the sequences of some lessons, with gradients."""
        return forward(reader.encoder, sequences)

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
        return [*map(Lesson, encoding.sequences, per_input(answers, sizes))]

    def loss(self, reader: "Reader", job: Job) -> Summed:
        from tmcli.methods.losses import LabelLoss

        summed = LabelLoss(job, reader.encoder.model.device)

        def loss(sequences: list[Encoded], targets: "Tensor") -> "Tensor":
            return summed(self.training_logits(self.logits, reader, sequences), targets)

        return loss

    def predict(
        self, reader: "Reader", inputs: Sequence[Any], task: Task, decoding: Decoding
    ) -> list[Any]:
        return task.decode(reader.logits(reader.encode(inputs)), decoding)
