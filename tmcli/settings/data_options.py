"""This module declares the groups of options that say how data is read and split."""

import io
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from tmcli.errors import InputError
from tmcli.settings.fields import DATA, MODEL, SPLITS, Settings, argument, flag, option
from tmcli.settings.tasks import PAIR_TASKS, TaskName

BlankMeaning = Literal["none", "unlabeled"]
DocumentLayout = Literal["line", "block", "file", "record", "wikitext", "wikiextractor"]
OffsetUnit = Literal["characters", "utf-16"]
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
DATA_HELP = (
    "Give the labelled data as a file, a folder, a known data set (ag_news or conll2003), a "
    "bundled sample (such as sample:news or sample:ner) or a Hub data set (hf:OWNER/NAME)."
)
CORPUS_HELP = (
    "Give the corpus as text files or folders, or give sample:corpus for a sample that comes with "
    "tmcli. If you give labelled data, the texts of its train split are used."
)
UNLABELED_HELP = (
    "Also learn from the unlabelled texts in this corpus. Fine-tuning labels them with the model's "
    "own predictions (self-training), and distillation labels them with the teacher's predictions. "
    "Repeat the option for several corpora."
)


def _check_encoding(encoding: str) -> None:
    try:
        io.TextIOWrapper(io.BytesIO(), encoding)
    except LookupError:
        raise InputError(
            f"--encoding {encoding} is unknown. Try utf-8, utf-16, cp1252 or latin-1."
        ) from None


def _check_delimiter(delimiter: str) -> None:
    if delimiter not in _DELIMITER_NAMES and (len(delimiter) != 1 or delimiter in '\r\n"'):
        raise InputError(
            f"--delimiter is {delimiter!r}. Give one character, such as ';', or tab or space."
        )


def _check_quote_char(quote: str) -> None:
    if quote != "none" and (len(quote) != 1 or quote in " \t\r\n,;|"):
        raise InputError(f"--quote-char is {quote!r}. Give one quotation mark, or none.")


def fold_numbers(fold: str) -> tuple[int, int]:
    """Parse a --fold value such as `2/5` into (2, 5): the test fold and the number of folds."""
    numbers = re.fullmatch(r"([0-9]{1,4})/([0-9]{1,4})", fold)
    if not (numbers and 1 <= int(numbers[1]) <= int(numbers[2]) > 1):
        raise InputError(f"--fold is {fold!r}. For the second of five folds, write 2/5.")
    return int(numbers[1]), int(numbers[2])


# These functions declare single options, which some commands take without a whole group.
def encoding_option() -> Any:
    return option(
        "utf-8",
        "Read text files in this character encoding.",
        DATA,
        metavar="NAME",
        check=_check_encoding,
    )


def pair_column_option() -> Any:
    return option(
        None,
        "Read the second text of a pair, or a question's passage, from this column. By default, "
        "the column is found by its name, such as hypothesis or context.",
        DATA,
        metavar="COLUMN",
        tasks=PAIR_TASKS,
        takes_position=True,
    )


def id_column_option() -> Any:
    return option(
        None,
        "Treat two rows as the same example if they have the same value in this column, even if "
        "the text was edited. By default, only the texts are compared.",
        DATA,
        metavar="COLUMN",
        takes_position=True,
    )


def time_format_option() -> Any:
    return option(
        None,
        "Read the dates of --time-column in this format, such as %d/%m/%Y, or give day-first or "
        "month-first. By default, the format is detected from the file.",
        DATA,
        metavar="F",
    )


def fold_option() -> Any:
    return option(
        None,
        "Pool all splits, divide them into N cross-validation folds, and use fold I as the test "
        "split. For example, 2/5 is the second of five folds.",
        SPLITS,
        metavar="I/N",
        check=fold_numbers,
    )


def eval_size_option() -> Any:
    return option(
        None,
        "Score only a fixed subsample of this many examples from each evaluated split, such as "
        "dev or test. By default, all examples are scored.",
        SPLITS,
        ge=1,
    )


def documents_option() -> Any:
    return option(
        None,
        "Say how the corpus is divided into documents: line makes each line a document, block "
        "splits at blank lines, file takes each file whole, record takes each table row or JSON "
        "object, wikitext splits at '= Title =' lines, and wikiextractor at <doc> lines. By "
        "default, this is detected from the text.",
        DATA,
    )


def predicted_column_option() -> Any:
    return option(
        None,
        "Read the predictions from this column. By default, the column is detected from the file.",
        DATA,
        metavar="COLUMN",
        takes_position=True,
    )


