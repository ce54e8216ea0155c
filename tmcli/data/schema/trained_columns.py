"""This module finds the columns of a new table that match a trained model's input columns."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from statistics import median
from typing import Any, Self

from tmcli.data.formats.detect import Source
from tmcli.data.formats.grids.header_detection import word_count
from tmcli.data.formats.table import Table
from tmcli.data.schema import column_names
from tmcli.data.schema.columns import (
    ColumnError,
    Columns,
    could_be_label,
    could_be_text,
    named,
    unassigned_columns,
    values_of,
)
from tmcli.data.schema.infer_task import input_columns
from tmcli.errors import InputError, listed
from tmcli.progress import log
from tmcli.settings.data_options import ReadSettings

# Values that recur are taken for classes, unless they have at least this many words.
_FEWEST_WORDS_IN_REPEATED_TEXTS = 4
# Scripts such as Thai have no spaces, so only the length tells a text from a word.
_FEWEST_UNSPACED_CHARACTERS = 15
_ANSWERS = column_names.ANSWER | column_names.TARGET | column_names.SUMMARY | column_names.GOLD


@dataclass(frozen=True)
class TrainedColumns:
    """A `TrainedColumns` records which columns of its training file a model was trained on.

    Each is recorded by name, or by position if that file had no header.
    """

    text: tuple[str, ...] = ()
    pair: str | None = None
    label: str | None = None
    unused: tuple[str, ...] = ()
    """These are the columns of the training file that the model was not trained on.

    In a new file, a column with one of these names never replaces a missing input column.
    """

    @classmethod
    def of(cls, run_settings: Mapping[str, Any]) -> Self:
        """Return the training file's columns, from the settings saved with a trained model."""
        text = tuple(run_settings.get("text_column") or ())
        unused = tuple(run_settings.get("unused_columns") or ())
        return cls(text, run_settings.get("pair_column"), run_settings.get("label_column"), unused)

    @property
    def inputs(self) -> tuple[str, ...]:
        """Return the model's input columns, with the column of a pair's second text last."""
        return (*self.text, self.pair) if self.pair else self.text

    def for_opening(self, settings: ReadSettings) -> ReadSettings:
        """Return `settings` with the input columns set to those that the model was trained on.

        Open a new file with these settings, so that the column names help to recognise its header
        row. `settings` is returned unchanged if the user gave --text-column or --pair-column, or if
        the model knows only the positions of its columns, which may differ in the new file.
        """
        if settings.text_column or settings.pair_column or self._is_by_position:
            return settings
        return replace(settings, text_column=self.text, pair_column=self.pair)

    def for_reading(self, source: Source, settings: ReadSettings) -> ReadSettings:
        """Return `settings` with the input columns that a trained model should read from `source`.

        Columns given with --text-column or --pair-column take precedence. Otherwise the columns
        that the model was trained on are used. A model trained on `review` also reads a file whose
        only column of texts is `comment`, but a choice between several such columns is an error.
        """
        is_settled = settings.text_column or settings.pair_column or not self.text
        if is_settled or not isinstance(source, Table):
            return settings
        if source.text_column and not self.pair:
            return settings
        if all(_has_column(source, name) for name in self.inputs):
            return replace(settings, text_column=self.text, pair_column=self.pair)
        candidates = self._candidates(source, settings)
        chosen = None
        with suppress(ColumnError):
            chosen = input_columns(source, settings)
        if chosen is None and len(candidates) < 2:
            # Reading the file raises the error that says which column is missing.
            return settings
        missing = [name for name in self.inputs if not _has_column(source, name)]
        if chosen is None or not self._can_stand_in(source, chosen, candidates):
            with_text = dict.fromkeys([*candidates, *(chosen.text if chosen else ())])
            options = "--text-column and --pair-column" if self.pair else "--text-column"
            raise InputError(
                f"{source.name} lacks the column {listed(missing)} that the model was trained on, "
                f"and has text in {listed(with_text)}. Name what to read with {options}."
            )
        if source.has_header and not self._is_by_position:
            log.info(
                f"{source.name} lacks the column {listed(missing)}, so the model reads {chosen}."
            )
        return replace(settings, text_column=chosen.text, pair_column=chosen.pair)

    @property
    def _is_by_position(self) -> bool:
        """Return whether the model's input columns are recorded as numbers, such as "1", not names.

        That is the case if the training file had no header row.
        """
        return all(map(str.isdecimal, self.inputs))

    def _can_stand_in(self, table: Table, chosen: Columns, candidates: list[str]) -> bool:
        """Return whether the `chosen` columns can safely replace those the model was trained on.

        `candidates` lists all the columns of `table` that could hold an input text. For example, a
        model trained on `review` may read `comment` instead, but not if `table` also has texts in
        `summary`, or if the training file had a `comment` column that the model ignored.
        """
        unused_names = {column_names.plain(name) for name in self.unused}
        if table.has_header and named(chosen.text, unused_names):
            return False
        # One part of a joined text is not that text, and the texts of a pair must not be swapped.
        if any(_has_column(table, name) for name in self.text):
            trained_names = [column_names.plain(name) for name in self.text]
            if trained_names != [column_names.plain(name) for name in chosen.text]:
                return False
        if (
            self.pair
            and _has_column(table, self.pair)
            and column_names.plain(self.pair) != column_names.plain(chosen.pair or "")
        ):
            return False
        if chosen.holds_tokens or (self._is_by_position and named(chosen.text, {"text"})):
            return True
        return set(candidates) <= {*chosen.text, chosen.pair}

    def _candidates(self, table: Table, settings: ReadSettings) -> list[str]:
        """Return the columns that could hold a model's input."""
        answers = _ANSWERS | {column_names.plain(self.label or "")}
        return [
            name
            for name in unassigned_columns(table, settings)
            if not (table.has_header and column_names.plain(name) in answers)
            and not column_names.is_prediction(name)
            and (named([name], column_names.TEXT) or _holds_texts(table, name))
        ]


def _has_column(table: Table, name: str) -> bool:
    """Return whether `table` has the input column that was called `name` in the training file.

    If `table` has no header, `name` must be a column number such as "2", and that column's values
    must be long enough to be texts.
    """
    if not table.has_header:
        return name in table.columns and _holds_texts(table, name)
    return name in table.columns or len(named(table.columns, {column_names.plain(name)})) == 1


def _holds_texts(table: Table, column: str) -> bool:
    """Return whether a column's values are long enough to be texts, and not classes or codes."""
    if not could_be_text(table, column):
        return False
    values = values_of(table, column)
    non_ascii_length = median(0 if value.isascii() else len(value) for value in values)
    if non_ascii_length >= _FEWEST_UNSPACED_CHARACTERS:
        return True
    fewest_words = _FEWEST_WORDS_IN_REPEATED_TEXTS if could_be_label(table, column) else 2
    return median(map(word_count, values)) >= fewest_words
