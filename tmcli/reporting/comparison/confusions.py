"""This module finds what a user can fix: confused pairs of classes, and likely wrong labels."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from itertools import chain, product, zip_longest

from tmcli.methods.registry import is_trivial
from tmcli.reporting.comparison.error_analysis import Case, case_of, type_confusions
from tmcli.reporting.comparison.results import MethodResult
from tmcli.tasks.base import Record, Task

_MOST_PAIRS = 10
_TEXTS_PER_PAIR = 12
# Two classes may be one if each is taken for the other at least this often, and this many times.
_MERGE_SHARE = 0.12
_MERGE_COUNT = 3
# A weak model confuses all classes, so the pair must also account for this share of their mistakes.
_MERGE_SHARE_OF_MISTAKES = 0.75
_SURE = 0.9
_MOST_SUSPECTS = 10


@dataclass(frozen=True)
class ConfusedPair:
    """A `ConfusedPair` holds two classes, and the test examples on which they were mixed up."""

    first: str
    second: str
    first_as_second: int
    second_as_first: int
    may_be_one_class: bool
    cases: list[Case]

    @property
    def total(self) -> int:
        return self.first_as_second + self.second_as_first


def confused_pairs(result: MethodResult) -> list[ConfusedPair]:
    """Return the pairs of classes with the most mistakes between them, in both directions."""
    task = result.task
    if not task.spec.has_labels:
        return []
    support: Counter[str] = Counter()
    by_direction: dict[tuple[str, str], list[Record]] = defaultdict(list)
    for record in sorted(result.records, key=lambda one: -one.get("score", 0)):
        for gold, predicted in _outcomes(task, record):
            support[gold] += 1
            if gold and predicted and gold != predicted:
                by_direction[gold, predicted].append(record)

    def count(first: str, second: str) -> int:
        return len(by_direction.get((first, second), ()))

    # The commoner direction of each pair comes first.
    pairs = {max((a, b), (b, a), key=lambda pair: (count(*pair), pair)) for a, b in by_direction}
    ranked = sorted(pairs, key=lambda pair: (-count(*pair) - count(*pair[::-1]), pair))
    found = []
    for first, second in ranked[:_MOST_PAIRS]:
        directions = ((first, second), (second, first))
        in_turn = chain(*zip_longest(*(by_direction.get(pair, ()) for pair in directions)))
        records = {id(record): record for record in in_turn if record}
        cases = [
            case_of(task, "", {"Predicted": one})
            for one in list(records.values())[:_TEXTS_PER_PAIR]
        ]
        may_be_one = len(support) > 2 and all(
            count(a, b) >= max(_MERGE_COUNT, _MERGE_SHARE * support[a])
            and count(a, b) >= _MERGE_SHARE_OF_MISTAKES * sum(count(a, other) for other in support)
            for a, b in directions
        )
        found.append(
            ConfusedPair(
                first, second, count(first, second), count(second, first), may_be_one, cases
            )
        )
    return found


def _outcomes(task: Task, record: Record) -> list[tuple[str, str]]:
    """Return a (true class, predicted class) pair for each answer, with "" where there is none."""
    gold, answer = record["gold"], task.recorded(record)
    if task.marks_entities:
        return list(type_confusions([record]).elements())
    if task.spec.is_per_word:
        return list(zip(gold, answer, strict=True))
    if task.gives_probabilities:
        return [(gold, answer)]
    missed = [label for label in gold if label not in answer]
    spurious = [label for label in answer if label not in gold]
    return [(label, label) for label in gold if label in answer] + list(
        product(missed, spurious or [""])
    )


def suspect_labels(leader: MethodResult, finalists: list[MethodResult]) -> tuple[int, list[Case]]:
    """Return how many test labels are likely wrong, and the likeliest of them.

    A label is suspect if the leader is sure of another class, and every other method that learnt
    from the labels agrees with it.
    """
    if not leader.task.gives_probabilities:
        return 0, []
    others = [one.records for one in finalists if one.labels_used and not is_trivial(one.first.run)]
    suspects = [
        record
        for record, *seconds in zip(leader.records, *others, strict=True)
        if record["label"] != record["gold"] and record["score"] >= _SURE
        if all(second["label"] == record["label"] for second in seconds)
    ]
    cases = []
    for record in sorted(suspects, key=lambda one: -one["score"])[:_MOST_SUSPECTS]:
        case = case_of(leader.task, "", {"Predicted": record})
        answers = [
            ("Labelled", case.answers[0][1]),
            *case.answers[1:],
            ("Line", str(record["line"])),
        ]
        cases.append(replace(case, answers=answers))
    return len(suspects), cases
