"""The groups of options that say where a model runs, and how it reads and answers."""

import re
from dataclasses import dataclass
from typing import Literal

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
LONG = "Read all of a text that is longer than --max-length, or only its start, or both ends."
WINDOW_LENGTH = "Tokens in each window of a text that is longer than --max-length."
CONTEXT = "Tagging: read each sentence alone, or within its document."
MODEL_HELP = "A run folder, a transformers folder or a Hub name."
VECTORS_HELP = "A folder from `vectors train`, or a word2vec, GloVe or .vec file."


@dataclass(frozen=True, kw_only=True)
class EncoderOptions(Settings):
    """These options say how a `transformers` model is opened."""

    trust_remote_code: bool = option(
        False, "Let the model run its own Python code.", MODEL, affects_result=False
    )
    max_length: int | None = option(
        None, "Most pieces in one sequence. Default: the model's limit.", MODEL, ge=8
    )


@dataclass(frozen=True, kw_only=True)
class DeviceOptions(Settings):
    """These options say where networks run, and at which precision."""

    device: Literal["auto", "cpu", "cuda", "mps"] = option(
        "auto", "Where networks run.", MODEL, affects_result=False
    )
    precision: Literal["auto", "fp32", "bf16"] = option(
        "auto", "Of the matrix products. auto is bf16 on a CUDA card that has it.", MODEL
    )


@dataclass(frozen=True, kw_only=True)
class FeatureOptions(Settings):
    """These options say which hidden states of a frozen encoder are the features."""

    layers: str | None = option(
        None,
        "Layers to join, such as 3,6; 0 is the embeddings and -1 the last. Default: the last, "
        "or the last four for tagging.",
        FROZEN,
        metavar="N,N",
    )
    pooling: Pooling | None = option(
        None, "How a text's pieces become one vector. Default: mean.", FROZEN
    )

    def check(self) -> None:
        if self.layers is not None and not re.fullmatch(
            r"-?[0-9]{1,4}(, *-?[0-9]{1,4})*", self.layers
        ):
            raise InputError(f"--layers is {self.layers!r}. Give numbers, as in 3,6 or -2,-1.")


@dataclass(frozen=True, kw_only=True)
class AnswerOptions(Settings):
    """These options shape answers to questions, and generated text. A run keeps its values."""

    prefix: str | None = option(
        None,
        "Put this before each source, such as 'summarize: '.",
        ANSWERS,
        metavar="TEXT",
        tasks=("text-to-text",),
    )
    beams: int | None = option(
        None,
        "Width of the beam search; 1 is greedy. Default: 4.",
        ANSWERS,
        ge=1,
        le=64,
        tasks=("text-to-text",),
    )
    max_output: int | None = option(
        None,
        "Most pieces in an answer or an output. Default: by the training data.",
        ANSWERS,
        ge=1,
        tasks=("questions", "text-to-text"),
    )
    split_over: int | None = option(
        None,
        "Split a source of more tokens than this into sentences, and generate for each separately, "
        "as translation needs. 0 turns this off. Default: by the training data, or by the model "
        "and its prefix.",
        ANSWERS,
        ge=0,
        tasks=("text-to-text",),
    )
    unanswerable: bool | None = option(
        None,
        "Let a question go unanswered. Default: if any in the training data does.",
        ANSWERS,
        negatable=True,
        tasks=("questions",),
    )


@dataclass(frozen=True, kw_only=True)
class OverrideOptions(Settings):
    """These options make a trained model read or decode otherwise than it was trained to."""

    decode: Decode | None = option(
        None,
        "Tagging: the best valid sequence, or each word's best tag. Default: as trained.",
        MODEL,
    )
    long: Long | None = option(None, f"{LONG} Default: as trained.", MODEL)
    context: Context | None = option(None, f"{CONTEXT} Default: as trained.", MODEL)
    window_length: int | None = option(
        None, f"{WINDOW_LENGTH} Default: as trained.", MODEL, ge=8, tasks=WHOLE_INPUT_TASKS
    )


@dataclass(frozen=True, kw_only=True)
class LoadSettings(EncoderOptions, DeviceOptions, AnswerOptions, OverrideOptions):
    """All that a model may be told as it loads. Make them with `LoadSettings.of(settings)`."""

    @classmethod
    def on_same_device(cls, settings: Settings) -> "LoadSettings":
        """Return settings for another model that is loaded beside a command's own."""
        own = cls.of(settings)
        return cls(
            device=own.device, precision=own.precision, trust_remote_code=own.trust_remote_code
        )
