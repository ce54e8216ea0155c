"""This module finds the answers in a JSON prediction: its class, its labels or its entities.

A promise of precision is about answers, so a tagged sentence can hold several, or none.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from tmcli.data.labels.tag_schemes import spans_of
from tmcli.data.spans.char_spans import in_characters, offsets_in
from tmcli.settings.tasks import Target
from tmcli.tasks.base import Record, Task
from tmcli.tasks.tagging.gold_tags import gold_entities

LOW_CONFIDENCE = "low_confidence"
UNKNOWN = "unknown"


class Answer(NamedTuple):
    """An `Answer` is one class, label or entity that a model predicted."""

    label: str
    score: float


class AnswerForm(Protocol):
    """An `AnswerForm` reads and marks the answers in the JSON predictions of one kind of task."""

    noun: str
    """This is the plural by which messages call the answers."""

    def answers(self, record: Record) -> list[Answer]:
        """Return the answers in a prediction."""

    def are_right(self, record: Record) -> list[bool]:
        """Return whether each answer is right, for a prediction that has its gold fields too."""

    def marked(self, record: Record, scores: Sequence[float], accepted: Sequence[bool]) -> Record:
        """Return the prediction with a new score for each answer, and the doubtful ones marked."""

    def accepted(self, record: Record) -> list[bool]:
        """Return whether each answer of a marked prediction is accepted."""


class _OneClass:
    noun = "answers"

    def answers(self, record: Record) -> list[Answer]:
        return [Answer(record["label"], record["score"])]

    def are_right(self, record: Record) -> list[bool]:
        return [record["label"] == record["gold"]]

    def marked(self, record: Record, scores: Sequence[float], accepted: Sequence[bool]) -> Record:
        (score,) = scores
        marked = record | {"score": score}
        if "top" in record:
            # The other labels share what is left, and none may overtake the first.
            first, *others = record["top"]
            factor = (1 - score) / max(1 - record["score"], 1e-15)
            rest = [entry | {"score": min(score, factor * entry["score"])} for entry in others]
            marked["top"] = [first | {"score": score}, *rest]
        return marked

    def accepted(self, record: Record) -> list[bool]:
        return [record["abstain"] is None]


class _LabelSet:
    noun = "labels"

    def answers(self, record: Record) -> list[Answer]:
        return [Answer(label, record["scores"][label]) for label in record["labels"]]

    def are_right(self, record: Record) -> list[bool]:
        return [label in record["gold"] for label in record["labels"]]

    def marked(self, record: Record, scores: Sequence[float], accepted: Sequence[bool]) -> Record:
        by_label = dict(zip(record["labels"], scores, strict=True))
        doubtful = [label for label, is_kept in zip(by_label, accepted, strict=True) if not is_kept]
        marked = record | {"scores": by_label, "doubtful_labels": doubtful}
        if "top" in record:
            marked["top"] = [
                entry | {"score": by_label.get(entry["label"], entry["score"])}
                for entry in record["top"]
            ]
        return marked

    def accepted(self, record: Record) -> list[bool]:
        return [label not in record["doubtful_labels"] for label in record["labels"]]


class _Entities:
    noun = "entities"

    def answers(self, record: Record) -> list[Answer]:
        return [Answer(entity["label"], entity["score"]) for entity in record["entities"]]

    def are_right(self, record: Record) -> list[bool]:
        if "gold_entities" in record:
            gold = gold_entities(record)
        else:
            words = offsets_in(record["text"], record["tokens"])
            gold = in_characters(spans_of(record["gold"]), words)
        return [(one["label"], one["start"], one["end"]) in gold for one in record["entities"]]

    def marked(self, record: Record, scores: Sequence[float], accepted: Sequence[bool]) -> Record:
        entities = [
            entity | {"score": score, "abstain": None if is_kept else LOW_CONFIDENCE}
            for entity, score, is_kept in zip(record["entities"], scores, accepted, strict=True)
        ]
        return record | {"entities": entities}

    def accepted(self, record: Record) -> list[bool]:
        return [entity["abstain"] is None for entity in record["entities"]]


_FORMS: dict[Target, AnswerForm] = {
    "class": _OneClass(),
    "label-set": _LabelSet(),
    "tags": _Entities(),
}


def has_answers(task: Task) -> bool:
    """Return whether the task predicts classes, label sets or entities."""
    return task.spec.target in _FORMS and (task.marks_entities or not task.spec.is_per_word)


def answer_form(task: Task) -> AnswerForm:
    """Return the form of the answers of a task for which `has_answers` is true."""
    return _FORMS[task.spec.target]


def table_cells(task: Task, record: Record) -> Record:
    """Return a JSON prediction as the cells of a spreadsheet, with `abstain` if it has that."""
    cells = task.cells(record)
    return cells | {"abstain": record["abstain"]} if "abstain" in record else cells
