"""Analogy and word-pair tests, read and scored without regard to case."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from tmcli.data.formats.text_files import read_lines
from tmcli.data.text.tokenization import fold_case
from tmcli.errors import InputError
from tmcli.pretraining.vectors.word_vectors import Vectors

_QUESTIONS_AT_ONCE, _FEWEST_PAIRS = 256, 4
_LAYOUTS = {False: "four words", True: "two words and a score"}


@dataclass(frozen=True)
class AnalogyQuestion:
    words: list[str]
    section: str
    score: float | None
    """People's, of a pair."""


def read_questions(path: Path, encoding: str) -> list[AnalogyQuestion]:
    """Of one kind. Lines that open with # are comments, and those with : name a section."""
    found: list[tuple[int, AnalogyQuestion]] = []
    section = ""
    for number, line in enumerate(map(str.strip, read_lines(path, encoding)), start=1):
        if line.startswith(":"):
            section = line[1:].strip()
        elif line and not line.startswith("#"):
            found.append((number, _question(line, section)))
    if not found:
        raise InputError(
            f"{path} holds no questions. Give lines of {' or of '.join(_LAYOUTS.values())}."
        )
    are_pairs = 2 * sum(question.score is not None for _, question in found) >= len(found)
    if are_pairs and found[0][1].score is None:
        # The names of the columns.
        del found[0]
    for number, question in found:
        if question.score is None if are_pairs else len(question.words) != 4:
            raise InputError(
                f"{path}, line {number}: expected {_LAYOUTS[are_pairs]}. Mend the line."
            )
    # A word of an analogy may be a number, so only the whole file says which is a score.
    return [
        replace(one, words=one.words[:2]) if are_pairs else replace(one, score=None)
        for _, one in found
    ]


def _question(line: str, section: str) -> AnalogyQuestion:
    separator = next((mark for mark in "\t,;" if line.count(mark) > 1), None)
    cells = [fold_case(cell.strip().strip('"')) for cell in line.split(separator)]
    # SimLex-999 has a word class before its score.
    score = next((number for cell in cells[2:4] if (number := _number(cell)) is not None), None)
    return AnalogyQuestion(cells, section, score)


def _number(cell: str) -> float | None:
    try:
        return float(cell) if math.isfinite(float(cell)) else None
    except ValueError:
        return None


def score_questions(
    vectors: Vectors, questions: list[AnalogyQuestion], commonest: int
) -> dict[str, Any]:
    """Only questions whose words all have a vector are scored. `coverage` is their share."""
    are_pairs = questions[0].score is not None
    vectors = vectors.lower_cased(None if are_pairs else commonest)
    known = [one for one in questions if all(word in vectors.rows for word in one.words)]
    rows = np.array([[vectors.rows[word] for word in one.words] for one in known])
    counts = {"n": len(known), "questions": len(questions), "coverage": len(known) / len(questions)}
    if are_pairs:
        return {"kind": "pairs"} | counts | _score_pairs(vectors, rows, known)
    return {"kind": "analogies"} | counts | _score_analogies(vectors, rows, known)


def _score_pairs(
    vectors: Vectors, rows: np.ndarray, known: list[AnalogyQuestion]
) -> dict[str, Any]:
    from scipy import stats

    scores = [question.score for question in known]
    if len(known) < _FEWEST_PAIRS or len(set(scores)) < 2:
        return {"spearman": None, "pearson": None}
    cosines = (vectors.units[rows[:, 0]] * vectors.units[rows[:, 1]]).sum(axis=1)
    found = {
        "spearman": stats.spearmanr(cosines, scores),
        "pearson": stats.pearsonr(cosines, scores),
    }
    return {
        name: None if np.isnan(r.statistic) else float(r.statistic) for name, r in found.items()
    }


def _score_analogies(
    vectors: Vectors, rows: np.ndarray, known: list[AnalogyQuestion]
) -> dict[str, Any]:
    if not known:
        return {"accuracy": None, "sections": {}}
    right = np.zeros(len(rows), bool)
    for start in range(0, len(rows), _QUESTIONS_AT_ONCE):
        part = rows[start : start + _QUESTIONS_AT_ONCE]
        cosines = vectors.analogy_points(part[:, :3]) @ vectors.units.T
        np.put_along_axis(cosines, part[:, :3], -np.inf, axis=1)
        right[start : start + len(part)] = cosines.argmax(axis=1) == part[:, 3]
    names = np.array([question.section for question in known])
    sections = {
        name: {"n": int((names == name).sum()), "accuracy": float(right[names == name].mean())}
        for name in dict.fromkeys(names.tolist())
        if name
    }
    return {"accuracy": float(right.mean()), "sections": sections}
