"""The settings of the commands that learn from labels."""

import re
from dataclasses import dataclass
from typing import Any, Literal

from tmcli.errors import InputError
from tmcli.settings.fields import (
    argument,
    check_dependencies,
    flag,
    non_default,
    option,
    without_flag,
)
from tmcli.settings.groups import (
    CONTEXT,
    DATA_HELP,
    DEFAULT_LONG,
    FROZEN,
    LONG,
    MODEL,
    MODEL_HELP,
    ONE_TEXT,
    SPLITS,
    TRAINING,
    TRANSFER,
    UNLABELED,
    VECTORS_HELP,
    WHOLE_TEXT_LABELS,
    WINDOW_LENGTH,
    WITH_LABELS,
    AnswerSettings,
    BalanceSettings,
    Context,
    Decode,
    FeatureSettings,
    LearningSettings,
    Long,
    LoopSettings,
    Schedule,
    ScoredSettings,
    Settings,
    SplitSettings,
)


@dataclass(frozen=True, kw_only=True)
class SupervisedSettings(BalanceSettings, LearningSettings, ScoredSettings):
    data: str = argument(DATA_HELP, "DATA", affects_result=False)
    train_size: int | None = option(
        None, "The whole label budget, selection set included.", SPLITS, ge=2
    )
    decode: Decode = option(
        "valid", "Tagging: the best valid sequence, or each word's best tag.", MODEL
    )
    refit: bool = option(
        False, "After scoring, train again on all labels, and save that.", TRAINING
    )

    def check(self) -> None:
        super().check()
        if self.refit and self.train_size:
            raise InputError("--refit trains on all labels, and --train-size on some. Give one.")


Baseline = Literal[
    "svm", "nb", "logreg", "crf", "majority", "ffn", "cnn", "bilstm", "overlap", "copy"
]


@dataclass(frozen=True, kw_only=True)
class NamedSettings(SupervisedSettings):
    method: Baseline | None = option(
        None, "The learner. Default: svm; overlap for questions, and copy for text to text.", MODEL
    )


@dataclass(frozen=True, kw_only=True)
class LinearSettings(NamedSettings):
    regulariser: float | None = option(
        None, "1/C, or Naive Bayes' smoothing. Default: chosen on dev.", MODEL, gt=0
    )


@dataclass(frozen=True, kw_only=True)
class OverlapSettings(NamedSettings):
    least_share: float | None = option(
        None,
        "overlap: give no answer where no sentence has this share of the question's words. "
        "Default: chosen on dev, if train has unanswerable questions.",
        MODEL,
        ge=0,
        le=1,
    )


@dataclass(frozen=True, kw_only=True)
class _OnVectors(Settings):
    vectors: str | None = option(
        None, f"For logreg, ffn, cnn and bilstm. {VECTORS_HELP}", MODEL, metavar="PATH"
    )


@dataclass(frozen=True, kw_only=True)
class LogisticSettings(_OnVectors, LinearSettings):
    pass


@dataclass(frozen=True, kw_only=True)
class NetworkSettings(_OnVectors, LoopSettings, NamedSettings):
    freeze_vectors: bool = option(False, "Keep those vectors as they are.", MODEL)
    dimension: int | None = option(
        None, "Width of random embeddings. Default: 100.", MODEL, ge=1, le=10_000
    )
    hidden: str | None = option(
        None,
        "Widths of the hidden layers, such as 256,64; in ffn, 0 for none.",
        MODEL,
        metavar="N,N",
    )
    activation: Literal["relu", "gelu", "tanh", "sigmoid"] = option(
        "relu", "Of those layers, in ffn and cnn.", MODEL
    )

    def check(self) -> None:
        super().check()
        check_dependencies(self, vectors=["freeze_vectors"])
        if self.vectors and self.dimension:
            raise InputError("--vectors brings its own width. Leave out --dimension.")
        widths = r"[1-9][0-9]{0,3}(, *[1-9][0-9]{0,3})*"
        widths += "|0" if self.method == "ffn" else ""
        if self.hidden is not None and not re.fullmatch(widths, self.hidden):
            raise InputError(
                f"--hidden is {self.hidden!r}. Give widths under 10,000, as in 256,64. Only ffn "
                "takes 0."
            )
        if self.method == "bilstm" and non_default(self, ["activation"]):
            raise InputError("--activation is for ffn and cnn. An LSTM has its own: leave it out.")


