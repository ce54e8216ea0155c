"""This module fits the rule by which a model abstains, on labelled rows that it has not seen."""

import math
from collections.abc import Sequence

import numpy as np

from tmcli.data.leakage.duplicates import numbered
from tmcli.errors import InputError, counted
from tmcli.inference.abstention.answers import answer_form
from tmcli.inference.abstention.rule import Predicted, are_unknown
from tmcli.progress import log
from tmcli.runs.description import Abstention
from tmcli.scoring.calibration import fit_platt_scaling, platt_scaled
from tmcli.scoring.guarantees import (
    ScoredAnswers,
    best_promise,
    conformal_floor,
    fewest_answers,
    growth_needed,
    guaranteed_threshold,
)
from tmcli.tasks.base import Record, Task

# An estimate of the rows needed is too unreliable to give if it exceeds this many times the data.
_MOST_GROWTH = 20


def fit_abstention(
    task: Task, labelled: Predicted, wanted: Abstention, per_class: bool
) -> Abstention:
    """Return a rule that keeps the promise in `wanted`, or raise an error that says what can be.

    The records of `labelled` have their gold fields, and their `unit`.
    """
    rule = Abstention(
        target_precision=wanted.target_precision,
        confidence=wanted.confidence,
        unknown_rate=wanted.unknown_rate,
        unknown_below=_unknown_floor(labelled.top_logits, wanted.unknown_rate),
    )
    answers, labels, rows = scored_answers(task, labelled.records)
    rule.slope, rule.intercept = fit_platt_scaling(answers.scores, answers.is_right)
    if not rule.target_precision:
        return rule
    is_known = ~are_unknown(rule, labelled.top_logits)[rows]
    probabilities = platt_scaled(answers.scores, rule.slope, rule.intercept)
    answers = ScoredAnswers(probabilities, answers.is_right, answers.units).where(is_known)
    labels = labels[is_known]
    if not per_class:
        threshold = guaranteed_threshold(answers, rule.target_precision, rule.confidence)
        if threshold is None:
            raise InputError(_refusal(answers, rule, len(labelled.records), answer_form(task).noun))
        rule.threshold = threshold
        return rule
    by_class = {label: answers.where(labels == label) for label in sorted(set(labels.tolist()))}
    thresholds = {
        label: guaranteed_threshold(part, rule.target_precision, rule.confidence)
        for label, part in by_class.items()
    }
    rule.by_class = {label: value for label, value in thresholds.items() if value is not None}
    if not rule.by_class:
        label = max(by_class, key=lambda name: int(by_class[name].is_right.sum()), default="")
        noun = f"{answer_form(task).noun} of the class {label}"
        refusal = _refusal(by_class.get(label, answers), rule, len(labelled.records), noun)
        raise InputError(f"{refusal} No other class can be promised either.")
    return rule


def scored_answers(
    task: Task, records: Sequence[Record]
) -> tuple[ScoredAnswers, np.ndarray, np.ndarray]:
    """Return all the answers in labelled predictions, with each one's label and row number."""
    form = answer_form(task)
    by_row = [form.answers(record) for record in records]
    rows = np.repeat(np.arange(len(records)), [len(answers) for answers in by_row])
    units = numbered(record.get("unit") or row for row, record in enumerate(records))
    scores = np.array([answer.score for answers in by_row for answer in answers], float)
    is_right = np.array([right for record in records for right in form.are_right(record)], bool)
    labels = np.array([answer.label for answers in by_row for answer in answers], object)
    return ScoredAnswers(scores, is_right, units[rows]), labels, rows


def _unknown_floor(top_logits: np.ndarray, rate: float) -> float | None:
    """Return the highest logit below which a text counts as unknown, or None to flag none by it."""
    if not rate:
        return None
    floor = conformal_floor(top_logits, rate)
    if floor is None:
        log.warning(
            f"--unknown-rate {rate:g} needs {math.ceil(1 / rate) - 1:,} rows, so no text will be "
            "flagged for its low logits."
        )
    return floor if floor is not None and math.isfinite(floor) else None


def _refusal(answers: ScoredAnswers, rule: Abstention, rows: int, noun: str) -> str:
    """Return sentences that say how many labels the promise needs, and what can be promised now."""
    target = rule.target_precision
    message = (
        f"A precision of {100 * target:g}% cannot be promised at {100 * rule.confidence:g}% "
        f"confidence from {counted(rows, 'labelled row')}. "
    )
    fewest = fewest_answers(target, 1 - rule.confidence)
    growth = growth_needed(answers, target, rule.confidence)
    if len(answers) < fewest:
        message += f"It takes at least {fewest:,} {noun}, and there are {len(answers):,}. "
    if growth is not None and growth > _MOST_GROWTH:
        message += (
            f"The most confident {noun} are barely that precise, so it would take over "
            f"{_MOST_GROWTH} times as many rows. A better model is the surer way. "
        )
    elif growth is not None:
        # The estimate is rough, so it is rounded up to two digits.
        needed = max(growth, 1.5) * rows
        step = 10 ** max(0, int(math.log10(needed)) - 1)
        message += (
            f"About {step * math.ceil(needed / step):,} rows like these are needed. `tmcli select "
            "--random` draws more to label. "
        )
    elif not answers.is_right.all():
        message += f"Even the most confident {noun} are wrong too often, so train a better model. "
    if offer := best_promise(answers, target, rule.confidence):
        precision, threshold = offer
        share = np.mean(answers.scores >= threshold)
        return (
            f"{message}What can be promised now is {precision:.0%}, for {share:.0%} of the {noun}: "
            f"give --target-precision {precision:g}."
        )
    return (
        f"{message}Nothing can be promised now. To flag only unknown texts, give "
        "--target-precision 0."
    )
