"""The description of a model in `run.json`: its encoder, its head and its decision rule.

Code that loads, explains or exports a model asks these parts what the model is. It never asks
which method trained it.
"""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from tmcli.settings.model_options import Context, Decode, Long, PairEncoding, Pooling, WindowPooling
from tmcli.settings.tasks import InputShape
from tmcli.tasks.base import DecisionRule, Task

TRANSFORMER = "transformer"

# These are kinds of head. The first is the one in a `transformers` class for the task.
HF_HEAD = "transformers"
MASKED_WORD = "masked-word"
NEXT_WORD = "next-word"

Runtime = Literal["numpy", "torch", "onnx"]
_SPARSE_ENCODERS = ("tf-idf", "pair-tf-idf", "word-features", "mean-vectors")


class EncoderDescription(BaseModel):
    """How a model turns text into features. A value that does not apply to its kind is None."""

    kind: str
    """This is `transformer`, a word network such as `cnn`, sparse features, or `rule`."""
    input: InputShape = "text"
    weights: str | None = None
    """Training began with this pretrained model or these word vectors."""
    revision: str | None = None
    """This is the commit of those weights, if they came from the Hugging Face Hub."""
    folder: str | None = None
    """The encoder's files are in this subfolder of the run, if they are not at its top."""
    unicode_form: str | None = "NFC"
    """Text is normalised to this form. None stands for the form of the model's training texts."""
    word_splitting: str = "conll"
    """A tagger splits raw text into words by this rule."""
    case_folding: str = "any-language"
    """A model over words ignores capitals by this rule."""
    hides_unseen_punctuation: bool = True
    """A tagger over words then skips the punctuation that its training never saw."""
    prefix: str | None = None
    max_length: int | None = None
    long: Long | None = None
    window_length: int | None = None
    window_pooling: WindowPooling | None = None
    split_over: int | None = None
    context: Context | None = None
    layers: list[int] | None = None
    """A frozen encoder's features are the hidden states of these layers."""
    pooling: Pooling | None = None
    pair_encoding: PairEncoding | None = None
    precision: Literal["fp32", "bf16", "int8"] = "fp32"
    """The model was trained and scored, or exported, at this precision."""

    @property
    def is_transformer(self) -> bool:
        return self.kind == TRANSFORMER

    @property
    def is_sparse(self) -> bool:
        """Return whether each feature belongs to known words, so that a weight explains it."""
        return self.kind in _SPARSE_ENCODERS


class HeadDescription(BaseModel):
    """How a model turns features into a score for each output."""

    kind: str
    """This is `linear`, `mlp`, `bilstm`, `crf`, `none`, or one of this module's constants."""
    outputs: int | None = None


class RuleDescription(BaseModel):
    """How a model turns scores into an answer. A task may add keys of its own."""

    model_config = ConfigDict(extra="allow")

    temperature: float | None = None
    thresholds: dict[str, Any] | None = None
    decode: Decode | None = None
    """For a tagger, None means that its tag scheme is not known."""
    beams: int | None = None
    max_output: int | None = None
    unanswerable: bool | None = None


class ModelDescription(BaseModel):
    """A model in full, with every default resolved."""

    runtime: Runtime
    encoder: EncoderDescription
    head: HeadDescription
    decision_rule: RuleDescription = RuleDescription()

    @property
    def logit_scale(self) -> float:
        """Return the factor by which calibration has multiplied the head's logits."""
        return 1 / (self.decision_rule.temperature or 1.0)


def describe_model(
    task: Task, rule: DecisionRule, runtime: Runtime, head: str, **parts: Any
) -> ModelDescription:
    """Describe a model. `parts` are the values of its encoder and its rule that it alone knows."""
    of_rule = {key: parts.pop(key) for key in RuleDescription.model_fields if key in parts}
    encoder = EncoderDescription(
        input=task.input_shape,
        unicode_form=task.unicode_form,
        word_splitting=task.word_splitting,
        hides_unseen_punctuation=rule.hides_unseen_punctuation,
        **parts,
    )
    return ModelDescription(
        runtime=runtime,
        encoder=encoder,
        head=HeadDescription(kind=head, outputs=len(rule.outputs) or None),
        decision_rule=RuleDescription(**task.describe_rule(rule) | of_rule),
    )
