"""Several annotators' labels for the same items, lined up."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, replace
from pathlib import Path

from tmcli.data.examples import Example, TaggedSentence
from tmcli.data.formats.detect import Source, open_file
from tmcli.data.formats.source_location import SourceLocation
from tmcli.data.formats.table import Table
from tmcli.data.labels.bare_tags import comparable_tags
from tmcli.data.labels.unicode_spellings import with_one_spelling
from tmcli.data.leakage.keys import input_key
from tmcli.data.predictions.columns import gold_column
from tmcli.data.predictions.labels import read_answers
from tmcli.data.predictions.open_ended import FREE_TASKS
from tmcli.data.schema import column_names
from tmcli.data.schema.char_spans import on_shared_words
from tmcli.data.schema.file_examples import check_one_kind_of_tag
from tmcli.data.text.unicode_forms import composed
from tmcli.errors import InputError
from tmcli.progress import log
from tmcli.settings.data_options import ReadSettings


@dataclass(frozen=True)
class Annotator:
    name: str
    places: SourceLocation
    examples: list[Example]


def read_annotators(
    files: tuple[str, ...], columns: tuple[str, ...], settings: ReadSettings
) -> list[Annotator]:
    """Each with the items that all of them labelled, in one order."""
    asked = [replace(settings, label_column=column) for column in columns] or [settings] * len(
        files
    )
    files = files * max(1, len(columns))
    sources = [open_file(Path(file), own) for file, own in zip(files, asked, strict=True)]
    sides = [_read(source, own) for source, own in zip(sources, asked, strict=True)]
    tasks = {side[0].task for side in sides}
    if free := tasks & FREE_TASKS.keys():
        raise InputError(
            f"agree compares one label for each text, pair or word, and this is {min(free)} data. "
            "Take one annotator as gold, and give both files to `tmcli score`."
        )
    if len(tasks) > 1:
        raise InputError("Some of these files tag words and some label texts. Give one kind.")
    if "tagging" in tasks:
        sides = comparable_tags(sides)
        check_one_kind_of_tag(list(zip(sources, sides, strict=True)))
    items = _lined_up(sources, with_one_spelling(sides, settings.keep_label_case))
    return [
        Annotator(name, source.places, list(examples))
        for name, source, examples in zip(
            columns or files, sources, zip(*items, strict=True), strict=True
        )
    ]


def _read(source: Source, settings: ReadSettings) -> list[Example]:
    column = gold_column(source, settings) if isinstance(source, Table) else settings.label_column
    examples = read_answers(source, replace(settings, label_column=column))
    if not examples:
        raise InputError(f"{source.name} has no rows. Give a file with a label for each item.")
    return examples


def _lined_up(sources: list[Source], sides: list[list[Example]]) -> list[list[Example]]:
    keyed = [
        dict(zip(keys, side, strict=True))
        for keys, side in zip(_keys(sources, sides), sides, strict=True)
    ]
    labelled = [{key for key, e in side.items() if e.targets and all(e.targets)} for side in keyed]
    shared = set.intersection(*labelled)
    if not shared:
        raise InputError("No item has a label from every annotator. Give files of the same texts.")
    for source, side in dict(zip((s.places for s in sources), keyed, strict=True)).items():
        if lines := [example.line for key, example in side.items() if key not in shared]:
            log.warning(
                f"{source.name}: left out {len(lines):,} that not every annotator labelled, "
                f"at {source.among(lines)}."
            )
    items = [_alike([side[key] for side in keyed]) for key in keyed[0] if key in shared]
    for item in items:
        if len({len(example.targets) for example in item}) > 1:
            raise InputError(
                f"{sources[0].places.of(item[0].line)}: the annotators have different words here. "
                "Split the sentence alike in every file."
            )
    return items


def _keys(sources: list[Source], sides: list[list[Example]]) -> list[list[Hashable]]:
    """What makes two rows one item: their text, then an id column, then their position."""
    tables = [source for source in sources if isinstance(source, Table)]
    shared = (
        set.intersection(*(set(table.columns) for table in tables))
        if len(tables) == len(sources)
        else set()
    )
    identifier = next(filter(column_names.is_identifier, sorted(shared)), None)
    ids = (
        [[str(cells.get(identifier)) for _, cells in t.rows()] for t in tables]
        if identifier
        else []
    )
    if all(any(example.text.strip() for example in side) for side in sides):
        keys = [[input_key(composed(example.text)) for example in side] for side in sides]
        repeated = {key for side in keys for key, count in Counter(side).items() if count > 1}
        for side, own in zip(keys, ids, strict=False):
            side[:] = [
                f"{key} {at}" if key in repeated else key for key, at in zip(side, own, strict=True)
            ]
    elif ids:
        keys = ids
    elif len({*map(len, sides)}) == 1:
        keys = [[""] * len(side) for side in sides]
    else:
        sizes = ", ".join(f"{a.name} {len(b):,}" for a, b in zip(sources, sides, strict=True))
        raise InputError(f"The files differ in length ({sizes}). Add the texts or an id column.")
    return [_numbered(side) for side in keys]


def _numbered(keys: list[str]) -> list[Hashable]:
    """A key that recurs is matched in its order."""
    seen, numbered = Counter[str](), list[Hashable]()
    for key in keys:
        numbered.append((key, seen[key]))
        seen[key] += 1
    return numbered


def _alike(item: list[Example]) -> list[Example]:
    sentences = [example for example in item if isinstance(example, TaggedSentence)]
    return [*on_shared_words(sentences)] if sentences else item
