"""This module writes a tagger's prediction into one spreadsheet cell, and reads it back.

`predict` writes these cells, and `score` reads them.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from tmcli.data.cells.formula_escaping import unescape_formula
from tmcli.data.cells.values import text_of
from tmcli.data.examples import Example, TaggedSentence
from tmcli.data.formats.table import Table
from tmcli.data.schema import column_names
from tmcli.data.schema.columns import named
from tmcli.data.spans.char_spans import tagged_words
from tmcli.data.spans.locating import SpanLocator
from tmcli.data.spans.spellings import WrittenSpan
from tmcli.errors import InputError, listed

ENTITIES_COLUMN = "predicted_entities"
TAGS_COLUMN = "predicted_tags"
_ENTITY = re.compile(r"(?s)(.+?) \[([^\[]+) (\d{1,12})-(\d{1,12})\](?:; |\Z)")


def entities_cell(entities: Iterable[Mapping[str, Any]]) -> str:
    """Format entities as one spreadsheet cell, such as `Ann Lee [PER 0-7]; Oslo [LOC 13-17]`."""
    return "; ".join("{text} [{label} {start}-{end}]".format_map(entity) for entity in entities)


def tags_cell(words: Iterable[str], tags: Iterable[str]) -> str:
    """Format words and their tags as one spreadsheet cell, such as `It/PRP is/VBZ`."""
    return " ".join(f"{word}/{tag}" for word, tag in zip(words, tags, strict=True))


def has_tag_cells(table: Table, column: str | None) -> bool:
    """Return whether `column` holds entities or tags as `predict` writes them in a spreadsheet.

    Such a column is recognised by its name, `predicted_entities` or `predicted_tags`.
    """
    name = column_names.plain(column or "")
    return not table.is_json and name.startswith((ENTITIES_COLUMN, TAGS_COLUMN))


def read_tag_cells(table: Table, column: str, gold: Sequence[Example]) -> Iterator[Example]:
    """Yield a tagged sentence for each cell in a column of entities or tags that `predict` wrote.

    Cells look like `Oslo [LOC 0-4]` or `It/PRP is/VBZ`. The offsets refer to the table's text
    column, or if it has none, to the text of the `gold` example at the same position.
    """
    text_column = next(iter(named(table.columns, column_names.TEXT)), None)
    gold_texts = (example.raw if isinstance(example.raw, str) else example.text for example in gold)
    for line, cells in table.rows():
        place = table.places.of(line)
        text = next(gold_texts, "")
        cell = unescape_formula(text_of(cells.get(column), place))
        if column_names.plain(column).startswith(TAGS_COLUMN):
            parts = [part.rpartition("/") for part in cell.split()]
            tokens = tuple(word for word, _, _ in parts)
            yield TaggedSentence(tokens, tuple(tag for _, _, tag in parts), line)
            continue
        if text_column:
            text = unescape_formula(text_of(cells.get(text_column), place))
        locator = SpanLocator(text)
        entities = [locator.entity(span, "characters", place) for span in _entities_in(cell, place)]
        words, tags = tagged_words(text, entities, place)
        yield TaggedSentence(tuple(words), tuple(tags), line, raw_text=text)


def _entities_in(cell: str, place: str) -> list[WrittenSpan]:
    """Parse a cell such as `Ann Lee [PER 0-7]; Oslo [LOC 13-17]` into spans.

    `place` is the row's location, for errors.
    """
    entities = []
    position = 0
    while position < len(cell):
        if not (match := _ENTITY.match(cell, position)):
            raise InputError(
                f"{place}: {listed([cell])!r} is not a list of entities. Write each as "
                "`Oslo [LOC 4-8]`, with `; ` between them."
            )
        text, label, start, end = match.groups()
        entities.append(WrittenSpan(label, int(start), int(end), text))
        position = match.end()
    return entities
