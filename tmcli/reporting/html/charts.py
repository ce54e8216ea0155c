"""Charts as SVG. They hold none of the user's text: the page gives the legend."""

import base64
import io
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator

from tmcli.reporting.comparison.leaderboard import Leaderboard
from tmcli.reporting.comparison.leaderboard_tables import confidence
from tmcli.scoring.calibration import coverage_curve, reliability

# Okabe and Ito's colours, which colour-blind readers tell apart. Shapes say the same in grey.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#555555", "#E69F00", "#56B4E9")
_SHAPES = {"o": "●", "s": "■", "^": "▲", "D": "◆", "v": "▼", "P": "✚"}
_CURVE_POINTS = 60
LOOK = {
    "svg.fonttype": "none",
    "svg.hashsalt": "tmcli",
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#888888",
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8e8e8",
    "lines.markersize": 5,
    "lines.linewidth": 1.6,
}


@dataclass(frozen=True)
class Style:
    colour: str
    marker: str

    @property
    def glyph(self) -> str:
        return _SHAPES[self.marker]


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    source: str
    methods: list[str]


def styles_of(leaderboard: Leaderboard) -> dict[str, Style]:
    return {
        entry.name: Style(COLOURS[at % len(COLOURS)], [*_SHAPES][at % len(_SHAPES)])
        for at, entry in enumerate(leaderboard.finalists)
    }


def charts_of(leaderboard: Leaderboard) -> list[Chart]:
    with matplotlib.rc_context(LOOK):  # type: ignore[arg-type]
        return [
            chart
            for draw in (_by_labels, _by_cost, _training, _calibration)
            for chart in draw(leaderboard)
        ]


def heat_map(shares: np.ndarray) -> str:
    """A confusion matrix too large for a table, its classes numbered from 1."""
    with matplotlib.rc_context(LOOK | {"axes.grid": False}):  # type: ignore[arg-type]
        axes = _axes("Predicted class, by its number", "Gold class, by its number", 4.2)
        count = len(shares)
        image = axes.imshow(
            100 * shares,
            cmap="Blues",
            vmin=0,
            vmax=100,
            interpolation="none",
            extent=(0.5, count + 0.5, count + 0.5, 0.5),
        )
        axes.figure.colorbar(image, label="% of the gold class")
        return _source(axes)


def _by_labels(leaderboard: Leaderboard) -> Iterator[Chart]:
    sizes = sorted({entry.labels_used for entry in leaderboard.entries})
    if all(len(curve) < 2 for curve in leaderboard.curves.values()):
        return
    axes, styles = _axes("Labels", _score_title(leaderboard)), styles_of(leaderboard)
    scale = leaderboard.metric.scale
    step = (sizes[-1] / sizes[0]) ** 0.028
    for at, (name, style) in enumerate(styles.items()):
        curve = leaderboard.curves[name]
        # Side by side, so that one method's box does not hide another's.
        places = [
            entry.labels_used * step ** ((at - (len(styles) - 1) / 2) * min(1, 5 / len(styles)))
            for entry in curve
        ]
        axes.plot(
            places,
            [scale * e.score("test") for e in curve],
            color=style.colour,
            marker=style.marker,
            markersize=4,
        )
        for place, entry in zip(places, curve, strict=True):
            if len(scores := [scale * score for score in entry.by_seed("test").values()]) > 1:
                line = {"color": style.colour, "linewidth": 1}
                box = {"facecolor": f"{style.colour}40", "edgecolor": style.colour, "linewidth": 1}
                axes.boxplot(
                    scores,
                    positions=[place],
                    widths=[place * (step - 1)],
                    whis=(0, 100),
                    manage_ticks=False,
                    patch_artist=True,
                    boxprops=box,
                    whiskerprops=line,
                    capprops=line,
                    medianprops=line,
                )
    axes.set_xscale("log")
    ticks = [
        size
        for size, after in zip(sizes, [*sizes[1:], np.inf], strict=True)
        if after / size > step**5
    ]
    axes.set_xticks(ticks, [f"{size:,}" for size in ticks])
    axes.xaxis.set_minor_locator(NullLocator())
    has_boxes = any(len(entry.seeds) > 1 for entry in leaderboard.entries)
    caption = (
        "Boxes span the middle half of the draws, and whiskers all of them."
        if has_boxes
        else "One draw at each size; --seeds shows how much draws differ."
    )
    yield Chart("Score against labels", caption, _source(axes), [*styles])


