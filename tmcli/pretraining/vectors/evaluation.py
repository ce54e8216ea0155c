"""This module reads and scores word analogy and word similarity tests, ignoring case."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from tmcli.data.formats.text_files import read_lines
from tmcli.data.text.tokenization import fold_case
from tmcli.errors import InputError
from tmcli.pretraining.vectors.word_vectors import Vectors

_QUESTIONS_AT_ONCE = 256
_MIN_PAIRS = 4
_ANALOGY_LINE = "four words"
_PAIR_LINE = "two words and a score"


@dataclass(frozen=True)
class AnalogyQuestion:
    """An `AnalogyQuestion` is one test item: an analogy of four words, or a scored word pair."""

    words: list[str]
    section: str
    score: float | None
    """This is the similarity that people gave to a word pair. It is None for an analogy."""


def read_questions(path: Path, encoding: str) -> list[AnalogyQuestion]:
    """Read a test file that holds either word analogies or word pairs with similarity scores.

    A line that starts with `#` is a comment, and a line that starts with `:` names a section.
    """
    numbered: list[tuple[int, AnalogyQuestion]] = []
    section = ""
    for number, line in enumerate(map(str.strip, read_lines(path, encoding)), start=1):
        if line.startswith(":"):
            section = line[1:].strip()
        elif line and not line.startswith("#"):
            numbered.append((number, _parse_question(line, section)))
    if not numbered:
        raise InputError(
            f"{path} holds no questions. Give lines of {_ANALOGY_LINE} or of {_PAIR_LINE}."
        )
    # A word of an analogy may be a number, so only the whole file shows whether it has scores.
    are_pairs = 2 * sum(question.score is not None for _, question in numbered) >= len(numbered)
    if are_pairs and numbered[0][1].score is None:
        # The first line is a header, with the names of the columns.
        del numbered[0]
    for number, question in numbered:
        is_valid = question.score is not None if are_pairs else len(question.words) == 4
        if not is_valid:
            expected = _PAIR_LINE if are_pairs else _ANALOGY_LINE
            raise InputError(f"{path}, line {number}: expected {expected}. Correct the line.")
    if are_pairs:
        return [replace(question, words=question.words[:2]) for _, question in numbered]
    return [replace(question, score=None) for _, question in numbered]


def _parse_question(line: str, section: str) -> AnalogyQuestion:
    separator = next((mark for mark in "\t,;" if line.count(mark) > 1), None)
    cells = [fold_case(cell.strip().strip('"')) for cell in line.split(separator)]
    # SimLex-999 has a part-of-speech column before its score.
    numbers = [_finite_number(cell) for cell in cells[2:4]]
    score = next((number for number in numbers if number is not None), None)
    return AnalogyQuestion(cells, section, score)


def _finite_number(cell: str) -> float | None:
    try:
        return float(cell) if math.isfinite(float(cell)) else None
    except ValueError:
        return None


def score_questions(
    vectors: Vectors, questions: list[AnalogyQuestion], commonest: int
) -> dict[str, Any]:
    """Score word vectors on a test: accuracy for analogies, or correlations for word pairs.

    A question is skipped if one of its words has no vector, and `coverage` in the result is the
    fraction that was scored. Analogies use only the vectors of the `commonest` most frequent words.
    """
    are_pairs = questions[0].score is not None
    vectors = vectors.lower_cased(None if are_pairs else commonest)
    known = [
        question for question in questions if all(word in vectors.rows for word in question.words)
    ]
    rows = np.array([[vectors.rows[word] for word in question.words] for question in known])
    counts = {"n": len(known), "questions": len(questions), "coverage": len(known) / len(questions)}
    if are_pairs:
        return {"kind": "pairs"} | counts | _score_pairs(vectors, rows, known)
    return {"kind": "analogies"} | counts | _score_analogies(vectors, rows, known)


def _score_pairs(
    vectors: Vectors, rows: np.ndarray, known: list[AnalogyQuestion]
) -> dict[str, Any]:
    """Return the correlations between word pairs' cosine similarities and their human ratings.

    `known` holds the test pairs whose words both have vectors. `rows` is an array of shape (pairs,
    2) that holds the indices of those words in `vectors`.
    """
    from scipy import stats

    scores = [question.score for question in known]
    if len(known) < _MIN_PAIRS or len(set(scores)) < 2:
        return {"spearman": None, "pearson": None}
    cosines = (vectors.units[rows[:, 0]] * vectors.units[rows[:, 1]]).sum(axis=1)
    correlations = {
        "spearman": stats.spearmanr(cosines, scores),
        "pearson": stats.pearsonr(cosines, scores),
    }
    return {
        name: None if np.isnan(result.statistic) else float(result.statistic)
        for name, result in correlations.items()
    }


def _score_analogies(
    vectors: Vectors, rows: np.ndarray, known: list[AnalogyQuestion]
) -> dict[str, Any]:
    """Return the accuracy on analogies "a is to b as c is to d", overall and by test section.

    `known` holds the analogies whose words all have vectors. `rows` is an array of shape
    (analogies, 4) that holds the indices of those words in `vectors`. The predicted d is the word
    nearest to b - a + c, other than a, b and c (3CosAdd).
    """
    if not known:
        return {"accuracy": None, "sections": {}}
    is_correct = np.zeros(len(rows), bool)
    for start in range(0, len(rows), _QUESTIONS_AT_ONCE):
        part = rows[start : start + _QUESTIONS_AT_ONCE]
        cosines = vectors.analogy_points(part[:, :3]) @ vectors.units.T
        np.put_along_axis(cosines, part[:, :3], -np.inf, axis=1)
        is_correct[start : start + len(part)] = cosines.argmax(axis=1) == part[:, 3]
    names = np.array([question.section for question in known])
    sections = {
        name: {"n": int((names == name).sum()), "accuracy": float(is_correct[names == name].mean())}
        for name in dict.fromkeys(names.tolist())
        if name
    }
    return {"accuracy": float(is_correct.mean()), "sections": sections}
