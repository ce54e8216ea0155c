"""The settings of the commands that use models, and the list of all commands' settings."""

from dataclasses import MISSING, dataclass
from pathlib import Path
from typing import Any, Literal

from tmcli.errors import InputError
from tmcli.settings import shipping, vectors
from tmcli.settings.fields import argument, option, seconds, without_flag
from tmcli.settings.groups import (
    CONTEXT,
    DATA,
    DATA_HELP,
    DEFAULT_LONG,
    LONG,
    MODEL,
    MODEL_HELP,
    OUTPUT,
    SCORING,
    SPLITS,
    TRAINING,
    TRANSFER,
    UNLABELED,
    AnswerSettings,
    BalanceSettings,
    Context,
    DeviceSettings,
    DocumentSettings,
    EncoderSettings,
    FeatureSettings,
    InputSettings,
    LearningSettings,
    LoadSettings,
    Long,
    ReadSettings,
    ScoredSettings,
    Settings,
    SplitSettings,
    TextSettings,
)
from tmcli.settings.pretraining import PretrainSettings, VocabSettings
from tmcli.settings.training import (
    BaselineSettings,
    DistillSettings,
    FinetuneSettings,
    TuneSettings,
)

DEFAULT_MARGIN = 1.0
_MARGIN = "Points that the cheapest good method may lose to the best."
_REPORTS = ".html, .md, .tex, .json, .csv or .xlsx"
_TABLES = ".csv, .tsv, .xlsx or .json"
_STRICT = "Tagging: count only entities that open with B-."


@dataclass(frozen=True, kw_only=True)
class EvaluateSettings(LoadSettings, ScoredSettings, DocumentSettings):
    model: str = argument(MODEL_HELP, "MODEL")
    data: str = argument(f"{DATA_HELP} For a pretrained model, any corpus.", "DATA")
    split: Literal["train", "dev", "test"] | None = option(
        None, "Default: a lone file whole, otherwise test.", SPLITS
    )
    strict: bool = option(False, _STRICT, SCORING)
    label_map: tuple[str, ...] = option(
        (), "Rename a label of the model to the data's. Repeatable.", SCORING, metavar="OLD=NEW"
    )
    metric: tuple[str, ...] = option(
        (), "Add an `evaluate` module. Repeatable.", SCORING, metavar="NAME_OR_PATH"
    )
    metric_arg: tuple[str, ...] = option(
        (), "Argument for those modules, such as average=macro.", SCORING, metavar="KEY=VALUE"
    )


@dataclass(frozen=True, kw_only=True)
class PredictSettings(InputSettings):
    tokens: bool = option(False, "Tagging: the texts are words between spaces already.", DATA)
    min_score: float | None = option(
        None,
        "One label a text or pair: give none where the probability is lower.",
        OUTPUT,
        ge=0,
        le=1,
    )
    top_k: int | None = option(None, "Also list this many best labels or fillers.", OUTPUT, ge=1)
    output: Path | None = option(
        None,
        "A .csv, .tsv or .xlsx file keeps the input's columns. Default: standard output.",
        OUTPUT,
        short="-o",
    )
    format: Literal["jsonl", "json", "conll"] | None = option(
        None, "Default: by the output file's ending, otherwise jsonl.", OUTPUT
    )

    def check(self) -> None:
        super().check()
        if not (self.file or self.text):
            raise InputError("Give the input: a FILE, - for standard input, or --text.")


@dataclass(frozen=True, kw_only=True)
class EmbedSettings(FeatureSettings, DeviceSettings, TextSettings):
    model: str = argument(MODEL_HELP, "MODEL")
    file: str = argument("Texts, a table or CoNLL; - for standard input.", "FILE")
    long: Long | None = option(None, f"{LONG} Default: as trained.", MODEL)
    pair_column: str | None = without_flag(lambda: None)
    output: Path = option(MISSING, "A .npy or .parquet file.", OUTPUT, short="-o")


@dataclass(frozen=True, kw_only=True)
class ScoreSettings(ReadSettings):
    gold: str = argument("The right answers; alone, with predictions as last column.", "GOLD")
    predicted: str | None = argument("Predictions, in the same order.", "[PREDICTED]", None)
    predicted_column: str | None = option(
        None, "Column with the predictions.", DATA, metavar="COLUMN"
    )
    strict: bool = option(False, _STRICT, SCORING)


