"""Which reader a file needs."""

from dataclasses import dataclass
from pathlib import Path

from tmcli.data.formats import conll
from tmcli.data.formats.class_folders import has_class_folders, read_class_folders
from tmcli.data.formats.conllu import is_conllu, read_conllu
from tmcli.data.formats.delimited import read_delimited
from tmcli.data.formats.excel import read_excel
from tmcli.data.formats.fasttext import is_fasttext, read_fasttext
from tmcli.data.formats.header_detection import names_any
from tmcli.data.formats.json_records import read_json
from tmcli.data.formats.parquet import read_parquet
from tmcli.data.formats.source_location import SourceLocation
from tmcli.data.formats.table import Table, with_languages
from tmcli.data.formats.text_files import first_lines, read_lines, suffix_of
from tmcli.data.schema import column_names
from tmcli.errors import InputError
from tmcli.settings.data_options import ReadSettings
from tmcli.settings.fields import as_several

EXCEL = {".xlsx", ".xlsm"}
_CONLL = {".conll", ".iob", ".iob2", ".bio", ".bioes"}
_JSON = {".jsonl", ".ndjson", ".json"}
_OTHER_PROGRAMS = {".xls", ".ods", ".numbers", ".docx", ".pdf", ".zip", ".spacy"}
TABLES = {".csv", ".tsv", ".parquet", ".conllu", *EXCEL, *_JSON}


@dataclass(frozen=True)
class PlainFile:
    path: Path

    @property
    def name(self) -> str:
        return str(self.path)

    @property
    def places(self) -> SourceLocation:
        return SourceLocation(self.name)


class ConllFile(PlainFile):
    pass


class TextFile(PlainFile):
    pass


Source = Table | ConllFile | TextFile


def open_file(path: Path, settings: ReadSettings) -> Source:
    """Tell the format by the ending where that settles it, and otherwise by the first lines."""
    if path.is_dir() and has_class_folders(path):
        return read_class_folders(path, settings.encoding)
    if not path.is_file():
        cause = "is not an ordinary file" if path.exists() else "does not exist"
        raise InputError(f"{path} {cause}. Check the path.")
    suffix, encoding = suffix_of(path), settings.encoding
    asked = [
        *settings.text_column,
        settings.pair_column,
        settings.label_column,
        *as_several(settings.group_column),
    ]
    known = column_names.ALL | {
        column_names.plain(name) for name in asked if name and not name.isdigit()
    }
    if suffix in _OTHER_PROGRAMS:
        raise InputError(f"{path}: {suffix} files are not read. Save it as CSV, .xlsx or JSON.")
    if suffix == ".parquet":
        return with_languages(read_parquet(path))
    if suffix in EXCEL:
        return read_excel(path, settings, known)
    if suffix in _JSON:
        return with_languages(read_json(path, encoding))
    if suffix != ".csv":
        lines = first_lines(path, encoding, 300)
        filled = [line for line in lines if line.strip()]
        if suffix == ".conllu" or is_conllu(lines):
            return read_conllu(path, encoding)
        if is_fasttext(lines):
            return read_fasttext(path, encoding)
        has_header = bool(filled) and names_any(
            filled[0].split("\t"), known - column_names.TAGS - column_names.TOKENS
        )
        in_columns = conll.has_entity_tags(filled) or (
            conll.has_sentences(lines) and not has_header
        )
        if settings.task in (None, "tagging") and (suffix in _CONLL or in_columns):
            return ConllFile(path)
        if suffix != ".tsv" and not (filled and all("\t" in line.lstrip() for line in filled)):
            return ConllFile(path) if settings.task == "tagging" else TextFile(path)
    table = read_delimited(path, settings, known)
    _name_classes(table, path.with_name("classes.txt"), encoding)
    return table


def _name_classes(table: Table, listing: Path, encoding: str) -> None:
    """AG News as published: no header, and class numbers from 1 that `classes.txt` names."""
    if table.has_header or not listing.is_file():
        return
    first = table.columns[0]
    if all(row[first].strip().isdigit() for row in table.sample):
        classes = [line.strip() for line in read_lines(listing, encoding) if line.strip()]
        table.class_names[first] = {
            str(number): name for number, name in enumerate(classes, start=1)
        }
