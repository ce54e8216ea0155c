"""This module detects the format of a file, and opens the file with the right reader."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tmcli.data.annotation_tools import brat, doccano, label_studio, prodigy, rasa, unsupported
from tmcli.data.annotation_tools.handouts import was_handed_out, with_own_columns
from tmcli.data.annotation_tools.review_sheets import is_review_sheet, read_review_sheet
from tmcli.data.formats import suffixes
from tmcli.data.formats.bad_rows import BadRows
from tmcli.data.formats.class_folders import has_class_folders, read_class_folders
from tmcli.data.formats.fasttext import is_fasttext, read_fasttext
from tmcli.data.formats.frames import is_lent, lent_tables
from tmcli.data.formats.grids.delimited import read_delimited
from tmcli.data.formats.grids.dialects import delimiter_of_text_file
from tmcli.data.formats.grids.excel import read_excel
from tmcli.data.formats.grids.header_detection import has_known_name
from tmcli.data.formats.json_records import (
    is_json_lines_file,
    json_document_table,
    json_lines_table,
    read_json_document,
)
from tmcli.data.formats.parquet import parquet_parts, read_parquet, read_parquet_parts
from tmcli.data.formats.server_log import is_server_log
from tmcli.data.formats.source_location import SourceLocation
from tmcli.data.formats.table import Table, with_bad_rows_checked, with_language_columns
from tmcli.data.formats.tagged import conll
from tmcli.data.formats.tagged.conllu import is_conllu, read_conllu
from tmcli.data.formats.tagged.sentence_lines import read_sentence_lines, tag_separator
from tmcli.data.formats.tagged.word_rows import with_words_in_sentences
from tmcli.data.formats.text_files import first_lines, read_lines, suffix_of
from tmcli.data.labels.tag_schemes import is_tag, is_tag_sequence
from tmcli.data.schema import column_names
from tmcli.errors import InputError
from tmcli.settings.data_options import ReadSettings
from tmcli.settings.fields import split_joined_names

TABLES = {*suffixes.GENERAL_TABLES, suffixes.CONLLU}
"""These are the file extensions of the formats that are read as a `Table`."""


@dataclass(frozen=True)
class PlainFile:
    """This is the base class of `ConllFile` and `TextFile`, the files that are not tables."""

    path: Path

    @property
    def name(self) -> str:
        return str(self.path)

    @property
    def places(self) -> SourceLocation:
        return SourceLocation(self.name)


@dataclass(frozen=True)
class ConllFile(PlainFile):
    """A `ConllFile` is a file in CoNLL columns, with one word on each line."""

    bad_rows: BadRows = field(default_factory=BadRows, compare=False)


class TextFile(PlainFile):
    """A `TextFile` is a plain text file with no columns."""


Source = Table | ConllFile | TextFile
"""A `Source` is a data file, folder or Hub split, opened as a table, as CoNLL or as plain text."""


def open_file(path: Path, settings: ReadSettings) -> Source:
    """Open a data file, a folder of brat files or a folder of class folders with the right reader.

    The format is detected from the file extension, or else from the file's first lines.
    """
    source = _open(path, settings)
    return _interpreted(source, settings) if isinstance(source, Table) else source


def open_json_document(document: Any, name: str, settings: ReadSettings) -> Table:
    """Open a parsed JSON document, or one list of records in it, as a table called `name`."""
    return _interpreted(_document_table(document, name, settings), settings)


def _open(path: Path, settings: ReadSettings) -> Source:
    if is_lent(path):
        table, *others = lent_tables(path).values()
        if others:
            raise InputError(f"{path} has several splits. Give one of them.")
        return table
    if path.is_dir() and (parts := parquet_parts(path)):
        return read_parquet_parts(path, parts)
    if path.is_dir() and brat.is_brat_folder(path):
        return brat.read_brat(path, settings.encoding)
    if path.is_dir() and has_class_folders(path):
        return read_class_folders(path, settings.encoding)
    if not path.is_file():
        cause = "is not an ordinary file" if path.exists() else "does not exist"
        raise InputError(f"{path} {cause}. Check the path.")
    suffix = suffix_of(path)
    unsupported.refuse_by_suffix(path)
    if suffix == suffixes.PARQUET:
        return read_parquet(path)
    if suffix in suffixes.EXCEL:
        return read_excel(path, settings, _known_column_names(settings))
    if suffix not in suffixes.JSON:
        return _open_text(path, settings)
    document = read_json_document(path, settings.encoding)
    if document is None:
        return json_lines_table(path, settings.encoding)
    return _document_table(document, str(path), settings)


def _document_table(document: Any, name: str, settings: ReadSettings) -> Table:
    unsupported.refuse_json(document, name)
    if rasa.is_rasa_json(document):
        return rasa.read_rasa_json(document, name, settings.task)
    return json_document_table(document, name)


def _interpreted(table: Table, settings: ReadSettings) -> Table:
    """Apply the conventions of the tool that wrote a table, if its columns show which one did."""
    if table.sample:
        unsupported.refuse_json(table.sample[0], table.name)
    if label_studio.is_export(table):
        table = label_studio.read_export(table)
    elif prodigy.is_export(table) and not _learns_answers(table, settings):
        table = prodigy.read_export(table)
    elif doccano.is_export(table):
        table = doccano.read_export(table)
    elif is_review_sheet(table) and not was_handed_out(table):
        table = read_review_sheet(table, settings)
    elif is_server_log(table):
        table = replace(table, text_column="text")
    elif settings.task in (None, "tagging") and not table.text_column:
        table = with_words_in_sentences(table, settings.task == "tagging") or table
    if doccano.has_prefilled_labels(table):
        table = doccano.with_unchanged_rows_settled(table, settings.unchanged_means)
    if was_handed_out(table):
        table = with_own_columns(table)
        if column_names.DECISION in table.columns:
            table = read_review_sheet(table, settings)
    return with_bad_rows_checked(with_language_columns(table), settings.skip_bad_rows)


def _learns_answers(table: Table, settings: ReadSettings) -> bool:
    """Return whether --label-column names Prodigy's column of accept and reject."""
    position = table.columns.index("answer") + 1 if "answer" in table.columns else None
    return settings.label_column in ("answer", str(position))


