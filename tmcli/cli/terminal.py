"""What reaches the terminal. Users' text is shown as text: no markup, no control codes."""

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
_UNLIMITED_WIDTH, _NARROWEST_TEXT = 1000, 8
_MANY_COLUMNS = 10

messages = Console(stderr=True, markup=False, highlight=False, emoji=False)


def tell(text: str, lead: str = "", style: str = "") -> None:
    # A terminal gets lines that end between words, and a log gets each message whole.
    messages.print(Text.assemble((lead, style), visible(text)), soft_wrap=not messages.is_terminal)


def show_json(value: Any) -> None:
    sys.stdout.write(json.dumps(value, indent=2) + "\n")


def show_lines(lines: Iterable[str]) -> None:
    """As they are for a pipe, and with control characters made visible for a person."""
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    for_person = sys.stdout.isatty()
    for line in lines:
        sys.stdout.write("\t".join(map(visible, line.split("\t"))) if for_person else line)


def show_tables(tables: list[TextTable], shaded: Shaded | None = None) -> None:
    """`shaded` goes under the title."""
    results = Console(width=None if sys.stdout.isatty() else _UNLIMITED_WIDTH, highlight=False)
    for table in tables:
        results.print(Text(f"\n{visible(table.title)}", style="bold"))
        if shaded:
            results.print(
                Text.assemble(*((visible(t), _shade(strength)) for t, strength in shaded))
            )
        if table.rows:
            grid, narrowest = _grid(table)
            # A narrow terminal may wrap a heading, a name or a whole row, but never cut a figure.
            Console(width=max(results.width, narrowest), highlight=False).print(grid)
        for note in table.notes:
            results.print(Text(visible(note), style="dim" if table.rows else ""))


def _shade(strength: float) -> str:
    """Bold and underline still tell where there is no colour."""
    colour = "bright_blue" if strength > 0 else "dark_orange underline"
    return f"{colour} bold reverse" if abs(strength) > 0.5 else colour * (abs(strength) > 0.15)


def _grid(table: TextTable) -> tuple[RichTable, int]:
    """With the least width that it needs."""
    grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    narrowest = 0
    for index, name in enumerate(table.columns):
        cells = [row[index] for row in table.rows]
        if index < table.text_columns:
            least = min(_NARROWEST_TEXT, max(map(len, [name, *cells])))
            grid.add_column(Text(visible(name)), overflow="fold")
        else:
            heading = (
                len(name)
                if len(table.columns) < _MANY_COLUMNS
                else max(map(len, name.split() or [""]))
            )
            least = max(*map(len, cells), min(heading, 16))
            grid.add_column(Text(visible(name)), justify="right", overflow="fold", width=least)
        narrowest += least + 2
    for row in table.rows:
        grid.add_row(*(Text(visible(cell)) for cell in row))
    return grid, narrowest - 2


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        lead = "Warning: " if record.levelno >= logging.WARNING else ""
        tell(record.getMessage(), lead, "bold yellow")


@contextmanager
def reporting() -> Iterator[None]:
    """Show the notes, warnings and progress of the layers below."""
    handler = _Handler()
    progress.log.addHandler(handler)
    progress.log.setLevel(logging.INFO)
    progress.log.propagate = False
    token = progress.display.set(_Bars().bar if messages.is_terminal else _lines)
    try:
        yield
    finally:
        progress.display.reset(token)
        progress.log.removeHandler(handler)
        progress.log.propagate = True


class _Bars:
    """One live display, in which bars come and go: scoring runs inside training."""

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
def _lines(title: str) -> Iterator[progress.Update]:
    """For a log file: a line now and then."""
    told_at, told_share = time.monotonic(), 0.0

    def update(share: float | None, status: str) -> None:
        nonlocal told_at, told_share
        seconds = time.monotonic() - told_at
        if seconds < _SECONDS_BETWEEN_LINES:
            return
        if share is None:
            tell(f"{title}  {status}")
        elif told_share < share < 1:
            left = progress.duration((1 - share) * seconds / (share - told_share))
            tell("  ".join(filter(None, [f"{title} {share:.0%}", status, f"{left} left"])))
        told_at, told_share = time.monotonic(), share or 0.0

    yield update
