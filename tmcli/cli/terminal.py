"""This module writes messages, tables and progress bars to the terminal.

The user's own text is always shown literally, never interpreted as markup or control codes.
"""

import json
import logging
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.table import Table as RichTable
from rich.text import Text

from tmcli import progress
from tmcli.reporting.tables.table import Shaded, TextTable, visible

_SECONDS_BETWEEN_LINES = 30
# Tables that go to a pipe or a file get this width, so that their rows are not wrapped.
_UNLIMITED_WIDTH = 1000
_MIN_TEXT_WIDTH = 8
_MAX_HEADING_WIDTH = 16
_WRAP_HEADINGS_FROM_COLUMNS = 10

messages = Console(stderr=True, markup=False, highlight=False, emoji=False)


def show_message(text: str, prefix: str = "", style: str = "") -> None:
    """Print a message to standard error, after a `prefix` in the given Rich `style`."""
    # A terminal gets lines that are wrapped between words, and a log gets each message whole.
    message = Text.assemble((prefix, style), visible(text))
    messages.print(message, soft_wrap=not messages.is_terminal)


def show_json(value: Any) -> None:
    """Print a value to standard output as indented JSON."""
    sys.stdout.write(json.dumps(value, indent=2) + "\n")


def show_lines(lines: Iterable[str]) -> None:
    """Write lines to standard output in UTF-8.

    A pipe gets them unchanged, and a terminal gets their control characters made visible.
    """
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    is_terminal = sys.stdout.isatty()
    for line in lines:
        sys.stdout.write("\t".join(map(visible, line.split("\t"))) if is_terminal else line)


def show_tables(tables: list[TextTable], shaded: Shaded | None = None) -> None:
    """Print tables to standard output, each with its title and its notes.

    `shaded` is an optional highlighted text to print under each title, split into (substring,
    strength) pairs such as `[("great", 0.9), (" film", 0.1)]`. A strength sets the substring's
    colour, and runs from -1 (against the explained label) to 1 (for it).
    """
    results = Console(width=None if sys.stdout.isatty() else _UNLIMITED_WIDTH, highlight=False)
    for table in tables:
        results.print(Text(f"\n{visible(table.title)}", style="bold"))
        if shaded:
            parts = [(visible(part), _shade(strength)) for part, strength in shaded]
            results.print(Text.assemble(*parts))
        if table.rows:
            grid, min_width = _grid(table)
            # A narrow terminal may wrap a heading, a name or a whole row, but never a number.
            Console(width=max(results.width, min_width), highlight=False).print(grid)
        for note in table.notes:
            results.print(Text(visible(note), style="dim" if table.rows else ""))


def _shade(strength: float) -> str:
    """Return the Rich style that highlights a word by its effect on a prediction, from -1 to 1.

    Bold marks a strong effect and underline a negative one, so both show without colour too.
    """
    colour = "bright_blue" if strength > 0 else "dark_orange underline"
    if abs(strength) > 0.5:
        return f"{colour} bold reverse"
    if abs(strength) > 0.15:
        return colour
    return ""


def _grid(table: TextTable) -> tuple[RichTable, int]:
    """Return `table` as a Rich table, and the minimum width in characters needed to print it."""
    grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    min_width = 0
    for index, name in enumerate(table.columns):
        cells = [row[index] for row in table.rows]
        if index < table.text_columns:
            width = min(_MIN_TEXT_WIDTH, max(map(len, [name, *cells])))
            grid.add_column(Text(visible(name)), overflow="fold")
        else:
            if len(table.columns) < _WRAP_HEADINGS_FROM_COLUMNS:
                heading_width = len(name)
            else:
                heading_width = max(map(len, name.split()), default=0)
            width = max(*map(len, cells), min(heading_width, _MAX_HEADING_WIDTH))
            grid.add_column(Text(visible(name)), justify="right", overflow="fold", width=width)
        min_width += width + 2
    for row in table.rows:
        grid.add_row(*(Text(visible(cell)) for cell in row))
    return grid, min_width - 2


class _Handler(logging.Handler):
    """This logging handler prints log messages to standard error.

    Warnings and errors get the prefix `Warning: `.
    """

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        show_message(record.getMessage(), prefix, "bold yellow")


@contextmanager
def reporting() -> Iterator[None]:
    """Show tmcli's log messages and progress on standard error while the block runs."""
    handler = _Handler()
    progress.log.addHandler(handler)
    progress.log.setLevel(logging.INFO)
    progress.log.propagate = False
    token = progress.display.set(_Bars().bar if messages.is_terminal else _progress_lines)
    try:
        yield
    finally:
        progress.display.reset(token)
        progress.log.removeHandler(handler)
        progress.log.propagate = True


class _Bars:
    """This class shows all progress bars in one live display, so that bars can nest.

    For example, a bar for scoring appears and disappears while the bar for training stays.
    """

    def __init__(self) -> None:
        self._display = Progress(
            TextColumn("{task.description}"),
            BarColumn(bar_width=20),
            TaskProgressColumn(),
            TextColumn("{task.fields[status]}", markup=False),
            TimeRemainingColumn(compact=True),
            console=messages,
            transient=True,
            redirect_stdout=False,
            refresh_per_second=2,
            speed_estimate_period=300,
        )

    @contextmanager
    def bar(self, title: str) -> Iterator[progress.Update]:
        """Show a progress bar during the block, and yield the function that updates it."""
        task = self._display.add_task(title, total=None, status="")
        self._display.start()
        try:
            yield lambda share, status: self._display.update(
                task, total=None if share is None else 1, completed=share, status=status
            )
        finally:
            self._display.remove_task(task)
            if not self._display.tasks:
                self._display.stop()


@contextmanager
def _progress_lines(title: str) -> Iterator[progress.Update]:
    """Yield a function that prints a line of progress, at most once every 30 seconds.

    Each line starts with `title`. The function takes the fraction done (None if unknown) and a
    status text. These lines replace the progress bar when standard error is not a terminal.
    """
    last_time = time.monotonic()
    last_share = 0.0

    def update(share: float | None, status: str) -> None:
        nonlocal last_time, last_share
        seconds = time.monotonic() - last_time
        if seconds < _SECONDS_BETWEEN_LINES:
            return
        if share is None:
            show_message(f"{title}  {status}")
        elif last_share < share < 1:
            left = progress.duration((1 - share) * seconds / (share - last_share))
            show_message("  ".join(filter(None, [f"{title} {share:.0%}", status, f"{left} left"])))
        last_time = time.monotonic()
        last_share = share or 0.0

    yield update
