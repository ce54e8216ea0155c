"""This module has the folder lock, the time limit and the log filter of `tmcli compare`."""

import _thread
import logging
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tmcli.errors import InputError, listed
from tmcli.progress import log
from tmcli.runs.atomic_writes import is_draft
from tmcli.runs.comparison import COMPARISON_FILE
from tmcli.runs.folder import LEFT_BY_FILE_MANAGERS, check_can_write
from tmcli.runs.locks import acquire_lock

_LOCK_FILE = ".lock"


def check_folder(folder: Path) -> None:
    """Raise `InputError` unless `tmcli compare` may use `folder` for its output.

    The folder must be writable, and must be new, empty or the output of an earlier `tmcli compare`.
    """
    check_can_write(folder)
    if not folder.exists() or (folder / COMPARISON_FILE).is_file():
        return
    names = {path.name for path in folder.iterdir() if not is_draft(path)}
    if foreign := names - LEFT_BY_FILE_MANAGERS - {_LOCK_FILE}:
        raise InputError(
            f"{folder} is not a comparison, and holds {listed(sorted(foreign), 3)}. It is left "
            "as it is. Give -o a new or empty folder."
        )


@contextmanager
def locked_folder(folder: Path) -> Iterator[None]:
    """Create and lock a comparison's folder, so that no other comparison writes to it meanwhile."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = acquire_lock(folder / _LOCK_FILE, "comparison", folder)
    try:
        yield
    finally:
        lock.release()


def finishes_by(deadline: float | None, work: Callable[[], None]) -> bool:
    """Call `work`, interrupt it at the deadline, and return whether it finished in time.

    The deadline is a value of `time.monotonic()`. The interruption acts like SIGTERM, so a network
    that is being trained saves a checkpoint first.
    """
    if deadline is None:
        work()
        return True
    deadline_passed = threading.Event()

    def interrupt() -> None:
        deadline_passed.set()
        _thread.interrupt_main(signal.SIGTERM)

    seconds_left = deadline - time.monotonic()
    if seconds_left <= 0:
        return False
    timer = threading.Timer(seconds_left, interrupt)
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        try:
            timer.start()
            work()
        finally:
            timer.cancel()
    except KeyboardInterrupt:
        if not deadline_passed.is_set():
            raise
        return False
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
    return True


class NewWarningsFilter(logging.Filter):
    """This log filter passes each distinct warning once, and drops all less severe messages.

    It also keeps the warnings that it has passed, so that the report can list them.
    """

    def __init__(self) -> None:
        super().__init__()
        self.messages: list[str] = []

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno < logging.WARNING or record.getMessage() in self.messages:
            return False
        self.messages.append(record.getMessage())
        return True

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Apply this filter to tmcli's log inside the `with` block, so only new warnings show."""
        log.addFilter(self)
        try:
            yield
        finally:
            log.removeFilter(self)
