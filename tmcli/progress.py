"""This module lets any part of tmcli report its progress without printing.

It provides the logger and progress bars, which the command line displays, and a stopwatch.
"""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

log = logging.getLogger("tmcli")

Update = Callable[[float | None, str], None]
"""An `Update` takes the share of the work that is done (None if unknown) and a short status."""
Display = Callable[[str], AbstractContextManager[Update]]
"""A `Display` takes a title, and opens a progress indicator that gives an `Update` function."""


def no_display(title: str) -> AbstractContextManager[Update]:
    """Return a progress indicator that shows nothing, which is the default outside the CLI."""
    return nullcontext(lambda share, status: None)


display: ContextVar[Display] = ContextVar("display", default=no_display)

# These hold the counts of the innermost `summed_shares` and `noted_shares` blocks.
_shares: ContextVar[dict[str, list[int]] | None] = ContextVar("shares", default=None)
_split: ContextVar[str] = ContextVar("split", default="")
_noted: ContextVar[dict[str, tuple[int, int]] | None] = ContextVar("noted", default=None)

# Work that is expected to take longer than this gets a warning.
LONG_SECONDS = 30 * 60
# The remaining time is estimated only once the work has run for this long.
_SECONDS_BEFORE_ESTIMATE = 15


@contextmanager
def track(title: str, shortcuts: str = "") -> Iterator[Update]:
    """Show a progress bar during the block, and yield the function that updates it.

    `shortcuts` is advice on saving time, such as "fewer or shorter texts". If it is given and over
    30 minutes of work remain, one warning gives the expected time and that advice.
    """
    first: tuple[float, float] | None = None
    may_warn = bool(shortcuts)

    def update(share: float | None, status: str) -> None:
        nonlocal first, may_warn
        show(share, status)
        if share is None:
            return
        # Speed is measured from the first update, which includes the warm-up and any resumed work.
        if first is None:
            first = (time.monotonic(), share)
        first_time, first_share = first
        seconds = time.monotonic() - first_time
        gained = share - first_share
        if may_warn and seconds > _SECONDS_BEFORE_ESTIMATE and gained > 0:
            may_warn = False
            left = (1 - share) * seconds / gained
            if left > LONG_SECONDS:
                log.warning(
                    f"{title} will take about {duration(left)}. To shorten it: {shortcuts}."
                )

    with display.get()(title) as show:
        yield update


@contextmanager
def without_bars() -> Iterator[None]:
    """Show no progress bars for the work inside the block."""
    token = display.set(no_display)
    try:
        yield
    finally:
        display.reset(token)


@contextmanager
def silently() -> Iterator[None]:
    """Suppress tmcli's log messages inside the block, as when a file is read a second time."""
    was_disabled = log.disabled
    log.disabled = True
    try:
        yield
    finally:
        log.disabled = was_disabled


def warn_of_share(part: int, whole: int, what: str) -> None:
    """Warn that `part` of `whole` texts have the problem `what`, such as "are empty".

    Nothing is logged if `part` is 0. Inside a `summed_shares` block, the counts are added up
    instead, and one warning is logged when the block ends.
    """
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
    """Yield a dictionary that records the `warn_of_share` warnings of the `with` block.

    The warning "3 of 200 texts are empty" is recorded as `{"are empty": (3, 200)}`. If a problem is
    logged more than once, the entry with the largest total number of texts is kept.
    """
    noted: dict[str, tuple[int, int]] = {}
    token = _noted.set(noted)
    try:
        yield noted
    finally:
        _noted.reset(token)


def share_of_texts(part: int, whole: int, what: str) -> str:
    """Return a sentence such as "3 of 200 texts (1.5%) are empty.", which ends with `what`."""
    texts = f"{_split.get()} texts".strip()
    return f"{part:,} of {whole:,} {texts} ({part / whole:.1%}) {what}"


@contextmanager
def in_split(name: str) -> Iterator[None]:
    """Name the split in the block's warnings, as in "3 of 200 test texts are empty"."""
    token = _split.set(name)
    try:
        yield
    finally:
        _split.reset(token)


@contextmanager
def summed_shares(warn: bool = True) -> Iterator[dict[str, list[int]]]:
    """Merge the block's warnings like "3 of 200 texts are empty" into one for each problem.

    This is for work that calls `warn_of_share` once for each chunk of texts. The yielded dictionary
    maps each problem to its totals of affected texts and of all texts. If `warn` is false, no
    warning is logged.
    """
    totals: dict[str, list[int]] = {}
    outer = _shares.get()
    _shares.set(totals)
    try:
        yield totals
    finally:
        _shares.set(outer)
    if warn:
        for what, (part, whole) in totals.items():
            warn_of_share(part, whole, what)


class Stopwatch:
    """A `Stopwatch` times a `with` block, and stores the time in its `seconds` attribute.

    The time includes any seconds passed to `add`, such as the time that cached features once took
    to compute.
    """

    _added = 0.0

    @classmethod
    def add(cls, seconds: float) -> None:
        """Add seconds to every running stopwatch, to count work whose cached result was reused."""
        cls._added += seconds

    def __enter__(self) -> "Stopwatch":
        self._start = time.perf_counter() + Stopwatch._added
        return self

    def __exit__(self, *error: object) -> None:
        self.seconds = time.perf_counter() + Stopwatch._added - self._start


def duration(seconds: float) -> str:
    """Format a number of seconds for a person, such as `2.5 s`, `12 min` or `3.1 h`."""
    if seconds < 0.005:
        return "< 0.01 s"
    if seconds < 0.1:
        return f"{seconds:.2f} s"
    if seconds < 10:
        return f"{seconds:.1f} s"
    if seconds < 120:
        return f"{seconds:.0f} s"
    if seconds < 7200:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"
