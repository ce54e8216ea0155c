"""This module identifies input files, so that no command overwrites or deletes one.

It covers the files that the current command reads, and those that a saved model was made from.
"""

import hashlib
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tmcli.data.annotation_tools.brat import is_brat_folder
from tmcli.data.formats.class_folders import has_class_folders
from tmcli.data.formats.parquet import parquet_parts
from tmcli.data.formats.split_names import split_named
from tmcli.data.formats.text_files import STDIN, files_below, subfolders, visible_files
from tmcli.data.formats.text_folders import plain_text_files
from tmcli.data.sources import data_files, local_path
from tmcli.errors import InputError
from tmcli.runs.record import RUN_FILE, Run, read_run
from tmcli.settings.fields import Settings

_CORPORA = {"corpus", "unlabeled"}
_DATA = {"data", "dev", "test", "file", "files", "gold", "predicted", "check_on", "also", "classes"}
_DATA |= {"add", "pool", "labeled", "unknown", "reference", "probe"}
_MODELS = {"model", "teacher", "vocab", "vectors", "metric", "encoder", "against"}
INPUT_SETTINGS = _CORPORA | _DATA | _MODELS
"""The values of these settings name files, folders or models that a command reads."""
# This matches the names of the files that `transformers` reads in a model's folder.
_MODEL_FILE_NAME = re.compile(r"config|token|vocab|merges|model|modules|\.py$")
# A file is identified by its size and this many of its first bytes, however large it is.
_DIGESTED_BYTES = 1_000_000


@dataclass(frozen=True)
class Source:
    """A `Source` is an input file or folder that one of a command's settings names."""

    path: Path
    is_corpus: bool = False
    is_inputs: bool = False
    """This is true for the texts to predict on, which may be a folder with one in each file."""

    def single_files(self) -> list[Path]:
        """Return the data files or model files that may be read from this input path.

        Some of the paths may not exist, such as an optional `classes.txt`. For a data set that is
        stored as one file per text, those files are not listed: `Source.folders` returns their
        folders.
        """
        path = self.path
        if not path.is_dir():
            return [path, path.parent / "classes.txt"]
        files = [*self._split_files(), *parquet_parts(path), path / "classes.txt"]
        if run := run_in(path):
            files += [path / name for name in (RUN_FILE, *run.digests)]
        elif (path / "config.json").is_file():
            files += [file for file in visible_files(path) if _MODEL_FILE_NAME.search(file.name)]
        return files

    def folders(self) -> list[Path]:
        """Return this input's folders that hold one text in each file.

        Each is a corpus folder, or a folder with one subfolder of texts for each class.
        """
        path = self.path
        if not path.is_dir() or run_in(path):
            return []
        splits = [subfolder for subfolder in subfolders(path) if split_named(subfolder.name)]
        if nested := [subfolder for subfolder in splits if has_class_folders(subfolder)]:
            return nested
        if is_brat_folder(path) or (self.is_inputs and not has_class_folders(path)):
            return [path]
        if self.is_corpus:
            has_train = any(split_named(file.name) == "train" for file in self._split_files())
            return [] if has_train else [path]
        return [path] if not self._split_files() and has_class_folders(path) else []

    def files(self) -> Iterator[Path]:
        """Yield every file that may be read from this input path, including those in subfolders."""
        yield from self.single_files()
        for folder in self.folders():
            if self.is_corpus:
                yield from (file for file in folder.rglob("*") if file.is_file())
            elif is_brat_folder(folder):
                yield from files_below(folder)
            else:
                yield from plain_text_files(folder)
                for subfolder in subfolders(folder):
                    yield from files_below(subfolder)

    def _split_files(self) -> list[Path]:
        return [file for file in data_files(self.path) if split_named(file.name)]


def run_in(folder: Path) -> Run | None:
    """Return the parsed `run.json` of a model's folder, or None if it is missing or invalid.

    Other programs also write files named `run.json`, so an invalid one is not an error.
    """
    with suppress(InputError, OSError):
        return read_run(folder)
    return None


_being_read: ContextVar[tuple[Source, ...]] = ContextVar("being_read", default=())


@contextmanager
def protecting(settings: Settings, config: Path | None = None) -> Iterator[None]:
    """Within the block, mark the command's input files, so that none is replaced or deleted.

    The inputs are the paths in `settings`, and the `config` file. Code that replaces or deletes
    files gets them from `being_read`.
    """
    sources = list(sources_in(vars(settings)))
    if config:
        sources.append(Source(config))
    token = _being_read.set((*_being_read.get(), *sources))
    try:
        yield
    finally:
        _being_read.reset(token)


