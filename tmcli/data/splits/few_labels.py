"""This module decides when labels are too few to hold any out, and makes folds for that case.

A tenth of a few hundred examples can choose nothing, and training would miss them. So every label
is trained on, and cross-validation or a fixed rule makes the choices.
"""

from tmcli.data.dataset import labels_of
from tmcli.data.examples import Example
from tmcli.data.leakage.clusters import units_of
from tmcli.data.splits.sampling import folds
from tmcli.settings.tasks import TASKS

CROSS_VALIDATION = "cross-validation"
"""This is a data set's `selection_split` if its labels are too few to hold any out."""
SPLIT_RULE = 2
"""Each run records this version number of the rule for holding out validation data.

Version 1 held it out however few the labels were.
"""
FOLDS = 5

_FEW_EXAMPLES = 1000
# With many classes, a larger set is still too small to spare examples of each class.
_FEW_FOR_EACH_CLASS = 20
_NEVER_FEW = 5000

Fold = tuple[list[Example], list[Example]]
"""A fold is a pair of the examples to train on and the examples to predict."""


def are_few(task: str, example_count: int, label_count: int) -> bool:
    """Return whether this many labelled examples are too few to hold out validation data.

    That is never so for question answering and text to text. Their only good methods are too slow
    to cross-validate, so nothing but a dev split could compare them.
    """
    spec = TASKS[task]
    if not spec.has_fixed_outputs:
        return False
    limit = _FEW_EXAMPLES
    if spec.target == "class":
        limit = max(limit, min(_FEW_FOR_EACH_CLASS * label_count, _NEVER_FEW))
    return example_count < limit


def cross_validation_folds(task: str, examples: list[Example], seed: int) -> list[Fold]:
    """Divide the examples into stratified folds that keep duplicates and groups together.

    The list is empty if cross-validation could tell nothing, as with one example of each class.
    """
    spec = TASKS[task]
    if spec.target == "class" and len(examples) < 2 * len(labels_of(examples)):
        return []
    assigned = folds(examples, units_of(examples), FOLDS, seed)
    result = []
    for number in sorted(set(assigned)):
        pairs = list(zip(examples, assigned, strict=True))
        train = [example for example, fold in pairs if fold != number]
        if len(train) < 2 or (spec.has_labels and len(labels_of(train)) < 2):
            return []
        result.append((train, [example for example, fold in pairs if fold == number]))
    return result
