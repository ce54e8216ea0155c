"""This module checks that the values in a label column are plausible as labels."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import product

from tmcli.data.cells.numbers import is_number
from tmcli.data.examples import Example
from tmcli.data.formats import limits
from tmcli.data.formats.source_location import SourceLocation
from tmcli.data.labels.numeric_labels import without_zero_decimals
from tmcli.data.labels.tag_schemes import is_tag
from tmcli.data.schema import column_names
from tmcli.data.schema.columns import Columns, named
from tmcli.data.schema.multi_label import USUAL_SEPARATORS
from tmcli.errors import InputError, listed
from tmcli.progress import log
from tmcli.settings.tasks import CLASS_TASKS, TaskName

_NUMBER = re.compile(r"[-+]?[$€£]?(\d+([.,]\d+)*|\.\d+)([eE][-+]?\d+)?%?")
_WHOLE = re.compile(r"-?\d{1,18}")
_ZERO_PADDED = re.compile(r"0\d+")
_CLASS_NAMES = frozenset({"class", "class_index", "category", "topic", "intent", "tag"})
# Whole numbers that lie further apart than this on average are not class ids.
_WIDEST_ID_GAP = 4
# Ratings in half stars, from 0 to 5, are classes.
_MOST_GRADES = 11
# Up to this many distinct whole numbers are always read as classes.
_MOST_WHOLE_NUMBERS = 30
# With fewer examples than this for each value on average, numbers may be measurements.
_FEWEST_A_CLASS = 5


class DoubtfulTask(InputError):
    """This error means that the data may not suit `task`, the task that was inferred for it.

    The user can settle the doubt with --task.
    """

    def __init__(self, message: str, task: TaskName) -> None:
        super().__init__(message)
        self.task = task


class ContinuousNumbers(DoubtfulTask):
    """This error means that the label column holds continuous numbers, and not classes."""


def collect_within_label_limit(
    stream: Iterable[Example], places: SourceLocation, columns: Columns
) -> list[Example]:
    """Return the examples as a list, or raise an error if they or their labels are too many.

    `places` gives the file name and row location for the error, and `columns` the label column.
    """
    examples = []
    labels: set[str] = set()
    most_examples, most_labels = map(limits.raised, (limits.EXAMPLES, limits.LABELS))
    for example in stream:
        examples.append(example)
        labels.update(example.labels)
        if len(examples) > most_examples:
            raise InputError(
                f"{places.name} has more than {most_examples:,} labelled rows. Train on a sample "
                f"of them. {limits.REMEDY}"
            )
        if len(labels) > most_labels:
            check_labels(examples, places.name, columns)
            raise InputError(
                f"{places.of(example.line)}: column {columns.label} has more than "
                f"{most_labels:,} different values up to this row, which is too many for labels. "
                f"Name the column of labels with --label-column. {limits.REMEDY}"
            )
    return examples


def check_labels(examples: Sequence[Example], name: str, columns: Columns) -> None:
    """Raise an error if the labels do not suit the task that was inferred from the data.

    Supposed classes may really be continuous numbers, entity tags, free text, or several labels in
    one cell, such as `a|b`. `name` is the file's name, for the message.
    """
    labels = {label for example in examples for label in example.labels} - {""}
    _refuse_numbers(examples, name, columns)
    are_tags = "O" in labels and len(labels) > 1 and all(map(is_tag, labels))
    if are_tags and columns.task != "tagging":
        raise InputError(
            f"{name}: column {columns.label} holds tags ({listed(sorted(labels), 3)}). "
            "For tagging, mark where each sentence starts, with a column of sentence ids or an "
            f"empty row. If these are classes, add --task {columns.task}."
        )
    if columns.task == "classification":
        _refuse_sentences(examples, name, columns)
        _refuse_joined(labels, name, columns)


def are_continuous(counts: Counter[str]) -> bool:
    """Return whether a column's values are continuous numbers, and not class ids or ratings.

    `counts` maps each distinct value to the number of rows that have it.
    """
    numbers = [label for label in counts if _NUMBER.fullmatch(label) or is_number(label)]
    if not numbers or len(numbers) < 0.8 * len(counts):
        return False
    whole = whole_numbers(numbers)
    if len(whole) < len(numbers):
        return len(numbers) > min(_MOST_GRADES, max(5, counts.total() / 2))
    # Class numbers count up from 0 or 1 with few gaps, and class codes each have many rows.
    has_gaps = max(whole) - min(0, *whole) > 1.2 * len(whole)
    are_many = len(whole) > _MOST_WHOLE_NUMBERS or are_nearly_all_different(
        len(whole), counts.total()
    )
    return are_many and has_gaps and counts.total() < _FEWEST_A_CLASS * len(whole)


def are_nearly_all_different(distinct: int, total: int) -> bool:
    """Return whether `total` labels with so many `distinct` values can hardly be classes."""
    return distinct > max(20, 0.9 * total)


def whole_numbers(cells: Iterable[str]) -> list[int]:
    """Return the value of each cell that is a plain whole number, such as `7` or `-12`."""
    plain = (cell.replace("\u2212", "-") for cell in cells)
    return [int(cell) for cell in plain if _WHOLE.fullmatch(cell)]


def may_name_classes(column: str) -> bool:
    """Return whether a column's name could be that of class ids, as `label` is but not `price`."""
    is_position = column.isdecimal()
    return (
        is_position
        or column_names.is_identifier(column)
        or bool(named([column], column_names.LABEL))
    )


