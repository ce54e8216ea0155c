"""This module declares the groups of options for loading and running a model.

They say which device the model runs on, how it encodes its input and how it decodes its output.
"""

import re
from dataclasses import dataclass
from typing import Any, Literal

from tmcli.errors import InputError
from tmcli.settings.fields import ANSWERS, FROZEN, MODEL, Settings, option
from tmcli.settings.tasks import WHOLE_INPUT_TASKS

Decode = Literal["valid", "argmax"]
Long = Literal["truncate", "head-tail", "windows"]
WindowPooling = Literal["log-sum-exp", "mean"]
Context = Literal["sentence", "document"]
Pooling = Literal["mean", "max", "cls"]
PairEncoding = Literal["separate", "joint"]

DEFAULT_LONG: Long = "windows"
AS_TRAINED_HELP = "By default, a model trained by tmcli uses the value from its training."
DECODE_HELP = (
    "Choose how a tagger decodes its tags: valid takes the highest-scoring sequence in which "
    "every I- tag continues an entity, and argmax takes each word's highest-scoring tag."
)
LONG_HELP = (
    "Choose how a text that is longer than --max-length is read: windows reads all of it in "
    "several windows, truncate keeps its start, and head-tail keeps its start and its end."
)
WINDOW_LENGTH_HELP = "Read a text that is longer than --max-length in windows of this many tokens."
CONTEXT_HELP = (
    "Choose how much context a tagger sees: sentence reads each sentence alone, and document "
    "reads it with the sentences around it."
)
MODEL_HELP = "Give the model as a run folder, a `transformers` folder or a Hugging Face Hub name."
VECTORS_HELP = (
    "Give the word vectors as a folder from `tmcli vectors train`, or as a word2vec, GloVe or "
    "fastText .vec file."
)


def prefix_option() -> Any:
    return option(
        None,
        "Put this prompt before each text, such as 'summarize: ' for T5. By default, a model "
        "trained by tmcli uses the prefix from its training, a sentence-transformers model uses "
        "its default prompt, an E5 model uses 'query: ', and any other model uses none.",
        MODEL,
        metavar="TEXT",
        tasks=("classification", "multi-label", "regression", "text-to-text"),
    )


@dataclass(frozen=True, kw_only=True)
class EncoderOptions(Settings, title="Loading a model"):
    """These options say how a model is loaded, and how long its input sequences may be."""

    trust_remote_code: bool = option(
        False,
        "Allow a `transformers` model to run the Python code that comes with it. Use this only "
        "for a model that you trust.",
        MODEL,
        affects_result=False,
    )
    max_length: int | None = option(
        None,
        "Limit each input sequence to this many tokens. By default, a model trained by tmcli uses "
        "the limit from its training, any other transformer uses its own maximum (at most 512) or "
        "the length that it declares for embeddings, "
        "and a network over word embeddings has no limit. `pretrain` uses 128 for a new BERT, and "
        "64 for a causal language model.",
        MODEL,
        ge=8,
    )


@dataclass(frozen=True, kw_only=True)
class DeviceOptions(Settings, title="Device and precision"):
    """These options say which device a neural network runs on, and at which precision."""

    device: Literal["auto", "cpu", "cuda", "mps"] = option(
        "auto",
        "Run neural networks on this device: cpu, cuda (an NVIDIA GPU) or mps (an Apple GPU). "
        "auto takes the first available of cuda, mps and cpu.",
        MODEL,
        affects_result=False,
    )
    precision: Literal["auto", "fp32", "bf16"] = option(
        "auto",
        "Compute matrix products at this precision: fp32 is full precision, bf16 is bfloat16 "
        "mixed precision, and auto is bf16 where that is faster: on a CUDA GPU that supports it, "
        "and for a BERT-like model on a CPU with fast bf16 instructions. On a CPU, auto is fp32 "
        "for `embed` and for a model that was trained in fp32.",
        MODEL,
    )


