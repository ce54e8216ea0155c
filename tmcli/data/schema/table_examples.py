"""This module turns the rows of a table into the examples of its task."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from tmcli.data.cells.numbers import decimal_mark_of, number_of
from tmcli.data.cells.serialized_cells import deserialized, is_serialized
from tmcli.data.cells.spreadsheet_errors import is_error_value
from tmcli.data.cells.values import (
    joined_text,
    label_of,
    text_of,
    written_label_of,
)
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
from tmcli.data.formats.bad_rows import BadRow
from tmcli.data.formats.table import Table
from tmcli.data.schema import column_names, multi_label
from tmcli.data.schema.columns import Columns
from tmcli.data.schema.tag_lists import tags_in_cell, words_in_cell
from tmcli.data.spans.char_spans import longest_spans, tagged_words
from tmcli.data.spans.locating import SpanLocator
from tmcli.data.spans.offset_units import SpannedText, detect_offset_unit
from tmcli.data.spans.spellings import is_span, written_spans
from tmcli.errors import InputError, listed
from tmcli.progress import log
from tmcli.settings.data_options import OffsetUnit

_BLANK = (
    "{count} rows have a blank label or answer, at {places}. If that means that none applies, add "
    "--blank-means none. If they are not labelled yet, add --blank-means unlabeled."
)
_NO_PREDICTION = "{count} rows lack their prediction, and count as empty answers, at {places}."
_LITERAL_LIST = (
    "{count} targets look like lists, and are each read as one text, at {places}. If they are "
    "several references, call the column references."
)
_OVERLAPS = "{count} entities overlap a longer one and are left out, at {places}."
_MOVED = (
    "{count} answers do not begin at their answer_start, at {places}. The nearest place where "
    "the passage has them is used."
)


@dataclass(frozen=True)
class _Reading:
    """A `_Reading` holds what all the rows of one table share while they become examples."""

    table: Table
    columns: Columns
    class_names: dict[str, str] | None
    """This maps class numbers to class names, if the label column holds class numbers."""
    decimal_mark: str
    offset_unit: OffsetUnit
    multi_hot_length: int
    remarks: dict[str, list[int]]
    """This maps each warning message, with unfilled placeholders, to the lines it applies to."""

    @classmethod
    def of(cls, table: Table, columns: Columns) -> "_Reading":
        """Settle the questions that only the whole label column can answer."""
        label = columns.label or ""
        decimal_mark = decimal_mark_of(table, label) if columns.task == "regression" else "."
        offset_unit = columns.offset_unit or "characters"
        if columns.holds_spans and not columns.offset_unit:
            offset_unit = detect_offset_unit(
                _spanned_texts(table, columns), table.places, table.usual_offset_unit
            )
        length = multi_label.multi_hot_length(table, label) if columns.task == "multi-label" else 0
        if length:
            log.info(
                f"{table.name}: {label} holds a 0 or 1 for each label, so the labels are named by "
                f"their position, from 0 to {length - 1}."
            )
        names = table.class_names.get(label)
        return cls(table, columns, names, decimal_mark, offset_unit, length, defaultdict(list))


@dataclass(slots=True)
class _Row:
    """A `_Row` holds one table row's cells and location, and says which column has which role."""

    reading: _Reading
    columns: Columns
    cells: dict[str, Any]
    label: Any
    line: int
    place: str
    group: str | None
    is_unconfirmed: bool
    """This is true if the annotation tool says that nobody has accepted this row's labels."""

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
        self.reading.remarks[warning] += [self.line] * times


def table_examples(table: Table, columns: Columns) -> Iterator[Example]:
    """Yield an example for each row of a table, which is blank for a bad row.

    Bad rows, and problems that many rows may share, such as blank labels, are reported after the
    last row.
    """
    make = _MAKERS[columns.task]
    bad_rows = table.bad_rows
    with bad_rows.postponed():
        reading = _Reading.of(table, columns)
        for line, cells in table.rows():
            if line not in bad_rows.messages:
                try:
                    yield make(_row(reading, line, cells))
                    continue
                except BadRow as error:
                    bad_rows.add(line, str(error))
            yield make(_Row(reading, columns, {}, None, line, "", None, is_unconfirmed=True))
    bad_rows.report()
    for warning, lines in reading.remarks.items():
        if lines and (columns.is_gold or warning == _NO_PREDICTION):
            places = table.places.among(list(dict.fromkeys(lines)))
            message = f"{table.name}: {warning.format(count=f'{len(lines):,}', places=places)}"
            if warning == _BLANK:
                raise InputError(message)
            log.warning(message)


