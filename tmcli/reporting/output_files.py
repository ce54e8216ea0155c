"""Writing the file that `-o` names."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import IO, Any

from tmcli.errors import InputError
from tmcli.progress import log
from tmcli.runs import whole_files
from tmcli.runs.comparison import COMPARISON_FILE
from tmcli.runs.read_files import among, being_read, run_in, sources_in, was_read_by
from tmcli.runs.record import RUN_FILE


def check_writable(path: Path, inputs: Iterable[str | Path | None] = ()) -> None:
    """Refuse a file that cannot be written, or that the command or one of its runs has read.

    `inputs` are read besides what the command's settings name.
    """
    if path.is_dir() or not path.parent.is_dir():
        cause = "is a folder" if path.is_dir() else "is in a folder that does not exist"
        raise InputError(f"{path} {cause}. Give -o a file in an existing folder.")
    if path.name in (RUN_FILE, COMPARISON_FILE) or _is_part_of_run(path):
        raise InputError(f"{path} is a name that runs use themselves. Choose another.")
    if not path.is_file():
        return
    sources = [*being_read(), *sources_in({"files": [*inputs]})]
    if among([path], sources):
        raise InputError(f"{path} is the input too, and would be lost. Choose another name.")
    for folder in dict.fromkeys(source.path for source in sources):
        if (run := run_in(folder)) and was_read_by(path, folder, run):
            raise InputError(
                f"The run in {folder} was made from {path}, which would be lost. Choose another "
                "name."
            )
    # Replacing a file asks no permission of the file itself.
    if not whole_files.is_stream(path) and not os.access(path, os.W_OK):
        raise InputError(f"{path} is read-only. Make it writable, or choose another name.")


def _is_part_of_run(path: Path) -> bool:
    """A file of a run may be a link itself, or be reached through one."""
    for file in (path.parent.resolve() / path.name, path.resolve()):
        for folder in file.parents[:2]:
            run = run_in(folder)
            if run and file.relative_to(folder).as_posix() in (RUN_FILE, *run.digests):
                return True
    return False


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives the path to write to. A file that is at `path` stays until that has succeeded."""
    _announce(path)
    with whole_files.replacing(path) as draft:
        yield draft


@contextmanager
def open_output(path: Path, **options: Any) -> Iterator[IO[str]]:
    """Open a text file as `replacing` would. A pipe gets each part as it is written."""
    _announce(path)
    with whole_files.open_whole(path, **options) as file:
        yield file


def _announce(path: Path) -> None:
    check_writable(path)
    if path.is_file() and not whole_files.is_stream(path):
        log.info(f"{path} exists, and is replaced once the new file is complete.")


def write_whole(path: Path, parts: Iterable[str]) -> None:
    with open_output(path) as file:
        file.writelines(parts)


def written(count: int, things: str, path: Path) -> dict[str, Any]:
    """Say what a command wrote, and return the same as its result."""
    log.info(f"Wrote {count:,} {things} to {path}")
    return {"n": count, "output": str(path)}


def unused_name(name: str, taken: list[str]) -> str:
    candidates = chain([name], (f"{name}_{number}" for number in range(2, len(taken) + 3)))
    return next(candidate for candidate in candidates if candidate not in taken)
