"""This module reads JSON Lines files and JSON arrays of objects."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from tmcli.data.formats import limits
from tmcli.data.formats.bad_rows import BadRow, BadRows
from tmcli.data.formats.grids.header_rows import is_usual_header
from tmcli.data.formats.source_location import SourceLocation
from tmcli.data.formats.squad import is_squad, squad_rows
from tmcli.data.formats.table import SAMPLE_ROWS, Row, Table
from tmcli.data.formats.text_files import read_lines, read_start
from tmcli.errors import InputError, listed


def is_json_lines_file(lines: list[str]) -> bool:
    """Return whether a file of any name is JSON Lines, given its first lines that are not blank."""
    if not lines or not all(line.lstrip().startswith("{") for line in lines):
        return False
    try:
        return bool(from_json(lines[0]))
    except ValueError:
        return False


def read_json_document(path: Path, encoding: str) -> Any:
    """Return the value of a file that is one JSON document, or None if it is JSON Lines.

    The layout is detected from the content, because the extensions `.json` and `.jsonl` are often
    mixed up.
    """
    if _is_json_lines(read_start(path, encoding, limits.raised(limits.LINE_CHARACTERS))):
        return None
    text = read_start(path, encoding, limits.raised(limits.WHOLE_JSON_CHARACTERS) + 1)
    if len(text) > limits.raised(limits.WHOLE_JSON_CHARACTERS):
        raise InputError(
            f"{path}: a JSON array may hold {limits.raised(limits.WHOLE_JSON_CHARACTERS):,} "
            "characters. "
            "Write it as JSON Lines, one object on each line. " + limits.REMEDY
        )
    most = limits.raised(limits.WHOLE_JSON_CONTAINERS)
    if text.count("{") + text.count("[") > most:
        raise InputError(
            f"{path}: a JSON array may hold {most:,} objects and lists. Write it as JSON Lines, "
            f"one object on each line. {limits.REMEDY}"
        )
    return _parse(text, path, 1)


def json_lines_table(path: Path, encoding: str) -> Table:
    """Return a table that streams the records of a JSON Lines file."""

    def values() -> Iterator[tuple[int, Any]]:
        for number, line in enumerate(read_lines(path, encoding), start=1):
            if line.strip():
                try:
                    yield number, _parse(line.rstrip(), path, number)
                except BadRow as error:
                    yield number, error

    return _table(SourceLocation(str(path)), values)


def json_document_table(document: Any, name: str) -> Table:
    """Return a table of the records in a parsed JSON document: an array, or SQuAD's articles."""
    records = _records_in(document)
    if records is None:
        if lists := record_lists(document):
            raise InputError(
                f"{name} holds several lists of records ({listed(lists)}). Save the one to read in "
                "a file of its own. For labelled data, you may instead call them train, dev and "
                "test."
            )
        raise InputError(f'{name} holds no list of records. Write [{{"text": "...", ...}}, ...].')
    places = SourceLocation(name, "record")
    if is_squad(records):
        places = SourceLocation(name, "question")
        records = list(squad_rows(records, name))
    return _table(places, partial(enumerate, records, 1))


def record_lists(document: Any) -> dict[str, list[Any]]:
    """Return those values of a JSON object that are lists of records, by their keys."""
    if not isinstance(document, dict):
        return {}
    if any(isinstance(document.get(key), str) for key in ("text", "data", "question")):
        return {}
    return {
        key: items
        for key, items in document.items()
        if isinstance(items, list)
        and _is_record(next((item for item in items if item is not None), None))
    }


def _table(places: SourceLocation, values: Callable[[], Iterable[tuple[int, Any]]]) -> Table:
    """Return a table with a row for each of the numbered JSON `values`, except for nulls.

    A value is an object, a spaCy training example, or a list of cells such as `["text", "label"]`.
    A `BadRow` stands for a line that is not JSON.
    """
    bad_rows = BadRows()
    first_number, first = next((pair for pair in values() if pair[1] is not None), (0, None))
    # These name the cells, if the records are lists.
    names: list[str] = []
    has_header = False
    if first and _is_list_of_cells(first):
        has_header = all(isinstance(cell, str) for cell in first) and is_usual_header(first)
        names = first if has_header else [str(number) for number in range(1, len(first) + 1)]

    def rows() -> Iterator[Row]:
        for number, value in values():
            if value is None or (has_header and number == first_number):
                continue
            if isinstance(value, dict):
                yield number, value
            elif _is_spacy_pair(value):
                yield number, {"text": value[0]} | value[1]
            elif names and isinstance(value, list) and len(value) == len(names):
                yield number, dict(zip(names, value, strict=True))
            else:
                advice = 'not a JSON object. Write each record as {"text": "...", ...}.'
                message = str(value) if isinstance(value, BadRow) else None
                bad_rows.add(number, message or f"{places.of(number)}: {advice}")
                yield number, {}

    keys = dict.fromkeys(key for _, cells in islice(rows(), SAMPLE_ROWS) for key in cells)
    return Table(places, list(keys), rows, has_header or not names, is_json=True, bad_rows=bad_rows)


def _is_json_lines(start: str) -> bool:
    """Return whether a file that begins with `start` is JSON Lines, and not one JSON document."""
    first, _, rest = start.strip().partition("\n")
    try:
        value = from_json(first)
    except ValueError:
        # An array, or an object that wraps one, continues past its first line. Any other first line
        # that does not parse is a faulty record of JSON Lines.
        continues = first.rstrip().endswith(("{", "[")) or len(first) >= limits.raised(
            limits.LINE_CHARACTERS
        )
        return not (first.startswith("[") or (first.startswith("{") and continues))
    if rest or _is_spacy_pair(value):
        return True
    return not (isinstance(value, list) or record_lists(value) or _is_wrapper(value))


def _is_wrapper(value: Any) -> bool:
    """Return whether the value is an object around one other object, as in Rasa's JSON."""
    return isinstance(value, dict) and len(value) == 1 and any(map(record_lists, value.values()))


def _records_in(value: Any) -> list[Any] | None:
    """Return the list of records in a parsed JSON document, or None if there is none.

    The document may be a bare list, `[...]`, or an object with one such list, `{"data": [...]}`.
    """
    if isinstance(value, list):
        return value
    lists = list(record_lists(value).values())
    return lists[0] if len(lists) == 1 else None


def _parse(text: str, path: Path, first_line: int) -> Any:
    """Parse `text` as JSON, or raise a `BadRow` that gives the faulty line of `path`.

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
        raise BadRow(f"{path}, line {line}: bad JSON ({cause}). {remedy}") from None


def _is_spacy_pair(value: Any) -> bool:
    """Return whether the value is a spaCy training example: `[text, {"entities": [...]}]`."""
    return isinstance(value, list) and [type(item) for item in value] == [str, dict]


def _is_list_of_cells(value: Any) -> bool:
    """Return whether the value is a row without column names, such as `["A text", "a label"]`."""
    if not isinstance(value, list) or _is_spacy_pair(value):
        return False
    return 2 <= len(value) <= limits.raised(limits.COLUMNS) and any(
        isinstance(cell, str | list) for cell in value
    )


def _is_record(value: Any) -> bool:
    return isinstance(value, dict) or _is_spacy_pair(value) or _is_list_of_cells(value)
