"""This module draws word vectors as labelled points in two dimensions, projected by PCA."""

import math
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.text import Annotation
from matplotlib.transforms import Bbox

from tmcli.progress import log
from tmcli.reporting.html.charts import CHART_THEME, COLOURS
from tmcli.reporting.tables.table import visible

_LABEL_OFFSETS = sorted(
    ((side * x, y) for x in (5, 20, 40, 70) for side in (1, -1) for y in range(-60, 61, 6)),
    key=lambda offset: math.hypot(*offset),
)
"""A word's label is tried at these (x, y) offsets from its dot, in points, the nearest first."""
_MAX_OFFSET_WITHOUT_LINE = 10
"""A label that is further than this many points from its dot is joined to it by a line."""
_DOT_RADIUS_PIXELS = 5


def draw_words(
    words: Sequence[str], vectors: np.ndarray, groups: Sequence[int], path: Path, file_format: str
) -> None:
    """Plot words on the first two principal components of their vectors, and save the image.

    `vectors` is an array of shape (words, dimensions). `groups` has a number for each word, and
    words with the same number get the same colour. `file_format` is, for example, `svg` or `png`.
    """
    left, singular_values, _ = np.linalg.svd(vectors - vectors.mean(axis=0), full_matrices=False)
    # The padding supplies a second component if the vectors have only one.
    points = np.pad(left * singular_values, ((0, 0), (0, 1)))[:, :2]
    variances = singular_values**2
    shares = np.append(variances, 0) / (variances.sum() or 1.0)
    colours = [COLOURS[group % len(COLOURS)] for group in groups]
    theme: Any = CHART_THEME | {"text.parse_math": False}
    with matplotlib.rc_context(theme), warnings.catch_warnings(record=True) as caught:
        figure = Figure(figsize=(8, 6), dpi=150)
        axes = figure.add_subplot(xmargin=0.15, ymargin=0.1)
        axes.scatter(points[:, 0], points[:, 1], c=colours, s=18)
        axes.set_xlabel(f"First principal component: {shares[0]:.0%} of the variance")
        axes.set_ylabel(f"Second: {shares[1]:.0%}")
        figure.draw_without_rendering()
        dots = axes.transData.transform(points)
        occupied = [Bbox([dot - _DOT_RADIUS_PIXELS, dot + _DOT_RADIUS_PIXELS]) for dot in dots]
        for word, point, colour in zip(words, points, colours, strict=True):
            label = axes.annotate(
                visible(word), point, (0, 0), textcoords="offset points", va="center", color=colour
            )
            occupied.append(_place_label(label, occupied))
            if math.hypot(*label.xyann) > _MAX_OFFSET_WITHOUT_LINE:
                line = {"arrowstyle": "-", "color": colour, "linewidth": 0.5, "shrinkA": 0}
                axes.annotate("", point, label.xyann, textcoords="offset points", arrowprops=line)
        figure.savefig(path, format=file_format, bbox_inches="tight")
    lacks_glyphs = any("missing from font" in str(warning.message) for warning in caught)
    if lacks_glyphs and file_format != "svg":
        log.warning("The font lacks some of these letters, and shows boxes. Write a .svg file.")


def _place_label(label: Annotation, occupied: list[Bbox]) -> Bbox:
    """Move a label to the nearest offset at which it overlaps nothing, and return its bounding box.

    If there is no such offset, the label goes right beside its dot.
    """
    for offset in (*_LABEL_OFFSETS, _LABEL_OFFSETS[0]):
        label.set(position=offset, ha="left" if offset[0] > 0 else "right")
        box = label.get_window_extent()
        if not box.count_overlaps(occupied):
            break
    return box
