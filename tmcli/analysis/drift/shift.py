"""This module tests whether new texts have shifted enough to matter, and estimates the accuracy.

An alarm needs a shift that is both significant and large. Significance alone would raise it for
any trivial difference, given enough texts.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tmcli.scoring.bootstrap import holm

# These sizes of a shift raise the alarm. From one ordinary year of Wikipedia's current events
# to the next, the last two are far smaller.
_ACCURACY_DROP = 0.05
_CLASS_SHIFT = 0.2
_UNFAMILIAR_SHARE = 0.35
# Three tests are made, so that a false alarm has a probability of about 1% at most.
_SIGNIFICANCE = 0.003
_PERMUTATIONS = 999
FALSE_UNFAMILIAR = 0.05
"""By chance, this share of ordinary texts counts as unfamiliar."""
FEWEST_TEXTS = 20


@dataclass(frozen=True)
class Observed:
    """`Observed` holds what a model makes of some texts, as arrays with an entry for each."""

    is_unfamiliar: np.ndarray
    fit: np.ndarray | None = None
    """This is higher the better a text fits the model, such as its highest logit."""
    chance_right: np.ndarray | None = None
    """This is the calibrated probability that the model's answer is right."""
    classes: np.ndarray | None = None
    """This counts each class among a text's answers, and has the shape (texts, classes)."""

    def __len__(self) -> int:
        return len(self.is_unfamiliar)

    def where(self, mask: np.ndarray) -> "Observed":
        """Return the entries of the texts that a boolean mask selects."""
        arrays = {name: array[mask] for name, array in vars(self).items() if array is not None}
        return Observed(**arrays)


def judge(reference: Observed, new: Observed, accuracy: float | None) -> dict[str, Any]:
    """Compare new texts with the reference, on which the model has the given `accuracy`.

    Return the estimated accuracy, the size of each shift, and the names of those that matter.
    """
    unfamiliar, unfamiliar_p = _unfamiliar_share(reference, new)
    misfit, misfit_p = _misfit(reference, new)
    class_shift, class_p = _class_shift(reference, new)
    estimate = None
    if accuracy is not None:
        # Confidence alone misses most of a loss, because a model is often sure of a wrong answer
        # for a new kind of text. So the texts that no longer fit are counted as wrong.
        estimate = accuracy * (1 - misfit)
        if reference.chance_right is not None and new.chance_right is not None:
            by_confidence = accuracy + new.chance_right.mean() - reference.chance_right.mean()
            estimate = min(estimate, by_confidence)
        if reference.classes is not None and (reference.classes.sum(axis=1) == 1).all():
            # Even on texts that it knows nothing about, a classifier is right by chance.
            estimate = max(estimate, min(accuracy, 1 / reference.classes.shape[1]))
        estimate = float(np.clip(estimate, 0, 1))
    drop = misfit if accuracy is None or estimate is None else accuracy - estimate
    # A new footer makes every text unfamiliar, but does not matter if the answers are as before.
    may_affect_answers = new.fit is None or min(misfit_p, class_p) < _SIGNIFICANCE
    alarms = {
        "accuracy": misfit_p < _SIGNIFICANCE and drop >= _ACCURACY_DROP,
        "classes": class_p < _SIGNIFICANCE and class_shift >= _CLASS_SHIFT,
        "unfamiliar": unfamiliar_p < _SIGNIFICANCE
        and unfamiliar >= _UNFAMILIAR_SHARE
        and may_affect_answers,
    }
    return {
        "n": len(new),
        "drifted": any(alarms.values()),
        "alarms": [name for name, is_raised in alarms.items() if is_raised],
        "estimated_accuracy": estimate,
        "unfamiliar_share": unfamiliar,
        "has_unfamiliar": unfamiliar_p < _SIGNIFICANCE,
        "class_shift": class_shift,
    }


def _unfamiliar_share(reference: Observed, new: Observed) -> tuple[float, float]:
    """Return the share of unfamiliar texts beyond what chance gives, and its p-value."""
    from scipy.stats import fisher_exact

    counts = [(one.is_unfamiliar.sum(), (~one.is_unfamiliar).sum()) for one in (new, reference)]
    excess = (new.is_unfamiliar.mean() - FALSE_UNFAMILIAR) / (1 - FALSE_UNFAMILIAR)
    return max(0.0, float(excess)), float(fisher_exact(counts, alternative="greater").pvalue)


def _misfit(reference: Observed, new: Observed) -> tuple[float, float]:
    """Return the share of new texts that no longer fit the model, and its p-value.

    If a share of the texts fits worse than all of the reference, and the rest is like it, that
    share is the rank-biserial correlation of a Mann-Whitney test.
    """
    from scipy.stats import mannwhitneyu

    if reference.fit is None or new.fit is None or len({*reference.fit, *new.fit}) == 1:
        return 0.0, 1.0
    test = mannwhitneyu(reference.fit, new.fit, alternative="greater", method="asymptotic")
    return float(2 * test.statistic / (len(reference) * len(new)) - 1), float(test.pvalue)


def _class_shift(reference: Observed, new: Observed) -> tuple[float, float]:
    """Return the share of answers that moved to other classes, and its p-value.

    This is the total variation distance, less what a permutation test finds by chance.
    """
    from scipy import sparse

    if reference.classes is None or new.classes is None:
        return 0.0, 1.0
    by_class = sparse.csr_array(np.vstack([reference.classes, new.classes]).T.astype(float))
    totals = by_class.sum(axis=1)

    def distance(is_new: np.ndarray) -> float:
        counts = by_class @ is_new
        return float(np.abs(_shares(counts) - _shares(totals - counts)).sum() / 2)

    is_new = np.repeat([0.0, 1.0], [len(reference), len(new)])
    observed = distance(is_new)
    random = np.random.default_rng(0)
    by_chance = np.array([distance(random.permutation(is_new)) for _ in range(_PERMUTATIONS)])
    p_value = (1 + int((by_chance >= observed).sum())) / (1 + _PERMUTATIONS)
    return max(0.0, observed - float(by_chance.mean())), p_value


def _shares(counts: np.ndarray) -> np.ndarray:
    return counts / max(1, counts.sum())


def class_changes(reference: Observed, new: Observed, names: list[str]) -> list[dict[str, Any]]:
    """Return each class's share of the answers before and now, the largest change first."""
    from scipy.stats import fisher_exact

    if reference.classes is None or new.classes is None:
        return []
    before, now = reference.classes.sum(axis=0), new.classes.sum(axis=0)
    p_values = [
        fisher_exact([[old, before.sum() - old], [count, now.sum() - count]]).pvalue
        for old, count in zip(before, now, strict=True)
    ]
    rows = [
        {"label": name, "before": float(old), "now": float(share), "is_clear": p_value < 0.05}
        for name, old, share, p_value in zip(
            names, _shares(before), _shares(now), holm(p_values), strict=True
        )
    ]
    return sorted(rows, key=lambda row: -abs(row["now"] - row["before"]))
