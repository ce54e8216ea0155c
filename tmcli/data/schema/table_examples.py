"""This module turns the rows of a table into the examples of its task."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from tmcli.data.examples import (
    Answer,
    Example,
    LabelledPair,
    LabelledText,
    MultiLabelledText,
    Pair,
    Question,
    RegressionExample,
    Seq2SeqExample,
    TaggedSentence,
)
from tmcli.data.formats import squad
from tmcli.data.formats.table import Table
from tmcli.data.schema import column_names, multi_label
from tmcli.data.schema.cells import joined_text, label_of, list_of, text_of, tokens_of
from tmcli.data.schema.char_spans import tagged_words
from tmcli.data.schema.columns import Columns
from tmcli.data.schema.numbers import decimal_mark_of, number_of
from tmcli.data.schema.serialized_cells import deserialized, is_serialized
from tmcli.data.schema.spreadsheet_errors import is_error_value
from tmcli.errors import InputError, listed
from tmcli.progress import log

_BLANK = (
    "{count} rows have a blank label or answer, at {places}. If that means that none applies, add "
    "--blank-means none. If they are not labelled yet, add --blank-means unlabeled."
)
_NO_PREDICTION = "{count} rows lack their prediction, and count as empty answers, at {places}."
_LITERAL_LIST = (
    "{count} targets look like lists, and are each read as one text, at {places}. If they are "
    "several references, call the column references."
)
_MOVED = (
    "{count} answers do not begin at their answer_start, at {places}. The nearest place where "
    "the passage has them is used."
)


@dataclass(frozen=True)
class _Row:
    """A `_Row` holds one table row's cells and location, and says which column has which role."""

    columns: Columns
    cells: dict[str, Any]
    label: Any
    known: dict[str, str] | None
    """This maps class numbers to class names, if the label column holds class numbers."""
    line: int
    place: str
    group: str | None
    is_turned_down: bool
    """This is true if the annotator rejected or ignored the row in Prodigy, an annotation tool."""
    remarks: dict[str, list[int]]
    """This maps each warning message, with its placeholders unfilled, to the lines it applies to.

    All the rows of a table share one such map, so that each warning is given only once.
    """
    decimal_mark: str

    @property
    def text(self) -> str:
        return joined_text(self.cells, self.columns.text, self.place)

    @property
    def pair(self) -> Pair:
        return Pair(self.text, text_of(self.cells.get(self.columns.pair or ""), self.place))

    def is_unlabelled(self, is_blank: bool) -> bool:
        """Return whether the row's gold label is blank and --blank-means is `unlabeled`.

        `is_blank` says whether the label cell is blank. If the user did not say with --blank-means
        what a blank gold label means, the row's line is saved for an error that asks for the
        option.
        """
        if not (is_blank and self.columns.is_gold):
            return False
        if self.columns.blank_means is None and self.text.strip():
            self.remark(_BLANK)
        return self.columns.blank_means == "unlabeled"

    def remark(self, warning: str, times: int = 1) -> None:
        """Save this row's line number under `warning`, to be reported once the whole table is read.

        `warning` is a message template, whose `{count}` placeholder is later filled with the number
        of occurrences in the table. `times` is the number of occurrences in this row.
        """
        self.remarks[warning] += [self.line] * times


def table_examples(table: Table, columns: Columns) -> Iterator[Example]:
    """Yield an example for each row of a table.

    Problems that many rows may share, such as blank labels, are reported after the last row.
    """
    known = table.class_names.get(columns.label or "")
    make = _MAKERS[columns.task]
    remarks: dict[str, list[int]] = defaultdict(list)
    rejected = 0
    is_numeric = columns.task == "regression"
    decimal_mark = decimal_mark_of(table, str(columns.label)) if is_numeric else "."
    for line, cells in table.rows():
        place = table.places.of(line)
        group = None
        if columns.group:
            group = text_of(cells.get(columns.group), place).strip() or None
        # Prodigy exports rejected and ignored rows too, with the label that was not accepted.
        turned_down = (
            table.is_json
            and columns.task != "questions"
            and columns.label != "answer"
            and cells.get("answer") in ("reject", "ignore")
        )
        if turned_down:
            rejected += 1
        label = cells.get(columns.label or "")
        if turned_down or is_error_value(label):
            label = None
        if not (columns.is_gold or columns.flags or columns.label in cells):
            remarks[_NO_PREDICTION].append(line)
        yield make(
            _Row(
                columns, cells, label, known, line, place, group, turned_down, remarks, decimal_mark
            )
        )
    if rejected:
        log.info(
            f"{table.name}: {rejected:,} rows were rejected or ignored in Prodigy, so they count "
            "as unlabelled."
        )
    for warning, lines in remarks.items():
        if lines and (columns.is_gold or warning == _NO_PREDICTION):
            places = table.places.among(list(dict.fromkeys(lines)))
            message = f"{table.name}: {warning.format(count=f'{len(lines):,}', places=places)}"
            if warning == _BLANK:
                raise InputError(message)
            log.warning(message)


def _labelled_text(row: _Row) -> Example:
    return LabelledText(row.text, _single_label(row), row.line, row.group)


