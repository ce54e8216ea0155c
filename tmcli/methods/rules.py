"""This module holds the rule-based baselines: `copy` for seq2seq, and `overlap` for questions."""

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
from tmcli.tasks.base import Task
from tmcli.tasks.decision_rule import DecisionRule
from tmcli.tasks.questions import AnswerPrediction, answer_from_span, unanswered

_FILE = "overlap.json"
_OVERLAP_THRESHOLDS = np.linspace(0, 1, 21).round(2).tolist()


class _RuleMethod:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.resolved: dict[str, Any] = {}

    def expected_seconds(self, scored: Sequence[Any]) -> float:
        """Return 0, because a rule-based baseline is too fast to be worth a timing trial."""
        return 0.0


@dataclass
class CopyModel(Model):
    """A `CopyModel` is the text-to-text baseline that returns each source unchanged."""

    task: Task
    decision_rule: DecisionRule

    def predict(self, inputs: Sequence[str]) -> list[str]:
        return list(inputs)

    def describe(self) -> ModelDescription:
        return describe_model(self.task, self.decision_rule, "numpy", "none", kind="rule")

    def save(self, folder: Path) -> None:
        """Write nothing, because `run.json` describes the copy baseline completely."""


class Copy(_RuleMethod):
    """The `copy` method makes a `CopyModel`, which needs no training."""

    def fit(self, checkpoint: Path | None) -> Fitted:
        return Fitted(
            CopyModel(self.job.task, self.job.decision_rule), [], {"trainable_parameters": 0}
        )

    @staticmethod
    def load(stored: StoredModel) -> CopyModel:
        return CopyModel(stored.task, stored.decision_rule)


@dataclass
class OverlapModel(Model):
    """An `OverlapModel` answers with the passage's sentence that best matches the question.

    A sentence's score is the share of the question's words that it contains, weighted by IDF.
    """

    task: Task
    decision_rule: DecisionRule
    sentences: int
    """This is the number of sentences in the training passages."""
    words: TermIndex
    counts: list[int]
    """For each of `words`, this is the number of training sentences that contain the word."""
    least_share: float = 0.0
    """The model gives no answer if the best sentence scores below this threshold."""
    fold: CaseFolding = fold_case

    def predict(self, inputs: Sequence[Pair]) -> list[AnswerPrediction]:
        return self.apply_threshold([self._best_sentence(*pair) for pair in inputs])

    def apply_threshold(self, answers: Sequence[AnswerPrediction]) -> list[AnswerPrediction]:
        """Return `answers`, with "no answer" in place of any that scores below `least_share`."""
        return [
            answer if answer["score"] >= self.least_share else unanswered(1 - answer["score"])
            for answer in answers
        ]

    def _best_sentence(self, question: str, passage: str) -> AnswerPrediction:
        weights = {
            word: math.log((self.sentences + 2) / (self._sentence_frequency(word) + 1))
            for word in terms(question, self.fold)
            if word != "?"
        }
        shares = {
            span: sum(weight for word, weight in weights.items() if word in words)
            / (sum(weights.values()) or 1)
            for span, words in _words_by_sentence(passage, self.fold).items()
        }
        best = max(shares, key=shares.__getitem__, default=None)
        return answer_from_span(passage, *best, shares[best]) if best else unanswered(1.0)

    def _sentence_frequency(self, word: str) -> int:
        index = self.words.find(word)
        return 0 if index is None else self.counts[index]

    def describe(self) -> ModelDescription:
        return describe_model(self.task, self.decision_rule, "numpy", "none", kind="rule")

    def save(self, folder: Path) -> None:
        state = {
            "sentences": self.sentences,
            "counts": dict(zip(self.words, self.counts, strict=True)),
            "salt": self.words.salt,
            "least_share": self.least_share,
        }
        (folder / _FILE).write_text(json.dumps(state), encoding="utf-8")


class Overlap(_RuleMethod):
    """The `overlap` method trains a baseline that answers questions by word overlap.

    Training counts word frequencies for the IDF weights. If some training questions are
    unanswerable, it also chooses the no-answer threshold on the validation set.
    """

    job: Job[OverlapSettings]

    def fit(self, checkpoint: Path | None) -> Fitted:
        job = self.job
        model = self._count_words()
        history = []
        if job.settings.least_share is not None:
            model.least_share = job.settings.least_share
        elif job.selection and not all(example.targets for example in job.train):
            answers = model.predict([Pair(*example.input) for example in job.selection])
            scores = {}
            for threshold in _OVERLAP_THRESHOLDS:
                predictions = replace(model, least_share=threshold).apply_threshold(answers)
                scores[threshold] = job.selection_score(predictions)
                history.append({"least_share": threshold, "selection_score": scores[threshold]})
            model.least_share = max(scores, key=scores.__getitem__)
        self.resolved = {"least_share": model.least_share}
        return Fitted(model, history, {"trainable_parameters": len(model.counts)}, self.resolved)

    def _count_words(self) -> OverlapModel:
        """Return a model with the word frequencies of the training passages, and no threshold."""
        job = self.job
        passages = [example.input[1] for example in job.train]
        sentences = {
            text: _words_by_sentence(text, fold_case).values() for text in dict.fromkeys(passages)
        }
        word_sets = [words for passage_words in sentences.values() for words in passage_words]
        counts = Counter(word for words in word_sets for word in words)
        private = private_terms(job.train, (set().union(*sentences[text]) for text in passages))
        vocabulary = sorted(counts)
        words, order = TermIndex.hiding(vocabulary, private, range(len(vocabulary)))
        ordered_counts = [counts[vocabulary[index]] for index in order]
        return OverlapModel(job.task, job.decision_rule, len(word_sets), words, ordered_counts)

    @staticmethod
    def load(stored: StoredModel) -> OverlapModel:
        state = json.loads((Path(stored.folder) / _FILE).read_text(encoding="utf-8"))
        words = TermIndex(state["counts"], state.get("salt", ""))
        counts = list(state["counts"].values())
        fold = CASE_FOLDINGS[stored.description.encoder.case_folding]
        return OverlapModel(
            stored.task,
            stored.decision_rule,
            state["sentences"],
            words,
            counts,
            state["least_share"],
            fold,
        )


@lru_cache(maxsize=16)
def _words_by_sentence(passage: str, fold: CaseFolding) -> dict[tuple[int, int], set[str]]:
    """Return the set of words in each sentence, keyed by the sentence's character offsets."""
    return {
        (start, end): set(terms(passage[start:end], fold))
        for start, end in sentence_offsets(passage)
    }
