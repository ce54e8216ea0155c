"""One tag for each word, each standing for itself: parts of speech, say."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tmcli.data.labels.tag_schemes import Span
from tmcli.data.schema.tag_cells import TAGS_COLUMN, tags_cell
from tmcli.errors import InputError
from tmcli.scoring.classification import score_labels
from tmcli.scoring.multi_label import class_counts
from tmcli.scoring.spans import Tags
from tmcli.tasks.base import DecisionRule, Metrics, Record, per_input
from tmcli.tasks.tagging import Tagging


class WordTagging(Tagging):
    headline_metric = "accuracy"
    other_metrics = ("macro_f1",)
    marks_entities = False

    def decode(self, scores: Sequence[np.ndarray], decision_rule: DecisionRule) -> list[list[str]]:
        return super().decode(scores, replace(decision_rule, only_valid=False))

    def spans(self, tags: Sequence[str]) -> list[Span]:
        return []

    def score(self, gold: Tags, answers: Tags, strict: bool = False) -> Metrics:
        if strict:
            raise InputError("--strict is about entities, and these tags have no prefix. Drop it.")
        truth, guess = ([tag for tags in side for tag in tags] for side in (gold, answers))
        return score_labels(truth, guess) | {"n": len(gold), "tokens": len(truth)}

    def counts(self, gold: Tags, answers: Tags, strict: bool = False) -> np.ndarray:
        if self.headline_metric == "macro_f1":
            truth, guess = ([[tag] for tags in side for tag in tags] for side in (gold, answers))
            by_sentence = per_input(class_counts(truth, guess), [len(tags) for tags in gold])
            return np.array([words.sum(axis=0) for words in by_sentence])
        pairs = zip(gold, answers, strict=True)
        return np.array([(sum(map(str.__eq__, a, b)), len(a)) for a, b in pairs], dtype=float)

    def cells(self, record: Record) -> Record:
        return {TAGS_COLUMN: tags_cell(record["tokens"], record["tags"])}

    def classes(self, labels: Sequence[str]) -> set[str]:
        return set(labels)
