"""A folder for each class, with a text in each file."""

from collections.abc import Iterator
from pathlib import Path

from tmcli.data.formats.source_location import SourceLocation
from tmcli.data.formats.table import Row, Table
from tmcli.data.formats.text_files import read_lines, subfolders, suffix_of, visible_files
from tmcli.errors import InputError
from tmcli.progress import log

_NOT_A_TEXT = {".csv", ".tsv", ".json", ".jsonl", ".parquet", ".xlsx", ".conll", ".conllu"}
# The IMDb reviews keep their unlabelled texts beside the two classes.
_UNLABELLED = {"unsup", "unlabeled", "unlabelled"}


def has_class_folders(folder: Path) -> bool:
    filled = [files for inner in subfolders(folder) if (files := visible_files(inner))]
    return len(filled) > 1 and not any(suffix_of(files[0]) in _NOT_A_TEXT for files in filled)


def read_class_folders(folder: Path, encoding: str) -> Table:
    files: list[Path] = []
    for inner in subfolders(folder):
        if inner.name.lower() in _UNLABELLED:
            log.info(f"{inner} is left out: by its name, it is no class.")
        elif deeper := subfolders(inner):
            raise InputError(
                f"{deeper[0]} is a folder inside a class. Move its texts up, or give the folder "
                "whose own folders are the classes."
            )
        else:
            files += visible_files(inner)
    if beside := visible_files(folder):
        log.info(f"{folder}: {len(beside):,} files beside the classes' folders are not read.")
    names = [file.relative_to(folder).as_posix() for file in files]

    def rows() -> Iterator[Row]:
        for number, (file, name) in enumerate(zip(files, names, strict=True), start=1):
            text = "".join(read_lines(file, encoding)).replace("\r\n", "\n").strip()
            yield number, {"file": name, "text": text, "label": file.parent.name}

    return Table(SourceLocation(str(folder), "file", names), ["file", "text", "label"], rows)
