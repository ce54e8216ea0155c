"""This module writes files atomically: either whole or not at all.

The content goes to a temporary file in the same folder, which is then renamed over the target. So a
failure leaves the old file intact, and if two processes write at once, the last to finish wins. A
pipe, a device or an open descriptor such as `/dev/stdout` cannot be replaced, and is written to as
a stream.
"""

import os
import re
import secrets
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

OWNER_ONLY = 0o600
# This is the mode that `open` asks for. The user's umask narrows it.
_DEFAULT_MODE = 0o666
# A file's name may have 255 bytes, and a character takes up to four.
_NAME_CHARACTERS = 50
_DRAFT = re.compile(r"\..*\.[0-9a-f]{16}\.draft", re.DOTALL)
_DESCRIPTOR = re.compile(r"/(?:dev|proc/(?P<process>\d+)(?:/task/\d+)?)/fd/(?P<number>\d+)")
# Linux gives up on a chain of symbolic links at this length.
_MAX_LINKS = 40


@contextmanager
def open_whole(path: Path, mode: str = "w", **options: Any) -> Iterator[IO[Any]]:
    """Open a file for atomic writing, with the mode and options of `open`.

    The file is replaced only if the block ends without an error. Text is UTF-8 by default.
    """
    if "b" not in mode:
        options.setdefault("encoding", "utf-8")
    if (descriptor := _descriptor_of(path)) is not None:
        # Opening the path again would empty a file to which the shell appends.
        with os.fdopen(os.dup(descriptor), mode, **options) as file:
            yield file
    elif is_stream(path):
        with path.open(mode, **options) as file:
            yield file
    else:
        with _draft_of(path) as draft, draft.open(mode, **options) as file:
            yield file


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path, whose content replaces `path` atomically when the block ends.

    Use this for a library that wants a file name, or that needs to seek.
    """
    if not is_stream(path):
        with _draft_of(path) as draft:
            yield draft
        return
    with tempfile.TemporaryDirectory(prefix="tmcli-") as folder:
        draft = Path(folder) / "draft"
        yield draft
        with draft.open("rb") as source, open_whole(path, "wb") as stream:
            shutil.copyfileobj(source, stream)


def is_stream(path: Path) -> bool:
    """Return whether the path is a pipe, a device or a descriptor that this process has open."""
    if _descriptor_of(path) is not None:
        return True
    return path.exists() and not path.is_file() and not path.is_dir()


def is_draft(path: Path) -> bool:
    """Return whether the path is the temporary file of an atomic write.

    Only a killed process leaves such a file behind.
    """
    return bool(_DRAFT.fullmatch(path.name))


def copy_access(old: Path, new: Path) -> None:
    """Give the file `new` the permissions of `old`, and its group and owner where allowed."""
    status = old.stat()
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(new, -1, status.st_gid)
            os.chown(new, status.st_uid, -1)
    # Some file systems, such as FAT, have no modes.
    with suppress(PermissionError):
        new.chmod(stat.S_IMODE(status.st_mode))


@contextmanager
def _draft_of(path: Path) -> Iterator[Path]:
    """Yield the path of a new, empty file that replaces `path` if the `with` block succeeds.

    The new file is in the same folder as the file that it replaces, so the rename is atomic.
    """
    # A symbolic link stays, and the file that it points to is replaced.
    target = path.resolve()
    draft = target.with_name(f".{target.name[:_NAME_CHARACTERS]}.{secrets.token_hex(8)}.draft")
    # The old file may be private, so the draft is private until it takes over that file's mode.
    draft.touch(OWNER_ONLY if target.exists() else _DEFAULT_MODE, exist_ok=False)
    try:
        yield draft
        # Otherwise a power cut could leave the new name with none of the content.
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        with suppress(FileNotFoundError):
            copy_access(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _descriptor_of(path: Path) -> int | None:
    """Return the file descriptor that a path refers to, such as 1 for `/dev/stdout`, or None."""
    for _ in range(_MAX_LINKS):
        path = path.parent.resolve() / path.name
        match = _DESCRIPTOR.fullmatch(path.as_posix())
        if match and match["process"] in (None, str(os.getpid())):
            return int(match["number"])
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None
