"""What all benchmarks share: where the data lie, and how a figure is told."""

import os
import statistics
import sys
from collections.abc import Sequence
from pathlib import Path

TMCLI = [sys.executable, "-m", "tmcli"]


def data_folder() -> Path:
    if not os.environ.get("TMCLI_DATA"):
        sys.exit("Set TMCLI_DATA to the folder of data sets that docs/results.md describes.")
    return Path(os.environ["TMCLI_DATA"])


def spread(values: Sequence[float], digits: int = 2) -> str:
    """The median, and the range."""
    low, middle, high = min(values), statistics.median(values), max(values)
    return f"{middle:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"