def _row(reading: _Reading, line: int, cells: dict[str, Any]) -> _Row:
    table, columns = reading.table, reading.columns
    place = table.places.of(line)
    group = None
    if columns.group:
        group = text_of(cells.get(columns.group), place).strip() or None
    is_unconfirmed = bool(table.is_unlabelled and table.is_unlabelled(cells))
    label = cells.get(columns.label or "")
    if is_unconfirmed or is_error_value(label):
        label = None
    if not (columns.is_gold or columns.flags or columns.label in cells):
        reading.remarks[_NO_PREDICTION].append(line)
    return _Row(reading, columns, cells, label, line, place, group, is_unconfirmed)


def _spanned_texts(table: Table, columns: Columns) -> Iterator[SpannedText]:
    """Yield each row's text and spans, leaving the bad rows to be reported later."""
    for line, cells in table.rows():
        with suppress(BadRow):
            spans = written_spans(cells.get(columns.label or ""), "")
            yield SpannedText(line, joined_text(cells, columns.text, ""), spans)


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
    # With --task, a string that looks like a list or an object can be the name of one class.
    if isinstance(row.label, str) and (len(cell) > 1 or isinstance(cell, dict)):
        cell = row.label
    if isinstance(cell, list):
        if len(cell) > 1:
            remedy = "Keep one" if row.columns.pair else "Keep one, add --task multi-label"
            raise BadRow(
                f"{row.place}: this has several labels ({listed(cell, 4)}), and the task takes "
                f"one. {remedy}, or name another column with --label-column."
            )
        cell = next(iter(cell), None)
    return written_label_of(cell, row.reading.class_names, row.place)


def _multi_labelled_text(row: _Row) -> Example:
    columns = row.columns
    cells = [row.cells.get(name) for name in columns.flags or columns.name_columns] or [row.label]
    is_missing = all(cell is None for cell in cells) or any(map(is_error_value, cells))
    is_blank = all(cell is None or not str(cell).strip() for cell in cells)
    if ((is_missing or row.is_unconfirmed) and columns.is_gold) or row.is_unlabelled(is_blank):
        return MultiLabelledText(row.text, ("",), row.line, row.group)
    if columns.flags:
        labels = multi_label.flagged_labels(row.cells, columns.flags, row.place)
    elif row.reading.multi_hot_length and not is_blank:
        labels = multi_label.multi_hot_labels(row.label, row.reading.multi_hot_length, row.place)
    elif columns.name_columns and not columns.separators:
        labels = [written_label_of(cell, None, row.place) for cell in cells]
    else:
        labels = [
            written_label_of(part, row.reading.class_names, row.place)
            for cell in cells
            for part in multi_label.labels_in_cell(cell, columns.separators, row.place)
        ]
    return MultiLabelledText(row.text, tuple(sorted(set(labels) - {""})), row.line, row.group)


def _tagged_sentence(row: _Row) -> Example:
    if not row.cells:
        return TaggedSentence(("",), ("",), row.line)
    if row.columns.holds_spans:
        return _sentence_with_spans(row)
    cells = tags_in_cell(row.label, row.place)
    tokens = words_in_cell(row.cells.get(row.columns.text[0]), len(cells), row.place)
    if cells and len(cells) != len(tokens):
        raise BadRow(
            f"{row.place}: the row has {len(tokens)} tokens, but {len(cells)} tags. "
            "Give each token one tag."
        )
    tags = [label_of(cell, row.reading.class_names, row.place) for cell in cells]
    return TaggedSentence(tokens, tuple(tags or [""] * len(tokens)), row.line, row.group)


def _sentence_with_spans(row: _Row) -> Example:
    text = row.text
    locator = SpanLocator(text)
    spans = written_spans(row.label, row.place)
    if row.columns.label not in row.cells:
        for key, cell in row.cells.items():
            if (
                key not in row.reading.table.columns
                and isinstance(cell, list)
                and any(map(is_span, cell))
            ):
                raise BadRow(
                    f"{row.place}: the spans are under {key}, and in the first rows under "
                    f"{row.columns.label}. Use one key in the whole file."
                )
    entities = list(
        dict.fromkeys(locator.entity(span, row.reading.offset_unit, row.place) for span in spans)
    )
    if row.columns.keeps_longest_span:
        longest = longest_spans(entities)
        row.remark(_OVERLAPS, len(entities) - len(longest))
        entities = longest
    words, tags = tagged_words(text, entities, row.place)
    # A record that leaves out the key has no entities, as spaCy and Prodigy write it.
    is_blank = row.columns.label in row.cells and row.label in (None, "")
    if row.is_unconfirmed or row.is_unlabelled(is_blank):
        tags = [""] * len(words)
    return TaggedSentence(tuple(words), tuple(tags), row.line, row.group, raw_text=text)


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
    value = number_of(row.label, row.reading.decimal_mark, row.place)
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