@dataclass(frozen=True, kw_only=True)
class TextOptions(Settings, title="Reading files"):
    """These options say how a data file is opened, and which column holds its texts."""

    encoding: str = encoding_option()
    text_column: tuple[str, ...] = option(
        (),
        "Read the text from this column, given by name or by position from 1. Repeat the option "
        "to join several columns. By default, the column is detected from the file.",
        DATA,
        metavar="COLUMN",
    )
    sheet: str | None = option(
        None,
        "Read this sheet of an Excel file, given by name or by position from 1. It is needed if "
        "several sheets hold data, unless they are named after the splits (train, dev and test).",
        DATA,
        metavar="NAME",
        takes_position=True,
    )
    header: bool | None = option(
        None,
        "Say whether a table's first row names its columns. By default, this is detected from "
        "the file.",
        DATA,
        negatable=True,
    )
    delimiter: str | None = option(
        None,
        "Split the rows of a table in a text file at this character, such as ';', or give tab or "
        "space. By default, this is detected from the file.",
        DATA,
        metavar="C",
        check=_check_delimiter,
    )
    quote_char: str | None = option(
        None,
        'Say which character encloses the cells of a CSV or TSV file, such as a double quote (") '
        "or a single quote ('), or give none if cells are never quoted. By default, this is "
        "detected from the file.",
        DATA,
        metavar="C",
        check=_check_quote_char,
    )
    skip_bad_rows: bool = option(
        False,
        "Go on without the rows that cannot be read, such as those with a broken quote or a span "
        "outside the text. A run records their line numbers. By default, they stop the command.",
        DATA,
    )
    limit_factor: int = option(
        1,
        "Multiply the limits on the size of the input, such as the length of a line and the "
        "number of labels, by this factor.",
        DATA,
        ge=1,
        le=100,
        affects_result=False,
    )

    @property
    def cell_delimiter(self) -> str | None:
        """Return the character that --delimiter names, or None if the option was not given."""
        return _DELIMITER_NAMES.get(self.delimiter or "", self.delimiter)

    def check(self) -> None:
        if self.delimiter and self.cell_delimiter == self.quote_char:
            raise InputError(
                "--delimiter and --quote-char are the same. Give different characters."
            )


@dataclass(frozen=True, kw_only=True)
class LabelOptions(Settings, title="Task and labels"):
    """These options say what the task is, and how labels, text pairs and group ids are read."""

    pair_column: str | None = pair_column_option()
    label_column: str | None = option(
        None,
        "Read the label or other target from this column, given by name or by position from 1. "
        "Repeat the option for multi-label data that has a 0/1 column for each label. By "
        "default, the column is detected from the file.",
        DATA,
        metavar="COLUMN",
        joined=True,
    )
    label_separator: str | None = option(
        None,
        "Split a cell of multi-label data into its labels at this separator, such as '|'.",
        DATA,
        metavar="TEXT",
        tasks=("multi-label",),
    )
    blank_means: BlankMeaning | None = option(
        None,
        "Say what a blank cell in the label or answer column means. The value none means that no "
        "label applies or that the question has no answer. The value unlabeled means that the row "
        "has not been annotated yet. Multi-label data, question answering data or a column of "
        "spans with blank cells requires this option.",
        DATA,
        tasks=("multi-label", "questions", "tagging"),
    )
    unchanged_means: Literal["accepted", "unlabeled"] | None = option(
        None,
        "Say what it means if a text comes back from doccano just as tmcli handed it out, because "
        "doccano's export does not say who approved what. Give accepted if you exported only the "
        "approved texts, or unlabeled to leave such texts out.",
        DATA,
    )
    offset_unit: OffsetUnit | None = option(
        None,
        "Say whether the offsets of entities count characters, as Python does, or UTF-16 units, as "
        "browser tools do. The two differ after an emoji. By default, this is detected from the "
        "file.",
        DATA,
        tasks=("tagging",),
    )
    keep_longest_span: bool = option(
        False,
        "Where entity spans overlap, keep the longest one. By default, such a row is an error.",
        DATA,
        tasks=("tagging",),
    )
    group_column: str | None = option(
        None,
        "Keep all rows that have the same value in this column, such as a customer id, in the same "
        "split. Repeat the option for several columns. By default, tmcli uses a column of "
        "recurring customer, author or thread ids if it finds one.",
        DATA,
        metavar="COLUMN",
        joined=True,
    )
    task: TaskName | None = option(
        None, "Treat the data as this task. By default, the task is detected from the data.", DATA
    )
    keep_label_case: bool = option(
        False,
        "Treat labels that differ only in case as different labels. By default, they are merged.",
        DATA,
    )

    @property
    def separators(self) -> tuple[str, ...]:
        """Return the value of --label-separator in a tuple, such as `("|",)`, or () if unset."""
        return (self.label_separator,) if self.label_separator else ()

    def check(self) -> None:
        if self.label_separator == "":
            raise InputError(
                "--label-separator is empty. Give the text between the labels, such as '|'."
            )


