"""This module ranks methods that have no dev split, because their labels were too few for one.

A fixed order of preference decides, unless cross-validation clearly shows a method to be worse than
another. A method that is too slow to cross-validate is judged by the frozen run of its encoder.
"""

from collections.abc import Callable
from dataclasses import dataclass

from tmcli.methods.registry import METHODS, is_trivial
from tmcli.reporting.comparison.results import MethodResult


@dataclass(frozen=True)
class PreferenceRanking:
    """A `PreferenceRanking` orders methods' results, and says which were overruled."""

    ranked: list[MethodResult]
    best_cross_validated: MethodResult | None
    """Of the methods that learn from labels, this one has the best cross-validated score."""
    beaten: list[MethodResult]
    """Cross-validation clearly puts these results, or their frozen encoders, below that one."""


def rank_by_preference(
    results: list[MethodResult], is_clearly_worse: Callable[[MethodResult, MethodResult], bool]
) -> PreferenceRanking:
    """Rank results by preference, with those that cross-validation rules out after the others.

    `is_clearly_worse(a, b)` says whether the 95% interval of the dev difference favours `b`. A
    result with fewer training examples than the others comes last.
    """
    most_labels = max(result.labels_used for result in results)
    largest = next(result.size for result in results if result.labels_used == most_labels)
    by_preference = sorted(results, key=_preference, reverse=True)
    cross_validated = [
        result
        for result in by_preference
        if result.on_dev and result.size == largest and result.labels_used
    ]
    best = max(cross_validated, key=_dev_score, default=None)
    constant = next((result for result in cross_validated if is_trivial(result.first.run)), None)

    def is_beaten(result: MethodResult) -> bool:
        # A method that does no better than a constant answer has earned no preference.
        is_rival = result in cross_validated and result is not constant
        if constant and is_rival and _dev_score(result) <= _dev_score(constant):
            return True
        evidence = result.on_dev or _frozen_twin(result, cross_validated)
        if not (evidence and best and best.on_dev):
            return False
        if evidence.fingerprint("dev") != best.on_dev.fingerprint("dev"):
            return False
        return is_clearly_worse(evidence, best.on_dev)

    beaten = [result for result in by_preference if is_beaten(result)]
    ranked = sorted(by_preference, key=lambda each: (each.size not in (largest, 0), each in beaten))
    return PreferenceRanking(ranked, best, beaten)


def _preference(result: MethodResult) -> tuple[int, float]:
    """Return a sort key, by which two variants of one method go by their dev scores."""
    spec = METHODS.get(result.first.run.method)
    return spec.preference if spec else 0, _dev_score(result)


def _dev_score(result: MethodResult) -> float:
    if not result.on_dev:
        return -float("inf")
    return result.task.metric.oriented(result.on_dev.score("dev"))


def _frozen_twin(result: MethodResult, cross_validated: list[MethodResult]) -> MethodResult | None:
    """Return the cross-validated result that used the same pretrained model, if there is one."""
    encoder = result.first.run.started_from
    twins = (other for other in cross_validated if other.first.run.started_from == encoder)
    twin = next(twins, None) if encoder else None
    return twin.on_dev if twin else None
