"""How the lower layers tell of their work without printing: a logger and progress bars."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

log = logging.getLogger("tmcli")

Update = Callable[[float | None, str], None]
"""Takes the share that is done, from 0 to 1 or None for a stream, and a short status."""
Display = Callable[[str], AbstractContextManager[Update]]


def no_display(title: str) -> AbstractContextManager[Update]:
    return nullcontext(lambda share, status: None)


display: ContextVar[Display] = ContextVar("display", default=no_display)

_shares: ContextVar[dict[str, list[int]] | None] = ContextVar("shares", default=None)

_noted: ContextVar[dict[str, tuple[int, int]] | None] = ContextVar("noted", default=None)

LONG_SECONDS = 30 * 60
_SECONDS_TO_JUDGE = 15


@contextmanager
def track(title: str, shortcuts: str = "") -> Iterator[Update]:
    """Show progress. If the work will be long, say so once and name the `shortcuts`."""
    first: tuple[float, float] | None = None
    judged = not shortcuts

    def update(share: float | None, status: str) -> None:
        nonlocal first, judged
        show(share, status)
        if share is None:
            return
        # The first update is the baseline: it carries the warm-up, and any resumed share.
        first = first or (time.monotonic(), share)
        seconds, gained = time.monotonic() - first[0], share - first[1]
        if not judged and seconds > _SECONDS_TO_JUDGE and gained > 0:
            judged, left = True, (1 - share) * seconds / gained
            if left > LONG_SECONDS:
                log.warning(
                    f"{title} will take about {duration(left)}. To shorten it: {shortcuts}."
                )

    with display.get()(title) as show:
        yield update


@contextmanager
def without_bars() -> Iterator[None]:
    token = display.set(no_display)
    try:
        yield
    finally:
        display.reset(token)


@contextmanager
def silently() -> Iterator[None]:
    """Log nothing in the block. This is for a second pass, whose notes would all be repeats."""
    was_disabled, log.disabled = log.disabled, True
    try:
        yield
    finally:
        log.disabled = was_disabled


def warn_of_share(part: int, whole: int, what: str) -> None:
    """Say that `part` of `whole` texts are `what`: at once, or at the end of `summed_shares`."""
    if (totals := _shares.get()) is not None:
        before = totals.get(what, [0, 0])
        totals[what] = [before[0] + part, before[1] + whole]
    elif part:
        log.warning(share_of_texts(part, whole, what))
        noted = _noted.get()
        if noted is not None and whole > noted.get(what, (0, 0))[1]:
            noted[what] = (part, whole)


@contextmanager
def noted_shares() -> Iterator[dict[str, tuple[int, int]]]:
    """Keep each share that is told in the block, as it was for the most texts."""
    noted: dict[str, tuple[int, int]] = {}
    token = _noted.set(noted)
    try:
        yield noted
    finally:
        _noted.reset(token)


def share_of_texts(part: int, whole: int, what: str) -> str:
    return f"{part:,} of {whole:,} texts ({part / whole:.1%}) {what}"


@contextmanager
def summed_shares(told: bool = True) -> Iterator[dict[str, list[int]]]:
    """For work that comes in chunks, so that a share is told once and of the whole."""
    totals: dict[str, list[int]] = {}
    outer = _shares.get()
    _shares.set(totals)
    try:
        yield totals
    finally:
        _shares.set(outer)
    for what, (part, whole) in totals.items() if told else ():
        warn_of_share(part, whole, what)


class Stopwatch:
    """Times a block, counting in any work that an earlier run did for it."""

    _added = 0.0

    @classmethod
    def add(cls, seconds: float) -> None:
        cls._added += seconds

    def __enter__(self) -> "Stopwatch":
        self._start = time.perf_counter() + Stopwatch._added
        return self

    def __exit__(self, *error: object) -> None:
        self.seconds = time.perf_counter() + Stopwatch._added - self._start


def duration(seconds: float) -> str:
    """A length of time, as a person would say it."""
    if seconds < 0.1:
        return f"{seconds:.2f} s" if seconds >= 0.005 else "< 0.01 s"
    if seconds < 120:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
