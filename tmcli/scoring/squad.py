"""Exact match and word F1 of answers: SQuAD's for English, and MLQA's for other languages."""

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from tmcli.data.text.tokenization import fold_case, split_unspaced

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLES = re.compile(r"\b(a|an|the)\b")
# English answers have a letter beyond ASCII only in the odd name: 1.2% of SQuAD's do.
_MOST_ACCENTED_IN_ENGLISH = 0.1


def score_answers(gold: Sequence[Sequence[str]], predicted: Sequence[str]) -> dict[str, Any]:
    """A question with no gold answer is answered rightly by an empty one."""
    marks = [
        (bool(truths), *mark)
        for truths, mark in zip(gold, mark_answers(gold, predicted), strict=True)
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


def mark_answers(
    gold: Sequence[Sequence[str]], predicted: Sequence[str]
) -> list[tuple[bool, float]]:
    """Return each answer's exact match and F1, against the gold answer that suits it best.

    The gold answers alone decide the language, so every system is marked by one rule.
    """
    split = _english_words if _is_english(gold) else _words_of_any_language
    marks = []
    for truths, guess in zip(gold, predicted, strict=True):
        words, accepted = split(guess), [*filter(None, map(split, truths))] or [[]]
        marks.append((words in accepted, max(_f1(words, truth) for truth in accepted)))
    return marks


def _is_english(gold: Sequence[Sequence[str]]) -> bool:
    answers = [truths[0] for truths in gold if truths]
    accented = sum(not "".join(filter(str.isalpha, fold_case(one))).isascii() for one in answers)
    return accented <= _MOST_ACCENTED_IN_ENGLISH * len(answers)


def _english_words(answer: str) -> list[str]:
    """Normalise as SQuAD's script does, which knows only ASCII's punctuation."""
    return _ARTICLES.sub(" ", fold_case(answer).translate(_NO_PUNCTUATION)).split()


def _words_of_any_language(answer: str) -> list[str]:
    """Normalise as MLQA's script does: no punctuation, and Chinese by the character.

    Thai and the other scripts that are written without spaces also go by the character.
    """
    bare = "".join(c for c in fold_case(answer) if not unicodedata.category(c).startswith("P"))
    if bare.isascii():
        # A set of several languages may hold English too.
        return _english_words(bare)
    words = bare.translate(_NO_PUNCTUATION).split()
    return [part for word in words for part in split_unspaced(word)]


def _f1(first: list[str], second: list[str]) -> float:
    shared = (Counter(first) & Counter(second)).total()
    return 2 * shared / (len(first) + len(second)) if first or second else 1.0
