"""`--log-to`: the history as it grows, for TensorBoard."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from accelerate.tracking import TensorBoardTracker

History = list[dict[str, Any]]


@contextmanager
def tracked(folder: Path | None) -> Iterator[Callable[[History], None]]:
    """Gives a function that writes the new entries. After a resume, those are all of them."""
    if folder is None:
        yield lambda history: None
        return
    tracker, written = TensorBoardTracker(folder.name, folder.parent), 0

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
