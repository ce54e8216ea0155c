"""This module defines regression, which predicts a number for a text or for a pair of texts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from tmcli.data.examples import Example, RegressionExample
from tmcli.errors import InputError, listed
from tmcli.progress import log
from tmcli.scoring.bootstrap import Interval
from tmcli.scoring.metrics import METRICS
from tmcli.scoring.regression import correlation, correlation_interval, rank_moments, score_values
from tmcli.settings.model_options import Decode
from tmcli.settings.tasks import TASKS
from tmcli.tasks.base import Metrics, RawInput, Record, Task
from tmcli.tasks.decision_rule import DecisionRule

# Prices, counts and durations pass this. Squared error would then heed only their largest values.
_MOST_SKEWNESS = 2.0
# A target is an outlier if it lies this many times the width of the middle 90% outside that middle.
_OUTLIER_DISTANCE = 20
# No target is anywhere near this large, and the exponential of a larger one could overflow.
_LARGEST_LOGARITHM = 300.0
# Two predictions count as the same if they are within this many standard deviations of the targets.
_SAME_ANSWER_TOLERANCE = 0.1
_STORED_FIELDS = ("mean", "std", "log_offset", "lowest", "highest")


@dataclass(frozen=True)
class TargetScaling(DecisionRule):
    """`TargetScaling` converts regression targets to and from the scale that a model learns.

    A model learns standardised targets, so that one learning rate suits targets of any size.
    """

    mean: float = 0.0
    std: float = 1.0
    log_offset: float | None = None
    """If this is set, the model learns `log(target + log_offset)` in place of the target."""
    lowest: float | None = None
    highest: float | None = None
    """Predictions are clipped to `lowest` and `highest`, the range of the ordinary targets."""

    @property
    def outputs(self) -> list[str]:
        return ["value" if self.log_offset is None else "log_value"]

    def standardised(self, values: np.ndarray) -> np.ndarray:
        """Convert target values to the standardised scale on which the head is trained."""
        if self.lowest is not None:
            values = values.clip(self.lowest, self.highest)
        if self.log_offset is not None:
            values = np.log(values + self.log_offset)
        return (values - self.mean) / self.std

    def in_target_unit(self, outputs: np.ndarray) -> np.ndarray:
        """Convert a model's standardised outputs back to the targets' own scale, such as prices."""
        values = self.mean + self.std * outputs.astype(np.float64)
        if self.log_offset is not None:
            values = np.exp(values.clip(max=_LARGEST_LOGARITHM)) - self.log_offset
        return values if self.lowest is None else values.clip(self.lowest, self.highest)


class Regression(Task):
    """`Regression` predicts a number for each input, in the unit of the training targets."""

    spec = TASKS["regression"]
    headline_metric = "spearman"

    def with_input(self, example: Any, prepared: Any) -> Example:
        return replace(example, input=prepared)

    def initial_rule(
        self, labels: list[str], train: Sequence[Example], decode: Decode
    ) -> TargetScaling:
        values = np.array([self.gold(example) for example in train])
        if values.min() == values.max():
            raise InputError(
                f"Every training example has the value {values[0]:g}, so there is nothing to "
                "learn. Add examples with other values, or name another --label-column."
            )
        lowest, highest = _range_without_outliers(values)
        if outliers := [e.line for e in train if not lowest <= self.gold(e) <= highest]:
            log.warning(
                f"A target lies far outside the others, at line {listed(outliers)}. The others go "
                f"from {lowest:g} to {highest:g}. Training uses the nearer of those two values "
                "instead. If it is a mistake, correct it."
            )
        values = values.clip(lowest, highest)
        log_offset = _log_offset(values)
        if log_offset is not None:
            log.info("Note     The targets have a long tail, so the model learns their logarithm.")
            values = np.log(values + log_offset)
        return TargetScaling(
            [],
            mean=float(values.mean()),
            std=float(values.std()),
            log_offset=log_offset,
            lowest=lowest,
            highest=highest,
        )

    def describe_rule(self, rule: DecisionRule) -> dict[str, Any]:
        return {name: vars(rule)[name] for name in _STORED_FIELDS}

    def stored_rule(self, labels: list[str], described: Mapping[str, Any]) -> TargetScaling:
        # Another tool's model has none of these, and its output is taken as it is.
        names = described.keys() & _STORED_FIELDS
        return TargetScaling([], **{name: described[name] for name in names})

    def training_targets(self, example: Example, rule: DecisionRule) -> np.ndarray:
        values = np.array([self.gold(example)])
        return cast(TargetScaling, rule).standardised(values).astype(np.float32)

    def decode(self, scores: Sequence[np.ndarray], decision_rule: DecisionRule) -> list[float]:
        outputs = np.array([rows[0, 0] for rows in scores])
        return cast(TargetScaling, decision_rule).in_target_unit(outputs).tolist()

    def gold(self, example: Example) -> float:
        value = cast(RegressionExample, example).value
        if value is None:
            raise InputError(
                f"The prediction at line {example.line} is blank, and regression has no score "
                "for that. Give a number there, or take the row out of both files."
            )
        return value

    def metrics(self, gold: Sequence[float], answers: Sequence[float]) -> Metrics:
        return score_values(gold, answers)

    def counts(
        self, gold: Sequence[float], answers: Sequence[float], strict: bool = False
    ) -> np.ndarray:
        return rank_moments(gold, answers)

    def measure(self, sums: np.ndarray) -> np.ndarray:
        return correlation(sums)

    def interval(self, units: np.ndarray) -> Interval:
        return correlation_interval(units)

    def credit(self, gold: float, answer: float) -> float:
        return 1 / (1 + abs(gold - answer))

    def same_answer(self, first: float, second: float, rule: DecisionRule) -> bool:
        standardised = cast(TargetScaling, rule).standardised(np.array([first, second]))
        return bool(np.ptp(standardised) <= _SAME_ANSWER_TOLERANCE)

    def answer_text(self, answer: float) -> str:
        text = METRICS["mae"].format(answer)
        # A number of four digits may be a year, which has no thousands separator.
        return text.replace(",", "") if abs(answer) < 10_000 else text

    def record(self, raw: RawInput, prediction: float, top_k: int | None = None) -> Record:
        self.refuse_top_k(top_k)
        return self.echo(raw) | {"value": prediction}

    def recorded(self, record: Record) -> float:
        return record["value"]

    def cells(self, record: Record) -> Record:
        return {"predicted_value": record["value"]}


def _range_without_outliers(values: np.ndarray) -> tuple[float, float]:
    """Return the lowest and highest regression target, ignoring isolated outliers such as 999999.

    One such outlier would dominate the squared error. If the targets are strongly skewed even
    without the outliers, as incomes are, the extremes are taken as real and the full range is
    returned.
    """
    low, high = np.quantile(values, [0.05, 0.95])
    margin = _OUTLIER_DISTANCE * (high - low)
    usual = values[(values >= low - margin) & (values <= high + margin)]
    if low == high or abs(_skewness(usual)) > _MOST_SKEWNESS:
        usual = values
    return float(usual.min()), float(usual.max())


def _log_offset(values: np.ndarray) -> float | None:
    """Return an offset such that `log(values + offset)` reduces the skew of regression targets.

    The offset is 0 if all values are positive. Return None if the values are not strongly
    right-skewed, or if the logarithm would not halve their skewness.
    """
    if _skewness(values) <= _MOST_SKEWNESS:
        return None
    offset = 0.0
    if (lowest := float(values.min())) <= 0:
        # The step to the next lowest value stands in for the usual 1, which depends on the unit.
        offset = float(values[values > lowest].min()) - 2 * lowest
    is_more_even = abs(_skewness(np.log(values + offset))) < _skewness(values) / 2
    return offset if is_more_even else None


def _skewness(values: np.ndarray) -> float:
    return float((((values - values.mean()) / values.std()) ** 3).mean())