@dataclass(frozen=True, kw_only=True)
class ReportSettings(Settings):
    runs: tuple[Path, ...] = argument("Run folders, or folders that hold runs.", "RUN...")
    margin: float | None = option(
        None, f"{_MARGIN} Default: {DEFAULT_MARGIN:g}.", SCORING, ge=0, le=100
    )
    output: Path | None = option(None, f"File to write: {_REPORTS}.", OUTPUT, short="-o")


@dataclass(frozen=True, kw_only=True)
class CompareSettings(
    AnswerSettings, BalanceSettings, LearningSettings, DeviceSettings, ScoredSettings
):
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
    train_sizes: str = option("all", "Label budgets, such as 32,256,all.", SPLITS, metavar="N,N")
    seeds: int = option(1, "How many seeds to train, from --seed up.", TRAINING, ge=1, le=1000)
    folds: int | None = option(
        None, "Cross-validate over all labelled rows.", SPLITS, ge=2, le=1000
    )
    max_time: str | None = option(
        None, "Stop after this time, and report what is done.", TRAINING, metavar="TIME"
    )
    refit: bool = option(False, "Train the winner again on all labels, into DIR/refit.", TRAINING)
    margin: float = option(DEFAULT_MARGIN, _MARGIN, SCORING, ge=0, le=100)
    report: tuple[Path, ...] = option(
        (), f"Also write this report: {_REPORTS}. Repeatable.", OUTPUT
    )
    overwrite: bool = option(False, "Train every run again.", OUTPUT)
    resume: bool = option(False, "Do only what is missing, which is also the default.", OUTPUT)
    fold: str | None = without_flag(lambda: None)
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
        super().check()
        self.sizes()
        if self.fold or (self.folds and self.test_size is not None):
            raise InputError(
                "--folds makes each fold the test split in turn. Leave out --fold and --test-size."
            )
        if self.max_time is not None:
            seconds(self.max_time, "max_time")


@dataclass(frozen=True, kw_only=True)
class CheckSettings(EncoderSettings, SplitSettings):
    data: str = argument(DATA_HELP, "DATA")
    model: str | None = option(
        None, "Also measure lengths and unknown pieces for this model.", MODEL, metavar="MODEL"
    )
    labels: bool = option(False, "Also rank the rows most likely mislabelled.", SCORING)
    tolerance: float = option(
        0.01, "A fault is serious from this share of a split's rows.", SCORING, ge=0, le=1
    )
    output: Path | None = option(None, f"Write every finding: {_TABLES}.", OUTPUT, short="-o")


@dataclass(frozen=True, kw_only=True)
class AgreeSettings(ReadSettings):
    files: tuple[str, ...] = argument("A file of labels from each annotator.", "A B [C...]")
    annotator_column: tuple[str, ...] = option(
        (), "In a single file: one annotator's column. Repeat it.", DATA, metavar="COLUMN"
    )
    output: Path | None = option(None, f"Write every difference: {_TABLES}.", OUTPUT, short="-o")

    def check(self) -> None:
        super().check()
        counts = len(self.files), len(self.annotator_column)
        if not ((counts[0] > 1 and not counts[1]) or (counts[0] == 1 and counts[1] > 1)):
            raise InputError(
                "Give two files or more, or one file and --annotator-column twice or more."
            )


ALL_COMMANDS = (
    CompareSettings,
    CheckSettings,
    AgreeSettings,
    VocabSettings,
    vectors.TrainVectorsSettings,
    vectors.SimilarSettings,
    vectors.EvaluateVectorsSettings,
    vectors.PlotSettings,
    PretrainSettings,
    BaselineSettings,
    FinetuneSettings,
    DistillSettings,
    TuneSettings,
    EmbedSettings,
    EvaluateSettings,
    PredictSettings,
    ScoreSettings,
    ReportSettings,
    shipping.ExplainSettings,
    shipping.ExportSettings,
    shipping.ServeSettings,
    shipping.AcceptSettings,
)
