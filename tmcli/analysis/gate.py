"""This module decides whether a model is good enough to release, for `tmcli evaluate`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tmcli.data.examples import Example
from tmcli.data.leakage.clusters import units_of
from tmcli.errors import InputError, listed
from tmcli.scoring.bootstrap import Difference, by_unit, difference, pad_to_same_width
from tmcli.scoring.metrics import METRICS, Metric
from tmcli.settings.production import DEFAULT_MAX_DROP, GateOptions
from tmcli.tasks.base import Metrics, Task

_CLASS_METRICS = ("precision", "recall", "f1")
_MOST_EXAMPLES = 20
# A score that equals its limit passes, whatever the rounding of floating point.
_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Evaluated:
    """`Evaluated` holds one model's answers and scores on some examples."""

    task: Task
    examples: Sequence[Example]
    answers: Sequence[Any]
    metrics: Metrics

    @property
    def gold(self) -> list[Any]:
        return [self.task.gold(example) for example in self.examples]


def check_gate_options(options: GateOptions, task: Task, available: Metrics) -> None:
    """Raise an `InputError` unless the gate's options suit a model with the `available` metrics."""
    if options.fail_under_class is not None and not task.spec.has_labels:
        raise InputError(f"--fail-under-class needs classes, and this model does {task.name}.")
    names = []
    if options.fail_under is not None or options.against:
        names += [name for name in METRICS if name in available]
    if options.fail_under_class is not None:
        names += [name for name in _CLASS_METRICS if name not in names]
    if options.fail_metric and options.fail_metric not in names:
        raise InputError(
            f"These checks cannot use --fail-metric {options.fail_metric}. Give one of "
            f"{listed(names)}."
        )
    metric = _overall_metric(options, task, available)
    low, high = metric.range
    # Nobody means to allow a drop of half the metric's range. Such a value is meant as points.
    if options.max_drop is not None and options.max_drop >= (high - low) / 2:
        raise InputError(
            f"--max-drop is {options.max_drop:g}, and {metric.term} runs from {low:g} to {high:g}. "
            "For one point, write 0.01."
        )
    if options.fail_under is None:
        return
    if not metric.higher_is_better:
        raise InputError(
            f"--fail-under needs a metric for which higher is better, and {metric.term} is not "
            "one. Name another with --fail-metric, or use --against."
        )
    if not low <= options.fail_under <= high:
        raise InputError(
            f"--fail-under is {options.fail_under:g}, and {metric.term} runs from {low:g} to "
            f"{high:g}. For 90%, write 0.9."
        )


def _overall_metric(options: GateOptions, task: Task, available: Metrics) -> Metric:
    """Return the metric of --fail-under and --against.

    That is the headline metric if --fail-metric names one that only each class has, such as recall.
    """
    name = options.fail_metric or task.headline_metric
    return METRICS[name if name in available else task.headline_metric]


def gate(options: GateOptions, new: Evaluated, old: Evaluated | None) -> dict[str, Any]:
    """Apply the gate's checks to the `new` model, and return the outcome as JSON values.

    `old` is the model of --against, evaluated on the same examples.
    """
    metric = _overall_metric(options, new.task, new.metrics)
    checks = []
    if options.fail_under is not None:
        checks.append(_floor_check(metric, new.metrics[metric.name], options.fail_under))
    if options.fail_under_class is not None:
        class_metric = METRICS["f1"]
        if options.fail_metric in _CLASS_METRICS:
            class_metric = METRICS[options.fail_metric]
        checks.append(_class_check(class_metric, new.metrics, options.fail_under_class))
    comparison = None
    if old:
        max_drop = DEFAULT_MAX_DROP if options.max_drop is None else options.max_drop
        comparison = {"model": options.against} | _comparison(metric, new, old, max_drop)
        checks.append(_drop_check(metric, comparison))
    return {
        "passed": all(check["passed"] for check in checks),
        "metric": metric.name,
        "checks": checks,
        "against": comparison,
    }


def _shown(metric: Metric, value: float) -> str:
    return f"{metric.format(value)}{metric.unit}"


def _floor_check(metric: Metric, value: float | None, floor: float) -> dict[str, Any]:
    if value is None:
        message = f"{metric.title} cannot be measured on these rows."
        return {"option": "--fail-under", "passed": False, "message": message}
    passed = value >= floor - _TOLERANCE
    message = (
        f"{metric.title} is {_shown(metric, value)}, which {'meets' if passed else 'is below'} "
        f"the floor of {_shown(metric, floor)}."
    )
    return {"option": "--fail-under", "passed": passed, "message": message}


def _class_scores(metrics: Metrics) -> dict[str, Metrics]:
    """Return the scores of each class or entity type that occurs in the gold labels."""
    by_class = metrics.get("per_class") or metrics.get("per_type") or {}
    return {
        name: row for name, row in by_class.items() if row.get("support") or row.get("entities")
    }


