"""Words as points in a plane."""

import math
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from tmcli.progress import log
from tmcli.reporting.html.charts import COLOURS, LOOK
from tmcli.reporting.tables.table import visible

_PLACES = sorted(
    ((side * x, y) for x in (5, 20, 40, 70) for side in (1, -1) for y in range(-60, 61, 6)),
    key=lambda offset: math.hypot(*offset),
)
"""Where a word may stand, in points from its dot."""
_NEAR, _DOT_PIXELS = 10, 5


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
        dots = axes.transData.transform(points)
        taken = [Bbox([dot - _DOT_PIXELS, dot + _DOT_PIXELS]) for dot in dots]
        for word, point, colour in zip(words, points, colours, strict=True):
            label = axes.annotate(
                visible(word), point, (0, 0), textcoords="offset points", va="center", color=colour
            )
            taken.append(_place(label, taken))
            if math.hypot(*label.xyann) > _NEAR:
                line = {"arrowstyle": "-", "color": colour, "linewidth": 0.5, "shrinkA": 0}
                axes.annotate("", point, label.xyann, textcoords="offset points", arrowprops=line)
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
