"""Words as points in a plane."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from tmcli.progress import log
from tmcli.report.page.charts import COLOURS, LOOK
from tmcli.report.table import visible

_PLACES = [(x, y) for y in (0, 9, -9, 18, -18) for x in (5, -5)]
"""Where a word may stand, in points from its dot."""


def draw_words(
    words: Sequence[str], vectors: np.ndarray, groups: Sequence[int], path: Path, form: str
) -> None:
    """On the first two principal components. A group has one colour."""
    left, spreads, _ = np.linalg.svd(vectors - vectors.mean(axis=0), full_matrices=False)
    points = np.pad(left * spreads, ((0, 0), (0, 1)))[:, :2]
    shares = np.append(spreads**2, 0) / ((spreads**2).sum() or 1.0)
    colours = [COLOURS[group % len(COLOURS)] for group in groups]
    look: Any = LOOK | {"text.parse_math": False}
    with matplotlib.rc_context(look), warnings.catch_warnings(record=True) as caught:
        figure = Figure(figsize=(8, 6), dpi=150)
        axes = figure.add_subplot(xmargin=0.15, ymargin=0.1)
        axes.scatter(points[:, 0], points[:, 1], c=colours, s=18)
        axes.set_xlabel(f"First principal component: {shares[0]:.0%} of the variance")
        axes.set_ylabel(f"Second: {shares[1]:.0%}")
        figure.draw_without_rendering()
        taken: list[Any] = []
        for word, point, colour in zip(words, points, colours, strict=True):
            label = axes.annotate(
                visible(word), point, (0, 0), textcoords="offset points", va="center", color=colour
            )
            taken.append(_place(label, taken))
        figure.savefig(path, format=form, bbox_inches="tight")
    if form != "svg" and any("missing from font" in str(one.message) for one in caught):
        log.warning("The font lacks some of these letters, and shows boxes. Write a .svg file.")


def _place(label: Any, taken: list[Any]) -> Any:
    """Move it to the first place that is free, and give the box that it takes."""
    for offset in (*_PLACES, _PLACES[0]):
        label.set(position=offset, ha="left" if offset[0] > 0 else "right")
        if not (box := label.get_window_extent()).count_overlaps(taken):
            break
    return box
