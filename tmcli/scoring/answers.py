"""Exact match and word F1 of answers, as SQuAD defines them."""

import re
import string
from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Any

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLES = re.compile(r"\b(a|an|the)\b")


def score_answers(gold: Sequence[Sequence[str]], predicted: Sequence[str]) -> dict[str, Any]:
    """A question with no gold answer is answered rightly by an empty one."""
    marks = [
        (bool(truths), *marked(truths, guess))
        for truths, guess in zip(gold, predicted, strict=True)
    ]

    def means(own: list[tuple[bool, bool, float]]) -> dict[str, Any]:
        _, exact, f1 = map(fmean, zip(*own, strict=True))
        return {"n": len(own), "exact_match": exact, "f1": f1}

    metrics = means(marks) | {"unanswered": sum(not guess for guess in predicted)}
    if not all(gold):
        sides = {"answerable": True, "unanswerable": False}
        parts = {name: [mark for mark in marks if mark[0] == has] for name, has in sides.items()}
        metrics |= {name: means(own) for name, own in parts.items() if own}
    return metrics


def marked(truths: Sequence[str], guess: str) -> tuple[bool, float]:
    """Whether it matches, and its F1, each against the gold answer that suits it best."""
    words, accepted = _words(guess), [*filter(None, map(_words, truths))] or [[]]
    return words in accepted, max(_f1(words, truth) for truth in accepted)


def _words(answer: str) -> list[str]:
    return _ARTICLES.sub(" ", answer.lower().translate(_NO_PUNCTUATION)).split()


def _f1(first: list[str], second: list[str]) -> float:
    shared = (Counter(first) & Counter(second)).total()
    return 2 * shared / (len(first) + len(second)) if first or second else 1.0
