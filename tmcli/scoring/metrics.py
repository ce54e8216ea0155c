"""This module defines `METRICS`, which gives each metric's name, direction, range and format."""

import math
from dataclasses import dataclass

_SIGNIFICANT_DIGITS = 4


@dataclass(frozen=True)
class Metric:
    """A `Metric` says how one kind of score, such as accuracy, is named, ranked and shown.

    The defaults describe a fraction from 0 to 1 that is shown as a percentage.
    """

    name: str
    """This is the key, such as `macro_f1`, under which the metric's value is stored in JSON."""
    term: str
    """This is the metric's name inside a sentence, such as "macro F1"."""
    higher_is_better: bool = True
    range: tuple[float, float] = (0.0, 1.0)
    scale: int = 100
    """A value is multiplied by this factor for display. JSON holds the unscaled value."""
    unit: str = "%"
    decimals: int | None = 2
    """A value is shown with this many decimals.

    None means four significant digits, which suits a value that can be of any size.
    """
    is_headline: bool = False
    """This is true if some task chooses and ranks its models by this metric by default."""

    @property
    def title(self) -> str:
        """Return the metric's name for use in a heading, such as "Macro F1" or "chrF"."""
        first_word = self.term.split()[0]
        return self.term[0].upper() + self.term[1:] if first_word.islower() else self.term

    @property
    def heading(self) -> str:
        """Return the metric's title and unit, as the heading of a column or an axis."""
        return f"{self.title} {self.unit}".strip()

    def format(self, value: float, brief: bool = False, sign: str = "") -> str:
        """Return a value of the metric as text, scaled for display and without its unit.

        `brief` drops one decimal. With `sign="+"`, a positive value gets a plus sign.
        """
        shown = self.scale * value
        if self.decimals is not None:
            decimals = self.decimals - 1 if brief else self.decimals
            return f"{shown:{sign}.{decimals}f}"
        if abs(shown) >= 10 ** (_SIGNIFICANT_DIGITS - 1):
            return f"{shown:{sign},.0f}"
        return f"{shown:{sign}.{_SIGNIFICANT_DIGITS}g}"

    def format_difference(self, difference: float) -> str:
        """Format an absolute difference in scores: 0.012 in accuracy is "1.2 points"."""
        size = self.format(abs(difference), brief=True)
        return f"{size} points" if self.scale == 100 else size

    def oriented(self, value: float) -> float:
        """Return the value for ranking: negated if lower is better, so that higher always wins."""
        return value if self.higher_is_better else -value


def _unbounded(name: str, term: str, decimals: int | None, is_headline: bool = False) -> Metric:
    """Return a `Metric`, such as a loss, that has no upper bound and is better when lower.

    `name` is its JSON key, and `term` is its name in a sentence. `decimals` is the number of
    decimals shown, or None for four significant digits. `is_headline` says that some task ranks its
    models by this metric by default.
    """
    return Metric(
        name,
        term,
        higher_is_better=False,
        range=(0.0, math.inf),
        scale=1,
        unit="",
        decimals=decimals,
        is_headline=is_headline,
    )


def _correlation(name: str, term: str, is_headline: bool = False) -> Metric:
    return Metric(
        name, term, range=(-1.0, 1.0), scale=1, unit="", decimals=4, is_headline=is_headline
    )


# Tables show metrics in this order.
_ROWS = (
    Metric("accuracy", "accuracy", is_headline=True),
    Metric("error_rate", "error", higher_is_better=False),
    Metric("micro_f1", "micro F1", is_headline=True),
    Metric("macro_f1", "macro F1"),
    Metric("precision", "precision"),
    Metric("recall", "recall"),
    Metric("exact_match", "exact match"),
    Metric("f1", "F1", is_headline=True),
    Metric("coverage", "coverage"),
    Metric("answered_accuracy", "answered accuracy"),
    Metric("unknown_auroc", "unknown AUROC"),
    Metric("unknown_recall", "unknown recall"),
    Metric("bleu", "BLEU", unit="", is_headline=True),
    Metric("chrf", "chrF", unit=""),
    _correlation("spearman", "Spearman", is_headline=True),
    _correlation("pearson", "Pearson"),
    _unbounded("mae", "MAE", None),
    _unbounded("rmse", "RMSE", None),
    _unbounded("mlm_loss", "MLM loss", 3, is_headline=True),
    Metric("mlm_accuracy", "MLM accuracy"),
    Metric("nsp_accuracy", "NSP accuracy"),
    Metric("crop_accuracy", "crop accuracy", is_headline=True),
    _unbounded("perplexity", "perplexity", 1, is_headline=True),
    _unbounded("pieces_per_word", "tokens per word", 3),
    Metric("unknown_rate", "unknown", higher_is_better=False),
)
METRICS = {metric.name: metric for metric in _ROWS}
