"""These helpers find the benchmarks' data and format their measurements."""

import csv
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

TMCLI = [sys.executable, "-m", "tmcli"]


def data_folder() -> Path:
    """Return the folder of data sets that `TMCLI_DATA` names, or exit if it is not set."""
    if not os.environ.get("TMCLI_DATA"):
        sys.exit("Set TMCLI_DATA to the folder of data sets that docs/results.md describes.")
    return Path(os.environ["TMCLI_DATA"])


def read_rows(path: Path) -> list[dict[str, str]]:
    """Return the rows of a CSV file that has a header."""
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def median_and_range(values: Sequence[float], digits: int = 2) -> str:
    """Format measurements as their median and range, such as `1.29 (1.24 to 1.97)`."""
    median = statistics.median(values)
    return f"{median:.{digits}f} ({min(values):.{digits}f} to {max(values):.{digits}f})"


def started(*arguments: object, **options: object) -> subprocess.Popen:
    """Start a tmcli command, and discard what it prints."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return subprocess.Popen([*TMCLI, *map(str, arguments)], **quiet, **options)


def measured(*arguments: object, status: int = 0, **options: object) -> tuple[float, float]:
    """Run a tmcli command, and return its seconds and its peak memory in gigabytes."""
    start = time.monotonic()
    _, outcome, usage = os.wait4(started(*arguments, **options).pid, 0)
    if (code := os.waitstatus_to_exitcode(outcome)) != status:
        sys.exit(f"tmcli {' '.join(map(str, arguments))} ended with status {code}.")
    return time.monotonic() - start, usage.ru_maxrss * 1024 / 1e9