def _may_be_class_ids(labels: Collection[str], column: str) -> bool:
    """Return whether the numeric `labels` could be class ids, and not measurements.

    They could if the name `column` suggests classes, as `category` does, or if a label is
    zero-padded, like `007`. Whole numbers such as 1, 2, 4, 5, which start near 0 and have small
    gaps, also count, except in a column named for a quantity, such as `price`.
    """
    if named([column], _CLASS_NAMES) or any(_ZERO_PADDED.fullmatch(label) for label in labels):
        return True
    whole = whole_numbers(labels)
    if len(whole) < len(labels) or not may_name_classes(column):
        return False
    # A small file lacks some of the ids, but the rest still start near 0 and lie close together.
    return 0 <= min(whole) <= _WIDEST_ID_GAP * 2 and max(whole) < _WIDEST_ID_GAP * len(whole)


def _refuse_numbers(examples: Sequence[Example], name: str, columns: Columns) -> None:
    """Raise an error if the labels look like continuous numbers, and not like classes."""
    if columns.task not in CLASS_TASKS:
        return
    counts: Counter[str] = Counter()
    for label, count in Counter(e.labels[0] for e in examples if e.is_labelled).items():
        counts[without_zero_decimals(label)] += count
    if are_continuous(counts):
        message = (
            f"{name}: column {columns.label} holds {len(counts):,} different numbers, such as "
            f"{'; '.join(list(counts)[:3])}. If they are measurements, add --task regression. If "
            f"each is a class, add --task {columns.task}."
        )
        if _may_be_class_ids(counts, columns.label or ""):
            raise DoubtfulTask(message, columns.task)
        raise ContinuousNumbers(message, columns.task)
    whole = [label for label in counts if _WHOLE.fullmatch(label)]
    if len(whole) > _MOST_WHOLE_NUMBERS and len(whole) >= 0.8 * len(counts):
        log.warning(
            f"{name}: each of the {len(whole):,} numbers in column {columns.label} is read as "
            "a class. If they are measurements, add --task regression."
        )


def _refuse_sentences(examples: Sequence[Example], name: str, columns: Columns) -> None:
    """Raise `DoubtfulTask` if the labels are sentences that nearly all differ."""
    sentences = {e.labels[0] for e in examples if len(e.labels[0].split()) > 2}
    if len(sentences) > max(_FEWEST_A_CLASS, 0.8 * len(examples)):
        raise DoubtfulTask(
            f"{name}: column {columns.label} holds sentences, nearly all different, and no "
            "classes. If the model should generate them, add --task text-to-text. Otherwise name "
            "the labels with --label-column.",
            columns.task,
        )


def find_joined_label(labels: Collection[str], known: Collection[str]) -> tuple[str, str] | None:
    """Find a label that is two or more `known` labels joined by a separator, such as `a|b`.

    Return that label and its separator, or None if there is no such label.
    """
    for separator, label in product(f"{USUAL_SEPARATORS} ", sorted(labels)):
        parts = {part.strip() for part in label.split(separator)}
        if len(parts) > 1 and all(part in known for part in parts):
            return label, separator
    return None


def _find_partly_known(labels: set[str]) -> tuple[str, str] | None:
    """Find a label such as `a|b` whose parts seem to be labels, although they may not occur alone.

    Return that label and its separator, or None. A part seems to be a label if it is one, or if it
    is the first part of one label and a later part of another, which no path in a hierarchy is.
    """
    for separator in "|;#,\n/+&":
        split = {
            label: [part.strip() for part in label.split(separator)] for label in sorted(labels)
        }
        split = {label: parts for label, parts in split.items() if len(parts) > 1 and all(parts)}
        later = {part for parts in split.values() for part in parts[1:] if part != parts[0]}
        # These separators also occur in the names of classes, so they need more evidence.
        is_common_in_names = separator in "/+&" or (separator == "," and len(split) < 3)
        for label, parts in split.items():
            known = [part in labels for part in parts]
            if all(known) or (not is_common_in_names and (any(known) or parts[0] in later)):
                return label, separator
    return None


def _refuse_joined(labels: set[str], name: str, columns: Columns) -> None:
    """Raise `DoubtfulTask` if a label looks like several of the other labels joined together."""
    joined = _find_partly_known(labels) or find_joined_label(labels, labels)
    # A space counts as a separator only among many distinct labels, as in a column of keywords.
    # Among a few, "very good" may be a class of its own beside "very" and "good".
    if joined and (joined[1] != " " or len(labels) > _MOST_GRADES):
        raise DoubtfulTask(
            f"{name}: is {joined[0]!r} in column {columns.label} several labels? If so, add "
            f"--label-separator '{joined[1]}'. If it is one class, add --task classification.",
            columns.task,
        )
