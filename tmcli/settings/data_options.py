"""The groups of options that say how data is read and split."""

import io
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from tmcli.errors import InputError
from tmcli.settings.fields import DATA, MODEL, SPLITS, Settings, argument, flag, option
from tmcli.settings.tasks import PAIR_TASKS, TaskName

BlankMeaning = Literal["none", "unlabeled"]
DocumentLayout = Literal["line", "block", "file", "record", "wikitext"]
DATA_HELP = "A file, a folder, ag_news, conll2003, sample:NAME (news, ner, ...) or hf:OWNER/NAME."
CORPUS_HELP = "Text files, folders, sample:corpus, or labelled data (its train text)."
UNLABELED = "Also learn from these texts, with no labels. Repeatable."


def _check_encoding(encoding: str) -> None:
    try:
        io.TextIOWrapper(io.BytesIO(), encoding)
    except LookupError:
        raise InputError(
            f"--encoding {encoding} is unknown. Try utf-8, utf-16, cp1252 or latin-1."
        ) from None


def fold_numbers(fold: str) -> tuple[int, int]:
    """Return the number of the fold and the count of folds, from a value such as `2/5`."""
    numbers = re.fullmatch(r"([0-9]{1,4})/([0-9]{1,4})", fold)
    if not (numbers and 1 <= int(numbers[1]) <= int(numbers[2]) > 1):
        raise InputError(f"--fold is {fold!r}. For the second of five folds, write 2/5.")
    return int(numbers[1]), int(numbers[2])


# Some commands take these single options without the group that they would otherwise belong to.
def encoding_option() -> Any:
    return option("utf-8", "Encoding of text files.", DATA, metavar="NAME", check=_check_encoding)


def pair_column_option() -> Any:
    description = "Column with the second text of a pair, or a question's passage."
    return option(None, description, DATA, metavar="COLUMN", tasks=PAIR_TASKS)


def fold_option() -> Any:
    description = "Pool all splits, and test on this fold of them, such as 2/5."
    return option(None, description, SPLITS, metavar="I/N", check=fold_numbers)


def eval_size_option() -> Any:
    return option(None, "Score a fixed subsample of this size.", SPLITS, ge=1)


def documents_option() -> Any:
    return option(None, "What one document of a corpus is. Default: read off the text.", DATA)


def predicted_column_option() -> Any:
    return option(None, "Column with the predictions.", DATA, metavar="COLUMN")


@dataclass(frozen=True, kw_only=True)
class TextOptions(Settings):
    """These options say how a file is opened, and where its texts are."""

    encoding: str = encoding_option()
    text_column: tuple[str, ...] = option(
        (), "Column with the text, by name or position. Repeat to join.", DATA, metavar="COLUMN"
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
class LabelOptions(Settings):
    """These options say what the task is, and where a file has the rest of each example."""

    pair_column: str | None = pair_column_option()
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
        if self.label_separator == "":
            raise InputError("--label-separator is empty. Give what parts the labels, such as '|'.")


@dataclass(frozen=True, kw_only=True)
class SplitOptions(Settings):
    """These options say how the examples are divided into train, dev and test."""

    dev: Path | None = option(None, "File with the dev split.", SPLITS, affects_result=False)
    test: Path | None = option(None, "File with the test split.", SPLITS, affects_result=False)
    dev_size: float | None = option(
        None, "Share or count to cut as dev. Default: 0.1, at most 1,000.", SPLITS, ge=0
    )
    test_size: float | None = option(
        None, "Share or count to cut as test. Default: 0.2, at most 5,000.", SPLITS, ge=0
    )
    split_seed: int = option(0, "Seed of the cut, and of --eval-size.", SPLITS, ge=0, lt=2**32)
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

    def check(self) -> None:
        for name, size in (("dev_size", self.dev_size), ("test_size", self.test_size)):
            if size and size > 1 and size % 1:
                raise InputError(f"{flag(name)} is {size}. Give a share under 1 or a whole count.")


@dataclass(frozen=True, kw_only=True)
class CorpusOptions(Settings):
    """These options name a corpus of plain text to learn from."""

    corpus: tuple[str, ...] = argument(CORPUS_HELP, "CORPUS...", affects_result=False)
    fold: str | None = fold_option()
    documents: DocumentLayout | None = documents_option()
    public_corpus: bool = option(
        False, "The corpus is not private, so the model may keep terms of only one document.", MODEL
    )


@dataclass(frozen=True, kw_only=True)
class ReadSettings(TextOptions, LabelOptions, SplitOptions):
    """All that the `data` package may be told. Make them with `ReadSettings.of(settings)`."""

    fold: str | None = fold_option()
    documents: DocumentLayout | None = documents_option()
    predicted_column: str | None = predicted_column_option()
