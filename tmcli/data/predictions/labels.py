"""Another tool's output, lined up with the right answers. Tags stay as they were written."""

from dataclasses import replace
from pathlib import Path

from tmcli.data.examples import Example, LabelledPair, LabelledText, Pair, TaggedSentence
from tmcli.data.formats.conll import Block
from tmcli.data.formats.detect import ConllFile, Source, TextFile, open_file
from tmcli.data.formats.table import Table
from tmcli.data.formats.text_files import read_lines
from tmcli.data.labels.bare_tags import comparable_tags
from tmcli.data.labels.tag_schemes import is_tag
from tmcli.data.labels.unicode_spellings import with_one_spelling
from tmcli.data.leakage.keys import text_key
from tmcli.data.predictions.columns import both_columns, gold_column, predicted_column, scored_group
from tmcli.data.predictions.empty_rows import without_empty_rows
from tmcli.data.predictions.open_ended import free_task, read_beside, read_free, read_lone
from tmcli.data.schema import column_names
from tmcli.data.schema.cells import label_of
from tmcli.data.schema.char_spans import on_shared_words
from tmcli.data.schema.columns import Columns, holds_tokens, named
from tmcli.data.schema.file_examples import check_one_kind_of_tag, conll_blocks, read_examples
from tmcli.data.schema.formula_escaping import unguarded
from tmcli.data.schema.infer_task import task_by_names
from tmcli.data.schema.label_checks import check_labels
from tmcli.data.schema.table_examples import table_examples
from tmcli.data.schema.tag_cells import has_tag_cells, read_tag_cells
from tmcli.data.sources import local_path, open_splits
from tmcli.data.text.unicode_forms import composed
from tmcli.errors import InputError, listed
from tmcli.progress import log
from tmcli.settings.data_options import ReadSettings

_GOLD_ENTITIES = "gold_entities"

Sides = tuple[list[Example], list[Example]]
"""The gold examples, and the same with the predicted labels."""


def read_side_by_side(file: str, settings: ReadSettings) -> Sides:
    """One file, with a column of gold labels and one of predictions."""
    path = local_path(file)
    source = open_file(path, settings) if path and not path.is_dir() else None
    if isinstance(source, ConllFile):
        blocks, _, last = conll_blocks(
            source, replace(settings, label_column=settings.predicted_column)
        )
        sentences = list(blocks)
        first = conll_blocks(source, settings)[2] if settings.label_column else last - 1
        if first != last and _are_alike(sentences, first, last):
            log.info(f"Columns  gold = {first + 1}, predicted = {last + 1}")
            has_documents = sentences[0].document != sentences[-1].document
            gold, predicted = (
                [
                    TaggedSentence(
                        block.column(0),
                        block.column(at),
                        block.lines[0],
                        str(block.document) if has_documents else None,
                    )
                    for block in sentences
                ]
                for at in (first, last)
            )
            return _checked(source, source, list(gold), list(predicted), settings)
    elif isinstance(source, Table) and _has_gold_entities(source, settings):
        tags = Columns(("tokens",), "tags", task="tagging", holds_tokens=True)
        group = scored_group(source, settings)
        spans = Columns(("text",), _GOLD_ENTITIES, group, "tagging", holds_spans=True)
        log.info(f"Columns  gold = {spans.label}, predicted = {tags.label}")
        right, given = (list(table_examples(source, columns)) for columns in (spans, tags))
        return _checked(source, source, right, given, settings)
    elif isinstance(source, Table) and (task := free_task(source, None, settings)):
        return _checked(source, source, *read_beside(source, task, settings), settings)
    elif isinstance(source, Table) and len(source.columns) >= 2:
        truth, guess = both_columns(source, settings)
        log.info(f"Columns  gold = {truth}, predicted = {guess}")
        right, given = (_column(source, name, settings) for name in (truth, guess))
        return _checked(source, source, right, given, settings)
    raise InputError(
        f"{file} does not end in a column of gold labels and one of predictions. Give "
        "the predictions as a second file."
    )