def being_read() -> tuple[Source, ...]:
    """Return the current command's input files and folders, which must not be replaced or deleted.

    They are the ones that the enclosing `with protecting(...)` blocks have registered.
    """
    return _being_read.get()


def sources_in(values: Mapping[str, Any], folder: Path | None = None) -> Iterator[Source]:
    """Yield the local files and folders that the settings in `values` name as inputs.

    Relative paths are resolved against `folder`, if it is given.
    """
    for key, value in values.items():
        if key == "variants":
            for table in value.values():
                yield from sources_in(table, folder)
        elif key in INPUT_SETTINGS:
            items = value if isinstance(value, list | tuple) else [value]
            for item in items:
                if isinstance(item, Mapping):
                    yield from sources_in(item, folder)
                elif item and (path := _local_input(str(item), folder)):
                    yield Source(path, key in _CORPORA, key in ("file", "pool"))


def _local_input(name: str, folder: Path | None) -> Path | None:
    """Return the local path for a data set's or model's name, or None if it is not on disk.

    If `folder` is given, a relative name is resolved against it.
    """
    if Path(name) == STDIN:
        return STDIN
    # A name that cannot be resolved is reported by the command that reads it.
    with suppress(InputError, OSError, RuntimeError):
        return local_path(str(folder / name) if folder else name)
    return None


def input_files_among(paths: Iterable[Path], sources: Iterable[Source]) -> set[Path]:
    """Return those `paths` that are the same file on disk as one that is read from `sources`.

    Files are compared by device and inode, so links to an input file match too.
    """
    by_identity: dict[tuple[int, int], set[Path]] = {}
    for path in paths:
        if path.is_file() and (identity := _file_identity(path)):
            by_identity.setdefault(identity, set()).add(path)
    if not by_identity:
        return set()
    read = {_file_identity(file) for source in sources for file in source.files()}
    return {
        path for identity, aliases in by_identity.items() if identity in read for path in aliases
    }


def _file_identity(path: Path) -> tuple[int, int] | None:
    """Return a file's device and inode numbers, or None if they cannot be read."""
    try:
        status = os.fstat(sys.stdin.fileno()) if path == STDIN else path.stat()
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino


def digests_of(sources: Iterable[Source]) -> list[str]:
    """Return hashes that identify the input files, for the `read_files` list in `run.json`.

    Each file gets two hashes. One covers its path, and so recognises the file after an edit. The
    other covers its size and first megabyte, and so recognises the file after a move. The paths
    themselves are not stored, because `run.json` may be published with the model.
    """
    digests = set()
    for source in sources:
        # An input that is a run needs no digests, because its record already protects its files.
        if source.path != STDIN and not run_in(source.path):
            for file in filter(Path.is_file, source.single_files()):
                digests |= {_location_digest("file", file), _content_digest(file)}
            kind = "corpus" if source.is_corpus else "classes"
            digests |= {_location_digest(kind, folder) for folder in source.folders()}
    return sorted(digests)


def was_read_by(path: Path, folder: Path, run: Run) -> bool:
    """Return whether the file at `path` was an input to the training of the model in `folder`.

    `run` is the content of that folder's `run.json`.
    """
    if not path.is_file():
        return False
    file = path.resolve()
    digests = {
        _location_digest("file", file),
        _content_digest(file),
        _location_digest("classes", file.parent.parent),
        *(_location_digest("corpus", parent) for parent in file.parents),
    }
    if digests & set(run.read_files):
        return True
    # Without digests there are only the paths as typed, and the run most likely lies somewhere
    # under the folder in which they were typed.
    starts = [None] if run.read_files else [None, *folder.resolve().parents]
    recorded_settings = run.settings | {"data": run.data}
    return any(input_files_among([path], sources_in(recorded_settings, start)) for start in starts)


def _location_digest(kind: str, path: Path) -> str:
    return _short_digest(kind.encode() + b":" + os.fsencode(path.resolve()))


def _content_digest(path: Path) -> str:
    with path.open("rb") as file:
        return _short_digest(b"%d:" % path.stat().st_size + file.read(_DIGESTED_BYTES))


def _short_digest(content: bytes) -> str:
    return hashlib.blake2b(content, digest_size=8).hexdigest()
