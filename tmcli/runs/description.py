"""This module defines how `run.json` describes a model: its encoder, head and decision rule.

The decision rule turns the head's scores into predictions. Only the code that loads the weights
depends on how the model was trained. Other code that predicts, explains or exports needs just this
description.
"""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from tmcli.settings.model_options import Context, Decode, Long, PairEncoding, Pooling, WindowPooling
from tmcli.settings.tasks import InputShape
from tmcli.tasks.base import Task
from tmcli.tasks.decision_rule import DecisionRule

TRANSFORMER = "transformer"

# These are kinds of head. The first is the head built into the `transformers` class for a task.
HF_HEAD = "transformers"
MASKED_WORD = "masked-word"
NEXT_WORD = "next-word"
NO_HEAD = "none"

Runtime = Literal["numpy", "torch", "onnx"]
_SPARSE_ENCODERS = ("tf-idf", "pair-tf-idf", "word-features", "mean-vectors")


class EncoderDescription(BaseModel):
    """An `EncoderDescription` says how a model turns text into features.

    A field that does not apply to the encoder's kind is None.
    """

    kind: str
    """This names the type of encoder, such as `transformer`, `cnn` or `tf-idf`.

    It is `rule` for a baseline that follows a fixed rule, and has no encoder.
    """
    input: InputShape = "text"
    weights: str | None = None
    """This names the pretrained model or the word vectors that training started from."""
    revision: str | None = None
    """This is the commit of the pretrained weights, if they came from the Hugging Face Hub."""
    folder: str | None = None
    """This subfolder of the model's folder holds the encoder's files. None means no subfolder."""
    unicode_form: str | None = "NFC"
    """Input text is normalised to this Unicode form, such as `NFC`.

    None means that no form was recorded, so the form is inferred when the model is loaded.
    """
    word_splitting: str = "conll"
    """This names the rule by which a tagger splits raw text into words.

    For example, `conll` splits at spaces and punctuation, and `graphemes` makes each character
    a word. `tmcli.data.text.word_splitting` defines the rules.
    """
    case_folding: str = "any-language"
    """This names the function by which a model with a word vocabulary lowercases its input.

    `casefold` is `str.casefold`. `any-language` also treats the Turkish dotted and dotless i as one
    letter, and drops Greek accents.
    """
    hides_unseen_punctuation: bool = True
    """If this is true, a tagger's input omits punctuation that was not in its training data.

    Such a mark then cannot change other words' tags. It is put back, with a tag, in the output.
    """
    prefix: str | None = None
    """This prompt is put before each text, such as `query: ` for an E5 model."""
    lowercases: bool = False
    """If this is true, a transformer's input is lowercased before its tokenizer reads it."""
    added_symbols: int = 0
    """The last this many tokens of the vocabulary are characters that training added."""
    max_length: int | None = None
    long: Long | None = None
    window_length: int | None = None
    window_pooling: WindowPooling | None = None
    split_over: int | None = None
    """A seq2seq model splits any input longer than this many tokens into sentences.

    The model generates an output for each sentence. 0 turns splitting off. With None, the limit
    depends on what the model appears to be for: translation inputs are split, but texts to
    summarise are not.
    """
    context: Context | None = None
    layers: list[int] | None = None
    """If the encoder is frozen, the hidden states of these layers are concatenated as features.

    Layer 0 is the embeddings.
    """
    pooling: Pooling | None = None
    unpooled_tokens: int = 0
    """Pooling skips this many tokens at the start of a sequence, which hold the prefix."""
    dense: list[str] | None = None
    """These layers are applied in turn to the pooled embedding, such as `["linear", "tanh"]`."""
    pair_encoding: PairEncoding | None = None
    precision: Literal["fp32", "bf16", "int8"] = "fp32"
    """The model was scored, exported or calibrated at this precision.

    On a CPU, a model in fp32 also predicts in fp32. One in bf16 predicts in bf16 only where that is
    the default for its kind of network. A calibrated model never changes its precision.
    """

    @property
    def is_transformer(self) -> bool:
        return self.kind == TRANSFORMER

    @property
    def is_sparse(self) -> bool:
        """Return whether the features are TF-IDF, a tagger's word features or mean word vectors.

        A linear model on such features can be explained word by word from its weights. That is why
        mean word vectors count as sparse here, although they are dense.
        """
        return self.kind in _SPARSE_ENCODERS


class HeadDescription(BaseModel):
    """A `HeadDescription` says how a model turns features into a score for each output."""

    kind: str
    """This names the kind of head.

    It is `linear`, `cosine`, `mlp`, `bilstm`, `crf`, `none`, `transformers`, `masked-word` or
    `next-word`.
    """
    outputs: int | None = None


class Abstention(BaseModel):
    """An `Abstention` says when a model from `tmcli calibrate` declines to answer.

    An answer is a class, one label of several, or an entity.
    """

    target_precision: float
    """At least this share of the accepted answers is right. 0 means that nothing is promised."""
    confidence: float
    """This is the probability that calibration found a threshold which keeps the promise."""
    unknown_rate: float
    """At most this share of ordinary texts is expected to be flagged as unknown."""
    slope: float = 1.0
    intercept: float = 0.0
    """Platt scaling with this slope and intercept turns an answer's score into a probability."""
    threshold: float = 0.0
    """An answer is accepted if its probability is at least this."""
    by_class: dict[str, float] | None = None
    """With --per-class, these thresholds replace `threshold`. Other classes are never accepted."""
    unknown_below: float | None = None
    """A text is unknown if its highest logit is below this."""

    def accepts(self, label: str, probability: float) -> bool:
        """Return whether an answer of this class and probability is confident enough."""
        if self.by_class is None:
            return probability >= self.threshold
        return label in self.by_class and probability >= self.by_class[label]


class RuleDescription(BaseModel):
    """A `RuleDescription` holds the settings that turn a model's scores into predictions.

    Examples are the thresholds and the number of beams. A task may add further keys.
    """

    model_config = ConfigDict(extra="allow")

    temperature: float | None = None
    thresholds: dict[str, Any] | None = None
    decode: Decode | None = None
    """This names the method by which a tagger turns its per-word scores into a tag sequence.

    It is None for other models, and for a tagger whose tagging scheme (such as BIO) is unknown.
    """
    beams: int | None = None
    max_output: int | None = None
    unanswerable: bool | None = None
    abstention: Abstention | None = None


class ModelDescription(BaseModel):
    """A `ModelDescription` gives a saved model's runtime, encoder, head and prediction settings.

    It states the values that were used, so it does not depend on tmcli's current defaults.
    """

    runtime: Runtime
    encoder: EncoderDescription
    head: HeadDescription
    decision_rule: RuleDescription = RuleDescription()

    @property
    def logit_scale(self) -> float:
        """Return the factor that temperature scaling applies to the logits: 1 / temperature.

        The factor is 1 if the model has no temperature.
        """
        return 1 / (self.decision_rule.temperature or 1.0)


def describe_model(
    task: Task, rule: DecisionRule, runtime: Runtime, head: str, **parts: Any
) -> ModelDescription:
    """Build the `ModelDescription` that `run.json` stores for a trained model.

    `rule` turns the model's scores into predictions, `runtime` names the library that runs the
    model, and `head` is the kind of output layer, such as `linear`. `parts` holds further fields of
    `EncoderDescription` and `RuleDescription`, such as `kind` and `max_length`.
    """
    rule_fields = {key: parts.pop(key) for key in RuleDescription.model_fields if key in parts}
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
        decision_rule=RuleDescription(**task.describe_rule(rule) | rule_fields),
    )
