"""A tagger's answer in one cell of a spreadsheet: how `predict` writes it and `score` reads it."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from tmcli.data.examples import Example, TaggedSentence
from tmcli.data.formats.table import Table
from tmcli.data.schema import column_names
from tmcli.data.schema.cells import text_of
from tmcli.data.schema.char_spans import tagged_words
from tmcli.data.schema.columns import named
from tmcli.data.schema.formula_escaping import unguarded
from tmcli.errors import InputError, listed

ENTITIES_COLUMN = "predicted_entities"
TAGS_COLUMN = "predicted_tags"
_ENTITY = re.compile(r"(?s)(.+?) \[([^\[]+) (\d{1,12})-(\d{1,12})\](?:; |\Z)")


def entities_cell(entities: Iterable[Mapping[str, Any]]) -> str:
    """Return, for example, `Ann Lee [PER 0-7]; Oslo [LOC 13-17]`."""
    return "; ".join("{text} [{label} {start}-{end}]".format_map(one) for one in entities)


def tags_cell(words: Iterable[str], tags: Iterable[str]) -> str:
    """Return, for example, `It/PRP is/VBZ`."""
    return " ".join(f"{word}/{tag}" for word, tag in zip(words, tags, strict=True))


def has_tag_cells(table: Table, column: str | None) -> bool:
    """Return whether `predict` wrote this column of a spreadsheet."""
    return not table.is_json and column_names.plain(column or "").startswith(
        (ENTITIES_COLUMN, TAGS_COLUMN)
    )


def read_tag_cells(table: Table, column: str, gold: Sequence[Example]) -> Iterator[Example]:
    """Yield each row's answer. Offsets count in the row's own text, or else in the gold one."""
    own_text = next(iter(named(table.columns, column_names.TEXT)), None)
    gold_texts = (e.raw if isinstance(e.raw, str) else e.text for e in gold)
    for line, cells in table.rows():
        place, text = table.places.of(line), next(gold_texts, "")
        cell = unguarded(text_of(cells.get(column), place))
        if column_names.plain(column).startswith(TAGS_COLUMN):
            parts = [part.rpartition("/") for part in cell.split()]
            yield TaggedSentence(tuple(p[0] for p in parts), tuple(p[2] for p in parts), line)
            continue
        if own_text:
            text = unguarded(text_of(cells.get(own_text), place))
        words, tags = tagged_words(text, _entities_in(cell, place), place)
        yield TaggedSentence(tuple(words), tuple(tags), line, raw_text=text)


def _entities_in(cell: str, place: str) -> list[dict[str, Any]]:
    entities, done = [], 0
    while done < len(cell):
        if not (match := _ENTITY.match(cell, done)):
            raise InputError(
                f"{place}: {listed([cell])!r} is no list of entities. Write each as "
                "`Oslo [LOC 4-8]`, with `; ` between them."
            )
        text, label, start, end = match.groups()
        entities.append({"text": text, "label": label, "start": int(start), "end": int(end)})
        done = match.end()
    return entities
