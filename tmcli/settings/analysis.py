"""This module declares the settings of `check`, `agree`, `score` and `report`.

None of these commands loads a model's weights.
"""

from dataclasses import dataclass
from pathlib import Path

from tmcli.errors import InputError
from tmcli.settings.data_options import (
    DATA_HELP,
    LabelOptions,
    SplitOptions,
    TextOptions,
    fold_option,
    predicted_column_option,
)
from tmcli.settings.fields import DATA, MODEL, OUTPUT, SCORING, Settings, argument, option
from tmcli.settings.model_options import EncoderOptions

DEFAULT_MARGIN = 1.0
MARGIN_HELP = (
    "Recommend a cheaper method instead of the best-scoring one if it loses at most this many "
    "percentage points on dev. The whole confidence interval of the loss must be within this "
    "limit: a loss of 0.2 to 1.4 points is too much for --margin 1."
)
REPORT_ENDINGS = ".html, .md, .tex, .json, .csv or .xlsx"
STRICT_HELP = (
    "In tagging, count a predicted entity only if it starts with a B- tag. By default, an I- tag "
    "can also start one, as in conlleval."
)
_TABLE_ENDINGS = ".csv, .tsv, .xlsx or .json"


@dataclass(frozen=True, kw_only=True)
class CheckSettings(TextOptions, LabelOptions, SplitOptions, EncoderOptions):
    """These are the settings of `tmcli check`."""

    data: str = argument(DATA_HELP, "DATA")
    model: str | None = option(
        None,
        "Also measure the lengths of the texts in tokens, and count the unknown tokens, with "
        "this model's tokenizer.",
        MODEL,
        metavar="MODEL",
    )
    labels: bool = option(
        False,
        "Also list the rows that are most likely to be mislabelled, as judged by a linear model "
        "trained on the other rows.",
        SCORING,
    )
    tolerance: float = option(
        0.01,
        "Exit with status 3 if a problem that distorts scores affects at least this fraction of a "
        "split's rows. For example, 0.01 fails the check if 1% of the test rows also occur in "
        "train, and 0 fails it if any does.",
        SCORING,
        ge=0,
        le=1,
    )
    output: Path | None = option(
        None,
        "Write every problem found in the data, with all the rows that it affects, to this "
        f"{_TABLE_ENDINGS} file.",
        OUTPUT,
        short="-o",
    )
    fold: str | None = fold_option()


@dataclass(frozen=True, kw_only=True)
class AgreeSettings(TextOptions, LabelOptions):
    """These are the settings of `tmcli agree`."""

    files: tuple[str, ...] = argument(
        "Give one file of labels from each annotator, a single file that has a column for each "
        "annotator, or a Label Studio export with several annotations of a task.",
        "FILE...",
    )
    annotator_column: tuple[str, ...] = option(
        (),
        "Read one annotator's labels from this column of a single file. Repeat the option for "
        "each annotator.",
        DATA,
        metavar="COLUMN",
    )
    output: Path | None = option(
        None,
        f"Write every item on which the annotators disagree to this {_TABLE_ENDINGS} file.",
        OUTPUT,
        short="-o",
    )

    def check(self) -> None:
        has_only_files = bool(self.files) and not self.annotator_column
        has_several_columns = len(self.files) == 1 and len(self.annotator_column) > 1
        if not (has_only_files or has_several_columns):
            raise InputError(
                "Give two files or more, or one file and --annotator-column twice or more."
            )


@dataclass(frozen=True, kw_only=True)
class ScoreSettings(TextOptions, LabelOptions):
    """These are the settings of `tmcli score`."""

    gold: str = argument(
        "Give the data with the gold labels or answers. If you give no PREDICTED file, this file "
        "must also hold the predictions, normally in its last column.",
        "GOLD",
    )
    predicted: str | None = argument(
        "Give the file of predictions, in the same order as the gold data.", "[PREDICTED]", None
    )
    predicted_column: str | None = predicted_column_option()
    strict: bool = option(False, STRICT_HELP, SCORING)


@dataclass(frozen=True, kw_only=True)
class ReportSettings(Settings):
    """These are the settings of `tmcli report`."""

    runs: tuple[Path, ...] = argument(
        "Give the run folders to compare (the output folders of training commands), or folders "
        "that contain run folders.",
        "RUN...",
    )
    margin: float | None = option(
        None,
        f"{MARGIN_HELP} The default is the margin that `compare` was given, or else "
        f"{DEFAULT_MARGIN:g}.",
        SCORING,
        ge=0,
        le=100,
    )
    output: Path | None = option(
        None,
        f"Also write the report to this file. Its ending chooses the format: {REPORT_ENDINGS}.",
        OUTPUT,
        short="-o",
    )
