"""From a table's rows to the examples of its task."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from tmcli.data import label_sets, questions
from tmcli.data.cells import joined_text, label_of, list_of, text_of, tokens_of
from tmcli.data.char_spans import tagged_words
from tmcli.data.columns import Columns
from tmcli.data.examples import (
    Example,
    LabelledPair,
    LabelledText,
    MultiLabelledText,
    Pair,
    Question,
    Rewriting,
    TaggedSentence,
)
from tmcli.data.tables import Table
from tmcli.errors import InputError, listed
from tmcli.progress import log

_SPLIT_WORDS = (
    "{count} entity edges lie inside a word, at {places}. Those words are split there. In new "
    "text they stay whole, so scores on these rows are a little high."
)
_NONE_APPLIES = (
    "{count} rows have nothing in their label cells, and are read as texts to which no label "
    "applies, at {places}. Take out any that are just not labelled yet."
)
_NO_ANSWER = (
    "{count} rows have an empty answer, and are read as questions that their passage does not "
    "answer, at {places}. Take out any that are just not answered yet."
)
_MOVED = (
    "{count} answers do not begin at their answer_start, at {places}. The nearest place where "
    "the passage has them is used."
)


@dataclass(frozen=True)
class _Row:
    columns: Columns
    cells: dict[str, Any]
    label: Any
    known: dict[str, str] | None
    """The names of class numbers."""
    line: int
    place: str
    group: str | None
    is_turned_down: bool
    remarks: dict[str, list[int]]

    @property
    def text(self) -> str:
        return joined_text(self.cells, self.columns.text, self.place)

    @property
    def pair(self) -> Pair:
        return Pair(self.text, text_of(self.cells.get(self.columns.pair or ""), self.place))

    def remark(self, warning: str, times: int) -> None:
        self.remarks[warning] += [self.line] * times


def table_examples(table: Table, columns: Columns) -> Iterator[Example]:
    known, make = table.class_names.get(columns.label or ""), _MAKERS[columns.task]
    remarks: dict[str, list[int]] = defaultdict(list)
    rejected = 0
    for line, cells in table.rows():
        place = table.places.of(line)
        group = (columns.group and text_of(cells.get(columns.group), place).strip()) or None
        # Prodigy keeps the rows that were turned down, with the label that they do not have.
        turned_down = cells.get("answer") in ("reject", "ignore") and columns.label != "answer"
        turned_down &= table.is_json and columns.task != "questions"
        rejected += turned_down
        label = None if turned_down else cells.get(columns.label or "")
        yield make(_Row(columns, cells, label, known, line, place, group, turned_down, remarks))
    if rejected:
        log.info(f"{table.name}: {rejected:,} rejected or ignored in Prodigy have no label.")
    for warning, lines in remarks.items():
        if lines and columns.is_gold:
            places = table.places.among([*dict.fromkeys(lines)])
            log.warning(f"{table.name}: {warning.format(count=f'{len(lines):,}', places=places)}")


def _labelled_text(row: _Row) -> Example:
    return LabelledText(row.text, _single(row), row.line, row.group)


def _labelled_pair(row: _Row) -> Example:
    return LabelledPair(row.pair, _single(row), row.line, row.group)


def _single(row: _Row) -> str:
    """Annotation tools write even one label as a list, and spaCy as a 0 or 1 for each class."""
    cell = label_sets.marked_in(row.label)
    if isinstance(cell, list):
        if len(cell) > 1:
            remedy = "Keep one" + ", add --task multi-label" * (not row.columns.pair)
            raise InputError(
                f"{row.place}: this has several labels ({listed(cell, 4)}), and the task takes "
                f"one. {remedy}, or name another column with --label-column."
            )
        cell = next(iter(cell), None)
    return label_of(cell, row.known, row.place)


def _multi_labelled_text(row: _Row) -> Example:
    columns = row.columns
    cells = [row.cells.get(name) for name in columns.flags] or [row.label]
    if all(cell is None for cell in cells) and columns.is_gold:
        return MultiLabelledText(row.text, ("",), row.line, row.group)
    if columns.flags:
        found = label_sets.flagged(row.cells, columns.flags, row.place)
    else:
        parts = label_sets.listed_in(row.label, columns.separator, row.place)
        found = [label_of(part, row.known, row.place) for part in parts]
    row.remark(_NONE_APPLIES, all(cell is None or not str(cell).strip() for cell in cells))
    return MultiLabelledText(row.text, tuple(sorted({*found} - {""})), row.line, row.group)


def _tagged_sentence(row: _Row) -> Example:
    if row.columns.holds_spans:
        words, tags, split = tagged_words(row.text, list_of(row.label or [], row.place), row.place)
        row.remark(_SPLIT_WORDS, split)
        tags = [""] * len(words) if row.is_turned_down else tags
        return TaggedSentence(tuple(words), tuple(tags), row.line, row.group)
    tokens = tokens_of(row.cells.get(row.columns.text[0]), row.place)
    cells = [None] * len(tokens) if row.label in (None, []) else list_of(row.label, row.place)
    if len(cells) != len(tokens):
        raise InputError(
            f"{row.place}: {len(tokens)} tokens, {len(cells)} tags. Give each token one."
        )
    given = tuple(label_of(cell, row.known, row.place) for cell in cells)
    return TaggedSentence(tokens, given, row.line, row.group)


def _question(row: _Row) -> Example:
    pair = row.pair
    answers = questions.answers_in(row.label, row.cells, row.place)
    row.remark(_NO_ANSWER, isinstance(row.label, str) and not row.label.strip())
    # Another tool's answer need not be a quotation.
    if pair.second.strip() and row.columns.is_gold:
        answers, moved = questions.placed(answers, pair.second, row.place)
        row.remark(_MOVED, moved)
    # Questions on one passage are no independent tests, and must not be parted by a cut.
    group = row.group or (questions.passage_name(pair.second) if pair.second else None)
    return Question(pair, tuple(answers), row.line, group)


def _rewriting(row: _Row) -> Example:
    cells = row.label if isinstance(row.label, list) else [row.label]
    references = tuple(filter(None, (text_of(cell, row.place).strip() for cell in cells)))
    return Rewriting(row.text, references or ("",), row.line, row.group)


_MAKERS: dict[str, Callable[[_Row], Example]] = {
    "classification": _labelled_text,
    "multi-label": _multi_labelled_text,
    "pairs": _labelled_pair,
    "tagging": _tagged_sentence,
    "questions": _question,
    "text-to-text": _rewriting,
}
