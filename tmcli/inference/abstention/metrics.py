"""This module measures how much a model that abstains answers, and how often it is then right."""

from collections.abc import Sequence

import numpy as np

from tmcli.inference.abstention.answers import UNKNOWN, answer_form
from tmcli.inference.abstention.fitting import scored_answers
from tmcli.inference.abstention.rule import are_unknown
from tmcli.runs.description import Abstention
from tmcli.tasks.base import Metrics, Record, Task


def abstention_metrics(task: Task, records: Sequence[Record]) -> Metrics:
    """Return the coverage and the precision of marked predictions that have their gold fields.

    `coverage` is the share of texts with no abstention. `answered_accuracy` is the share of the
    accepted classes, labels or entities that are right, or None if none is accepted. `abstention`
    has the counts behind them, in all and for each predicted class.
    """
    form = answer_form(task)
    answers, labels, _ = scored_answers(task, records)
    is_accepted = np.array([flag for record in records for flag in form.accepted(record)], bool)

    def figures(mask: np.ndarray) -> Metrics:
        right = answers.is_right[mask & is_accepted]
        return {
            "predicted": int(mask.sum()),
            "accepted": len(right),
            "coverage": len(right) / max(1, int(mask.sum())),
            "precision": float(right.mean()) if len(right) else None,
        }

    total = figures(np.ones(len(answers), bool))
    return {
        "coverage": float(np.mean([record["abstain"] is None for record in records])),
        "answered_accuracy": total["precision"],
        "abstention": {
            "n": len(records),
            "noun": form.noun,
            "unknown": sum(record["abstain"] == UNKNOWN for record in records),
            "total": total,
            "by_class": {label: figures(labels == label) for label in sorted(set(labels.tolist()))},
        },
    }


def unknown_metrics(rule: Abstention | None, ordinary: np.ndarray, unknown: np.ndarray) -> Metrics:
    """Return how well the highest logit tells `unknown` texts from `ordinary` ones.

    The recall needs a threshold, so only a calibrated model has one.
    """
    from scipy.stats import mannwhitneyu

    wins = mannwhitneyu(ordinary, unknown, method="asymptotic").statistic
    metrics = {
        "unknown_auroc": float(wins / (len(ordinary) * len(unknown))),
        "unknown_n": len(unknown),
    }
    if rule:
        metrics["unknown_recall"] = float(are_unknown(rule, unknown).mean())
    return metrics
