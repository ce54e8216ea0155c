"""Which columns of a new table hold the texts that a model was trained to read."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from statistics import median
from typing import Any, Self

from tmcli.data.formats.detect import Source
from tmcli.data.formats.header_detection import word_count
from tmcli.data.formats.table import Table
from tmcli.data.schema import column_names
from tmcli.data.schema.columns import (
    ColumnError,
    Columns,
    could_be_label,
    could_be_text,
    free_columns,
    named,
    values_of,
)
from tmcli.data.schema.infer_task import input_columns
from tmcli.errors import InputError, listed
from tmcli.progress import log
from tmcli.settings.data_options import ReadSettings

# Values that recur are classes, unless they have as many words as this.
_FEWEST_WORDS_IN_REPEATED_TEXTS = 4
# Thai and its like have no spaces, so only their length tells a text from a word.
_FEWEST_UNSPACED_CHARACTERS = 15
_ANSWERS = column_names.ANSWER | column_names.TARGET | column_names.SUMMARY | column_names.GOLD


@dataclass(frozen=True)
class TrainedColumns:
    """The columns that a run read: by name, or by position where its file had no header."""

    text: tuple[str, ...] = ()
    pair: str | None = None
    label: str | None = None
    unused: tuple[str, ...] = ()
    """Those that the run's file had besides. None of them is a trained column renamed."""

    @classmethod
    def of(cls, run_settings: Mapping[str, Any]) -> Self:
        text = tuple(run_settings.get("text_column") or ())
        unused = tuple(run_settings.get("unused_columns") or ())
        return cls(text, run_settings.get("pair_column"), run_settings.get("label_column"), unused)

    @property
    def inputs(self) -> tuple[str, ...]:
        return (*self.text, self.pair) if self.pair else self.text

    def for_opening(self, settings: ReadSettings) -> ReadSettings:
        """Return settings to open a file with, in which the trained names mark a header."""
        if settings.text_column or settings.pair_column:
            return settings
        return replace(settings, text_column=self.text, pair_column=self.pair)

    def for_reading(self, source: Source, settings: ReadSettings) -> ReadSettings:
        """Return the settings with the columns of this file to read, unless the user named them.

        Another column stands in for a missing one only if it has no rival.
        """
        is_settled = settings.text_column or settings.pair_column or not self.text
        if is_settled or not isinstance(source, Table):
            return settings
        if all(_has_column(source, name) for name in self.inputs):
            return self.for_opening(settings)
        candidates, chosen = self._candidates(source, settings), None
        with suppress(ColumnError):
            chosen = input_columns(source, settings)
        if chosen is None and len(candidates) < 2:
            # Reading the file will say what it lacks.
            return settings
        missing = [name for name in self.inputs if not _has_column(source, name)]
        if chosen is None or not self._can_stand_in(source, chosen, candidates):
            rivals = dict.fromkeys([*candidates, *(chosen.text if chosen else ())])
            options = "--text-column and --pair-column" if self.pair else "--text-column"
            raise InputError(
                f"{source.name} lacks the column {listed(missing)} that the model was trained on, "
                f"and has text in {listed(rivals)}. Name what to read with {options}."
            )
        if source.has_header and not self._is_by_position:
            log.info(f"{source.name} lacks the column {listed(missing)}, so it reads {chosen}.")
        return replace(settings, text_column=chosen.text, pair_column=chosen.pair)

    @property
    def _is_by_position(self) -> bool:
        return all(map(str.isdecimal, self.inputs))

    def _can_stand_in(self, table: Table, chosen: Columns, candidates: list[str]) -> bool:
        if table.has_header and named(chosen.text, {*map(column_names.plain, self.unused)}):
            return False
        kept = [name for name in self.text if _has_column(table, name)]
        # A part of a joined text is not that text, and the two of a pair must not change places.
        if kept and [*map(column_names.plain, self.text)] != [
            *map(column_names.plain, chosen.text)
        ]:
            return False
        has_pair = self.pair and _has_column(table, self.pair)
        if has_pair and column_names.plain(self.pair or "") != column_names.plain(
            chosen.pair or ""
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
            for name in free_columns(table, settings)
            if not (table.has_header and column_names.plain(name) in answers)
            and not column_names.is_prediction(name)
            and (named([name], column_names.TEXT) or _holds_texts(table, name))
        ]


def _has_column(table: Table, name: str) -> bool:
    """A position is the same column only in a table that has no header, and text there."""
    if not table.has_header:
        return name in table.columns and _holds_texts(table, name)
    return name in table.columns or len(named(table.columns, {column_names.plain(name)})) == 1


def _holds_texts(table: Table, column: str) -> bool:
    if not could_be_text(table, column):
        return False
    values = values_of(table, column)
    words = median(map(word_count, values))
    if median(0 if value.isascii() else len(value) for value in values) >= (
        _FEWEST_UNSPACED_CHARACTERS
    ):
        return True
    return words >= (_FEWEST_WORDS_IN_REPEATED_TEXTS if could_be_label(table, column) else 2)