def _has_gold_entities(table: Table, settings: ReadSettings) -> bool:
    """Return whether these are a run's own predictions for raw texts, with no columns named."""
    is_ours = {"text", "tokens", "tags", _GOLD_ENTITIES} <= set(table.columns)
    return is_ours and not (settings.label_column or settings.predicted_column)


def read_apart(data: str, file: str, settings: ReadSettings) -> Sides:
    """Two files in the same order. Of data with splits, the gold side is test."""
    splits = open_splits(data, settings)
    if len(splits) > 1 and "test" not in splits:
        raise InputError(f"{data} has no test split. Give the file with the gold labels.")
    ours = splits.get("test") or next(iter(splits.values()))
    theirs: Source
    if task := free_task(ours, Path(file), settings):
        gold = read_lone(ours, task, settings)
        theirs, predicted = read_free(Path(file), ours, gold, task, settings)
    else:
        column = gold_column(ours, settings) if isinstance(ours, Table) else settings.label_column
        gold = read_answers(ours, replace(settings, label_column=column))
        theirs, predicted = _read_labels(Path(file), gold, settings)
    if len(gold) != len(predicted):
        theirs, predicted = without_empty_rows(ours, theirs, predicted)
    is_row_for_row = len(gold) == len(predicted)
    if not is_row_for_row and all(any(e.has_input for e in side) for side in (gold, predicted)):
        # `predict` writes a record for a blank row, which is no example of the gold file.
        gold, predicted = ([e for e in side if e.has_input] for side in (gold, predicted))
    if len(gold) != len(predicted):
        raise InputError(
            f"{ours.name} has {len(gold):,} examples and {file} has {len(predicted):,}. "
            "Give one prediction for each, in the same order."
        )
    if is_row_for_row and isinstance(ours, Table) and isinstance(theirs, Table):
        _check_ids(ours, theirs, [*settings.text_column, settings.pair_column])
    gold, predicted = _checked(ours, theirs, gold, predicted, settings)
    for truth, guess in zip(gold, predicted, strict=True):
        if not _same_input(truth, guess):
            raise InputError(
                f"{theirs.places.of(guess.line)} ({listed([guess.text])!r}) is not "
                f"{ours.places.of(truth.line)} ({listed([truth.text])!r}). "
                "Keep the order and the words alike."
            )
    return gold, predicted


def _read_labels(
    path: Path, gold: list[Example], settings: ReadSettings
) -> tuple[Source, list[Example]]:
    plain = ReadSettings(
        encoding=settings.encoding,
        header=settings.header,
        label_column=settings.predicted_column,
        task="tagging" if gold and gold[0].task == "tagging" else "classification",
    )
    theirs = open_file(path, plain)
    if isinstance(theirs, Table):
        plain = replace(plain, label_column=predicted_column(theirs, settings))
        if plain.task == "tagging" and has_tag_cells(theirs, plain.label_column):
            log.info(f"Columns  {theirs.name}: predicted = {plain.label_column}")
            return theirs, list(read_tag_cells(theirs, str(plain.label_column), gold))
    if not (gold and gold[0].task == "pairs"):
        return theirs, read_answers(theirs, plain)
    if isinstance(theirs, Table) and task_by_names(theirs, ReadSettings()) == "pairs":
        return theirs, read_answers(theirs, replace(plain, task="pairs"))
    return theirs, [
        LabelledPair(Pair("", ""), guess.targets[0], guess.line)
        for guess in read_answers(theirs, plain)
    ]


def _checked(
    ours: Source,
    theirs: Source,
    gold: list[Example],
    predicted: list[Example],
    settings: ReadSettings,
) -> Sides:
    if gold and gold[0].task == "tagging":
        gold, predicted = comparable_tags([gold, predicted])
        check_one_kind_of_tag([(ours, gold), (theirs, predicted)])
        for index, (truth, guess) in enumerate(zip(gold, predicted, strict=True)):
            if isinstance(truth, TaggedSentence) and isinstance(guess, TaggedSentence):
                gold[index], predicted[index] = on_shared_words([truth, guess])
    gold, predicted = with_one_spelling([gold, predicted], settings.keep_label_case)
    return gold, predicted