BASELINE_SETTINGS: dict[str, type[NamedSettings]] = {
    **dict.fromkeys(("svm", "nb", "crf", "majority"), LinearSettings),
    **dict.fromkeys(("ffn", "cnn", "bilstm"), NetworkSettings),
    "overlap": OverlapSettings,
    "copy": NamedSettings,
    "logreg": LogisticSettings,
}


@dataclass(frozen=True, kw_only=True)
class BaselineSettings(OverlapSettings, NetworkSettings, LinearSettings):
    """Those of all its methods."""

    @classmethod
    def keys_for(cls, values: dict[str, Any]) -> set[str]:
        method = values.get("method")
        own = BASELINE_SETTINGS.get(str(method), LinearSettings)
        return own.keys_for(values) if cls is BaselineSettings else super().keys_for(values)

    def check(self) -> None:
        """The others are checked with the method that takes them."""
        LoopSettings.check(self)


@dataclass(frozen=True, kw_only=True)
class AlsoSettings(SplitSettings):
    """A further task, as a table under `also` gives it."""

    data: str = argument(DATA_HELP, "data")
    weight: float = option(1.0, "Its loss counts this many times the main task's.", gt=0)
    train_size: int | None = option(None, "How many of its examples to train on.", ge=2)


@dataclass(frozen=True, kw_only=True)
class LayeredSettings(LoopSettings, SupervisedSettings):
    """What an encoder and an LSTM share. Only the LSTM has these on by default."""

    model: str | None = option(
        None,
        f"{MODEL_HELP} Default: MiniLM, a DistilBERT or T5, by the task.",
        MODEL,
        metavar="MODEL",
    )
    schedule: Schedule | None = option(
        None,
        "Up from zero and down again, or ULMFiT's slanted triangle. Default: linear; "
        "slanted for an LSTM.",
        TRAINING,
    )
    freeze_layers: int | None = option(
        None, "Keep the embeddings and this many lowest layers as they are.", TRANSFER, ge=0
    )
    gradual: bool | None = option(
        None,
        "Unfreeze one layer after another, from the top. Default: only for an LSTM.",
        TRANSFER,
        negatable=True,
        tasks=(*WITH_LABELS, "questions"),
    )
    layer_decay: float | None = option(
        None,
        "Each layer learns at this times the rate of the one above. Default: 1; 1/2.6 for an LSTM.",
        TRANSFER,
        gt=0,
        le=1,
    )


@dataclass(frozen=True, kw_only=True)
class UlmfitSettings(LayeredSettings):
    freeze: bool = option(False, "Train only the head.", FROZEN)


