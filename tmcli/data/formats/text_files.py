"""This module reads lines of text from a file, a `.gz` file or standard input."""

import gzip
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO

from tmcli.data.formats import limits
from tmcli.errors import InputError

STDIN = Path("-")
_HIDDEN = re.compile(r"\.|~\$|__MACOSX$|Thumbs\.db$|desktop\.ini$")
# This matches a NUL, or a surrogate that stands for a byte that could not be decoded.
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")


class NotText(InputError):
    """This error means that a file is not text in the encoding in which it was read."""


def suffix_of(path: Path) -> str:
    """Return a file's extension in lower case, ignoring `.gz`: `.csv` for `train.CSV.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def visible_files(folder: Path) -> list[Path]:
    """Return the sorted files in a folder, without hidden files and system files."""
    return [path for path in _visible(folder) if path.is_file()]


def subfolders(folder: Path) -> list[Path]:
    """Return the sorted folders in a folder, without hidden folders and system folders."""
    return [path for path in _visible(folder) if path.is_dir()]


def files_below(folder: Path) -> list[Path]:
    """Return the visible files in a folder and below it, without following links to folders."""
    inner_folders = [inner for inner in subfolders(folder) if not inner.is_symlink()]
    return visible_files(folder) + [file for inner in inner_folders for file in files_below(inner)]


def _visible(folder: Path) -> list[Path]:
    return [path for path in sorted(folder.iterdir()) if not _HIDDEN.match(path.name)]


def read_lines(path: Path, encoding: str) -> Iterator[str]:
    """Yield the lines of a text file with their line endings unchanged.

    A line that is too long, or is not valid in the encoding, raises an `InputError`.
    """
    longest = limits.raised(limits.LINE_CHARACTERS)
    allowance = limits.raised(limits.FREE_CHARACTERS)
    mean_length = limits.raised(limits.MEAN_LINE_CHARACTERS)
    with _opened(path, encoding) as file:
        for number, line in enumerate(iter(partial(file.readline, longest + 1), ""), start=1):
            if _NOT_TEXT.search(line):
                raise _not_text(f"{path}, line {number}", encoding)
            allowance += mean_length - len(line)
            if len(line) > longest or allowance < 0:
                raise InputError(
                    f"{path}, line {number}: a line may have {longest:,} characters, and the lines "
                    f"of a large file {mean_length:,} on average. Put a text or a paragraph on "
                    "each line. " + limits.REMEDY
                )
            yield line.removeprefix("\ufeff")


def first_lines(path: Path, encoding: str, count: int) -> list[str]:
    """Return the first `count` lines of a file, or fewer if the lines are very long."""
    lines = []
    size = 0
    for line in islice(read_lines(path, encoding), count):
        lines.append(line)
        size += len(line)
        if size > limits.raised(limits.LINE_CHARACTERS):
            break
    return lines


def read_start(path: Path, encoding: str, characters: int) -> str:
    """Return the start of a text file, up to the given number of characters."""
    with _opened(path, encoding) as file:
        text = file.read(characters)
    if fault := _NOT_TEXT.search(text):
        line = text.count("\n", 0, fault.start()) + 1
        raise _not_text(f"{path}, line {line}", encoding)
    return text.removeprefix("\ufeff")


@contextmanager
def _opened(path: Path, encoding: str) -> Iterator[IO[str]]:
    """Open a text file, and turn any failure to read or decode it into an `InputError`."""
    try:
        with _open(path, encoding) as file:
            yield file
    except UnicodeError:
        raise _not_text(str(path), encoding) from None
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{path} cannot be read: {cause}. Check the path and the file.") from None


def _open(path: Path, encoding: str) -> IO[str]:
    # Undecodable bytes are let through as surrogates, so that their line can be named.
    errors = "surrogateescape"
    if path == STDIN:
        return open(sys.stdin.fileno(), encoding=encoding, errors=errors, newline="", closefd=False)
    if path.suffix.lower() == ".gz":
        return gzip.open(path, "rt", encoding=encoding, errors=errors, newline="")
    return path.open(encoding=encoding, errors=errors, newline="")


def _not_text(place: str, encoding: str) -> NotText:
    return NotText(
        f"{place}: this is not {encoding} text, or holds a NUL byte. Save the file as UTF-8, or "
        "name its encoding with --encoding (cp1252 and utf-16 are usual on Windows)."
    )
