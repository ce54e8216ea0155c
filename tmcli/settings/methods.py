"""This module declares the settings of each method that learns from labels."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tmcli.errors import InputError
from tmcli.settings.data_options import (
    DATA_HELP,
    LabelOptions,
    SplitOptions,
    TextOptions,
    eval_size_option,
    fold_option,
)
from tmcli.settings.fields import (
    DATA,
    MODEL,
    SPLITS,
    argument,
    check_dependencies,
    flag,
    non_default,
    option,
)
from tmcli.settings.method_options import (
    CLASSES_HELP,
    GRADIENT_DESCENT_SETTINGS,
    BalanceOptions,
    Baseline,
    DistillOptions,
    FinetuneOptions,
    LayerOptions,
    LinearOptions,
    NetworkOptions,
    OverlapOptions,
    SupervisedOptions,
    TransferOptions,
    ZeroshotOptions,
    baseline_option,
    classes_option,
    freeze_option,
    vectors_option,
)
from tmcli.settings.model_options import (
    MODEL_HELP,
    AnswerOptions,
    DeviceOptions,
    EncoderOptions,
    FeatureOptions,
)
from tmcli.settings.run_options import LearningOptions, LoopOptions, RunOptions


@dataclass(frozen=True, kw_only=True)
class RuleSettings(
    SupervisedOptions,
    TextOptions,
    LabelOptions,
    SplitOptions,
    BalanceOptions,
    LearningOptions,
    RunOptions,
):
    """These are the settings of the `copy` baseline, which outputs its source text unchanged."""

    method: Baseline | None = baseline_option()


@dataclass(frozen=True, kw_only=True)
class OverlapSettings(
    SupervisedOptions,
    TextOptions,
    LabelOptions,
    SplitOptions,
    BalanceOptions,
    LearningOptions,
    RunOptions,
    OverlapOptions,
):
    """These are the settings of `tmcli baseline --method overlap`, for question answering.

    That method answers a question from the passage's sentence that best matches its words.
    """

    method: Baseline | None = baseline_option()


@dataclass(frozen=True, kw_only=True)
class LinearSettings(
    SupervisedOptions,
    TextOptions,
    LabelOptions,
    SplitOptions,
    BalanceOptions,
    LearningOptions,
    RunOptions,
    LinearOptions,
):
    """These are the settings of the SVM, Naive Bayes, the CRF and the majority baseline."""

    method: Baseline | None = baseline_option()


@dataclass(frozen=True, kw_only=True)
class LogisticSettings(
    SupervisedOptions,
    TextOptions,
    LabelOptions,
    SplitOptions,
    BalanceOptions,
    LearningOptions,
    RunOptions,
    LinearOptions,
):
    """These are the settings of logistic regression."""

    method: Baseline | None = baseline_option()
    vectors: str | None = vectors_option()


@dataclass(frozen=True, kw_only=True)
class NetworkSettings(
    SupervisedOptions,
    TextOptions,
    LabelOptions,
    SplitOptions,
    BalanceOptions,
    LearningOptions,
    RunOptions,
    EncoderOptions,
    DeviceOptions,
    LoopOptions,
    NetworkOptions,
):
    """These are the settings of the small networks, such as the CNN and the BiLSTM."""

    method: Baseline | None = baseline_option()
    vectors: str | None = vectors_option()

    def check(self) -> None:
        check_dependencies(self, vectors=["freeze_vectors"])
        if self.vectors and self.dimension:
            raise InputError(
                "--vectors already sets the size of the embeddings. Leave out --dimension."
            )
        widths = r"[1-9][0-9]{0,3}(, *[1-9][0-9]{0,3})*"
        if self.method == "ffn":
            widths += "|0"
        if self.hidden is not None and not re.fullmatch(widths, self.hidden):
            raise InputError(
                f"--hidden is {self.hidden!r}. Give widths under 10,000, as in 256,64. Only ffn "
                "takes 0."
            )
        if self.vectors and self.method in ("charcnn", "vdcnn"):
            raise InputError(f"{self.method} reads characters, and not words. Leave out --vectors.")
        if self.method == "dpcnn" and len(set(map(int, (self.hidden or "1").split(",")))) > 1:
            raise InputError("The blocks of dpcnn are equally wide. Give --hidden as in 64,64,64.")
        if self.method == "bilstm" and non_default(self, ["activation"]):
            raise InputError("An LSTM's activations are fixed, so leave --activation out.")


@dataclass(frozen=True, kw_only=True)
class UlmfitSettings(
    SupervisedOptions,
    TextOptions,
    LabelOptions,
    SplitOptions,
    BalanceOptions,
    LearningOptions,
    RunOptions,
    EncoderOptions,
    DeviceOptions,
    LoopOptions,
    LayerOptions,
):
    """These are the settings of ULMFiT, which `finetune` runs on a pretrained LSTM."""

    freeze: bool = freeze_option()


# These settings cannot be combined with --freeze.
_NEED_A_TRAINED_ENCODER = (
    "freeze_layers", "gradual", "layer_decay", "lora", "also", "aux_mlm", "track_forgetting",
)  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class FinetuneSettings(
    SupervisedOptions,
    TextOptions,
    LabelOptions,
    SplitOptions,
    BalanceOptions,
    LearningOptions,
    RunOptions,
    EncoderOptions,
    DeviceOptions,
    LoopOptions,
    LayerOptions,
    TransferOptions,
    FeatureOptions,
    FinetuneOptions,
    LinearOptions,
    AnswerOptions,
):
    """These are the settings of `tmcli finetune`, whether the encoder is trained or frozen."""

    @classmethod
    def keys_for(cls, values: dict[str, Any]) -> set[str]:
        """Return the names of the settings that `finetune` takes from a --config TOML file.

        A file that several commands share may have a `regulariser` that is meant for a baseline.
        """
        is_solved = values.get("freeze") and not values.keys() & {
            "head",
            *GRADIENT_DESCENT_SETTINGS,
        }
        return super().keys_for(values) - (set() if is_solved else {"regulariser"})

    def check(self) -> None:
        check_dependencies(
            self,
            freeze=["head", "layers", "regulariser"],
            few_shot=["classes"],
            unlabeled=["rounds"],
        )
        if not self.few_shot:
            check_dependencies(self, freeze=["pooling"])
        elif given := non_default(self, ("freeze", "also", "aux_mlm", "track_forgetting")):
            raise InputError(f"--few-shot cannot be combined with {flag(given[0])}. Give one.")
        if self.regulariser and (given := non_default(self, ("head", *GRADIENT_DESCENT_SETTINGS))):
            raise InputError(
                f"--regulariser is for a linear head that is solved exactly, and {flag(given[0])} "
                "is for one that is trained by gradient descent. Give one of the two."
            )
        if self.freeze and (given := non_default(self, _NEED_A_TRAINED_ENCODER)):
            raise InputError(
                f"{flag(given[0])} is for an encoder that is trained, and --freeze trains none. "
                "Give one of the two."
            )
        if self.head == "bilstm" and self.pair_encoding == "separate":
            raise InputError("--head bilstm reads a pair as one sequence. Drop --pair-encoding.")
        if self.track_forgetting and self.keep_layers:
            raise InputError("--track-forgetting needs the whole encoder. Drop --keep-layers.")
        _check_transfer_options(self)


_FOR_TRANSFORMER_STUDENTS = (
    *("keep_layers", "freeze_layers", "gradual", "layer_decay", "lora", "dropout"),
    *("also", "aux_mlm", "max_length", "long", "window_length"),
)


@dataclass(frozen=True, kw_only=True)
class DistillSettings(
    SupervisedOptions,
    TextOptions,
    LabelOptions,
    SplitOptions,
    BalanceOptions,
    LearningOptions,
    RunOptions,
    EncoderOptions,
    DeviceOptions,
    LoopOptions,
    LayerOptions,
    TransferOptions,
    DistillOptions,
):
    """These are the settings of `tmcli distill`."""

    teacher: str = argument(
        f"Name the trained model that the student learns from. {MODEL_HELP}",
        "TEACHER",
        comes_first=True,
    )
    model: str | None = option(
        None,
        "Start the student from this pretrained model. By default, the student is a copy of the "
        "teacher that keeps only the lowest third of its layers. If the teacher is not a "
        "transformer, the student is the lowest third of the default model of `tmcli finetune`, "
        "such as MiniLM for classification. A static student takes only its tokens and their "
        "first vectors from that model.",
        MODEL,
        metavar="MODEL",
    )

    def check(self) -> None:
        _check_transfer_options(self)
        if self.student == "static" and (given := non_default(self, _FOR_TRANSFORMER_STUDENTS)):
            raise InputError(
                f"A static student has no layers and reads whole texts, so {flag(given[0])} does "
                "nothing. Drop it."
            )


@dataclass(frozen=True, kw_only=True)
class ZeroshotSettings(
    SupervisedOptions,
    TextOptions,
    LabelOptions,
    SplitOptions,
    BalanceOptions,
    LearningOptions,
    RunOptions,
    EncoderOptions,
    DeviceOptions,
    ZeroshotOptions,
):
    """These are the settings of the `zeroshot` method, which `compare` scores on labelled data."""

    classes: str | None = classes_option()


@dataclass(frozen=True, kw_only=True)
class ZeroshotCommandSettings(
    TextOptions, LearningOptions, RunOptions, EncoderOptions, DeviceOptions, ZeroshotOptions
):
    """These are the settings of `tmcli zeroshot`, which needs no labelled data."""

    classes: str = argument(f"Give the classes in a file. {CLASSES_HELP}", "CLASSES")
    test: Path | None = option(
        None,
        "Score the model on the labelled texts in this file. By default, it is not scored.",
        SPLITS,
    )
    label_column: str | None = option(
        None,
        "Read the labels of --test from this column, given by name or by position from 1. By "
        "default, the column is detected from the file.",
        DATA,
        metavar="COLUMN",
        takes_position=True,
    )
    eval_size: int | None = eval_size_option()

    def check(self) -> None:
        check_dependencies(self, test=["label_column", "eval_size"], unlabeled=["unlabeled_size"])


@dataclass(frozen=True, kw_only=True)
class AlsoSettings(TextOptions, LabelOptions, SplitOptions):
    """These settings give the data and loss weight of one auxiliary task in multi-task training.

    On the command line, `--also DATA` sets only `data`. To set the other fields, such as `weight`,
    write an `[[also]]` table in the --config TOML file.
    """

    fold: str | None = fold_option()
    data: str = argument(DATA_HELP, "data")
    weight: float = option(
        1.0, "Multiply the auxiliary task's loss by this weight. The main task's weight is 1.", gt=0
    )
    train_size: int | None = option(
        None, "Use only this many labelled examples of the auxiliary task.", ge=2
    )


TransformerSettings = FinetuneSettings | DistillSettings
SupervisedSettings = (
    RuleSettings
    | OverlapSettings
    | LinearSettings
    | LogisticSettings
    | NetworkSettings
    | UlmfitSettings
    | ZeroshotSettings
    | TransformerSettings
)

BASELINE_SETTINGS: dict[str, type[SupervisedSettings]] = {
    **dict.fromkeys(("svm", "nb", "crf", "majority"), LinearSettings),
    **dict.fromkeys(("ffn", "cnn", "bilstm", "dpcnn", "charcnn", "vdcnn"), NetworkSettings),
    "overlap": OverlapSettings,
    "copy": RuleSettings,
    "logreg": LogisticSettings,
}


def _check_transfer_options(settings: TransformerSettings) -> None:
    # `TransferOptions.check` cannot do this, since `tune --method lora` turns --lora on only later.
    check_dependencies(
        settings, lora=["lora_rank"], aux_mlm=["aux_weight"], unlabeled=["unlabeled_size"]
    )
    if settings.lora and settings.gradual:
        raise InputError(
            "--lora and --gradual are two ways to limit how much the encoder changes. Give one."
        )