@dataclass(frozen=True, kw_only=True)
class TransferSettings(LayeredSettings):
    """What `finetune` and `distill` share."""

    long: Long = option(DEFAULT_LONG, LONG, MODEL)
    window_length: int | None = option(
        None, f"{WINDOW_LENGTH} Default: 128.", MODEL, ge=8, tasks=WHOLE_TEXT_LABELS
    )
    add_symbols: bool = option(
        True, "Add the characters of the training texts that the tokenizer lacks.", has_flag=False
    )
    context: Context = option("sentence", CONTEXT, MODEL)
    keep_layers: int | None = option(
        None, "Cut the encoder to this many layers.", MODEL, ge=1, tasks=(*WITH_LABELS, "questions")
    )
    lora: bool = option(False, "Train low-rank updates, and merge them in at the end.", TRANSFER)
    lora_rank: int = option(8, "The rank of those updates.", TRANSFER, ge=1)
    also: tuple[str | dict[str, Any], ...] = option(
        (),
        "Train a further task on the same encoder. Repeatable.",
        TRANSFER,
        metavar="DATA",
        tasks=WITH_LABELS,
    )
    aux_mlm: bool = option(
        False, "Also predict masked words of the training texts.", TRANSFER, tasks=ONE_TEXT
    )
    aux_weight: float = option(0.1, "The weight of that loss.", TRANSFER, gt=0)
    unlabeled: tuple[str, ...] = option(
        (), UNLABELED, TRANSFER, metavar="CORPUS", tasks=("classification", "tagging")
    )
    unlabeled_size: int = option(10_000, "Most of those texts to use.", TRANSFER, ge=1)

    def check(self) -> None:
        super().check()
        if self.lora and self.gradual:
            raise InputError("--lora and --gradual are two ways to limit the change. Give one.")
        check_dependencies(
            self, lora=["lora_rank"], aux_mlm=["aux_weight"], unlabeled=["unlabeled_size"]
        )


_WHILE_TRAINED = (
    "freeze_layers", "gradual", "layer_decay", "lora", "also", "aux_mlm", "track_forgetting",
)  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class FinetuneSettings(AnswerSettings, FeatureSettings, TransferSettings):
    freeze: bool = option(False, "Train only a head on the encoder's features.", FROZEN)
    head: Literal["linear", "mlp", "bilstm"] = option("linear", "That head.", FROZEN)
    rounds: int = option(4, "Rounds of self-training.", TRANSFER, ge=1, le=100)
    track_forgetting: bool = option(
        False,
        "Measure what the model loses on the task that it came with.",
        TRANSFER,
        tasks=(*WITH_LABELS, "questions"),
    )

    def check(self) -> None:
        super().check()
        check_dependencies(self, freeze=["head", "layers", "pooling"], unlabeled=["rounds"])
        if self.freeze and (given := non_default(self, _WHILE_TRAINED)):
            raise InputError(
                f"{flag(given[0])} is for an encoder that is trained, and --freeze trains none. "
                "Give one of the two."
            )
        if self.track_forgetting and self.keep_layers:
            raise InputError("--track-forgetting needs the whole encoder. Drop --keep-layers.")


@dataclass(frozen=True, kw_only=True)
class _Softened(Settings):
    temperature: float = option(2.0, "Soften both models' probabilities by this.", TRANSFER, gt=0)
    label_weight: float = option(
        0.5, "How far a label counts against the teacher, where there is one.", TRANSFER, ge=0, le=1
    )


@dataclass(frozen=True, kw_only=True)
class _Taught(Settings):
    teacher: str = argument(f"The model to learn from. {MODEL_HELP}", "TEACHER")


@dataclass(frozen=True, kw_only=True)
class DistillSettings(_Softened, TransferSettings, _Taught):
    model: str | None = option(
        None,
        "The student. Default: the teacher with a third of its layers.",
        MODEL,
        metavar="MODEL",
    )


@dataclass(frozen=True, kw_only=True)
class TuneSettings(_Softened, FinetuneSettings, BaselineSettings):
    method: str = option(  # type: ignore[assignment]
        "finetune", "Any method that `compare` takes.", MODEL, metavar="NAME"
    )
    teacher: str | None = option(None, "For --method distill.", MODEL, metavar="MODEL")
    trials: int | None = option(
        None,
        "How many settings to try. Default: 20, or all that --max-time allows.",
        TRAINING,
        ge=1,
        affects_result=False,
    )
    max_time: str | None = option(
        None,
        "Bound the search and the last training.",
        TRAINING,
        metavar="TIME",
        affects_result=False,
    )
    search: dict[str, Any] = without_flag(dict)

    def check(self) -> None:
        """The others are checked with the method that takes them."""
        LoopSettings.check(self)
