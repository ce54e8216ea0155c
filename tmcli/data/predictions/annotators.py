"""This module reads several annotators' labels, and aligns them item by item."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, replace
from pathlib import Path

from tmcli.data.examples import Example, TaggedSentence
from tmcli.data.formats.detect import Source, open_file
from tmcli.data.formats.source_location import SourceLocation
from tmcli.data.formats.table import Table
from tmcli.data.labels.unicode_spellings import with_one_spelling
from tmcli.data.labels.unprefixed_tags import comparable_tags
from tmcli.data.leakage.duplicate_keys import input_key
from tmcli.data.predictions.columns import gold_column
from tmcli.data.predictions.labels import read_answers
from tmcli.data.predictions.open_ended import OPEN_ENDED_TASKS
from tmcli.data.schema import column_names
from tmcli.data.schema.file_examples import check_one_kind_of_tag
from tmcli.data.spans.char_spans import on_shared_words
from tmcli.data.text.unicode_forms import composed
from tmcli.errors import InputError
from tmcli.progress import log
from tmcli.settings.data_options import ReadSettings


@dataclass(frozen=True)
class Annotator:
    """An `Annotator` holds one annotator's name and labelled examples, and where they were read."""

    name: str
    places: SourceLocation
    examples: list[Example]


def read_annotators(
    files: tuple[str, ...], columns: tuple[str, ...], settings: ReadSettings
) -> list[Annotator]:
    """Read the labels of several annotators, each from a file, a column or a part of one export.

    Only the items that every annotator labelled are kept, in the same order for each annotator.
    """
    if columns:
        readings = [replace(settings, label_column=column) for column in columns]
        files = files * len(columns)
    else:
        readings = [settings] * len(files)
    sources = [
        open_file(Path(file), reading) for file, reading in zip(files, readings, strict=True)
    ]
    names = columns or files
    if len(sources) == 1:
        tables = _tables_of_annotators(sources[0])
        names, sources, readings = tuple(tables), list(tables.values()), [settings] * len(tables)
    sides = [_read(source, reading) for source, reading in zip(sources, readings, strict=True)]
    tasks = {side[0].task for side in sides}
    if unsupported := tasks & OPEN_ENDED_TASKS.keys():
        raise InputError(
            f"agree compares one label for each text, pair or word, and this is "
            f"{min(unsupported)} data. Take one annotator as gold, and give both files to "
            "`tmcli score`."
        )
    if len(tasks) > 1:
        raise InputError("Some of these files tag words and some label texts. Give one kind.")
    if "tagging" in tasks:
        sides = comparable_tags(sides)
        check_one_kind_of_tag(list(zip(sources, sides, strict=True)))
    items = _aligned_items(sources, with_one_spelling(sides, settings.keep_label_case))
    return [
        Annotator(name, source.places, list(examples))
        for name, source, examples in zip(names, sources, zip(*items, strict=True), strict=True)
    ]


def _tables_of_annotators(source: Source) -> dict[str, Table]:
    """Return a table for each annotator in one export, or raise an error if it has just one."""
    tables = source.annotators() if isinstance(source, Table) and source.annotators else {}
    if len(tables) < 2:
        raise InputError(
            f"{source.name} has no text with annotations by several people. Give two files or "
            "more, or one file and --annotator-column twice or more, or a Label Studio export with "
            "several annotations of a task."
        )
    return tables


def _read(source: Source, settings: ReadSettings) -> list[Example]:
    """Read one annotator's examples, and refuse a file with no rows."""
    column = gold_column(source, settings) if isinstance(source, Table) else settings.label_column
    examples = read_answers(source, replace(settings, label_column=column))
    if not examples:
        raise InputError(f"{source.name} has no rows. Give a file with a label for each item.")
    return examples


def _aligned_items(sources: list[Source], sides: list[list[Example]]) -> list[list[Example]]:
    """Return a list for each text that every annotator labelled, with one example per annotator.

    `sources` holds each annotator's file, and `sides` holds each annotator's examples. Texts that
    some annotator did not label are left out with a warning.
    """
    keyed = [
        dict(zip(keys, side, strict=True))
        for keys, side in zip(_item_keys(sources, sides), sides, strict=True)
    ]
    labelled = [
        {key for key, example in side.items() if example.targets and all(example.targets)}
        for side in keyed
    ]
    shared = set.intersection(*labelled)
    if not shared:
        raise InputError("No item has a label from every annotator. Give files of the same texts.")
    # Annotators who are columns of one file share a location, so that file is reported once.
    by_location = {source.places: side for source, side in zip(sources, keyed, strict=True)}
    for places, side in by_location.items():
        if lines := [example.line for key, example in side.items() if key not in shared]:
            log.warning(
                f"{places.name}: left out {len(lines):,} that not every annotator labelled, "
                f"at {places.among(lines)}."
            )
    items = [_with_same_words([side[key] for side in keyed]) for key in keyed[0] if key in shared]
    for item in items:
        if len({len(example.targets) for example in item}) > 1:
            raise InputError(
                f"{sources[0].places.of(item[0].line)}: the annotators have different words here. "
                "Split the sentence into the same words in every file."
            )
    return items


def _item_keys(sources: list[Source], sides: list[list[Example]]) -> list[list[Hashable]]:
    """Return a list of keys for each annotator, such that rows about the same item have equal keys.

    `sources` holds each annotator's file, and `sides` holds each annotator's examples. Rows are
    matched by their text, or else by a shared id column, or else by their position.
    """
    ids = _shared_ids(sources)
    if all(any(example.text.strip() for example in side) for side in sides):
        keys = [[input_key(composed(example.text)) for example in side] for side in sides]
        repeated = {key for side in keys for key, count in Counter(side).items() if count > 1}
        # Ids, if there are any, tell apart the rows that have the same text.
        for side_keys, side_ids in zip(keys, ids, strict=False):
            side_keys[:] = [
                f"{key} {row_id}" if key in repeated else key
                for key, row_id in zip(side_keys, side_ids, strict=True)
            ]
    elif ids:
        keys = ids
    elif len({len(side) for side in sides}) == 1:
        keys = [[""] * len(side) for side in sides]
    else:
        sizes = ", ".join(
            f"{source.name} {len(side):,}" for source, side in zip(sources, sides, strict=True)
        )
        raise InputError(f"The files differ in length ({sizes}). Add the texts or an id column.")
    return [_numbered(side) for side in keys]


def _shared_ids(sources: list[Source]) -> list[list[str]]:
    """Return a list of row ids for each file, read from an id column that all the files have.

    Return an empty list if there is no such column.
    """
    tables = [source for source in sources if isinstance(source, Table)]
    if len(tables) != len(sources):
        return []
    shared = set.intersection(*(set(table.columns) for table in tables))
    id_column = next(filter(column_names.is_identifier, sorted(shared)), None)
    if not id_column:
        return []
    return [[str(cells.get(id_column)) for _, cells in table.rows()] for table in tables]


def _numbered(keys: list[str]) -> list[Hashable]:
    """Make keys unique by numbering repeats: `a, b, a` gives `(a, 0), (b, 0), (a, 1)`."""
    seen: Counter[str] = Counter()
    numbered: list[Hashable] = []
    for key in keys:
        numbered.append((key, seen[key]))
        seen[key] += 1
    return numbered


def _with_same_words(item: list[Example]) -> list[Example]:
    """Re-tokenise the annotators' versions of one sentence alike, so that their tags line up.

    Examples of a task other than tagging are returned unchanged.
    """
    sentences = [example for example in item if isinstance(example, TaggedSentence)]
    return list(on_shared_words(sentences)) if sentences else item
