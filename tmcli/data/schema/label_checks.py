"""Whether what a column holds can be labels at all."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import product

from tmcli.data.examples import Example
from tmcli.data.formats import limits
from tmcli.data.formats.source_location import SourceLocation
from tmcli.data.labels.tag_schemes import is_tag
from tmcli.data.schema.columns import Columns
from tmcli.data.schema.multi_label import USUAL_SEPARATORS
from tmcli.errors import InputError, listed
from tmcli.progress import log
from tmcli.settings.tasks import ONE_LABEL_TASKS, TaskName

_NUMBER = re.compile(r"[-+]?[$€£]?(\d+([.,]\d+)*|\.\d+)([eE][-+]?\d+)?%?")
_WHOLE = re.compile(r"-?\d{1,18}")
# Ratings in half stars, from 0 to 5, are classes.
_MOST_GRADES, _MOST_WHOLE_NUMBERS, _FEWEST_A_CLASS = 11, 30, 5


class DoubtfulTask(InputError):
    """The columns may not suit `task`, for which they would be read. --task settles it."""

    def __init__(self, message: str, task: TaskName) -> None:
        super().__init__(message)
        self.task = task


def with_few_labels(
    stream: Iterable[Example], places: SourceLocation, columns: Columns
) -> list[Example]:
    examples, labels = [], set[str]()
    for example in stream:
        examples.append(example)
        labels.update(example.labels)
        if len(labels) > limits.LABELS:
            check_labels(examples, places.name, columns)
            raise InputError(
                f"{places.of(example.line)}: column {columns.label} has more than "
                f"{limits.LABELS:,} different values by here, so it hardly holds labels. "
                "Name those with --label-column."
            )
    return examples


def check_labels(examples: Sequence[Example], name: str, columns: Columns) -> None:
    """For a task that was read off the data. With --task, the user has the last word."""
    labels = {label for example in examples for label in example.labels} - {""}
    _refuse_numbers(examples, name, columns)
    are_tags = "O" in labels and len(labels) > 1 and all(map(is_tag, labels))
    if are_tags and columns.task != "tagging":
        raise InputError(
            f"{name}: column {columns.label} holds tags ({listed(sorted(labels), 3)}). "
            "For tagging, give CoNLL columns, or JSON Lines with lists of tokens and tags. "
            f"If these are classes, add --task {columns.task}."
        )
    if columns.task == "classification":
        _refuse_sentences(examples, name, columns)
        _refuse_joined(labels, name, columns)


def _refuse_numbers(examples: Sequence[Example], name: str, columns: Columns) -> None:
    if columns.task not in ONE_LABEL_TASKS:
        return
    counts = Counter(example.labels[0] for example in examples if example.is_labelled)
    numbers = [*filter(_NUMBER.fullmatch, counts)]
    if len(numbers) < 0.8 * len(counts):
        return
    whole = [int(number) for number in numbers if _WHOLE.fullmatch(number)]
    if len(whole) < len(numbers):
        is_continuous = len(numbers) > min(_MOST_GRADES, max(5, counts.total() / 2))
    else:
        # Class numbers run on from 0 or 1 with few gaps, and codes each have many rows.
        are_many = len(whole) > _MOST_WHOLE_NUMBERS
        has_gaps = are_many and max(whole) - min(0, *whole) > 1.2 * len(whole)
        is_continuous = has_gaps and counts.total() < _FEWEST_A_CLASS * len(whole)
        if are_many and not is_continuous:
            log.warning(
                f"{name}: each of the {len(whole):,} numbers in column {columns.label} is read as "
                "a class. If they are measurements, group them into a few: there is no regression."
            )
    if is_continuous:
        raise DoubtfulTask(
            f"{name}: column {columns.label} holds continuous numbers ({len(numbers):,} different "
            f"ones, such as {'; '.join(numbers[:3])}), and tmcli does no regression. Group them "
            "into a few classes, or name another column with --label-column. If each is a class, "
            f"add --task {columns.task}.",
            columns.task,
        )


def _refuse_sentences(examples: Sequence[Example], name: str, columns: Columns) -> None:
    sentences = {e.labels[0] for e in examples if len(e.labels[0].split()) > 2}
    if len(sentences) > max(_FEWEST_A_CLASS, 0.8 * len(examples)):
        raise DoubtfulTask(
            f"{name}: column {columns.label} holds sentences, nearly all different, and no "
            "classes. If they are to be written, add --task text-to-text. Otherwise name the "
            "labels with --label-column.",
            columns.task,
        )


def joined_among(labels: Collection[str], known: Collection[str]) -> tuple[str, str] | None:
    """A label that is two or more `known` ones, and the sign between them."""
    for sign, label in product(f"{USUAL_SEPARATORS} ", sorted(labels)):
        parts = {*map(str.strip, label.split(sign))}
        if len(parts) > 1 and all(part in known for part in parts):
            return label, sign
    return None


def _refuse_joined(labels: set[str], name: str, columns: Columns) -> None:
    joined = joined_among(labels, labels)
    # "very good" beside "very" and "good" is rare; in a column of tags, such cells are many.
    if joined and (joined[1] != " " or len(labels) > _MOST_GRADES):
        raise DoubtfulTask(
            f"{name}: is {joined[0]!r} in column {columns.label} several labels? If so, add "
            f"--label-separator '{joined[1]}'. If it is one class, add --task classification.",
            columns.task,
        )