def _open_text(path: Path, settings: ReadSettings) -> Source:
    """Open a text file in the format that its first lines show, whatever its name."""
    suffix = suffix_of(path)
    encoding = settings.encoding
    lines = first_lines(path, encoding, 300)
    filled = [line for line in lines if line.strip()]
    unsupported.refuse_text(filled, path)
    delimiter = settings.cell_delimiter
    # The option may be meant for another of the command's files.
    if delimiter and (suffix == suffixes.CSV or any(delimiter in line for line in filled[:5])):
        return _read_table(path, settings, delimiter)
    may_tag = settings.task in (None, "tagging")
    if suffix == suffixes.CSV:
        if may_tag and conll.has_entity_tags(filled) and conll.has_sentences(lines):
            return _conll_file(path, settings)
        return _read_table(path, settings, None)
    if suffix == suffixes.CONLLU or is_conllu(lines):
        return read_conllu(path, encoding)
    if suffix in suffixes.YAML and rasa.is_rasa_yaml(lines):
        return rasa.read_rasa_yaml(path, encoding, settings.task)
    if is_json_lines_file(filled):
        return json_lines_table(path, encoding)
    if is_fasttext(lines):
        return read_fasttext(path, encoding)
    if may_tag and (separator := tag_separator(filled)):
        return read_sentence_lines(path, encoding, separator)
    has_tabs = bool(filled) and all("\t" in line.lstrip() for line in filled)
    if has_tabs and any(is_tag_sequence(line.rpartition("\t")[2]) for line in filled):
        return _read_table(path, settings, "\t")
    if may_tag and (suffix in suffixes.CONLL or _looks_like_conll(lines, settings)):
        return _open_words(path, settings, lines, has_tabs)
    if suffix == suffixes.TSV or has_tabs:
        return _read_table(path, settings, "\t")
    if delimiter := delimiter_of_text_file(filled):
        return _read_table(path, settings, delimiter)
    return _conll_file(path, settings) if settings.task == "tagging" else TextFile(path)


def _looks_like_conll(lines: list[str], settings: ReadSettings) -> bool:
    filled = [line for line in lines if line.strip()]
    text_names = _known_column_names(settings) - column_names.TAGS - column_names.WORD
    has_header = bool(filled) and has_known_name(filled[0].split("\t"), text_names)
    return conll.has_entity_tags(filled) or (conll.has_sentences(lines) and not has_header)


def _open_words(path: Path, settings: ReadSettings, lines: list[str], has_tabs: bool) -> Source:
    """Open a file with a word on each line: CoNLL, or a table whose sentences have ids."""
    first = conll.split_columns(lines[0]) if lines else []
    has_blank_lines = any(not line.strip() for line in "".join(lines).strip().split("\n"))
    if len(first) > 2 and not has_blank_lines:
        reading = replace(settings, header=not any(map(is_tag, first)))
        if not has_tabs:
            reading = replace(reading, quote_char="none")
        table = _read_table(path, reading, "\t" if has_tabs else " ")
        if sentences := with_words_in_sentences(table, is_tagging=True):
            return sentences
    return _conll_file(path, settings)


def _conll_file(path: Path, settings: ReadSettings) -> ConllFile:
    return ConllFile(path, BadRows(str(path), settings.skip_bad_rows))


def _read_table(path: Path, settings: ReadSettings, delimiter: str | None) -> Table:
    table = read_delimited(path, settings, _known_column_names(settings), delimiter)
    _name_classes(table, path.with_name("classes.txt"), settings.encoding)
    return table


def _known_column_names(settings: ReadSettings) -> frozenset[str]:
    """Return the column names by which a header row is recognised.

    They are the usual names, such as `text` and `label`, and those in options like --text-column.
    """
    requested = [
        *settings.text_column,
        settings.pair_column,
        settings.label_column,
        *split_joined_names(settings.group_column),
    ]
    return column_names.ALL | {
        column_names.plain(name) for name in requested if name and not name.isdigit()
    }


def _name_classes(table: Table, listing: Path, encoding: str) -> None:
    """Set `table.class_names` from the file `listing`, whose line N names class number N.

    This applies only if that file exists, the table has no header, and its first column holds class
    numbers. AG News is published like this, with a `classes.txt`.
    """
    if table.has_header or not listing.is_file():
        return
    first = table.columns[0]
    if all(row[first].strip().isdigit() for row in table.sample):
        classes = [line.strip() for line in read_lines(listing, encoding) if line.strip()]
        table.class_names[first] = {
            str(number): name for number, name in enumerate(classes, start=1)
        }
