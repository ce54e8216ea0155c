"""Which reader a file needs."""

from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from tmcli.data import conll
from tmcli.data.delimited import read_delimited
from tmcli.data.files import read_lines, suffix_of
from tmcli.data.schemes import is_tag
from tmcli.data.tables import Table, read_json_lines, read_parquet
from tmcli.errors import InputError
from tmcli.settings.groups import ReadSettings

_CONLL = {".conll", ".iob", ".iob2", ".bio", ".bioes"}
_JSON_LINES = {".jsonl", ".ndjson", ".json"}
_OTHER_PROGRAMS = {".xlsx", ".xls", ".ods", ".docx", ".pdf", ".zip"}


@dataclass(frozen=True)
class ConllFile:
    path: Path


@dataclass(frozen=True)
class TextFile:
    path: Path


Source = Table | ConllFile | TextFile


def open_file(path: Path, settings: ReadSettings) -> Source:
    """Tell the format by the ending where that settles it, and otherwise by the first lines."""
    if not path.is_file():
        cause = "is not an ordinary file" if path.exists() else "does not exist"
        raise InputError(f"{path} {cause}. Check the path.")
    suffix = suffix_of(path)
    if suffix in _OTHER_PROGRAMS:
        raise InputError(f"{path}: {suffix} files are not read. Save it as CSV or plain text.")
    if suffix == ".parquet":
        return read_parquet(path)
    if suffix in _JSON_LINES:
        return read_json_lines(path, settings.encoding)
    if suffix != ".csv":
        lines = [line for line in islice(read_lines(path, settings.encoding), 300) if line.strip()]
        if settings.task != "classification" and (suffix in _CONLL or _has_tags(lines)):
            return ConllFile(path)
        if suffix != ".tsv" and not (
            lines and all("\t" in line.strip(" ").lstrip() for line in lines)
        ):
            return ConllFile(path) if settings.task == "tagging" else TextFile(path)
    named = [*settings.text_column, settings.label_column, settings.group_column]
    table = read_delimited(path, settings.encoding, [name for name in named if name])
    _name_classes(table, path.with_name("classes.txt"), settings.encoding)
    return table


def _has_tags(lines: list[str]) -> bool:
    rows = [conll.split_columns(line) for line in lines if not conll.is_comment(line)]
    return sum(any(map(is_tag, row[1:])) and len(row) < 12 for row in rows) > 0.8 * len(rows)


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
