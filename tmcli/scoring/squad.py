"""This module scores question answering by exact match and word-overlap F1.

Answers are normalised as in SQuAD's script for English, and as in MLQA's for other languages.
"""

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
# English answers have non-ASCII letters only in occasional names: 1.2% of SQuAD's answers do.
_MOST_ACCENTED_IN_ENGLISH = 0.1


def score_answers(gold: Sequence[Sequence[str]], predicted: Sequence[str]) -> dict[str, Any]:
    """Return the mean exact match and F1 of predicted answers to questions.

    A question with no gold answer is unanswerable, and the empty string is its correct answer. If
    there are such questions, the answerable and unanswerable ones are also scored separately.
    """
    scores = score_each_answer(gold, predicted)
    metrics = _mean_scores(scores) | {"unanswered": sum(not answer for answer in predicted)}
    answerable = [score for score, accepted in zip(scores, gold, strict=True) if accepted]
    unanswerable = [score for score, accepted in zip(scores, gold, strict=True) if not accepted]
    if unanswerable:
        if answerable:
            metrics["answerable"] = _mean_scores(answerable)
        metrics["unanswerable"] = _mean_scores(unanswerable)
    return metrics


def score_each_answer(
    gold: Sequence[Sequence[str]], predicted: Sequence[str]
) -> list[tuple[bool, float]]:
    """Return each predicted answer's exact match and F1, against its closest gold answer.

    Answers are first normalised, and the rules differ between English and other languages. The
    language is guessed from `gold` alone, so all models that share a test set get the same rules.
    """
    words_of = _english_words if _is_english(gold) else _words_of_any_language
    scores = []
    for gold_answers, answer in zip(gold, predicted, strict=True):
        predicted_words = words_of(answer)
        accepted = [words for words in map(words_of, gold_answers) if words]
        if not accepted:
            # Only an empty answer is right for an unanswerable question.
            accepted = [[]]
        f1 = max(_f1(predicted_words, words) for words in accepted)
        scores.append((predicted_words in accepted, f1))
    return scores


def _mean_scores(scores: list[tuple[bool, float]]) -> dict[str, Any]:
    exact_matches, f1_scores = zip(*scores, strict=True)
    return {"n": len(scores), "exact_match": fmean(exact_matches), "f1": fmean(f1_scores)}


def _is_english(gold: Sequence[Sequence[str]]) -> bool:
    """Guess whether the gold answers are English, from how few have a non-ASCII letter."""
    answers = [accepted[0] for accepted in gold if accepted]
    letters = ("".join(filter(str.isalpha, fold_case(answer))) for answer in answers)
    accented = sum(not text.isascii() for text in letters)
    return accented <= _MOST_ACCENTED_IN_ENGLISH * len(answers)


def _english_words(answer: str) -> list[str]:
    """Return an answer's words without case, articles or ASCII punctuation, as SQuAD does."""
    return _ARTICLES.sub(" ", fold_case(answer).translate(_NO_PUNCTUATION)).split()


def _words_of_any_language(answer: str) -> list[str]:
    """Return an answer's words without case or any punctuation, as MLQA's script does.

    Chinese is split into characters, and so are Thai and the other scripts without spaces.
    """
    bare = "".join(c for c in fold_case(answer) if not unicodedata.category(c).startswith("P"))
    if bare.isascii():
        # A multilingual data set may hold English answers too.
        return _english_words(bare)
    words = bare.translate(_NO_PUNCTUATION).split()
    return [part for word in words for part in split_unspaced(word)]


def _f1(first: list[str], second: list[str]) -> float:
    """Return the F1 of the overlap between two bags of words, which is 1 if both are empty."""
    if not first and not second:
        return 1.0
    shared = (Counter(first) & Counter(second)).total()
    return 2 * shared / (len(first) + len(second))