@dataclass(frozen=True, kw_only=True)
class FeatureOptions(Settings, title="Frozen features"):
    """These options say which hidden states of a frozen encoder are used as features."""

    layers: str | None = option(
        None,
        "Concatenate the hidden states of these encoder layers as the features, such as 3,6. "
        "Layer 0 is the embeddings, and -1 is the last layer. The default is the last layer, or "
        "the last four for tagging.",
        FROZEN,
        metavar="N,N",
        comma_separated=True,
    )
    pooling: Pooling | None = option(
        None,
        "Choose how a text's token vectors are pooled into one vector: mean averages them, max "
        "takes each dimension's maximum, and cls takes the first token's vector. The default is "
        "the pooling that a sentence-transformers model declares, or else mean.",
        FROZEN,
    )

    def check(self) -> None:
        if self.layers is not None and not re.fullmatch(
            r"-?[0-9]{1,4}(, *-?[0-9]{1,4})*", self.layers
        ):
            raise InputError(f"--layers is {self.layers!r}. Give numbers, as in 3,6 or -2,-1.")


@dataclass(frozen=True, kw_only=True)
class AnswerOptions(Settings, title="Question answering and generation"):
    """These options control question answering and text generation.

    For an option that is not given, a model trained by tmcli uses the value from its training.
    """

    prefix: str | None = prefix_option()
    beams: int | None = option(
        None,
        "Generate text by beam search with this many beams; 1 is greedy decoding. By default, a "
        "model trained by tmcli uses the value from its training, and any other model uses 4.",
        ANSWERS,
        ge=1,
        le=64,
        tasks=("text-to-text",),
    )
    max_output: int | None = option(
        None,
        "Limit an extracted answer or a generated text to this many tokens. For answers, the "
        "default is the 99th percentile of the training answers' lengths, but at least 30. For "
        "generated text, it is twice the length of the longest training target. A model that "
        "tmcli did not train uses 30 for answers, and up to 1,024 for generated text.",
        ANSWERS,
        ge=1,
        tasks=("questions", "text-to-text"),
    )
    split_over: int | None = option(
        None,
        "In text-to-text tasks, split a source text of more than this many tokens into sentences, "
        "generate an output for each, and join the outputs; 0 never splits. By default, "
        "summarisation never splits, and translation splits at 32 tokens, or at a higher limit if "
        "the model was trained on longer sources. A task also counts as translation if its "
        "training targets grow with their sources and are at least half as long.",
        ANSWERS,
        ge=0,
        tasks=("text-to-text",),
    )
    unanswerable: bool | None = option(
        None,
        "Allow a question answering model to give no answer. By default, this is allowed only if "
        "the training data has unanswerable questions.",
        ANSWERS,
        negatable=True,
        tasks=("questions",),
    )


@dataclass(frozen=True, kw_only=True)
class OverrideOptions(Settings, title="Overriding a trained model"):
    """These options replace the settings that a trained model was saved with.

    They say how the model reads long texts, whether a tagger sees the neighbouring sentences, and
    how a tagger decodes its tags.
    """

    decode: Decode | None = option(
        None,
        f"{DECODE_HELP} {AS_TRAINED_HELP} Any other model uses valid, but switches to argmax for "
        "a text in which it starts most entities with I- instead of B-, as the IOB1 scheme does.",
        MODEL,
    )
    long: Long | None = option(
        None, f"{LONG_HELP} {AS_TRAINED_HELP} For any other model, the default is windows.", MODEL
    )
    context: Context | None = option(
        None,
        f"{CONTEXT_HELP} {AS_TRAINED_HELP} For any other model, the default is sentence.",
        MODEL,
    )
    window_length: int | None = option(
        None,
        f"{WINDOW_LENGTH_HELP} {AS_TRAINED_HELP} For any other model, the default is the value of "
        "--max-length.",
        MODEL,
        ge=8,
        tasks=WHOLE_INPUT_TASKS,
    )


@dataclass(frozen=True, kw_only=True)
class LoadSettings(EncoderOptions, DeviceOptions, AnswerOptions, OverrideOptions):
    """These are the options for loading a trained model, such as --device and --max-length.

    Make them from a command's settings with `LoadSettings.of(settings)`.
    """

    @classmethod
    def on_same_device(cls, settings: Settings) -> "LoadSettings":
        """Return settings for loading a second model, such as a teacher, beside the main one.

        Only the device, the precision and --trust-remote-code are copied from `settings`.
        """
        main = cls.of(settings)
        return cls(
            device=main.device, precision=main.precision, trust_remote_code=main.trust_remote_code
        )
