"""This module tells the files that tmcli wrote to an output folder apart from the user's files."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from tmcli.errors import InputError, listed
from tmcli.progress import log
from tmcli.runs.digests import file_digest
from tmcli.runs.input_files import being_read, input_files_among
from tmcli.runs.record import CARD_FILE, RUN_FILE, Run, read_run

# A run writes its record last, but unpacking a copy can make a file look this much newer.
_SECONDS_OF_SLACK = 2


@dataclass(frozen=True)
class OwnFiles:
    """`OwnFiles` lists the files that tmcli wrote to an output folder, and so may replace.

    Two kinds of file are left out, and so are never replaced: the current command's inputs, and the
    files in a subfolder that is a symbolic link.
    """

    folder: Path
    unchanged: list[Path]
    edited: list[Path]

    @classmethod
    def of(cls, folder: Path, record: Path) -> Self:
        """Find the files that tmcli wrote to `folder`, and separate the unchanged from the edited.

        `record` is the path of the `run.json` that lists those files. If it does not exist, the
        returned `OwnFiles` lists no files.
        """
        if not record.is_file():
            return cls(folder, [], [])
        run = read_run(record.parent, record.name)
        names = {
            path: name
            for name, digest in run.digests.items()
            for path in ([folder / name] if digest else folder.glob(name))
            if (path.is_symlink() or path.is_file()) and not _blocking_folder(folder, path)
        }
        paths = sorted(names.keys() - input_files_among(names, being_read()))
        edited = [path for path in paths if _is_edited(path, names[path], run, record)]
        return cls(folder, [path for path in paths if path not in edited], edited)

    def refuse_clashes(self, new_names: Iterable[str]) -> None:
        """Raise an error if writing the files `new_names` would overwrite one of the user's files.

        Overwriting a file that the current command reads is an error too.
        """
        replaceable = {*self.unchanged, *self.edited}
        clashes = []
        for path in (self.folder / name for name in new_names):
            if blocking := _blocking_folder(self.folder, path):
                clashes.append(blocking)
            elif os.path.lexists(path) and path not in replaceable:
                clashes.append(path)
        if read := input_files_among(clashes, being_read()):
            raise InputError(
                f"{listed(sorted(read))} is read by this command, and would be lost. Give another "
                "-o."
            )
        if clashes:
            raise InputError(
                f"{listed(dict.fromkeys(clashes))} is your own, and the new run needs that name. "
                "Nothing was changed. Move it and repeat the command, or give another -o."
            )

    def clear(self) -> None:
        """Delete tmcli's unedited files from the output folder, and rename the edited ones."""
        for path in self.edited:
            keep_aside(path)
        for path in self.unchanged:
            path.unlink()
        parents = {parent for path in self.unchanged for parent in path.parents}
        for parent in sorted(parents, reverse=True):
            if self.folder in parent.parents:
                # A folder that holds a file of the user's stays.
                with suppress(OSError):
                    parent.rmdir()


def keep_aside(path: Path) -> None:
    """Rename a file that may hold the user's edits, so that tmcli does not overwrite it.

    For example, `README.md` becomes `README-edited-<hash>.md`, and a warning is logged.
    """
    stem = f"{path.stem}-edited-{short_digest(path) or 'link'}"
    kept = path.with_stem(stem)
    number = 1
    while os.path.lexists(kept):
        number += 1
        kept = path.with_stem(f"{stem}-{number}")
    path.rename(kept)
    log.warning(f"{path} may hold changes of yours, so it is kept as {kept.name}.")


def short_digest(path: Path) -> str | None:
    """Return the first 8 hex digits of a file's SHA-256, or None if the path is not a file."""
    return file_digest(path)[:8] if path.is_file() else None


def files_under(folder: Path) -> list[str]:
    """Return the sorted relative paths of the files in a folder and its subfolders.

    The top-level `run.json` is left out.
    """
    paths = (path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
    return sorted(name for name in paths if name != RUN_FILE)


def _is_edited(path: Path, name: str, run: Run, record: Path) -> bool:
    """Return whether the user may have changed the file at `path` since tmcli wrote it.

    `run` is the content of the `run.json` at the path `record`, which lists the file as `name`. If
    no hash of the file was stored, its modification time decides.
    """
    if path.is_symlink() or name in run.accepted:
        return True
    if digest := run.digests[name]:
        return file_digest(path) != digest
    if name == CARD_FILE:
        return short_digest(path) != run.card_fingerprint
    return path.stat().st_mtime > record.stat().st_mtime + _SECONDS_OF_SLACK


def _blocking_folder(folder: Path, path: Path) -> Path | None:
    """Return a parent of `path`, below `folder`, that is a symbolic link or a regular file.

    The result is None if every such parent is a real folder or does not exist.
    """
    for parent in path.parents:
        if parent == folder:
            break
        if parent.is_symlink() or (parent.exists() and not parent.is_dir()):
            return parent
    return None
