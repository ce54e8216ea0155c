"""This module reads JSON Lines files and JSON arrays of objects."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from tmcli.data.formats import limits
from tmcli.data.formats.source_location import SourceLocation
from tmcli.data.formats.squad import is_squad, squad_rows
from tmcli.data.formats.table import SAMPLE_ROWS, Row, Table
from tmcli.data.formats.text_files import read_lines, read_start
from tmcli.errors import InputError


def read_json(path: Path, encoding: str) -> Table:
    """Read JSON Lines, a JSON array of records, or SQuAD's nested JSON as a table.

    The layout is detected from the content, because the extensions `.json` and `.jsonl` are often
    mixed up.
    """
    if _is_json_lines(read_start(path, encoding, limits.LINE_CHARACTERS)):
        places = SourceLocation(str(path))
        rows = partial(_line_rows, path, encoding)
    else:
        places = SourceLocation(str(path), "record")
        records = _read_array(path, encoding)
        if is_squad(records):
            places = SourceLocation(str(path), "question")
            records = list(squad_rows(records, str(path)))
        numbered = [
            (number, _record(item, places.of(number)))
            for number, item in enumerate(records, start=1)
        ]
        rows = partial(iter, numbered)
    keys = dict.fromkeys(key for _, cells in islice(rows(), SAMPLE_ROWS) for key in cells)
    return Table(places, list(keys), rows, is_json=True)


def _is_json_lines(start: str) -> bool:
    """Return whether a file that begins with `start` is JSON Lines, and not one JSON document."""
    first, _, rest = start.strip().partition("\n")
    try:
        value = from_json(first)
    except ValueError:
        # An array, or an object that wraps one, continues past its first line. Any other first line
        # that does not parse is a faulty record of JSON Lines.
        continues = first.rstrip().endswith(("{", "[")) or len(first) >= limits.LINE_CHARACTERS
        return not (first.startswith("[") or (first.startswith("{") and continues))
    return bool(rest) or _is_spacy_pair(value) or _records_in(value) is None


def _line_rows(path: Path, encoding: str) -> Iterator[Row]:
    for number, line in enumerate(read_lines(path, encoding), start=1):
        if line.strip():
            yield number, _record(_parse(line.rstrip(), path, number), f"{path}, line {number}")


def _read_array(path: Path, encoding: str) -> list[Any]:
    """Parse the whole file as one JSON document, and return its list of records."""
    text = read_start(path, encoding, limits.WHOLE_JSON_CHARACTERS + 1)
    if len(text) > limits.WHOLE_JSON_CHARACTERS:
        raise InputError(
            f"{path}: a JSON array may hold {limits.WHOLE_JSON_CHARACTERS:,} characters. "
            "Write it as JSON Lines, one object on each line."
        )
    records = _records_in(_parse(text, path, 1))
    if records is None:
        raise InputError(f'{path} holds no list of records. Write [{{"text": "...", ...}}, ...].')
    return records


def _records_in(value: Any) -> list[Any] | None:
    """Return the list of records in a parsed JSON document, or None if there is none.

    The document may be a bare list, `[...]`, or an object with one such list, `{"data": [...]}`.
    """
    if not isinstance(value, dict):
        return value if isinstance(value, list) else None
    lists = [
        items
        for items in value.values()
        if isinstance(items, list)
        and items
        and (isinstance(items[0], dict) or _is_spacy_pair(items[0]))
    ]
    is_record = any(isinstance(value.get(key), str) for key in ("text", "data", "question"))
    return lists[0] if len(lists) == 1 and not is_record else None


def _parse(text: str, path: Path, first_line: int) -> Any:
    """Parse `text` as JSON, or raise an `InputError` that gives the faulty line of `path`.

    `first_line` is the line of the file on which `text` starts. Very deep nesting and lone
    surrogates, such as half of an escaped emoji, are errors too.
    """
    try:
        return from_json(text)
    except ValueError as error:
        cause, _, place = str(error).partition(" at line ")
        line = first_line + int(place.split()[0]) - 1 if place else first_line
        remedy = "Write one object on each line, or one array."
        if "hex escape" in cause:
            remedy = "A \\u escape holds half of a character, such as an emoji. Delete the escape."
        elif "recursion" in cause:
            remedy = "The value is nested too deeply. Write each record as a flat object."
        raise InputError(f"{path}, line {line}: bad JSON ({cause}). {remedy}") from None


def _is_spacy_pair(value: Any) -> bool:
    """Return whether the value is a spaCy training example: `[text, {"entities": [...]}]`."""
    return isinstance(value, list) and [type(item) for item in value] == [str, dict]


def _record(value: Any, place: str) -> dict[str, Any]:
    """Convert a JSON object or a spaCy training example to a map from column name to cell.

    Any other value raises an `InputError` that gives `place`, the value's location in the file.
    """
    if _is_spacy_pair(value):
        return {"text": value[0]} | value[1]
    if not isinstance(value, dict):
        raise InputError(
            f'{place}: not a JSON object. Write each record as {{"text": "...", ...}}.'
        )
    return value