def _labelled_pair(row: _Row) -> Example:
    label = _single_label(row)
    # SNLI and MNLI give the label "-" to the pairs on which their annotators did not agree.
    is_undecided = (label, row.columns.label) == ("-", "gold_label")
    return LabelledPair(row.pair, "" if is_undecided else label, row.line, row.group)


def _single_label(row: _Row) -> str:
    """Return the one label of a row, and raise an error if the row has several.

    The cell may be a plain label, a list such as `["a"]`, or spaCy's `{"a": 1, "b": 0}`.
    """
    cell = multi_label.cats_as_list(deserialized(row.label, row.place, bare=True))
    # With --task, a string that looks like a list of several labels can be the name of one class.
    if isinstance(row.label, str) and len(cell) > 1:
        cell = row.label
    if isinstance(cell, list):
        if len(cell) > 1:
            remedy = "Keep one" if row.columns.pair else "Keep one, add --task multi-label"
            raise InputError(
                f"{row.place}: this has several labels ({listed(cell, 4)}), and the task takes "
                f"one. {remedy}, or name another column with --label-column."
            )
        cell = next(iter(cell), None)
    return label_of(cell, row.known, row.place)


def _multi_labelled_text(row: _Row) -> Example:
    columns = row.columns
    cells = [row.cells.get(name) for name in columns.flags] or [row.label]
    is_missing = all(cell is None for cell in cells) or any(map(is_error_value, cells))
    is_blank = all(cell is None or not str(cell).strip() for cell in cells)
    if (is_missing and columns.is_gold) or row.is_unlabelled(is_blank):
        return MultiLabelledText(row.text, ("",), row.line, row.group)
    if columns.flags:
        labels = multi_label.flagged_labels(row.cells, columns.flags, row.place)
    else:
        parts = multi_label.labels_in_cell(row.label, columns.separators, row.place)
        labels = [label_of(part, row.known, row.place) for part in parts]
    return MultiLabelledText(row.text, tuple(sorted(set(labels) - {""})), row.line, row.group)


def _tagged_sentence(row: _Row) -> Example:
    if row.columns.holds_spans:
        text = row.text
        words, tags = tagged_words(text, list_of(row.label or [], row.place), row.place)
        if row.is_turned_down:
            tags = [""] * len(words)
        return TaggedSentence(tuple(words), tuple(tags), row.line, row.group, raw_text=text)
    tokens = tokens_of(row.cells.get(row.columns.text[0]), row.place)
    cells = [None] * len(tokens) if row.label in (None, []) else list_of(row.label, row.place)
    if len(cells) != len(tokens):
        raise InputError(
            f"{row.place}: the row has {len(tokens)} tokens, but {len(cells)} tags. "
            "Give each token one tag."
        )
    token_tags = tuple(label_of(cell, row.known, row.place) for cell in cells)
    return TaggedSentence(tokens, token_tags, row.line, row.group)


def _question(row: _Row) -> Example:
    pair = row.pair
    # Questions on one passage are not independent, so they must stay in the same split.
    group = row.group
    if not group and pair.second:
        group = squad.passage_name(pair.second)
    if squad.is_impossible(row.cells) and row.columns.is_gold:
        return Question(pair, (), row.line, group)
    if row.label is None and row.columns.is_gold:
        return Question(pair, (Answer("", squad.NO_START),), row.line, group)
    written = squad.answers_in(row.label, row.cells, row.place)
    answers = [answer for answer in written if answer.text]
    if row.is_unlabelled(bool(written) and not answers):
        return Question(pair, (Answer("", squad.NO_START),), row.line, group)
    # Only gold answers are located in the passage. Another tool's answer need not quote it.
    if pair.second.strip() and row.columns.is_gold:
        answers, moved = squad.locate_answers(answers, pair.second, row.place)
        row.remark(_MOVED, moved)
    return Question(pair, tuple(answers), row.line, group)


def _seq2seq_example(row: _Row) -> Example:
    """Make a text-to-text example from a row, which may have several reference outputs."""
    is_plural = column_names.plain(row.columns.label or "") in ("references", "targets")
    cell = deserialized(row.label, row.place) if is_plural else row.label
    if is_serialized(cell) and cell.lstrip().startswith("["):
        row.remark(_LITERAL_LIST)
    cells = cell if isinstance(cell, list) else [cell]
    texts = (text_of(reference, row.place).strip() for reference in cells)
    references = tuple(text for text in texts if text)
    return Seq2SeqExample(row.text, references or ("",), row.line, row.group)


def _regression_example(row: _Row) -> Example:
    value = number_of(row.label, row.decimal_mark, row.place)
    return RegressionExample(row.pair if row.columns.pair else row.text, value, row.line, row.group)


_MAKERS: dict[str, Callable[[_Row], Example]] = {
    "classification": _labelled_text,
    "multi-label": _multi_labelled_text,
    "pairs": _labelled_pair,
    "tagging": _tagged_sentence,
    "questions": _question,
    "text-to-text": _seq2seq_example,
    "regression": _regression_example,
}
