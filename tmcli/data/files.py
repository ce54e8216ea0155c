"""Lines of text from a file, a `.gz` file or standard input."""

import gzip
import re
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from tmcli.errors import InputError

STDIN = Path("-")
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")


def suffix_of(path: Path) -> str:
    """The ending that tells the format, under any `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_lines(path: Path, encoding: str) -> Iterator[str]:
    """Stream the lines, with their endings as they are."""
    try:
        with _open(path, encoding) as lines:
            for number, line in enumerate(lines, start=1):
                if _NOT_TEXT.search(line):
                    raise _not_text(f"{path}, line {number}", encoding)
                yield line.removeprefix("\ufeff")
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
