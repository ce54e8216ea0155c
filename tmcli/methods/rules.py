"""Baselines that follow a rule: copy the source, or quote the sentence most like the question."""

import json
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from tmcli.data.examples import Pair
from tmcli.data.text.private_terms import TermIndex, private_terms
from tmcli.data.text.tokenization import (
    CASE_FOLDINGS,
    CaseFolding,
    fold_case,
    sentence_offsets,
    terms,
)
from tmcli.methods.base import Fitted, Job, Model, StoredModel
from tmcli.runs.description import ModelDescription, describe_model
from tmcli.settings.methods import OverlapSettings
from tmcli.tasks.base import DecisionRule, Task
from tmcli.tasks.questions import AnswerPrediction, quoted, unanswered

_FILE = "overlap.json"
_LEAST_SHARES = np.linspace(0, 1, 21).round(2).tolist()


class _Rule:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.resolved: dict[str, Any] = {}

    def expected_seconds(self, scored: Sequence[Any]) -> float:
        """A rule is done before a trial of it would be."""
        return 0.0


@dataclass
class CopyModel(Model):
    task: Task
    decision_rule: DecisionRule

    def predict(self, inputs: Sequence[str]) -> list[str]:
        return list(inputs)

    def describe(self) -> ModelDescription:
        return describe_model(self.task, self.decision_rule, "numpy", "none", kind="rule")

    def save(self, folder: Path) -> None:
        """`run.json` says all that there is to it."""


class Copy(_Rule):
    def fit(self, checkpoint: Path | None) -> Fitted:
        return Fitted(
            CopyModel(self.job.task, self.job.decision_rule), [], {"trainable_parameters": 0}
        )

    @staticmethod
    def load(stored: StoredModel) -> CopyModel:
        return CopyModel(stored.task, stored.decision_rule)


@dataclass
class OverlapModel(Model):
    """A sentence scores the share of the question's words that it has, rare ones counting more."""

    task: Task
    decision_rule: DecisionRule
    sentences: int
    words: TermIndex
    counts: list[int]
    """In how many of those training sentences each word stands."""
    least_share: float = 0.0
    """Below this, no answer is given."""
    fold: CaseFolding = fold_case

    def predict(self, inputs: Sequence[Pair]) -> list[AnswerPrediction]:
        return self.withheld([self._best(*pair) for pair in inputs])

    def withheld(self, found: Sequence[AnswerPrediction]) -> list[AnswerPrediction]:
        return [
            one if one["score"] >= self.least_share else unanswered(1 - one["score"])
            for one in found
        ]

    def _best(self, question: str, passage: str) -> AnswerPrediction:
        weights = {
            word: math.log((self.sentences + 2) / (self._count(word) + 1))
            for word in terms(question, self.fold)
            if word != "?"
        }
        shares = {
            span: sum(weight for word, weight in weights.items() if word in words)
            / (sum(weights.values()) or 1)
            for span, words in _sentences(passage, self.fold).items()
        }
        best = max(shares, key=shares.__getitem__, default=None)
        return quoted(passage, *best, shares[best]) if best else unanswered(1.0)

    def _count(self, word: str) -> int:
        number = self.words.find(word)
        return 0 if number is None else self.counts[number]

    def describe(self) -> ModelDescription:
        return describe_model(self.task, self.decision_rule, "numpy", "none", kind="rule")

    def save(self, folder: Path) -> None:
        kept = {
            "sentences": self.sentences,
            "counts": dict(zip(self.words, self.counts, strict=True)),
            "salt": self.words.salt,
            "least_share": self.least_share,
        }
        (folder / _FILE).write_text(json.dumps(kept), encoding="utf-8")


class Overlap(_Rule):
    job: Job[OverlapSettings]

    def fit(self, checkpoint: Path | None) -> Fitted:
        job = self.job
        model, history = self._counted(), []
        if job.settings.least_share is not None:
            model.least_share = job.settings.least_share
        elif job.selection and not all(example.targets for example in job.train):
            found = model.predict([Pair(*example.input) for example in job.selection])
            tried = {
                least: job.selection_score(replace(model, least_share=least).withheld(found))
                for least in _LEAST_SHARES
            }
            history = [{"least_share": least, "selection_score": tried[least]} for least in tried]
            model.least_share = max(tried, key=tried.__getitem__)
        self.resolved = {"least_share": model.least_share}
        return Fitted(model, history, {"trainable_parameters": len(model.counts)}, self.resolved)

    def _counted(self) -> OverlapModel:
        job = self.job
        passages = [example.input[1] for example in job.train]
        sentences = {text: _sentences(text, fold_case).values() for text in dict.fromkeys(passages)}
        every = [words for own in sentences.values() for words in own]
        counts = Counter(word for words in every for word in words)
        private = private_terms(job.train, (set().union(*sentences[text]) for text in passages))
        known = sorted(counts)
        words, order = TermIndex.hiding(known, private, range(len(known)))
        in_order = [counts[known[place]] for place in order]
        return OverlapModel(job.task, job.decision_rule, len(every), words, in_order)

    @staticmethod
    def load(stored: StoredModel) -> OverlapModel:
        kept = json.loads((Path(stored.folder) / _FILE).read_text(encoding="utf-8"))
        words, counts = TermIndex(kept["counts"], kept.get("salt", "")), [*kept["counts"].values()]
        fold = CASE_FOLDINGS[stored.description.encoder.case_folding]
        return OverlapModel(
            stored.task,
            stored.decision_rule,
            kept["sentences"],
            words,
            counts,
            kept["least_share"],
            fold,
        )


@lru_cache(maxsize=16)
def _sentences(passage: str, fold: CaseFolding) -> dict[tuple[int, int], set[str]]:
    return {span: {*terms(passage[slice(*span)], fold)} for span in sentence_offsets(passage)}
