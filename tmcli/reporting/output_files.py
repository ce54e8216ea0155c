"""This module checks and writes the output file that -o names, so that no input or run is lost."""

import gzip
import io
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import IO, Any

from tmcli.errors import InputError
from tmcli.progress import log
from tmcli.runs import atomic_writes
from tmcli.runs.comparison import COMPARISON_FILE
from tmcli.runs.input_files import being_read, input_files_among, run_in, sources_in, was_read_by
from tmcli.runs.record import RUN_FILE

_GZIP_LEVEL = 4


def check_writable(path: Path, inputs: Iterable[str | Path | None] = ()) -> None:
    """Raise `InputError` if `path` cannot be written, or if writing it would destroy data.

    Three kinds of file are protected: the files that tmcli saved with a trained model, the current
    command's input files, and the training data of any model that the command loads. `inputs` names
    further files to protect.
    """
    if path.is_dir() or not path.parent.is_dir():
        cause = "is a folder" if path.is_dir() else "is in a folder that does not exist"
        raise InputError(f"{path} {cause}. Give -o a file in an existing folder.")
    if path.name in (RUN_FILE, COMPARISON_FILE) or _is_part_of_run(path):
        raise InputError(f"{path} is a name that runs use themselves. Choose another.")
    if not path.is_file():
        return
    sources = [*being_read(), *sources_in({"files": list(inputs)})]
    if input_files_among([path], sources):
        raise InputError(f"{path} is the input too, and would be lost. Choose another name.")
    for folder in dict.fromkeys(source.path for source in sources):
        run = run_in(folder)
        if run and was_read_by(path, folder, run):
            raise InputError(
                f"The run in {folder} was made from {path}, which would be lost. Choose another "
                "name."
            )
    # Replacing a file by renaming ignores the file's own permissions, so they are checked here.
    if not atomic_writes.is_stream(path) and not os.access(path, os.W_OK):
        raise InputError(f"{path} is read-only. Make it writable, or choose another name.")


def _is_part_of_run(path: Path) -> bool:
    """Return whether `path` is one of the files that tmcli saved in a trained model's folder.

    If `path` is a symbolic link, the result is true if tmcli saved either the link or its target.
    """
    for file in (path.parent.resolve() / path.name, path.resolve()):
        for folder in file.parents[:2]:
            run = run_in(folder)
            if run and file.relative_to(folder).as_posix() in (RUN_FILE, *run.digests):
                return True
    return False


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to, and move it to `path` if the `with` block succeeds.

    Any existing file at `path` stays untouched until then.
    """
    _check_and_announce(path)
    with atomic_writes.replacing(path) as draft:
        yield draft


@contextmanager
def open_output(path: Path, **options: Any) -> Iterator[IO[str]]:
    """Open a text file for writing, which replaces `path` only if the `with` block succeeds.

    If `path` is a pipe, the text is written to it directly. A name that ends in .gz is compressed.
    """
    _check_and_announce(path)
    if path.suffix.lower() != ".gz":
        with atomic_writes.open_whole(path, **options) as file:
            yield file
        return
    # Without a name or a time in its header, the same text gives the same file.
    with (
        atomic_writes.open_whole(path, "wb") as raw,
        gzip.GzipFile("", "wb", _GZIP_LEVEL, raw, mtime=0) as packed,
        io.TextIOWrapper(
            packed, options.get("encoding", "utf-8"), newline=options.get("newline")
        ) as file,
    ):
        yield file


def _check_and_announce(path: Path) -> None:
    """Raise an error if `path` is not safe to write, or log a note if its file will be replaced."""
    check_writable(path)
    if path.is_file() and not atomic_writes.is_stream(path):
        log.info(f"{path} exists, and is replaced once the new file is complete.")


def write_whole(path: Path, parts: Iterable[str]) -> None:
    """Write strings to a file atomically, so that a failure leaves no half-written file."""
    with open_output(path) as file:
        file.writelines(parts)


def log_written(count: int, noun: str, path: Path) -> dict[str, Any]:
    """Log a line such as `Wrote 20 predictions to out.csv`, where `noun` is `predictions`.

    Return `{"n": count, "output": str(path)}`, for the command to print if --json is given.
    """
    log.info(f"Wrote {count:,} {noun} to {path}")
    return {"n": count, "output": str(path)}


def unused_name(name: str, taken: list[str]) -> str:
    """Return `name`, or if it is taken, the first free one of `name_2`, `name_3` and so on."""
    candidates = chain([name], (f"{name}_{number}" for number in range(2, len(taken) + 3)))
    return next(candidate for candidate in candidates if candidate not in taken)


def as_json_lines(records: Iterable[dict[str, Any]]) -> Iterator[str]:
    """Yield each record as a line of JSON."""
    for record in records:
        yield json.dumps(record, ensure_ascii=False) + "\n"


def as_json_array(records: Iterable[dict[str, Any]]) -> Iterator[str]:
    """Yield the text of one JSON array, a record at a time, so that memory use stays constant."""
    yield "["
    separator = "\n"
    for record in records:
        yield separator + json.dumps(record, ensure_ascii=False)
        separator = ",\n"
    yield "\n]\n"
