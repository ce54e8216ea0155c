"""The files that a command reads, and those that a stored run has read. None may be replaced."""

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

from tmcli.data.formats.class_folders import has_class_folders
from tmcli.data.formats.text_files import STDIN, subfolders, visible_files
from tmcli.data.sources import data_files, local_path, split_named
from tmcli.errors import InputError
from tmcli.runs.record import RUN_FILE, Run, read_run
from tmcli.settings.fields import Settings

_CORPORA = {"corpus", "unlabeled"}
_DATA = {"data", "dev", "test", "file", "files", "gold", "predicted", "check_on", "also"}
_MODELS = {"model", "teacher", "vocab", "vectors", "metric"}
INPUT_SETTINGS = _CORPORA | _DATA | _MODELS
"""The settings whose values name something to read."""
# What `transformers` reads in a model's folder.
_OF_A_MODEL = re.compile(r"config|token|vocab|merges|model|modules|\.py$")
# A file's size and this much of its start tell it from others, however large it is.
_BYTES_TO_KNOW_A_FILE = 1_000_000


@dataclass(frozen=True)
class Source:
    """A file or folder that a setting names."""

    path: Path
    is_corpus: bool = False

    def single_files(self) -> list[Path]:
        """Return the files that are read, apart from those in `folders`."""
        path = self.path
        if not path.is_dir():
            return [path, path.parent / "classes.txt"]
        files = [*self._split_files(), path / "classes.txt"]
        if run := run_in(path):
            files += [path / name for name in (RUN_FILE, *run.digests)]
        elif (path / "config.json").is_file():
            files += [one for one in visible_files(path) if _OF_A_MODEL.search(one.name)]
        return files

    def folders(self) -> list[Path]:
        """Return the folders of texts that are read: a corpus, or those that hold classes."""
        path = self.path
        if not path.is_dir() or run_in(path):
            return []
        splits = [inner for inner in subfolders(path) if split_named(inner.name)]
        if nested := [inner for inner in splits if has_class_folders(inner)]:
            return nested
        if self.is_corpus:
            has_train = any(split_named(file.name) == "train" for file in self._split_files())
            return [] if has_train else [path]
        return [path] if not self._split_files() and has_class_folders(path) else []

    def files(self) -> Iterator[Path]:
        yield from self.single_files()
        for folder in self.folders():
            if self.is_corpus:
                yield from (file for file in folder.rglob("*") if file.is_file())
            else:
                yield from (file for inner in subfolders(folder) for file in visible_files(inner))

    def _split_files(self) -> list[Path]:
        return [file for file in data_files(self.path) if split_named(file.name)]


def run_in(folder: Path) -> Run | None:
    """Return the folder's run, if it has one. Other programs write a run.json too."""
    with suppress(InputError, OSError):
        return read_run(folder)
    return None


_being_read: ContextVar[tuple[Source, ...]] = ContextVar("being_read", default=())


@contextmanager
def protecting(settings: Settings, config: Path | None = None) -> Iterator[None]:
    """Within the block, no file that these settings name is replaced or deleted."""
    sources = [*sources_in(vars(settings)), *([Source(config)] if config else [])]
    token = _being_read.set((*_being_read.get(), *sources))
    try:
        yield
    finally:
        _being_read.reset(token)


def being_read() -> tuple[Source, ...]:
    return _being_read.get()


def sources_in(values: Mapping[str, Any], folder: Path | None = None) -> Iterator[Source]:
    """Yield what these settings name on this machine. Relative paths start from `folder`."""
    for key, value in values.items():
        if key == "variants":
            for table in value.values():
                yield from sources_in(table, folder)
        elif key in INPUT_SETTINGS:
            for item in value if isinstance(value, list | tuple) else [value]:
                if isinstance(item, Mapping):
                    yield from sources_in(item, folder)
                elif item and (path := _on_this_machine(str(item), folder)):
                    yield Source(path, key in _CORPORA)


def _on_this_machine(name: str, folder: Path | None) -> Path | None:
    if Path(name) == STDIN:
        return STDIN
    # The command itself reports a name that leads nowhere.
    with suppress(InputError, OSError, RuntimeError):
        return local_path(str(folder / name) if folder else name)
    return None


def among(paths: Iterable[Path], sources: Iterable[Source]) -> set[Path]:
    """Return those of the paths that are files of the sources, under any name or link."""
    by_identity: dict[tuple[int, int], set[Path]] = {}
    for path in paths:
        if path.is_file() and (identity := _identity(path)):
            by_identity.setdefault(identity, set()).add(path)
    if not by_identity:
        return set()
    read = {_identity(file) for source in sources for file in source.files()}
    return {path for identity, own in by_identity.items() if identity in read for path in own}


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        status = os.fstat(sys.stdin.fileno()) if path == STDIN else path.stat()
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino


def digests_of(sources: Iterable[Source]) -> list[str]:
    """Return what a run records of its sources. It spells out no path, since runs get uploaded.

    A file is known by its place even after an edit, and by its content even after a move.
    """
    digests = set()
    for source in sources:
        # A run's own record protects its files.
        if source.path != STDIN and not run_in(source.path):
            for file in filter(Path.is_file, source.single_files()):
                digests |= {_place_digest("file", file), _content_digest(file)}
            kind = "corpus" if source.is_corpus else "classes"
            digests |= {_place_digest(kind, folder) for folder in source.folders()}
    return sorted(digests)


def was_read_by(path: Path, folder: Path, run: Run) -> bool:
    """Return whether the run in this folder read the file."""
    if not path.is_file():
        return False
    file = path.resolve()
    digests = {
        _place_digest("file", file),
        _content_digest(file),
        _place_digest("classes", file.parent.parent),
        *(_place_digest("corpus", parent) for parent in file.parents),
    }
    if digests & set(run.read_files):
        return True
    # Without digests there are only the paths as typed, and the run most likely lies somewhere
    # under the folder in which they were typed.
    starts = [None] if run.read_files else [None, *folder.resolve().parents]
    typed = run.settings | {"data": run.data}
    return any(among([path], sources_in(typed, start)) for start in starts)


def _place_digest(kind: str, path: Path) -> str:
    return _short_digest(kind.encode() + b":" + os.fsencode(path.resolve()))


def _content_digest(path: Path) -> str:
    with path.open("rb") as file:
        return _short_digest(b"%d:" % path.stat().st_size + file.read(_BYTES_TO_KNOW_A_FILE))


def _short_digest(content: bytes) -> str:
    return hashlib.blake2b(content, digest_size=8).hexdigest()
