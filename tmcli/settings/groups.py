"""Settings that several commands share."""

import io
import re
from dataclasses import MISSING, dataclass, fields
from pathlib import Path
from typing import Any, Literal

from tmcli.errors import InputError, require_extra
from tmcli.settings.fields import argument, flag, option, seconds, without_flag

# The panels of `--help`.
DATA, SPLITS, MODEL = "Data", "Splits", "Model"
TRAINING, SCORING, OUTPUT = "Training", "Scoring", "Output"
TRANSFER, FROZEN, SERVER = "Transfer", "Frozen features", "Server"

ANSWERS = "Questions and text to text"

TaskName = Literal["classification", "multi-label", "pairs", "tagging", "questions", "text-to-text"]
ONE_LABEL, TWO_TEXTS = ("classification", "pairs"), ("pairs", "questions")
ONE_TEXT = ("classification", "multi-label", "tagging")
WITH_LABELS = (*ONE_TEXT, "pairs")
BlankMeaning = Literal["none", "unlabeled"]
Decode = Literal["valid", "argmax"]
Long = Literal["truncate", "head-tail", "windows"]
DEFAULT_LONG: Long = "windows"
LONG = "Read all of a text that is longer than --max-length, or only its start, or both ends."
WindowPooling = Literal["log-sum-exp", "mean"]
WINDOW_LENGTH = "Tokens in each window of a text that is longer than --max-length."
WHOLE_TEXT_LABELS = ("classification", "multi-label", "pairs")
Context = Literal["sentence", "document"]
CONTEXT = "Tagging: read each sentence alone, or within its document."
UNLABELED = "Also learn from these texts, with no labels. Repeatable."
DATA_HELP = "A file, a folder, ag_news, conll2003, sample:NAME (news, ner, ...) or hf:OWNER/NAME."
MODEL_HELP = "A run folder, a transformers folder or a Hub name."
CORPUS_HELP = "Text files, folders, sample:corpus, or labelled data (its train text)."
VECTORS_HELP = "A folder from `vectors train`, or a word2vec, GloVe or .vec file."
Schedule = Literal["linear", "slanted"]
Pooling = Literal["mean", "max", "cls"]


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The root of all groups."""

    def check(self) -> None:
        """Refuse values that are wrong in a way that no type or bound expresses."""

    @classmethod
    def keys_for(cls, values: dict[str, Any]) -> set[str]:
        """Those that it takes from a file which may serve other commands too."""
        return {field.name for field in fields(cls)}


@dataclass(frozen=True, kw_only=True)
class EncodedSettings(Settings):
    encoding: str = option("utf-8", "Encoding of text files.", DATA, metavar="NAME")

    def check(self) -> None:
        super().check()
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding)
        except LookupError:
            raise InputError(
                f"--encoding {self.encoding} is unknown. Try utf-8, utf-16, cp1252 or latin-1."
            ) from None


@dataclass(frozen=True, kw_only=True)
class TextSettings(EncodedSettings):
    text_column: tuple[str, ...] = option(
        (), "Column with the text, by name or position. Repeat to join.", DATA, metavar="COLUMN"
    )
    pair_column: str | None = option(
        None,
        "Column with the second text of a pair, or a question's passage.",
        DATA,
        metavar="COLUMN",
        tasks=TWO_TEXTS,
    )
    sheet: str | None = option(
        None, "Sheet of an Excel file, by name or position.", DATA, metavar="NAME"
    )
    header: bool | None = option(
        None,
        "Say whether a table's first row names its columns. Default: detected from the file.",
        DATA,
        negatable=True,
    )
    quote_char: Literal['"', "'", "none"] | None = option(
        None,
        "This character encloses cells in a CSV or TSV file. Default: detected from the file.",
        DATA,
    )


@dataclass(frozen=True, kw_only=True)
class ReadSettings(TextSettings):
    label_column: str | None = option(
        None,
        "Column with the label, tags, answer or target. Repeat it for a 0/1 column per label.",
        DATA,
        metavar="COLUMN",
        joined=True,
    )
    label_separator: str | None = option(
        None,
        "What stands between several labels in one cell, such as '|'.",
        DATA,
        metavar="TEXT",
        tasks=("multi-label",),
    )
    blank_means: BlankMeaning | None = option(
        None,
        "Say whether a blank cell means that no label or answer applies, or that the row is not "
        "labelled yet.",
        DATA,
        tasks=("multi-label", "questions"),
    )
    group_column: str | None = option(
        None,
        "Rows that share a value of this column stay in one split. Repeatable. "
        "Default: a recurring id of a customer, an author or a thread.",
        DATA,
        metavar="COLUMN",
        joined=True,
    )
    task: TaskName | None = option(None, "Default: read off the data.", DATA)
    keep_label_case: bool = option(False, "Keep labels apart that differ only in case.", DATA)

    @property
    def separators(self) -> tuple[str, ...]:
        return (self.label_separator,) if self.label_separator else ()

    def check(self) -> None:
        super().check()
        if self.label_separator == "":
            raise InputError("--label-separator is empty. Give what parts the labels, such as '|'.")


@dataclass(frozen=True, kw_only=True)
class SplitSettings(ReadSettings):
    dev: Path | None = option(None, "File with the dev split.", SPLITS, affects_result=False)
    test: Path | None = option(None, "File with the test split.", SPLITS, affects_result=False)
    dev_size: float | None = option(
        None, "Share or count to cut as dev. Default: 0.1, at most 1,000.", SPLITS, ge=0
    )
    test_size: float | None = option(
        None, "Share or count to cut as test. Default: 0.2, at most 5,000.", SPLITS, ge=0
    )
    split_seed: int = option(0, "Seed of the cut, and of --eval-size.", SPLITS, ge=0, lt=2**32)
    fold: str | None = option(
        None, "Pool all splits, and test on this fold of them, such as 2/5.", SPLITS, metavar="I/N"
    )
    guess_groups: bool = option(
        True,
        "Group the rows by a column that looks like a customer's, author's or thread's id.",
        SPLITS,
        negatable=True,
    )
    keep_overlap: bool = option(
        False,
        "Keep copies of held-out rows in train, and score rows that a model trained on. "
        "This is for reproducing a published figure.",
        SPLITS,
    )

    def fold_numbers(self) -> tuple[int, int]:
        numbers = re.fullmatch(r"([0-9]{1,4})/([0-9]{1,4})", self.fold or "")
        if not (numbers and 1 <= int(numbers[1]) <= int(numbers[2]) > 1):
            raise InputError(f"--fold is {self.fold!r}. For the second of five folds, write 2/5.")
        return int(numbers[1]), int(numbers[2])

    def check(self) -> None:
        super().check()
        if self.fold is not None:
            self.fold_numbers()
            if self.test_size is not None:
                raise InputError(
                    "With folds, each is the test split in turn. Leave out --test-size."
                )
        for name, size in (("dev_size", self.dev_size), ("test_size", self.test_size)):
            if size and size > 1 and size % 1:
                raise InputError(f"{flag(name)} is {size}. Give a share under 1 or a whole count.")


@dataclass(frozen=True, kw_only=True)
class DocumentSettings(SplitSettings):
    documents: Literal["line", "block", "file", "record", "wikitext"] | None = option(
        None, "What one document of a corpus is. Default: read off the text.", DATA
    )


@dataclass(frozen=True, kw_only=True)
class ScoredSettings(SplitSettings):
    eval_size: int | None = option(None, "Score a fixed subsample of this size.", SPLITS, ge=1)


@dataclass(frozen=True, kw_only=True)
class BalanceSettings(Settings):
    class_weight: Literal["balanced"] | None = option(
        None, "Let each class count alike in training, however rare.", TRAINING, tasks=ONE_LABEL
    )
    select_by: Literal["accuracy", "micro_f1", "macro_f1"] | None = option(
        None,
        "The score by which every choice is made. Default: accuracy; micro_f1 for several labels.",
        TRAINING,
        tasks=(*ONE_LABEL, "multi-label"),
    )


@dataclass(frozen=True, kw_only=True)
class AnswerSettings(Settings):
    """A run keeps these, and is used with them unless others are given."""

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
class RunSettings(Settings):
    output: Path = option(
        MISSING, "Folder for the run.", OUTPUT, short="-o", metavar="DIR", affects_result=False
    )
    overwrite: bool = option(
        False, "Replace the run in the folder, once this one is done.", OUTPUT, affects_result=False
    )
    resume: bool = option(
        False, "Go on from the last checkpoint, if any.", OUTPUT, affects_result=False
    )


@dataclass(frozen=True, kw_only=True)
class LearningSettings(RunSettings):
    seed: int = option(0, "Seed of training, and of --train-size.", TRAINING, ge=0, lt=2**32)
    dry_run: bool = option(
        False, "Show the settings and the expected time, then stop.", OUTPUT, affects_result=False
    )


@dataclass(frozen=True, kw_only=True)
class EncoderSettings(Settings):
    trust_remote_code: bool = option(
        False, "Let the model run its own Python code.", MODEL, affects_result=False
    )
    max_length: int | None = option(
        None, "Most pieces in one sequence. Default: the model's limit.", MODEL, ge=8
    )


@dataclass(frozen=True, kw_only=True)
class DeviceSettings(EncoderSettings):
    device: Literal["auto", "cpu", "cuda", "mps"] = option(
        "auto", "Where networks run.", MODEL, affects_result=False
    )
    precision: Literal["auto", "fp32", "bf16"] = option(
        "auto", "Of the matrix products. auto is bf16 on a CUDA card that has it.", MODEL
    )

    def on_same_device(self) -> "LoadSettings":
        """For another model that is loaded beside this command's own."""
        return LoadSettings(
            device=self.device, precision=self.precision, trust_remote_code=self.trust_remote_code
        )


