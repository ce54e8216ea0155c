"""This module reads a folder of unlabelled texts, with one text in each file."""

from collections.abc import Iterator
from pathlib import Path

from tmcli.data.formats import suffixes
from tmcli.data.formats.bad_rows import BadRows
from tmcli.data.formats.source_location import SourceLocation
from tmcli.data.formats.table import Row, Table
from tmcli.data.formats.text_files import NotText, files_below, read_lines, suffix_of
from tmcli.errors import InputError, listed
from tmcli.progress import log

_OTHER_FORMATS = (*suffixes.DATA_SETS, *suffixes.UNSUPPORTED)


def plain_text_files(folder: Path) -> list[Path]:
    """Return the files in a folder or below it that hold one text each."""
    return [file for file in files_below(folder) if suffix_of(file) not in _OTHER_FORMATS]


def read_text_folder(folder: Path, encoding: str) -> Table:
    """Return a table with the name and the unchanged text of each file in a folder or below it."""
    texts = plain_text_files(folder)
    if not texts:
        raise InputError(f"{folder} has no text files. Give a folder of .txt files, or one table.")
    if others := [file.name for file in files_below(folder) if suffix_of(file) in _OTHER_FORMATS]:
        log.warning(
            f"{folder}: these files are not plain text, and are not read: {listed(others)}."
        )
    names = [file.relative_to(folder).as_posix() for file in texts]
    bad_rows = BadRows()

    def rows() -> Iterator[Row]:
        for number, (file, name) in enumerate(zip(texts, names, strict=True), start=1):
            try:
                text = "".join(read_lines(file, encoding))
            except NotText as error:
                bad_rows.add(number, str(error))
                text = ""
            yield number, {"file": name, "text": text}

    places = SourceLocation(str(folder), "file", names)
    return Table(places, ["file", "text"], rows, bad_rows=bad_rows, text_column="text")
