"""The metric table: the name, direction, range and format of every score that is reported."""

import math
from dataclasses import dataclass

_SIGNIFICANT_DIGITS = 4


@dataclass(frozen=True)
class Metric:
    """One row of the metric table. The defaults are those of a share that is shown in percent."""

    name: str
    """This is its key in a metrics object."""
    term: str
    """This is its name inside a sentence."""
    higher_is_better: bool = True
    range: tuple[float, float] = (0.0, 1.0)
    scale: int = 100
    """A value is multiplied by this when it is shown. JSON has it unscaled."""
    unit: str = "%"
    decimals: int | None = 2
    """With None, a value is shown to four significant digits, since it can be of any size."""
    is_headline: bool = False
    """A task is judged by such a metric unless another is asked for."""

    @property
    def title(self) -> str:
        """Return the term with a capital, unless it has a spelling of its own, as chrF does."""
        first_word = self.term.split()[0]
        return self.term[0].upper() + self.term[1:] if first_word.islower() else self.term

    @property
    def heading(self) -> str:
        """Return the title with the unit, for a column or an axis."""
        return f"{self.title} {self.unit}".strip()

    def format(self, value: float, brief: bool = False, sign: str = "") -> str:
        """Return a value as it is shown, without its unit. `brief` drops one decimal."""
        shown = self.scale * value
        if self.decimals is not None:
            return f"{shown:{sign}.{self.decimals - brief}f}"
        if abs(shown) >= 10 ** (_SIGNIFICANT_DIGITS - 1):
            return f"{shown:{sign},.0f}"
        return f"{shown:{sign}.{_SIGNIFICANT_DIGITS}g}"

    def format_difference(self, difference: float) -> str:
        """Return the size of a difference between two scores, such as `1.2 points`."""
        size = self.format(abs(difference), brief=True)
        return f"{size} points" if self.scale == 100 else size

    def oriented(self, value: float) -> float:
        """Return the value with the sign that makes higher better, for ranking."""
        return value if self.higher_is_better else -value


def _unbounded(name: str, term: str, decimals: int | None, is_headline: bool = False) -> Metric:
    """Return a metric such as a loss, which is better the lower it is, and has no upper bound."""
    return Metric(name, term, False, (0.0, math.inf), 1, "", decimals, is_headline)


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
    Metric("bleu", "BLEU", unit="", is_headline=True),
    Metric("chrf", "chrF", unit=""),
    _unbounded("mlm_loss", "MLM loss", 3, is_headline=True),
    Metric("mlm_accuracy", "MLM accuracy"),
    Metric("nsp_accuracy", "NSP accuracy"),
    _unbounded("perplexity", "perplexity", 1, is_headline=True),
    _unbounded("pieces_per_word", "tokens per word", 3),
    Metric("unknown_rate", "unknown", higher_is_better=False),
)
METRICS = {metric.name: metric for metric in _ROWS}
