"""This module finds which columns of a CoNLL file hold the words and the tags."""

from collections.abc import Sequence

from tmcli.data.formats.tagged.conll import Block
from tmcli.data.labels.tag_schemes import has_prefix, is_entity_scheme, spans_of
from tmcli.errors import InputError, listed
from tmcli.progress import log

# Annotators slip now and then, so a column counts as nested if this share of its entities is.
_LEAST_NESTED_SHARE = 0.95


def word_column(blocks: Sequence[Block]) -> int:
    """Return the index of the column of words, which follows any numbers or leading tags."""
    if _starts_with_tags(blocks):
        return 1
    width = len(blocks[0].rows[0])
    index = 0
    while index < width - 2 and all(cell.isdecimal() for cell in _cells(blocks, index)):
        index += 1
    return index


def last_tag_column(blocks: Sequence[Block]) -> int:
    """Return the index of the last column with entity tags, or else of the last column."""
    if _starts_with_tags(blocks):
        return 0
    width = len(blocks[0].rows[0])
    for index in range(width - 1, word_column(blocks), -1):
        tags = _cells(blocks, index)
        if "O" in tags or any(map(has_prefix, tags)):
            return index
    return width - 1


def gold_tag_column(blocks: Sequence[Block]) -> int:
    """Return the index of the column of tags to learn or to score against.

    Among several columns of entities, that is the one whose entities contain those of the others.
    If there is no such column, an error asks for --label-column.
    """
    path = blocks[0].path
    after_words = range(word_column(blocks) + 1, len(blocks[0].rows[0]))
    columns = [index for index in after_words if _holds_entities(_cells(blocks, index))]
    if not columns:
        return last_tag_column(blocks)
    for outer in reversed(columns):
        others = [index for index in columns if index != outer]
        if all(_contains(blocks, outer, inner) for inner in others):
            if others:
                log.info(
                    f"{path}: the outer entities of column {outer + 1} are read. Column "
                    f"{listed(index + 1 for index in others)} holds nested ones, which "
                    "--label-column can choose instead."
                )
            return outer
    raise InputError(
        f"{path}: columns {listed(index + 1 for index in columns)} each hold entities. Name the "
        "one to read with --label-column."
    )


def _cells(blocks: Sequence[Block], index: int) -> set[str]:
    return {row[index] for block in blocks for row in block.rows}


def _starts_with_tags(blocks: Sequence[Block]) -> bool:
    """Return whether the tag comes before the word, as in the MIT movie and restaurant corpora."""
    last = len(blocks[0].rows[0]) - 1
    first_cells = _cells(blocks, 0)
    return last > 0 and is_entity_scheme(first_cells) and not is_entity_scheme(_cells(blocks, last))


def _holds_entities(tags: set[str]) -> bool:
    """Return whether the tags mark entities, and not phrases as CoNLL-2003's chunk tags do."""
    types = {tag[2:] for tag in tags if tag != "O"}
    return is_entity_scheme(tags) and bool(types) and "NP" not in types


def _contains(blocks: Sequence[Block], outer: int, inner: int) -> bool:
    """Return whether the entities of the column `inner` lie within those of the column `outer`."""
    # Coarse and fine types of the same entities are two sets of labels, and neither is nested.
    if all(_edges(block, outer) == _edges(block, inner) for block in blocks):
        return all(block.column(outer) == block.column(inner) for block in blocks)
    are_nested = []
    for block in blocks:
        around = spans_of(block.column(outer))
        for span in spans_of(block.column(inner)):
            are_nested.append(any(o.start <= span.start and span.end <= o.end for o in around))
    return sum(are_nested) >= _LEAST_NESTED_SHARE * len(are_nested)


def _edges(block: Block, index: int) -> list[tuple[int, int]]:
    return [(span.start, span.end) for span in spans_of(block.column(index))]
