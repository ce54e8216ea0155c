"""This module parses an entity span in any of the forms in which tools write one."""

import re
from typing import Any, NamedTuple

from tmcli.data.cells.serialized_cells import deserialized
from tmcli.data.cells.values import list_of
from tmcli.data.formats.bad_rows import BadRow
from tmcli.errors import listed

# The keys are compared in lower case and without underscores, so `start_char` equals `startChar`.
_START_KEYS = (
    "start", "startoffset", "begin", "beginoffset", "startchar", "charstart", "startindex",
    "startidx", "startpos", "startposition", "offset",
)  # fmt: skip
_END_KEYS = (
    "end", "endoffset", "endchar", "charend", "endindex", "endidx", "endpos", "endposition",
)  # fmt: skip
_PAIR_KEYS = ("span", "offsets", "offset", "position", "range")
_LABEL_KEYS = (
    "label", "labels", "type", "tag", "tagname", "entitygroup", "entitytype", "labelname",
    "category", "class", "entity",
)  # fmt: skip
_SURFACE_KEYS = ("value", "name", "word", "mention", "entityvalue", "entity")
_OFFSET = re.compile(r"-?\d{1,12}(\.0+)?")


class WrittenSpan(NamedTuple):
    """A `WrittenSpan` is an entity as a file gives it, with offsets in a unit not yet known."""

    label: str
    start: int
    end: int
    quoted: str | None = None
    """This is the entity's text, if the file repeats it. The offsets must agree with it."""
    surface: str | None = None
    """This value is usually the entity's text, but may be a synonym or a standard name."""


def is_span(item: Any) -> bool:
    """Return whether `item` is written like an entity span, such as `[0, 4, "LOC"]`."""
    return bool(_parsed(item))


def span_items(cell: Any, place: str) -> Any:
    """Return the list of spans in a cell, which may be serialised or in spaCy's `entities` object.

    Any other cell is returned unchanged. `place` is the row's location, for error messages.
    """
    cell = deserialized(cell, place)
    return cell["entities"] if isinstance(cell, dict) and "entities" in cell else cell


def written_spans(cell: Any, place: str) -> list[WrittenSpan]:
    """Parse the spans in a cell, or raise `BadRow` with the row's location, `place`."""
    spans = []
    for item in list_of(span_items(cell, place) or [], place):
        parsed = _parsed(item)
        if not parsed:
            raise BadRow(f'{place}: {listed([item])} is not a span. Write [start, end, "TYPE"].')
        spans += parsed
    return spans


def _parsed(item: Any) -> list[WrittenSpan]:
    """Return a span for each label of `item`, or [] if it is not a span."""
    if isinstance(item, dict):
        return _from_object(item)
    if isinstance(item, list | tuple) and len(item) in (3, 4):
        return _from_list(list(item))
    return []


def _from_list(parts: list[Any]) -> list[WrittenSpan]:
    """Parse a list of two offsets, a label and perhaps the entity's text.

    The orders are `[0, 3, "PER"]`, `["PER", 0, 3]`, `[0, 3, "PER", "Ann"]` and spaCy's usual
    `("Ann", 0, 3, "PER")`.
    """
    match parts:
        case [str(surface), int(start), int(end), str(label)]:
            return _spans([label], start, end, None, surface)
        case [start, end, str(label), *others] if _offset(label) is None or isinstance(start, int):
            return _spans([label], _offset(start), _offset(end), None, next(iter(others), None))
        case [str(label), int(start), int(end)]:
            return _spans([label], start, end, None, None)
    return []


def _from_object(item: dict[Any, Any]) -> list[WrittenSpan]:
    values = {str(key).lower().replace("_", ""): value for key, value in item.items()}

    def first_of(keys: tuple[str, ...]) -> Any:
        return next((values[key] for key in keys if values.get(key) is not None), None)

    start, end = _offset(first_of(_START_KEYS)), _offset(first_of(_END_KEYS))
    pair = first_of(_PAIR_KEYS)
    if start is None and isinstance(pair, list | tuple) and len(pair) == 2:
        start, end = map(_offset, pair)
    elif start is not None and end is None and (length := _offset(values.get("length"))):
        end = start + length
    # Some tools use `type` to say what kind of annotation this is.
    if values.get("type") in ("span", "entity") and "entity" in values:
        del values["type"]
    label = first_of(_LABEL_KEYS)
    labels = label if isinstance(label, list) else [label]
    return _spans(labels, start, end, values.get("text"), first_of(_SURFACE_KEYS))


def _spans(
    labels: list[Any], start: int | None, end: int | None, quoted: Any, surface: Any
) -> list[WrittenSpan]:
    names = [str(label).strip() if type(label) in (str, int) else "" for label in labels]
    if start is None or end is None or not all(names):
        return []
    texts = [text if isinstance(text, str) else None for text in (quoted, surface)]
    return [WrittenSpan(name, start, end, *texts) for name in names]


def _offset(value: Any) -> int | None:
    """Return a whole number that is written as 9, 9.0 or "9", or None for any other value."""
    if type(value) is int:
        return value
    if isinstance(value, str | float) and _OFFSET.fullmatch(str(value)):
        return int(float(value))
    return None
