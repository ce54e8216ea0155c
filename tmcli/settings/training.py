"""This module declares the settings of `baseline`, `tune` and `compare`.

Each of these commands offers several methods, and so takes the options of all of them.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tmcli.errors import InputError
from tmcli.settings.analysis import DEFAULT_MARGIN, MARGIN_HELP, REPORT_ENDINGS
from tmcli.settings.data_options import (
    DATA_HELP,
    UNLABELED_HELP,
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
    classes_option,
    vectors_option,
)
from tmcli.settings.methods import BASELINE_SETTINGS, LinearSettings
from tmcli.settings.model_options import (
    CONTEXT_HELP,
    DEFAULT_LONG,
    LONG_HELP,
    AnswerOptions,
    Context,
    DeviceOptions,
    EncoderOptions,
    FeatureOptions,
    Long,
)
from tmcli.settings.run_options import LearningOptions, LoopOptions, RunOptions, scheduler_option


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
    """These are the settings of `tmcli baseline`, which include every baseline's options.

    This class does not check the options of a single method. Once --method is known, the values are
    copied to that method's settings class, such as `NetworkSettings`, and checked there.
    """

    method: Baseline | None = baseline_option()
    vectors: str | None = vectors_option()

    @classmethod
    def keys_for(cls, values: dict[str, Any]) -> set[str]:
        """Return the names of the settings that `baseline` takes from a --config TOML file.

        They depend on the method that the user chose in `values["method"]`, which defaults to svm.
        """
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
    """These are the settings of `tmcli tune`, which searches for the best hyperparameters.

    They include the options of every method that can be tuned. Once --method is known, the values
    are copied to that method's settings class, such as `FinetuneSettings`, and checked there.
    """

    method: str = option(
        "finetune",
        "Tune this method. It can be any name that `compare --methods` takes, such as svm, "
        "frozen or finetune.",
        MODEL,
        metavar="NAME",
    )
    teacher: str | None = option(
        None,
        "With --method distill, use this trained model as the teacher.",
        MODEL,
        metavar="MODEL",
    )
    trials: int | None = option(
        None,
        "Try this many combinations of hyperparameters. The default is 20, or as many as fit if "
        "--max-time is given.",
        TRAINING,
        ge=1,
        affects_result=False,
    )
    max_time: str | None = option(
        None,
        "Limit the hyperparameter search and the training of the final model to this total time, "
        "such as 30m. By default, there is no time limit.",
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
        "Compare these methods, separated by commas, such as svm,frozen,finetune. To give one "
        "method its own model or word vectors, add them after a colon, as in finetune:MODEL or "
        "cnn:VECTORS. The default depends on the task; for classification it is "
        "majority,nb,svm,zeroshot,frozen,finetune, and with few labels also fewshot.",
        MODEL,
        metavar="A,B",
        comma_separated=True,
    )
    model: str | None = option(
        None,
        "Use this pretrained model for every compared method that needs one, such as frozen and "
        "finetune. A model named in --methods, as in finetune:MODEL, takes precedence. By default, "
        "a short list of encoders is tried frozen, such as MiniLM and E5-small for classification, "
        "and the best one is used.",
        MODEL,
        metavar="MODEL",
    )
    vectors: str | None = vectors_option()
    classes: str | None = classes_option()
    long: Long = option(DEFAULT_LONG, LONG_HELP, MODEL)
    context: Context = option("sentence", CONTEXT_HELP, MODEL)
    unlabeled: tuple[str, ...] = option((), UNLABELED_HELP, TRANSFER, metavar="CORPUS")
    eval_size: int | None = eval_size_option()
    train_sizes: str = option(
        "all",
        "Train each method on each of these numbers of labelled examples, such as 32,256,all, to "
        "get a learning curve. The value all means the whole train split.",
        SPLITS,
        metavar="N,N",
        comma_separated=True,
    )
    seeds: int = option(
        1,
        "Train each method with this many random seeds, counting up from --seed.",
        TRAINING,
        ge=1,
        le=1000,
    )
    folds: int | None = option(
        None,
        "Cross-validate with this many folds over all labelled rows. By default, there is a "
        "single test split.",
        SPLITS,
        ge=2,
        le=1000,
    )
    max_time: str | None = option(
        None,
        "Stop the comparison after this time, such as 30m, and report on the models that have "
        "finished training. By default, there is no time limit.",
        TRAINING,
        metavar="TIME",
    )
    refit: bool = option(
        False,
        "After the comparison, train the best method again on the train, dev and test splits "
        "together. That model is saved in the `refit` subfolder of the output folder.",
        TRAINING,
    )
    scheduler: str | None = scheduler_option()
    fail_on_error: bool = option(
        False,
        "Exit with status 3 if any method failed. By default, the status is 0 if at least one "
        "finished.",
        OUTPUT,
        affects_result=False,
    )
    margin: float = option(DEFAULT_MARGIN, MARGIN_HELP, SCORING, ge=0, le=100)
    report: tuple[Path, ...] = option(
        (),
        f"Also write the report to this file. Its ending chooses the format: {REPORT_ENDINGS}. "
        "Repeat the option for several files.",
        OUTPUT,
    )
    overwrite: bool = option(
        False,
        "Train every model of the comparison again, even those that are already in the output "
        "folder.",
        OUTPUT,
    )
    resume: bool = option(
        False,
        "Continue an interrupted comparison, skipping the models that are already trained. "
        "`compare` always does this unless you give --overwrite, so the flag is optional.",
        OUTPUT,
    )
    variants: dict[str, dict[str, Any]] = without_flag(dict)

    def sizes(self) -> list[int | None]:
        """Return the numbers of labelled examples that --train-sizes lists, with None for `all`."""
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
