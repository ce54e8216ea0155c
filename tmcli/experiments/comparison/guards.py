"""What surrounds the runs of a comparison: its folder, its deadline and its messages."""

import _thread
import logging
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from tmcli.errors import InputError, listed
from tmcli.progress import log
from tmcli.runs.comparison import COMPARISON_FILE
from tmcli.runs.folder import LEFT_BY_FILE_MANAGERS, check_can_write
from tmcli.runs.whole_files import is_draft

_LOCK = ".lock"


def check_folder(folder: Path) -> None:
    check_can_write(folder)
    if folder.exists() and not (folder / COMPARISON_FILE).is_file():
        names = {path.name for path in folder.iterdir() if not is_draft(path)}
        if names := names - LEFT_BY_FILE_MANAGERS - {_LOCK}:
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


def finishes_by(deadline: float | None, work: Callable[[], None]) -> bool:
    """At this `time.monotonic`, stop the work as SIGTERM would: a network saves first."""
    if deadline is None:
        work()
        return True
    passed = threading.Event()

    def interrupt() -> None:
        passed.set()
        _thread.interrupt_main(signal.SIGTERM)

    if (seconds := deadline - time.monotonic()) <= 0:
        return False
    timer = threading.Timer(seconds, interrupt)
    earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        try:
            timer.start()
            work()
        finally:
            timer.cancel()
    except KeyboardInterrupt:
        if not passed.is_set():
            raise
        return False
    finally:
        signal.signal(signal.SIGTERM, earlier)
    return True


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
