"""Lines of text from a file, a `.gz` file or standard input."""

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
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")


def suffix_of(path: Path) -> str:
    """The ending that tells the format, under any `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def visible_files(folder: Path) -> list[Path]:
    return [path for path in _visible(folder) if path.is_file()]


def subfolders(folder: Path) -> list[Path]:
    return [path for path in _visible(folder) if path.is_dir()]


def _visible(folder: Path) -> list[Path]:
    return [path for path in sorted(folder.iterdir()) if not _HIDDEN.match(path.name)]


def read_lines(path: Path, encoding: str) -> Iterator[str]:
    """Stream the lines, with their endings as they are."""
    with _opened(path, encoding) as file:
        lines = iter(partial(file.readline, limits.LINE_CHARACTERS + 1), "")
        for number, line in enumerate(lines, start=1):
            if _NOT_TEXT.search(line):
                raise _not_text(f"{path}, line {number}", encoding)
            if len(line) > limits.LINE_CHARACTERS:
                raise InputError(
                    f"{path}, line {number}: a line may have {limits.LINE_CHARACTERS:,} "
                    "characters. Split it, with a text or a paragraph on each line."
                )
            yield line.removeprefix("\ufeff")


def first_lines(path: Path, encoding: str, count: int) -> list[str]:
    """Enough to judge a format by: fewer where the lines are very long."""
    lines, size = [], 0
    for line in islice(read_lines(path, encoding), count):
        lines.append(line)
        if (size := size + len(line)) > limits.LINE_CHARACTERS:
            break
    return lines


def read_start(path: Path, encoding: str, characters: int) -> str:
    with _opened(path, encoding) as file:
        text = file.read(characters)
    if fault := _NOT_TEXT.search(text):
        raise _not_text(f"{path}, line {text.count(chr(10), 0, fault.start()) + 1}", encoding)
    return text.removeprefix("\ufeff")


@contextmanager
def _opened(path: Path, encoding: str) -> Iterator[IO[str]]:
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


def _not_text(place: str, encoding: str) -> InputError:
    return InputError(
        f"{place}: this is not {encoding} text, or holds a NUL byte. Save the file as UTF-8, or "
        "name its encoding with --encoding (cp1252 and utf-16 are usual on Windows)."
    )