def _by_cost(leaderboard: Leaderboard) -> Iterator[Chart]:
    axes, styles = (
        _axes("Training time, seconds", _score_title(leaderboard)),
        styles_of(leaderboard),
    )
    scale = leaderboard.metric.scale
    for entry in leaderboard.finalists:
        score, style = entry.score("test"), styles[entry.name]
        reach = [
            [scale * max(0, score - entry.interval[0])],
            [scale * max(0, entry.interval[1] - score)],
        ]
        axes.errorbar(
            max(entry.train_seconds, 0.01),
            scale * score,
            reach,
            color=style.colour,
            marker=style.marker,
            markersize=7,
            capsize=3,
        )
    axes.set_xscale("log")
    axes.margins(x=0.1)
    low, high = axes.get_xlim()
    axes.set_xlim(10 ** np.floor(np.log10(low)), 10 ** np.ceil(np.log10(high)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
    axes.xaxis.set_minor_locator(NullLocator())
    caption = "At each method's largest budget, with 95% intervals. Up and to the left is better."
    yield Chart("Score against cost", caption, _source(axes), [*styles])


def _training(leaderboard: Leaderboard) -> Iterator[Chart]:
    axes, styles, drawn = _axes("Share of training, %", "Training loss"), styles_of(leaderboard), []
    for entry in leaderboard.finalists:
        if points := [point for point in entry.first.history if "loss" in point]:
            spans = np.array_split(np.arange(len(points)), min(len(points), 25))
            steps = [100 * points[span[-1]]["step"] / points[-1]["step"] for span in spans]
            losses = [fmean(points[at]["loss"] for at in span) for span in spans]
            _line(axes, (steps, losses), styles[entry.name], every=4)
            drawn.append(entry.name)
    if drawn:
        axes.set_ylim(bottom=0)
        yield Chart(
            "Training curves",
            "The networks at their largest budget, first seed.",
            _source(axes),
            drawn,
        )


def _calibration(leaderboard: Leaderboard) -> Iterator[Chart]:
    if not leaderboard.finalists[0].task.gives_probabilities:
        return
    honest = _axes("Stated probability %", "Accuracy %")
    answered = _axes("Texts answered %", "Accuracy on those %")
    honest.plot([0, 100], [0, 100], color="#999999", linestyle=":", linewidth=1)
    styles = styles_of(leaderboard)
    for entry in leaderboard.finalists:
        scores, right = confidence(entry)
        _line(honest, 100 * reliability(scores, right).T[:2], styles[entry.name])
        curve = coverage_curve(scores, right)
        places = np.searchsorted(curve[:, 1], np.linspace(0.1, 1, _CURVE_POINTS)).clip(
            max=len(curve) - 1
        )
        _line(answered, 100 * curve[np.unique(places)].T[1:], styles[entry.name], every=10)
    yield Chart(
        "Calibration",
        "On the dotted line, a stated probability can be taken at its word.",
        _source(honest),
        [*styles],
    )
    caption = "If only the surest texts are answered, as with predict --min-score."
    yield Chart("Accuracy against the share answered", caption, _source(answered), [*styles])


def _score_title(leaderboard: Leaderboard) -> str:
    return f"{leaderboard.metric.heading}, test"


def _axes(across: str, up: str, height: float = 3.3) -> Any:
    return Figure(figsize=(4.8, height)).add_axes(
        (0.14, 0.5 / height, 0.82, 1 - 0.62 / height), xlabel=across, ylabel=up
    )


def _line(axes: Any, points: Any, style: Style, every: int = 1) -> None:
    axes.plot(*points, color=style.colour, marker=style.marker, markevery=every)


def _source(axes: Any) -> str:
    file = io.BytesIO()
    axes.figure.savefig(
        file, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
    )
    return "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()
