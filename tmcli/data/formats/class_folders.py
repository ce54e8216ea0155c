"""This module reads data that has a folder for each class, with one text in each file."""

from collections.abc import Iterator
from pathlib import Path

from tmcli.data.formats import suffixes
from tmcli.data.formats.source_location import SourceLocation
from tmcli.data.formats.table import Row, Table
from tmcli.data.formats.text_files import read_lines, subfolders, suffix_of, visible_files
from tmcli.errors import InputError
from tmcli.progress import log

# The IMDb reviews keep their unlabelled texts beside the two classes.
_UNLABELLED = {"unsup", "unlabeled", "unlabelled"}


def has_class_folders(folder: Path) -> bool:
    """Return whether a folder seems to have a subfolder for each class, with one text per file.

    At least two subfolders must contain files. The result is False if the first file by name in any
    subfolder has a format that holds many examples, such as CSV.
    """
    first_files = [files[0] for inner in subfolders(folder) if (files := visible_files(inner))]
    holds_data_sets = any(suffix_of(file) in suffixes.DATA_SETS for file in first_files)
    return len(first_files) > 1 and not holds_data_sets


def read_class_folders(folder: Path, encoding: str) -> Table:
    """Return a table with a row for each text file, labelled with the name of the file's folder."""
    files: list[Path] = []
    for inner in subfolders(folder):
        if inner.name.lower() in _UNLABELLED:
            log.info(f"{inner} is left out, because its name says that its texts are unlabelled.")
        elif nested := subfolders(inner):
            raise InputError(
                f"{nested[0]} is a folder inside a class. Move its texts up, or give the folder "
                "whose own folders are the classes."
            )
        else:
            files += visible_files(inner)
    if loose_files := visible_files(folder):
        log.info(f"{folder}: {len(loose_files):,} files beside the classes' folders are not read.")
    names = [file.relative_to(folder).as_posix() for file in files]

    def rows() -> Iterator[Row]:
        for number, (file, name) in enumerate(zip(files, names, strict=True), start=1):
            text = "".join(read_lines(file, encoding)).replace("\r\n", "\n").strip()
            yield number, {"file": name, "text": text, "label": file.parent.name}

    return Table(SourceLocation(str(folder), "file", names), ["file", "text", "label"], rows)