def _are_alike(sentences: list[Block], gold: int, predicted: int) -> bool:
    """Whether two columns hold one kind of tag, and are not words, or two kinds of tag."""
    if gold < 0:
        return False
    truth, guess = (
        [tag for block in sentences for tag in block.column(at)] for at in (gold, predicted)
    )
    known = set(truth)
    return is_tag(truth[0]) or sum(tag in known for tag in guess) > len(guess) / 2


def _check_ids(gold: Table, predicted: Table, texts: list[str | None]) -> None:
    """And the columns that were named as `texts`."""
    shared = sorted(set(gold.columns) & set(predicted.columns)) if predicted.has_header else []
    for column in (name for name in shared if column_names.is_identifier(name) or name in texts):
        for (_, truth), (line, guess) in zip(gold.rows(), predicted.rows(), strict=True):
            if len({_key(str(row.get(column))) for row in (truth, guess)}) > 1:
                raise InputError(
                    f"{predicted.places.of(line)}: {column} is {listed([guess.get(column)])}, "
                    f"where {gold.name} has {listed([truth.get(column)])}. Sort both files alike."
                )


def _same_input(truth: Example, guess: Example) -> bool:
    if truth.task != guess.task:
        return False
    if truth.task == "tagging" and not truth.is_labelled:
        # It is not scored, and without tags it could not be brought onto the other's words.
        return True
    if truth.task == "tagging" and len(truth.targets) != len(guess.targets):
        return False
    if not guess.has_input:
        return True
    keys = _key(truth.text), _key(guess.text)
    return not all(keys) or keys[0] == keys[1]


def _key(text: str) -> str:
    return text_key(composed(unguarded(text)))


def read_answers(source: Source, settings: ReadSettings) -> list[Example]:
    """Examples with their text where the file has any, or bare labels."""
    if isinstance(source, TextFile):
        lines = [line.strip() for line in read_lines(source.path, settings.encoding)]
        while lines and not lines[-1]:
            lines.pop()
        labels = (label_of(line, None, "") for line in lines)
        found: list[Example] = [
            LabelledText("", label, at) for at, label in enumerate(labels, start=1)
        ]
        return _plausible(found, source, "1", settings)
    if isinstance(source, Table) and settings.label_column and not _has_text(source, settings):
        log.info(f"Columns  {source.name}: label = {settings.label_column}")
        return _column(source, settings.label_column, settings)
    examples, columns = read_examples(source, settings)
    log.info(f"Columns  {source.name}: {columns}")
    return [*map(_without_words, examples)] if columns.text == (columns.label,) else examples


def _has_text(table: Table, settings: ReadSettings) -> bool:
    is_paired = task_by_names(table, settings)
    return bool(
        is_paired
        or settings.text_column
        or named(table.columns, column_names.TEXT | column_names.TOKENS | {"data"})
    )


def _column(table: Table, name: str, settings: ReadSettings) -> list[Example]:
    group = scored_group(table, settings)
    if holds_tokens(table, name) and not _holds_single_labels(table, name):
        tags = Columns((name,), name, group, "tagging", holds_tokens=True)
        return [*map(_without_words, table_examples(table, tags))]
    return _plausible([*table_examples(table, Columns((), name, group))], table, name, settings)


def _plausible(
    examples: list[Example], source: Source, column: str, settings: ReadSettings
) -> list[Example]:
    if settings.task is None:
        check_labels(examples, source.name, Columns((), column))
    return examples


def _holds_single_labels(table: Table, name: str) -> bool:
    """Annotation tools write even a single label as a list."""
    return all(len(row.get(name) or ()) < 2 for row in table.sample)


def _without_words(example: Example) -> Example:
    return TaggedSentence(
        ("",) * len(example.targets), example.targets, example.line, example.group
    )
