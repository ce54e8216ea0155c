"""This module detects the format of a file, and opens the file with the right reader."""

from dataclasses import dataclass
from pathlib import Path

from tmcli.data.formats import conll, suffixes
from tmcli.data.formats.class_folders import has_class_folders, read_class_folders
from tmcli.data.formats.conllu import is_conllu, read_conllu
from tmcli.data.formats.delimited import read_delimited
from tmcli.data.formats.excel import read_excel
from tmcli.data.formats.fasttext import is_fasttext, read_fasttext
from tmcli.data.formats.header_detection import has_known_name
from tmcli.data.formats.json_records import read_json
from tmcli.data.formats.parquet import read_parquet
from tmcli.data.formats.source_location import SourceLocation
from tmcli.data.formats.table import Table, with_language_columns
from tmcli.data.formats.text_files import first_lines, read_lines, suffix_of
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


class ConllFile(PlainFile):
    """A `ConllFile` is a file in CoNLL columns, with one word on each line."""


class TextFile(PlainFile):
    """A `TextFile` is a plain text file with no columns."""


Source = Table | ConllFile | TextFile
"""A `Source` is a data file, folder or Hub split, opened as a table, as CoNLL or as plain text."""


def open_file(path: Path, settings: ReadSettings) -> Source:
    """Open a data file, or a folder with a subfolder for each class, with the right reader.

    The format is detected from the file extension, or else from the file's first lines.
    """
    if path.is_dir() and has_class_folders(path):
        return read_class_folders(path, settings.encoding)
    if not path.is_file():
        cause = "is not an ordinary file" if path.exists() else "does not exist"
        raise InputError(f"{path} {cause}. Check the path.")
    suffix = suffix_of(path)
    encoding = settings.encoding
    known_names = _known_column_names(settings)
    if suffix in suffixes.UNSUPPORTED:
        raise InputError(f"{path}: {suffix} files are not read. Save it as CSV, .xlsx or JSON.")
    if suffix == suffixes.PARQUET:
        return with_language_columns(read_parquet(path))
    if suffix in suffixes.EXCEL:
        return read_excel(path, settings, known_names)
    if suffix in suffixes.JSON:
        return with_language_columns(read_json(path, encoding))
    if suffix != suffixes.CSV:
        lines = first_lines(path, encoding, 300)
        filled = [line for line in lines if line.strip()]
        if suffix == suffixes.CONLLU or is_conllu(lines):
            return read_conllu(path, encoding)
        if is_fasttext(lines):
            return read_fasttext(path, encoding)
        has_header = bool(filled) and has_known_name(
            filled[0].split("\t"), known_names - column_names.TAGS - column_names.TOKENS
        )
        looks_like_conll = conll.has_entity_tags(filled) or (
            conll.has_sentences(lines) and not has_header
        )
        if settings.task in (None, "tagging") and (suffix in suffixes.CONLL or looks_like_conll):
            return ConllFile(path)
        has_tabs = bool(filled) and all("\t" in line.lstrip() for line in filled)
        if suffix != suffixes.TSV and not has_tabs:
            return ConllFile(path) if settings.task == "tagging" else TextFile(path)
    table = read_delimited(path, settings, known_names)
    _name_classes(table, path.with_name("classes.txt"), encoding)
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
