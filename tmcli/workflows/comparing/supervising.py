"""What surrounds the runs of a comparison: its folder, its deadline and its messages."""

import _thread
import logging
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from tmcli.errors import InputError, listed
from tmcli.progress import log
from tmcli.runs.comparison import COMPARISON_FILE
from tmcli.runs.folder import LEFT_BY_FILE_MANAGERS, check_can_write

_LOCK = ".lock"


def check_folder(folder: Path) -> None:
    check_can_write(folder)
    if folder.exists() and not (folder / COMPARISON_FILE).is_file():
        names = {path.name for path in folder.iterdir()} - LEFT_BY_FILE_MANAGERS - {_LOCK}
        if names:
            raise InputError(
                f"{folder} is not a comparison, and holds {listed(sorted(names), 3)}. It is left "
                "as it is. Give -o a new or empty folder."
            )


@contextmanager
def holding(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / _LOCK, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(
            f"Another comparison is writing to {folder}. Wait, or choose another -o."
        ) from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def until(deadline: float | None) -> Iterator[threading.Event]:
    """End the block at this `time.monotonic` as SIGTERM would, so a network saves first.

    Gives an event that tells whether that happened.
    """
    passed = threading.Event()
    if deadline is None:
        yield passed
        return

    def interrupt() -> None:
        passed.set()
        _thread.interrupt_main(signal.SIGTERM)

    earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)
    timer = threading.Timer(max(0.0, deadline - time.monotonic()), interrupt)
    try:
        timer.start()
        yield passed
    except KeyboardInterrupt:
        if not passed.is_set():
            raise
    finally:
        timer.cancel()
        signal.signal(signal.SIGTERM, earlier)


class Warnings(logging.Filter):
    """Lets each warning through once and keeps it for the report. Drops the runs' own notes."""

    def __init__(self) -> None:
        super().__init__()
        self.told: list[str] = []

    def filter(self, record: logging.LogRecord) -> bool:
        is_new = record.levelno >= logging.WARNING and record.getMessage() not in self.told
        self.told += [record.getMessage()] * is_new
        return is_new

    @contextmanager
    def only(self) -> Iterator[None]:
        log.addFilter(self)
        try:
            yield
        finally:
            log.removeFilter(self)
