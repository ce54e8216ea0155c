"""Writing the file that `-o` names."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

from tmcli.data.sources import data_files, split_named
from tmcli.errors import InputError
from tmcli.progress import log
from tmcli.runs.comparison import COMPARISON_FILE
from tmcli.runs.record import RUN_FILE, is_run, read_run


def check_writable(path: Path, inputs: Iterable[str | Path | None] = ()) -> None:
    if path.is_dir() or not path.parent.is_dir():
        cause = "is a folder" if path.is_dir() else "is in a folder that does not exist"
        raise InputError(f"{path} {cause}. Give -o a file in an existing folder.")
    if path.name in (RUN_FILE, COMPARISON_FILE) or (path.exists() and _is_part_of_run(path)):
        raise InputError(f"{path} is a name that runs use themselves. Choose another.")
    given = [Path(name).expanduser() for name in inputs if name]
    files = [
        *given,
        *(file for folder in given if folder.is_dir() for file in _split_files(folder)),
    ]
    if path.is_file() and any(file.exists() and path.samefile(file) for file in files):
        raise InputError(f"{path} is the input too, and would be lost. Choose another name.")


def _is_part_of_run(path: Path) -> bool:
    whole = path.resolve()
    owned = ((part.parent, part.name) for part in (whole, whole.parent))
    return any(is_run(folder) and name in read_run(folder).files for folder, name in owned)


def _split_files(folder: Path) -> list[Path]:
    return [file for file in data_files(folder) if split_named(file.name)]


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives the path to write to. A file that is at `path` stays until that has succeeded."""
    check_writable(path)
    # A device or a pipe, such as /dev/null, is written to and never replaced.
    if path.exists() and not path.is_file():
        yield path
        return
    if path.is_file():
        log.info(f"{path} exists, and is replaced once the new file is complete.")
    draft = path.resolve().with_name(f".{path.name}.unfinished")
    try:
        yield draft
        draft.replace(path.resolve())
    finally:
        draft.unlink(missing_ok=True)


def write_whole(path: Path, parts: Iterable[str]) -> None:
    with replacing(path) as draft, draft.open("w", encoding="utf-8") as file:
        file.writelines(parts)


def unused_name(name: str, taken: list[str]) -> str:
    candidates = chain([name], (f"{name}_{number}" for number in range(2, len(taken) + 3)))
    return next(candidate for candidate in candidates if candidate not in taken)