def _class_check(metric: Metric, metrics: Metrics, floor: float) -> dict[str, Any]:
    scores = {name: row[metric.name] for name, row in _class_scores(metrics).items()}
    below = sorted(
        (name for name in scores if scores[name] < floor - _TOLERANCE), key=scores.__getitem__
    )
    message = f"The {metric.term} of every class meets the floor of {_shown(metric, floor)}."
    if below:
        names = listed(f"{name} ({_shown(metric, scores[name])})" for name in below)
        message = f"The {metric.term} is below the floor of {_shown(metric, floor)} for {names}."
    return {
        "option": "--fail-under-class",
        "passed": not below,
        "message": message,
        "classes": below,
    }


def _comparison(metric: Metric, new: Evaluated, old: Evaluated, max_drop: float) -> dict[str, Any]:
    """Return the two models' scores, their difference, and the classes and texts that changed."""
    new_score, old_score = (one.metrics.get(metric.name) for one in (new, old))
    if new_score is None or old_score is None:
        raise InputError(
            f"The {metric.term} of one of the models cannot be measured on these rows. Name "
            "another metric with --fail-metric."
        )
    paired = _paired_difference(metric, new, old)
    before, after = _class_scores(old.metrics), _class_scores(new.metrics)
    worse = [
        {
            "label": name,
            "old_f1": before[name]["f1"],
            "new_f1": row["f1"],
            "examples": row.get("support") or row["entities"],
        }
        for name, row in after.items()
        if name in before and row["f1"] < before[name]["f1"] - _TOLERANCE
    ]
    return {
        "score": old_score,
        "new_score": new_score,
        "difference": new_score - old_score,
        "interval": [paired.low, paired.high] if paired else None,
        "max_drop": max_drop,
        "worse_classes": sorted(worse, key=lambda row: row["new_f1"] - row["old_f1"]),
    } | _flipped_texts(new, old)


def _paired_difference(metric: Metric, new: Evaluated, old: Evaluated) -> Difference | None:
    """Return the paired bootstrap's result, or None for a metric that models are not ranked by."""
    if metric.name not in (new.task.headline_metric, *new.task.other_metrics):
        return None
    units = units_of(new.examples).tolist()
    strict = new.metrics.get("strict", False)
    counts = [
        one.task.with_headline_metric(metric.name).counts(one.gold, one.answers, strict)
        for one in (new, old)
    ]
    first, second = (by_unit(system, units) for system in pad_to_same_width(counts))
    measure = new.task.with_headline_metric(metric.name).measure
    return difference(first, second, measure=measure, bounds=metric.range)


def _flipped_texts(new: Evaluated, old: Evaluated) -> dict[str, Any]:
    """Return how many texts the new model does worse and better on, with examples of each."""
    flips: dict[str, list[dict[str, Any]]] = {"broken": [], "fixed": []}
    for example, gold, answer, old_gold, old_answer in zip(
        new.examples, new.gold, new.answers, old.gold, old.answers, strict=True
    ):
        gain = new.task.credit(gold, answer) - old.task.credit(old_gold, old_answer)
        if abs(gain) > _TOLERANCE:
            flips["fixed" if gain > 0 else "broken"].append(
                {
                    "line": example.line,
                    "text": example.text,
                    "gold": _answer_text(new.task, example, new.task.as_answer(gold)),
                    "old": _answer_text(old.task, example, old_answer),
                    "new": _answer_text(new.task, example, answer),
                }
            )
    return {f"{kind}_count": len(rows) for kind, rows in flips.items()} | {
        kind: rows[:_MOST_EXAMPLES] for kind, rows in flips.items()
    }


def _answer_text(task: Task, example: Example, answer: Any) -> str:
    if not task.spec.is_per_word:
        return task.answer_text(answer)
    (cell,) = task.cells(task.record(example.raw, list(answer))).values()
    return cell


def _drop_check(metric: Metric, comparison: dict[str, Any]) -> dict[str, Any]:
    """Judge the measured difference, and say whether the rows suffice to be sure of the result."""
    change = comparison["difference"]
    max_drop = comparison["max_drop"]
    passed = metric.oriented(change) >= -max_drop - _TOLERANCE
    message = (
        f"{metric.title} is {_shown(metric, comparison['new_score'])}, against "
        f"{_shown(metric, comparison['score'])}: a difference of {metric.format(change, sign='+')}"
    )
    is_sure = None
    if interval := comparison["interval"]:
        low, high = (metric.format(end, sign="+") for end in interval)
        message += f" (95% interval {low} to {high})"
        worst, best = sorted(map(metric.oriented, interval))
        is_sure = not worst < -max_drop < best
    message += f". A drop of {metric.format_difference(max_drop)} is allowed."
    if is_sure is False:
        message += (
            " The test set is too small to be sure: the true drop may lie on either side of that."
        )
    elif is_sure is None:
        message += " This metric has no interval."
    return {"option": "--against", "passed": passed, "message": message, "is_sure": is_sure}
