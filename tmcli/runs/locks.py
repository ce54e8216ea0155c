"""This module keeps two commands from writing to the same output at once."""

from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from tmcli.errors import InputError


def acquire_lock(lock_file: Path, writer: str, output: Path) -> BaseFileLock:
    """Lock `lock_file` and return the lock, which the caller must release.

    If another process holds it, raise an `InputError` that names `output`. `writer` is what that
    process is called in the message, such as "run".
    """
    lock = FileLock(lock_file, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(
            f"Another {writer} is writing to {output}. Wait, or choose another -o."
        ) from None
    return lock
