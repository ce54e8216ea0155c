"""This module writes the training history to TensorBoard as it grows, for `--log-to`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from accelerate.tracking import TensorBoardTracker

History = list[dict[str, Any]]


@contextmanager
def tracked(folder: Path | None) -> Iterator[Callable[[History], None]]:
    """Yield a function that logs a training history as TensorBoard files in `folder`.

    Each call takes the whole history so far, and writes the entries that earlier calls have not
    written. If `folder` is None, the function does nothing.
    """
    if folder is None:
        yield lambda history: None
        return
    tracker = TensorBoardTracker(folder.name, folder.parent)
    written = 0

    def write(history: History) -> None:
        nonlocal written
        for entry in history[written:]:
            tracker.log({k: v for k, v in entry.items() if k != "step"}, step=entry["step"])
        written = len(history)

    tracker.start()
    try:
        yield write
    finally:
        tracker.finish()