@dataclass(frozen=True, kw_only=True)
class FeatureSettings(Settings):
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
        super().check()
        if self.layers is not None and not re.fullmatch(
            r"-?[0-9]{1,4}(, *-?[0-9]{1,4})*", self.layers
        ):
            raise InputError(f"--layers is {self.layers!r}. Give numbers, as in 3,6 or -2,-1.")


@dataclass(frozen=True, kw_only=True)
class LoopSettings(LearningSettings, DeviceSettings):
    epochs: float | None = option(None, "Passes over the data. Default: by size.", TRAINING, gt=0)
    steps: int | None = option(None, "Updates, in place of --epochs.", TRAINING, ge=0)
    max_time: str | None = option(
        None, "Fit the schedule into this time, such as 10m.", TRAINING, metavar="TIME"
    )
    batch_size: int | None = option(
        None, "Examples per update, over all devices. Default: by size.", TRAINING, ge=1
    )
    lr: float | None = option(None, "Peak learning rate. Default: by model.", TRAINING, gt=0)
    dropout: float | None = option(
        None, "Dropout rate. Default: the model's; 0 in pretraining.", TRAINING, ge=0, lt=1
    )
    pass_tokens: int | None = option(
        None,
        "Split a batch into passes of this many pieces. Default: by memory.",
        TRAINING,
        ge=1,
        affects_result=False,
    )
    checkpoint_every: str = option(
        "5m", "Time between checkpoints.", TRAINING, metavar="TIME", affects_result=False
    )
    log_to: Literal["tensorboard"] | None = option(
        None,
        "Also write the training curves, for `tensorboard --logdir DIR`.",
        OUTPUT,
        affects_result=False,
    )

    def check(self) -> None:
        super().check()
        if self.log_to:
            require_extra(self.log_to, self.log_to)
        if self.epochs is not None and self.steps is not None:
            raise InputError("--epochs and --steps both set the length of training. Give one.")
        seconds(self.checkpoint_every, "checkpoint_every")
        if self.max_time is not None:
            seconds(self.max_time, "max_time")

    @property
    def checkpoint_seconds(self) -> float:
        return seconds(self.checkpoint_every, "checkpoint_every")


