"""The settings of the commands that offer several methods: `baseline`, `tune` and `compare`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tmcli.errors import InputError
from tmcli.settings.analysis import DEFAULT_MARGIN, MARGIN_HELP, REPORT_ENDINGS
from tmcli.settings.data_options import (
    DATA_HELP,
    UNLABELED,
    LabelOptions,
    SplitOptions,
    TextOptions,
    eval_size_option,
)
from tmcli.settings.fields import (
    MODEL,
    OUTPUT,
    SCORING,
    SPLITS,
    TRAINING,
    TRANSFER,
    argument,
    option,
    seconds,
    without_flag,
)
from tmcli.settings.method_options import (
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
    baseline_option,
    vectors_option,
)
from tmcli.settings.methods import BASELINE_SETTINGS, LinearSettings
from tmcli.settings.model_options import (
    CONTEXT,
    DEFAULT_LONG,
    LONG,
    AnswerOptions,
    Context,
    DeviceOptions,
    EncoderOptions,
    FeatureOptions,
    Long,
)
from tmcli.settings.run_options import LearningOptions, LoopOptions, RunOptions


@dataclass(frozen=True, kw_only=True)
class BaselineSettings(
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
    LinearOptions,
    NetworkOptions,
    OverlapOptions,
):
    """These are the options of all baselines. The chosen method then checks its own."""

    method: Baseline | None = baseline_option()
    vectors: str | None = vectors_option()

    @classmethod
    def keys_for(cls, values: dict[str, Any]) -> set[str]:
        return BASELINE_SETTINGS.get(str(values.get("method")), LinearSettings).keys_for(values)


@dataclass(frozen=True, kw_only=True)
class TuneSettings(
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
    LinearOptions,
    NetworkOptions,
    OverlapOptions,
    LayerOptions,
    TransferOptions,
    FeatureOptions,
    FinetuneOptions,
    AnswerOptions,
    DistillOptions,
):
    """These are the options of all methods, and of the search. The method then checks its own."""

    method: str = option("finetune", "Any method that `compare` takes.", MODEL, metavar="NAME")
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
    vectors: str | None = vectors_option()


@dataclass(frozen=True, kw_only=True)
class CompareSettings(
    TextOptions,
    LabelOptions,
    SplitOptions,
    BalanceOptions,
    LearningOptions,
    RunOptions,
    EncoderOptions,
    DeviceOptions,
    AnswerOptions,
):
    """These are the settings of `tmcli compare`."""

    data: str = argument(DATA_HELP, "DATA")
    methods: str | None = option(
        None,
        "Such as svm,frozen; also finetune:MODEL or cnn:VECTORS. Default: a set for the task.",
        MODEL,
        metavar="A,B",
    )
    model: str | None = option(
        None, "The encoder for methods that name none.", MODEL, metavar="MODEL"
    )
    vectors: str | None = option(
        None, "Word vectors for logreg, ffn, cnn and bilstm.", MODEL, metavar="PATH"
    )
    long: Long = option(DEFAULT_LONG, LONG, MODEL)
    context: Context = option("sentence", CONTEXT, MODEL)
    unlabeled: tuple[str, ...] = option((), UNLABELED, TRANSFER, metavar="CORPUS")
    eval_size: int | None = eval_size_option()
    train_sizes: str = option("all", "Label budgets, such as 32,256,all.", SPLITS, metavar="N,N")
    seeds: int = option(1, "How many seeds to train, from --seed up.", TRAINING, ge=1, le=1000)
    folds: int | None = option(
        None, "Cross-validate over all labelled rows.", SPLITS, ge=2, le=1000
    )
    max_time: str | None = option(
        None, "Stop after this time, and report what is done.", TRAINING, metavar="TIME"
    )
    refit: bool = option(False, "Train the winner again on all labels, into DIR/refit.", TRAINING)
    margin: float = option(DEFAULT_MARGIN, MARGIN_HELP, SCORING, ge=0, le=100)
    report: tuple[Path, ...] = option(
        (), f"Also write this report: {REPORT_ENDINGS}. Repeatable.", OUTPUT
    )
    overwrite: bool = option(False, "Train every run again.", OUTPUT)
    resume: bool = option(False, "Do only what is missing, which is also the default.", OUTPUT)
    variants: dict[str, dict[str, Any]] = without_flag(dict)

    def sizes(self) -> list[int | None]:
        """None stands for all."""
        parts = [part.strip() for part in self.train_sizes.split(",")]
        if not all(
            part == "all" or (part.isascii() and part.isdigit() and int(part) > 1) for part in parts
        ):
            raise InputError(
                f"--train-sizes is {self.train_sizes!r}. Give counts from 2 up, as in 32,256,all."
            )
        return [None if part == "all" else int(part) for part in parts]

    def check(self) -> None:
        self.sizes()
        if self.folds and self.test_size is not None:
            raise InputError(
                "--folds makes each fold the test split in turn. Leave out --test-size."
            )
        if self.max_time is not None:
            seconds(self.max_time, "max_time")
