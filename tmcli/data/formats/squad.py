"""Questions and their answers, from SQuAD's nested JSON or from flat records."""

import hashlib
import re
from collections.abc import Iterator
from typing import Any

from tmcli.data.examples import Answer
from tmcli.data.leakage.keys import input_key
from tmcli.data.schema import column_names
from tmcli.data.schema.cells import label_of, list_of, text_of
from tmcli.data.schema.serialized_cells import unpacked
from tmcli.data.text.unicode_forms import composed, moved_spans
from tmcli.errors import InputError, listed

NOWHERE = -1
"""The start of an answer whose place is not given."""


def is_squad(records: list[Any]) -> bool:
    return bool(records) and isinstance(records[0], dict) and "paragraphs" in records[0]


def squad_rows(articles: list[Any], name: str) -> Iterator[dict[str, Any]]:
    """A flat record for each question."""
    for number, article in enumerate(articles, start=1):
        try:
            title = article.get("title") or f"article {number}"
            for paragraph in article["paragraphs"]:
                for asked in paragraph["qas"]:
                    yield {
                        "id": asked.get("id"),
                        "title": title,
                        "question": asked["question"],
                        "context": paragraph["context"],
                        "answers": [] if asked.get("is_impossible") else asked.get("answers"),
                    }
        except (KeyError, TypeError, AttributeError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else "a part is malformed"
            raise InputError(
                f"{name}, article {number}: {cause}. As in SQuAD, each of its paragraphs needs a "
                "context and qas, and each of those a question."
            ) from None


def is_impossible(row: dict[str, Any]) -> bool:
    return str(row.get("is_impossible")).casefold() in ("true", "1")


def answers_in(cell: Any, row: dict[str, Any], place: str) -> list[Answer]:
    """From a text, a list of texts or of records, or the `datasets` library's two lists."""
    # An answer may itself be a quotation in round brackets.
    cell = cell if str(cell).lstrip().startswith("(") else unpacked(cell, place)
    if isinstance(cell, dict) and isinstance(texts := cell.get("text"), list):
        starts = list_of(cell.get("answer_start") or [None] * len(texts), place)
        if len(starts) != len(texts):
            raise InputError(f"{place}: {len(texts)} answers, {len(starts)} starts. Give each one.")
        cell = [{"text": text, "start": start} for text, start in zip(texts, starts, strict=True)]
    if not isinstance(cell, list | dict):
        start = next((v for k, v in row.items() if column_names.plain(k) == "answer_start"), None)
        cell = {"text": cell, "start": start}
    return [_answer(part, place) for part in (cell if isinstance(cell, list) else [cell])]


def _answer(part: Any, place: str) -> Answer:
    record = part if isinstance(part, dict) else {"text": part}
    if "text" not in record:
        raise InputError(f'{place}: an answer has no "text". Write {{"text": "...", ...}}.')
    text = text_of(record["text"], place)
    start = label_of(record.get("answer_start", record.get("start")), None, place) or str(NOWHERE)
    if not re.fullmatch(r"-1|[0-9]{1,12}", start):
        raise InputError(
            f"{place}: answer_start is {listed([start])!r}. Give the number of characters before "
            "the answer, or leave it out."
        )
    spaces = len(text) - len(text.lstrip())
    return Answer(text.strip(), int(start) + spaces * (int(start) != NOWHERE))


def placed(answers: list[Answer], passage: str, place: str) -> tuple[list[Answer], int]:
    """Each where the passage has it, and how many had to be moved."""
    found = [_placed(answer, passage, place) for answer in answers]
    pairs = zip(answers, found, strict=True)
    return found, sum(given.start not in (NOWHERE, real.start) for given, real in pairs)


def _placed(answer: Answer, passage: str, place: str) -> Answer:
    text, start = answer
    if start != NOWHERE and passage.startswith(text, start):
        return answer
    # The answer may be in another Unicode form than its passage.
    searched, wanted = composed(passage), re.escape(composed(text))
    # As a word of its own if it can be, so that "art" is not found in "start".
    for pattern in (rf"(?<!\w){wanted}(?!\w)", wanted):
        if found := [match.span() for match in re.finditer(pattern, searched)]:
            places = moved_spans(found, searched, passage)
            first, after = min(places, key=lambda span: abs(span[0] - start))
            return Answer(passage[first:after], first)
    raise InputError(
        f"{place}: the answer {listed([text])!r} is not in its passage. Copy it from there, letter "
        "for letter. For answers such as yes and no, add --task pairs."
    )


def passage_name(passage: str) -> str:
    return f"passage {hashlib.sha256(input_key(passage).encode()).hexdigest()[:12]}"
