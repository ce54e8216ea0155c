"""The settings of the commands that load no model: `check`, `agree`, `score` and `report`."""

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
MARGIN_HELP = "Points that the cheapest good method may lose to the best."
REPORT_ENDINGS = ".html, .md, .tex, .json, .csv or .xlsx"
STRICT_HELP = "Tagging: count only entities that open with B-."
_TABLES = ".csv, .tsv, .xlsx or .json"


@dataclass(frozen=True, kw_only=True)
class CheckSettings(TextOptions, LabelOptions, SplitOptions, EncoderOptions):
    """These are the settings of `tmcli check`."""

    data: str = argument(DATA_HELP, "DATA")
    model: str | None = option(
        None, "Also measure lengths and unknown pieces for this model.", MODEL, metavar="MODEL"
    )
    labels: bool = option(False, "Also rank the rows most likely mislabelled.", SCORING)
    tolerance: float = option(
        0.01, "A fault is serious from this share of a split's rows.", SCORING, ge=0, le=1
    )
    output: Path | None = option(None, f"Write every finding: {_TABLES}.", OUTPUT, short="-o")
    fold: str | None = fold_option()


@dataclass(frozen=True, kw_only=True)
class AgreeSettings(TextOptions, LabelOptions):
    """These are the settings of `tmcli agree`."""

    files: tuple[str, ...] = argument("A file of labels from each annotator.", "A B [C...]")
    annotator_column: tuple[str, ...] = option(
        (), "In a single file: one annotator's column. Repeat it.", DATA, metavar="COLUMN"
    )
    output: Path | None = option(None, f"Write every difference: {_TABLES}.", OUTPUT, short="-o")

    def check(self) -> None:
        counts = len(self.files), len(self.annotator_column)
        if not ((counts[0] > 1 and not counts[1]) or (counts[0] == 1 and counts[1] > 1)):
            raise InputError(
                "Give two files or more, or one file and --annotator-column twice or more."
            )


@dataclass(frozen=True, kw_only=True)
class ScoreSettings(TextOptions, LabelOptions):
    """These are the settings of `tmcli score`."""

    gold: str = argument("The right answers; alone, with predictions as last column.", "GOLD")
    predicted: str | None = argument("Predictions, in the same order.", "[PREDICTED]", None)
    predicted_column: str | None = predicted_column_option()
    strict: bool = option(False, STRICT_HELP, SCORING)


@dataclass(frozen=True, kw_only=True)
class ReportSettings(Settings):
    """These are the settings of `tmcli report`."""

    runs: tuple[Path, ...] = argument("Run folders, or folders that hold runs.", "RUN...")
    margin: float | None = option(
        None, f"{MARGIN_HELP} Default: {DEFAULT_MARGIN:g}.", SCORING, ge=0, le=100
    )
    output: Path | None = option(None, f"File to write: {REPORT_ENDINGS}.", OUTPUT, short="-o")
