"""This module computes the SHA-256 digests that show whether a saved model's files have changed."""

import hashlib
from functools import lru_cache
from pathlib import Path

# Git and Windows editors change the line endings of these files, which leaves their meaning intact.
_TEXT_SUFFIXES = {".json", ".jsonl", ".txt", ".md", ".toml", ".py", ".jinja"}
# Smaller files are hashed again each time, which is quick and trusts no timestamp.
_CACHED_FROM_BYTES = 1_000_000


def file_digest(path: Path) -> str:
    """Return the SHA-256 of a file. In a text file, CRLF counts as LF."""
    status = path.stat()
    if status.st_size < _CACHED_FROM_BYTES:
        return _digest(path)
    version = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return _cached_digest(path.absolute(), version)


@lru_cache(maxsize=256)
def _cached_digest(path: Path, version: tuple[int, ...]) -> str:
    """Return a file's SHA-256, cached by its path and `version` (its inode, size and timestamps).

    One command may open a model several times, and should hash its weights only once.
    """
    return _digest(path)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        if path.suffix not in _TEXT_SUFFIXES:
            return hashlib.file_digest(file, "sha256").hexdigest()
        digest = hashlib.sha256()
        for line in file:
            digest.update(line.replace(b"\r\n", b"\n"))
        return digest.hexdigest()
