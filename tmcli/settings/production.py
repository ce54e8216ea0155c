"""This module declares the settings of `tmcli calibrate` and `tmcli drift`, and the CI gate."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tmcli.errors import InputError
from tmcli.settings.data_options import (
    LabelOptions,
    TextOptions,
    pair_column_option,
    time_format_option,
)
from tmcli.settings.fields import DATA, GATE, OUTPUT, SCORING, SPLITS, Settings, argument, option
from tmcli.settings.model_options import MODEL_HELP, DeviceOptions, EncoderOptions
from tmcli.settings.run_options import output_option, overwrite_option

DEFAULT_MAX_DROP = 0.01
DEFAULT_UNKNOWN_RATE = 0.05


@dataclass(frozen=True, kw_only=True)
class CalibrateSettings(TextOptions, LabelOptions, EncoderOptions, DeviceOptions):
    """These are the settings of `tmcli calibrate`."""

    model: str = argument(MODEL_HELP, "MODEL")
    data: str | None = argument(
        "Give labelled rows that are a random sample of the texts to come. Rows that the model was "
        "trained on are left out. By default, the dev rows that are stored with the model are "
        "used, or else its test rows.",
        "[DATA]",
        None,
    )
    split: Literal["dev", "test"] | None = option(
        None,
        "Calibrate on this split. By default, all rows of a single file are used, and otherwise "
        "dev if there is one.",
        SPLITS,
    )
    target_precision: float = option(
        0.95,
        "Promise that at least this share of the accepted answers is right. 0 promises nothing, "
        "and only flags unknown texts.",
        SCORING,
        ge=0,
        lt=1,
    )
    confidence: float = option(
        0.95,
        "Keep the promise with this probability, which allows for an unlucky sample of rows.",
        SCORING,
        ge=0.5,
        lt=1,
    )
    per_class: bool = option(
        False,
        "Make the promise for each class, and not only for all answers together. A class for which "
        "it cannot be made is never accepted.",
        SCORING,
    )
    unknown_rate: float | None = option(
        None,
        "Flag the texts that seem to belong to no class as unknown, and allow this share of "
        "ordinary texts to be flagged too. 0 flags only a text in which a linear model knows no "
        f"word. The default is {DEFAULT_UNKNOWN_RATE}, or 0 for entities and for data in which a "
        "text may have no label.",
        SCORING,
        ge=0,
        le=0.5,
    )
    output: Path = output_option()
    overwrite: bool = overwrite_option()

    def check(self) -> None:
        if self.per_class and not self.target_precision:
            raise InputError("--per-class needs a --target-precision above 0.")


@dataclass(frozen=True, kw_only=True)
class GateOptions(Settings):
    """These options make `tmcli evaluate` exit with status 3 if a model is not good enough."""

    fail_under: float | None = option(
        None, "Exit with status 3 if the score is below this value, such as 0.9.", GATE
    )
    fail_under_class: float | None = option(
        None,
        "Exit with status 3 if the F1 of any class is below this value. With --fail-metric "
        "precision or recall, that is used in place of F1.",
        GATE,
        ge=0,
        le=1,
    )
    fail_metric: str | None = option(
        None,
        "Judge by this metric, such as macro_f1 or coverage. The default is the model's main "
        "metric.",
        GATE,
        metavar="NAME",
    )
    against: str | None = option(
        None,
        "Compare with this model on the same rows, and exit with status 3 if the score has dropped "
        "by more than --max-drop. Rows that either model was trained on are left out.",
        GATE,
        metavar="MODEL",
    )
    max_drop: float | None = option(
        None,
        "With --against, allow the score to be this much worse. The default is "
        f"{DEFAULT_MAX_DROP}, which is one point of accuracy.",
        GATE,
        ge=0,
    )

    @property
    def has_gate(self) -> bool:
        return any(
            value is not None for value in (self.fail_under, self.fail_under_class, self.against)
        )

    def check(self) -> None:
        if self.max_drop is not None and not self.against:
            raise InputError("--max-drop needs a model to compare with. Add --against MODEL.")
        if self.fail_metric and not self.has_gate:
            raise InputError("--fail-metric needs --fail-under, --fail-under-class or --against.")


@dataclass(frozen=True, kw_only=True)
class DriftSettings(TextOptions, EncoderOptions, DeviceOptions):
    """These are the settings of `tmcli drift`."""

    model: str = argument(MODEL_HELP, "MODEL")
    file: str = argument(
        "Give the new texts, in any file or folder that `tmcli predict` reads, or as the log of "
        "`tmcli serve`. They need no labels.",
        "FILE",
    )
    reference: str | None = option(
        None,
        "Compare with the texts in this file, which are like the training data but were not "
        "trained on. By default, the dev or test texts that are stored with the model are used.",
        DATA,
        metavar="FILE",
    )
    pair_column: str | None = pair_column_option()
    time_column: str | None = option(
        None,
        "Also report month by month, by the dates in this column.",
        DATA,
        metavar="COLUMN",
        takes_position=True,
    )
    time_format: str | None = time_format_option()
    sample_size: int = option(
        10_000, "Examine a random sample of at most this many of the new texts.", DATA, ge=100
    )
    output: Path | None = option(
        None,
        "Write a page to this .html file, or write the unfamiliar texts to this .xlsx, .csv, .tsv "
        "or .jsonl file for labelling.",
        OUTPUT,
        short="-o",
    )

    def check(self) -> None:
        if self.time_format and not self.time_column:
            raise InputError("--time-format needs the column of dates. Add --time-column.")
