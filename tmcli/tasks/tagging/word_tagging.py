"""This module defines tagging with tags that mark no entities, such as parts of speech."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tmcli.data.labels.tag_schemes import Span
from tmcli.data.schema.tag_cells import TAGS_COLUMN, tags_cell
from tmcli.errors import InputError
from tmcli.scoring.classification import score_labels
from tmcli.scoring.multi_label import class_counts
from tmcli.scoring.spans import Tags
from tmcli.tasks.base import Metrics, Record, per_input
from tmcli.tasks.decision_rule import DecisionRule
from tmcli.tasks.tagging.entities import Tagging


class WordTagging(Tagging):
    """This task gives each word a tag, such as a part of speech, and scores word by word."""

    headline_metric = "accuracy"
    other_metrics = ("macro_f1",)
    marks_entities = False

    def decode(self, scores: Sequence[np.ndarray], decision_rule: DecisionRule) -> list[list[str]]:
        # These tags belong to no tag scheme, so every sequence is valid and none is IOB1.
        return super().decode(scores, replace(decision_rule, only_valid=False, may_be_iob1=False))

    def spans(self, tags: Sequence[str]) -> list[Span]:
        return []

    def score(self, gold: Tags, answers: Tags, strict: bool = False) -> Metrics:
        if strict:
            raise InputError(
                "--strict applies only to entity tags, and these tags have no prefix such as B-. "
                "Leave it out."
            )
        gold_tags = [tag for tags in gold for tag in tags]
        predicted_tags = [tag for tags in answers for tag in tags]
        return score_labels(gold_tags, predicted_tags) | {"n": len(gold), "tokens": len(gold_tags)}

    def counts(self, gold: Tags, answers: Tags, strict: bool = False) -> np.ndarray:
        if self.headline_metric == "macro_f1":
            by_word = class_counts(
                [[tag] for tags in gold for tag in tags],
                [[tag] for tags in answers for tag in tags],
            )
            by_sentence = per_input(by_word, [len(tags) for tags in gold])
            return np.array([words.sum(axis=0) for words in by_sentence])
        rows = []
        for gold_tags, predicted_tags in zip(gold, answers, strict=True):
            correct = sum(a == b for a, b in zip(gold_tags, predicted_tags, strict=False))
            rows.append((correct, len(gold_tags)))
        return np.array(rows, dtype=float)

    def cells(self, record: Record) -> Record:
        return {TAGS_COLUMN: tags_cell(record["tokens"], record["tags"])}

    def classes(self, labels: Sequence[str]) -> set[str]:
        return set(labels)
