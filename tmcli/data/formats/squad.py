"""This module reads question answering data, from SQuAD's nested JSON or from flat records."""

import hashlib
import re
from collections.abc import Iterator
from typing import Any

from tmcli.data.cells.serialized_cells import deserialized
from tmcli.data.cells.values import label_of, list_of, text_of
from tmcli.data.examples import Answer
from tmcli.data.formats.bad_rows import BadRow
from tmcli.data.leakage.duplicate_keys import input_key
from tmcli.data.schema import column_names
from tmcli.data.text.unicode_forms import composed, map_spans
from tmcli.errors import InputError, listed

NO_START = -1
"""This is the `start` of an answer whose offset in the passage is not given."""


def is_squad(records: list[Any]) -> bool:
    """Return whether the records are articles with paragraphs, as in SQuAD's nested JSON."""
    return bool(records) and isinstance(records[0], dict) and "paragraphs" in records[0]


def squad_rows(articles: list[Any], name: str) -> Iterator[dict[str, Any]]:
    """Yield a dictionary for each question in SQuAD's nested articles.

    Its keys are id, title, question, context and answers. `name` names the file in error messages.
    """
    for number, article in enumerate(articles, start=1):
        try:
            title = article.get("title") or f"article {number}"
            for paragraph in article["paragraphs"]:
                for question in paragraph["qas"]:
                    yield {
                        "id": question.get("id"),
                        "title": title,
                        "question": question["question"],
                        "context": paragraph["context"],
                        "answers": [] if question.get("is_impossible") else question.get("answers"),
                    }
        except (KeyError, TypeError, AttributeError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else "a part is malformed"
            raise InputError(
                f"{name}, article {number}: {cause}. As in SQuAD, each of its paragraphs needs a "
                "context and qas, and each of those a question."
            ) from None


def is_impossible(row: dict[str, Any]) -> bool:
    """Return whether the row's `is_impossible` cell marks its question as unanswerable."""
    return str(row.get("is_impossible")).casefold() in ("true", "1")


def answers_in(cell: Any, row: dict[str, Any], place: str) -> list[Answer]:
    """Parse the answers to one question from a table cell.

    The cell holds one answer text, a list of texts or of objects with a `text` key, or the Hugging
    Face form `{"text": [...], "answer_start": [...]}`. For one answer text, the character offset
    comes from the `answer_start` column of `row`. `place` is the row's location for error messages,
    such as `train.csv, line 7`.
    """
    # An answer may itself be a quotation in round brackets, which must not be parsed as a tuple.
    if not str(cell).lstrip().startswith("("):
        cell = deserialized(cell, place)
    if isinstance(cell, dict) and isinstance(texts := cell.get("text"), list):
        starts = list_of(cell.get("answer_start") or [None] * len(texts), place)
        if len(starts) != len(texts):
            raise BadRow(
                f"{place}: there are {len(texts)} answers and {len(starts)} starts. "
                "Give each answer one answer_start."
            )
        cell = [{"text": text, "start": start} for text, start in zip(texts, starts, strict=True)]
    if not isinstance(cell, list | dict):
        offsets = (value for key, value in row.items() if column_names.plain(key) == "answer_start")
        cell = {"text": cell, "start": next(offsets, None)}
    parts = cell if isinstance(cell, list) else [cell]
    return [_parse_answer(part, place) for part in parts]


def _parse_answer(part: Any, place: str) -> Answer:
    """Parse one answer, and strip the spaces around its text.

    `part` is a string, or an object such as `{"text": "Paris", "answer_start": 12}`. `place` is the
    row's location for error messages, such as `train.csv, line 7`.
    """
    record = part if isinstance(part, dict) else {"text": part}
    if "text" not in record:
        raise BadRow(f'{place}: an answer has no "text". Write {{"text": "...", ...}}.')
    text = text_of(record["text"], place)
    start = label_of(record.get("answer_start", record.get("start")), None, place) or str(NO_START)
    if not re.fullmatch(r"-1|[0-9]{1,12}", start):
        raise BadRow(
            f"{place}: answer_start is {listed([start])!r}. Give the number of characters before "
            "the answer, or leave it out."
        )
    if int(start) == NO_START:
        return Answer(text.strip(), NO_START)
    leading_spaces = len(text) - len(text.lstrip())
    return Answer(text.strip(), int(start) + leading_spaces)


def locate_answers(answers: list[Answer], passage: str, place: str) -> tuple[list[Answer], int]:
    """Return the answers with their true offsets in the passage, and how many were corrected.

    An answer that had no offset gets one, but does not count as corrected. `place` is the row's
    location for error messages, such as `train.csv, line 7`.
    """
    located = [_locate_answer(answer, passage, place) for answer in answers]
    pairs = zip(answers, located, strict=True)
    return located, sum(given.start not in (NO_START, actual.start) for given, actual in pairs)


def _locate_answer(answer: Answer, passage: str, place: str) -> Answer:
    """Return the answer with `start` set to where its text really occurs in the passage.

    If the text occurs several times, the occurrence nearest to `answer.start` is used. If it never
    occurs, `BadRow` is raised that names `place`, the row's location in its file.
    """
    text, start = answer
    if start != NO_START and passage.startswith(text, start):
        return answer
    # The answer may be in another Unicode form than its passage.
    searched, wanted = composed(passage), re.escape(composed(text))
    # Whole words are tried first, so that "art" is not found inside "start".
    for pattern in (rf"(?<!\w){wanted}(?!\w)", wanted):
        if matches := [match.span() for match in re.finditer(pattern, searched)]:
            spans = map_spans(matches, searched, passage)
            nearest_start, nearest_end = min(spans, key=lambda span: abs(span[0] - start))
            return Answer(passage[nearest_start:nearest_end], nearest_start)
    raise BadRow(
        f"{place}: the answer {listed([text])!r} is not in its passage. Copy it from there, letter "
        "for letter. For answers such as yes and no, add --task pairs."
    )


def passage_name(passage: str) -> str:
    """Return `passage HASH`, an id that groups together all the questions on this passage."""
    return f"passage {hashlib.sha256(input_key(passage).encode()).hexdigest()[:12]}"