@dataclass(frozen=True, kw_only=True)
class LoadSettings(AnswerSettings, DeviceSettings):
    decode: Decode | None = option(
        None,
        "Tagging: the best valid sequence, or each word's best tag. Default: as trained.",
        MODEL,
    )
    long: Long | None = option(None, f"{LONG} Default: as trained.", MODEL)
    context: Context | None = option(None, f"{CONTEXT} Default: as trained.", MODEL)
    window_length: int | None = option(
        None, f"{WINDOW_LENGTH} Default: as trained.", MODEL, ge=8, tasks=WHOLE_TEXT_LABELS
    )
    window_pooling: WindowPooling | None = without_flag(lambda: None)


@dataclass(frozen=True, kw_only=True)
class InputSettings(LoadSettings, TextSettings):
    model: str = argument(MODEL_HELP, "MODEL")
    file: str | None = argument("Texts, a table or CoNLL; - for standard input.", "[FILE|-]", None)
    text: tuple[str, ...] = option(
        (), "A text, in place of FILE. Repeatable.", DATA, metavar="TEXT"
    )
    pair: tuple[str, ...] = option(
        (),
        "For each --text: the second of the pair, or the question's passage.",
        DATA,
        metavar="TEXT",
        tasks=TWO_TEXTS,
    )

    def check(self) -> None:
        super().check()
        if self.file and self.text:
            raise InputError("Give the input in one way: a FILE, - for standard input, or --text.")
        if self.pair and len(self.pair) != len(self.text):
            raise InputError("Give --pair once for each --text. For a FILE, see --pair-column.")