@dataclass(frozen=True, kw_only=True)
class SplitOptions(Settings, title="Splits"):
    """These options say how the examples are divided into train, dev and test."""

    dev: Path | None = option(
        None,
        "Read the dev (validation) split from this file. By default, the data set's own dev split "
        "is used. If it has none, see --dev-size.",
        SPLITS,
        affects_result=False,
    )
    test: Path | None = option(
        None,
        "Read the test split from this file. By default, the data set's own test split is used. If "
        "it has none, test is held out from the training data.",
        SPLITS,
        affects_result=False,
    )
    add: tuple[str, ...] = option(
        (),
        "Add the labelled rows of this file to the training split, and leave dev and test as they "
        "are without it. A later label of a text replaces an earlier one. Repeat the option for "
        "several files, with the newest last.",
        SPLITS,
        metavar="FILE",
        affects_result=False,
    )
    id_column: str | None = id_column_option()
    time_column: str | None = option(
        None,
        "Train on the past and test on the future, by the dates in this column: the latest rows "
        "become the test split, and those before them dev. By default, rows are held out at "
        "random.",
        SPLITS,
        metavar="COLUMN",
        takes_position=True,
    )
    time_format: str | None = time_format_option()
    dev_size: float | None = option(
        None,
        "Hold out this fraction (if under 1) or this number of examples as the dev split; 0 holds "
        "out none. The default is 0.1, capped at 1,000 examples. With few labels, none is held out "
        "by default, and cross-validation takes the place of dev.",
        SPLITS,
        ge=0,
    )
    test_size: float | None = option(
        None,
        "Hold out this fraction (if under 1) or this number of examples as the test split; 0 "
        "holds out none. The default is 0.2, capped at 5,000 examples.",
        SPLITS,
        ge=0,
    )
    split_seed: int = option(
        0,
        "Use this random seed to make the splits and the --eval-size subsample.",
        SPLITS,
        ge=0,
        lt=2**32,
    )
    guess_groups: bool = option(
        True,
        "Look for a column with the ids of customers, authors or threads, and keep the rows that "
        "share an id in the same split. This is on by default.",
        SPLITS,
        negatable=True,
    )
    keep_overlap: bool = option(
        False,
        "Allow the same rows to be both trained on and scored, which inflates the scores. By "
        "default, training drops the train rows that duplicate dev or test rows, and scoring "
        "skips the rows that an already trained model was trained on. Use this only to reproduce "
        "a published figure.",
        SPLITS,
    )

    def check(self) -> None:
        if self.time_format and not self.time_column:
            raise InputError("--time-format needs the column of dates. Add --time-column.")
        for name, size in (("dev_size", self.dev_size), ("test_size", self.test_size)):
            if size and size > 1 and size % 1:
                raise InputError(f"{flag(name)} is {size}. Give a share under 1 or a whole count.")


@dataclass(frozen=True, kw_only=True)
class CorpusOptions(Settings, title="Plain-text corpora"):
    """These options say how a corpus of unlabelled text is read.

    They also say whether the saved model may store words that occur in only one document.
    """

    corpus: tuple[str, ...] = argument(CORPUS_HELP, "CORPUS...", affects_result=False)
    fold: str | None = fold_option()
    documents: DocumentLayout | None = documents_option()
    public_corpus: bool = option(
        False,
        "Declare that the corpus holds nothing confidential, so that the saved model may store "
        "words and n-grams that occur in only one document. By default, such words and n-grams "
        "are left out, because they could reveal that document's content.",
        MODEL,
    )


@dataclass(frozen=True, kw_only=True)
class ReadSettings(TextOptions, LabelOptions, SplitOptions):
    """These settings hold every option that the `data` package needs to read and split data.

    Make them from a command's settings with `ReadSettings.of(settings)`.
    """

    fold: str | None = fold_option()
    documents: DocumentLayout | None = documents_option()
    predicted_column: str | None = predicted_column_option()

    def for_other_file(self, **changes: Any) -> "ReadSettings":
        """Return settings for a second file, such as predictions, that has columns of its own.

        They keep only the options that say how a file is written, and then apply `changes`.
        """
        kept = ("encoding", "header", "delimiter", "skip_bad_rows", "offset_unit")
        return ReadSettings(**{name: getattr(self, name) for name in kept} | changes)
