"""This module draws the charts of the HTML report as SVG images.

The images hold none of the user's text, such as method names. The page supplies the legends.
"""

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

from tmcli.methods.registry import is_trivial
from tmcli.reporting.comparison.leaderboard import Leaderboard
from tmcli.reporting.comparison.leaderboard_tables import confidence
from tmcli.scoring.calibration import coverage_curve, reliability

# Colour-blind readers can tell Okabe and Ito's colours apart. The shapes do the same job in grey.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#555555", "#E69F00", "#56B4E9")
_SHAPES = {"o": "●", "s": "■", "^": "▲", "D": "◆", "v": "▼", "P": "✚"}
_CURVE_POINTS = 60
_SCATTER_POINTS = 1000
# Positive values that span more than this factor are drawn on logarithmic axes.
_WIDEST_LINEAR_SPAN = 100
_LOSS_POINTS = 25
CHART_THEME = {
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
    """A `Style` is the colour and the matplotlib marker that stand for one method in all charts."""

    colour: str
    marker: str

    @property
    def glyph(self) -> str:
        """Return the Unicode character that looks like the marker, for the page's legends."""
        return _SHAPES[self.marker]


@dataclass(frozen=True)
class Chart:
    """A `Chart` is one SVG image of the report, with its title, caption and legend."""

    title: str
    caption: str
    source: str
    """This is the image as a `data:` URL."""
    methods: list[str]
    """The chart's legend lists these methods."""


def styles_of(leaderboard: Leaderboard) -> dict[str, Style]:
    """Assign a colour and a marker to each method of a leaderboard, in order of rank."""
    markers = list(_SHAPES)
    return {
        result.name: Style(COLOURS[rank % len(COLOURS)], markers[rank % len(markers)])
        for rank, result in enumerate(leaderboard.finalists)
    }


def charts_of(leaderboard: Leaderboard) -> list[Chart]:
    """Draw all the charts that apply to a leaderboard."""
    with matplotlib.rc_context(CHART_THEME):  # type: ignore[arg-type]
        return [
            chart
            for draw in (_by_labels, _by_cost, _training, _calibration, _predicted_values)
            for chart in draw(leaderboard)
        ]


def _by_labels(leaderboard: Leaderboard) -> Iterator[Chart]:
    """Yield one chart of test score against training-set size, if any method has several sizes."""
    has_rounds = any(result.is_earlier_round for result in leaderboard.results)
    if not has_rounds and all(len(curve) < 2 for curve in leaderboard.curves.values()):
        return
    sizes = sorted({result.labels_used for result in leaderboard.results} - {0})
    # A logarithmic axis has no zero, so a method without labels stands left of the smallest size.
    zero = sizes[0] / max(2, (sizes[-1] / sizes[0]) ** 0.25)
    axes = _axes("Training examples", _score_title(leaderboard))
    styles = styles_of(leaderboard)
    scale = leaderboard.metric.scale
    # The axis is logarithmic, so this factor is a step of 2.8% of the plotted range.
    step = (sizes[-1] / sizes[0]) ** 0.028
    for rank, (name, style) in enumerate(styles.items()):
        curve = leaderboard.curves[name]
        # The methods are shifted sideways, so that one method's box does not hide another's.
        shift = step ** ((rank - (len(styles) - 1) / 2) * min(1, 5 / len(styles)))
        positions = [each.labels_used * shift if each.labels_used else zero for each in curve]
        axes.plot(
            positions,
            [scale * result.score("test") for result in curve],
            color=style.colour,
            marker=style.marker,
            markersize=4,
        )
        for position, result in zip(positions, curve, strict=True):
            scores = [scale * score for score in result.by_seed("test").values()]
            if len(scores) > 1:
                line = {"color": style.colour, "linewidth": 1}
                box = {"facecolor": f"{style.colour}40", "edgecolor": style.colour, "linewidth": 1}
                axes.boxplot(
                    scores,
                    positions=[position],
                    widths=[position * (step - 1)],
                    whis=(0, 100),
                    manage_ticks=False,
                    patch_artist=True,
                    boxprops=box,
                    whiskerprops=line,
                    capprops=line,
                    medianprops=line,
                )
    axes.set_xscale("log")
    # A size gets no tick if its number would collide with that of the next size.
    ticks = [
        size
        for size, next_size in zip(sizes, [*sizes[1:], np.inf], strict=True)
        if next_size / size > step**5
    ]
    names = {float(size): f"{size:,}" for size in ticks}
    if any(not result.labels_used for result in leaderboard.results):
        names[zero] = "0"
    axes.set_xticks(list(names), list(names.values()))
    axes.xaxis.set_minor_locator(NullLocator())
    if any(len(result.seeds) > 1 for result in leaderboard.results):
        caption = "Boxes span the middle half of the seeds' scores, and whiskers span all of them."
    elif has_rounds:
        caption = "Each point is a round of labelling, scored on the same test examples."
    else:
        caption = "Each size has one sample of examples. --seeds shows how much samples differ."
    yield Chart("Score against training examples", caption, _source(axes), list(styles))


def _by_cost(leaderboard: Leaderboard) -> Iterator[Chart]:
    """Yield charts of test score against training time and against the speed of predicting."""
    intervals = "Each method is at its largest training size, with a 95% interval."
    styles = list(styles_of(leaderboard))
    seconds = [result.train_seconds for result in leaderboard.finalists]
    source = _scores_against(leaderboard, seconds, "Training time, seconds")
    yield Chart("Score against cost", f"{intervals} Up and to the left is better.", source, styles)
    speeds = [result.texts_per_second for result in leaderboard.finalists]
    source = _scores_against(leaderboard, speeds, "Texts a second")
    yield Chart(
        "Score against speed", f"{intervals} Up and to the right is better.", source, styles
    )


def _scores_against(leaderboard: Leaderboard, values: list[float], title: str) -> str:
    """Plot each finalist's test score against its value, on a log scale."""
    axes = _axes(title, _score_title(leaderboard))
    styles = styles_of(leaderboard)
    scale = leaderboard.metric.scale
    for result, value in zip(leaderboard.finalists, values, strict=True):
        score = result.score("test")
        style = styles[result.name]
        error_bar = [
            [scale * max(0, score - result.interval[0])],
            [scale * max(0, result.interval[1] - score)],
        ]
        axes.errorbar(
            max(value, 0.01),
            scale * score,
            error_bar,
            color=style.colour,
            marker=style.marker,
            markersize=7,
            capsize=3,
        )
    axes.set_xscale("log")
    axes.margins(x=0.1)
    low, high = axes.get_xlim()
    axes.set_xlim(10 ** np.floor(np.log10(low)), 10 ** np.ceil(np.log10(high)))
    axes.xaxis.set_major_formatter(
        FuncFormatter(lambda value, _: f"{value / 1000:g}k" if value >= 1000 else f"{value:g}")
    )
    axes.xaxis.set_minor_locator(NullLocator())
    return _source(axes)


def _training(leaderboard: Leaderboard) -> Iterator[Chart]:
    """Yield a chart of the smoothed training loss of the methods that logged one, if any did."""
    axes = _axes("Share of training, %", "Training loss")
    styles = styles_of(leaderboard)
    names = []
    for result in leaderboard.finalists:
        if points := [point for point in result.first.history if "loss" in point]:
            bins = np.array_split(np.arange(len(points)), min(len(points), _LOSS_POINTS))
            progress = [100 * points[indices[-1]]["step"] / points[-1]["step"] for indices in bins]
            losses = [fmean(points[index]["loss"] for index in indices) for indices in bins]
            _line(axes, (progress, losses), styles[result.name], every=4)
            names.append(result.name)
    if names:
        axes.set_ylim(bottom=0)
        caption = "Each network is shown at its largest training size, for its first seed."
        yield Chart("Training curves", caption, _source(axes), names)


def _calibration(leaderboard: Leaderboard) -> Iterator[Chart]:
    """Yield a reliability diagram and an accuracy-coverage curve, for a classification task."""
    if not leaderboard.finalists[0].task.gives_probabilities:
        return
    reliability_axes = _axes("Stated probability %", "Accuracy %")
    coverage_axes = _axes("Texts answered %", "Accuracy on those %")
    reliability_axes.plot([0, 100], [0, 100], color="#999999", linestyle=":", linewidth=1)
    styles = styles_of(leaderboard)
    for result in leaderboard.finalists:
        style = styles[result.name]
        probabilities, is_correct = confidence(result)
        _line(reliability_axes, 100 * reliability(probabilities, is_correct).T[:2], style)
        curve = coverage_curve(probabilities, is_correct)
        rows = np.searchsorted(curve[:, 1], np.linspace(0.1, 1, _CURVE_POINTS))
        rows = np.unique(rows.clip(max=len(curve) - 1))
        _line(coverage_axes, 100 * curve[rows].T[1:], style, every=10)
    caption = "On the dotted line, a stated probability equals the accuracy of such predictions."
    yield Chart("Calibration", caption, _source(reliability_axes), list(styles))
    caption = "Only the most confident predictions count as answers, as with predict --min-score."
    yield Chart(
        "Accuracy against the share answered", caption, _source(coverage_axes), list(styles)
    )


def _predicted_values(leaderboard: Leaderboard) -> Iterator[Chart]:
    """Yield a scatter plot of predicted against true test values for each regression method."""
    styles = styles_of(leaderboard)
    for result in leaderboard.finalists:
        if result.task.spec.target != "number" or is_trivial(result.first.run):
            continue
        points = np.array([(record["gold"], record["value"]) for record in result.records])
        shown = np.random.default_rng(0).permutation(points)[:_SCATTER_POINTS]
        axes, style = _axes("True value", "Predicted value"), styles[result.name]
        low, high = shown.min(), shown.max()
        if low > 0 and high > _WIDEST_LINEAR_SPAN * low:
            axes.set(xscale="log", yscale="log")
        else:
            axes.ticklabel_format(scilimits=(-2, 4))
        axes.plot([low, high], [low, high], color="#555555", linestyle=":", linewidth=1)
        alpha = 0.8 if len(shown) < 200 else 0.35
        axes.plot(
            *shown.T,
            style.marker,
            color=style.colour,
            markersize=3.5,
            alpha=alpha,
            markeredgewidth=0,
        )
        caption = "On the dotted line, a prediction is exact."
        if len(shown) < len(points):
            caption += f" A random {len(shown):,} of the {len(points):,} test examples are drawn."
        yield Chart("Predicted against true values", caption, _source(axes), [result.name])


def _score_title(leaderboard: Leaderboard) -> str:
    return f"{leaderboard.metric.heading}, test"


def _axes(x_label: str, y_label: str) -> Any:
    """Create a figure, and return its labelled axes."""
    return Figure(figsize=(4.8, 3.3)).add_axes(
        (0.17, 0.15, 0.79, 0.81), xlabel=x_label, ylabel=y_label
    )


def _line(axes: Any, points: Any, style: Style, every: int = 1) -> None:
    """Draw a line through `points`, a pair of x values and y values, in the colour of `style`.

    `every` is the spacing of the markers: 5 marks every fifth point.
    """
    axes.plot(*points, color=style.colour, marker=style.marker, markevery=every)


def _source(axes: Any) -> str:
    """Return the matplotlib figure that holds `axes` as an SVG image in a `data:` URL.

    Metadata such as the date is left out.
    """
    file = io.BytesIO()
    axes.figure.savefig(
        file, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
    )
    return "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()
