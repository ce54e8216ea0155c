"""Writing the file that `-o` names."""

from collections.abc import Iterable
from pathlib import Path

from tmcli.errors import InputError
from tmcli.progress import log


def check_writable(path: Path) -> None:
    if path.is_dir() or not path.parent.is_dir():
        cause = "is a folder" if path.is_dir() else "is in a folder that does not exist"
        raise InputError(f"{path} {cause}. Give -o a file in an existing folder.")


def write_whole(path: Path, parts: Iterable[str]) -> int:
    """Write all parts, or leave any file that is there as it was. Gives their number."""
    check_writable(path)
    if path.is_file():
        log.info(f"{path} exists, and is replaced once the new file is complete.")
    # A device or a pipe, such as /dev/null, is written to and never replaced.
    special = path.exists() and not path.is_file()
    draft = path if special else path.with_name(f".{path.name}.unfinished")
    count = 0
    try:
        with draft.open("w", encoding="utf-8") as file:
            for part in parts:
                file.write(part)
                count += 1
        if not special:
            draft.replace(path.resolve())
    finally:
        if not special:
            draft.unlink(missing_ok=True)
    return count
