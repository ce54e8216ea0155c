"""Another tool's output, lined up with the right answers. Tags stay as they were written."""

from dataclasses import replace
from pathlib import Path

from tmcli.data import names
from tmcli.data.answer_columns import both_columns, gold_column, predicted_column
from tmcli.data.columns import Columns, holds_lists, named
from tmcli.data.examples import Example, LabelledText, TaggedSentence
from tmcli.data.files import read_lines
from tmcli.data.formats import ConllFile, Source, TextFile, open_file
from tmcli.data.reading import conll_blocks, label_of, name_of, read_examples, table_examples
from tmcli.data.schemes import is_tag
from tmcli.data.sources import local_path, open_splits
from tmcli.data.splits import text_key
from tmcli.data.tables import Table
from tmcli.errors import InputError, listed
from tmcli.progress import log
from tmcli.settings.commands import ScoreSettings
from tmcli.settings.groups import ReadSettings, SplitSettings

Sides = tuple[list[Example], list[Example]]
"""The gold examples, and the same with the predicted labels."""


def read_side_by_side(settings: ScoreSettings) -> Sides:
    """One file, with a column of gold labels and one of predictions."""
    path = local_path(settings.gold)
    source = open_file(path, settings) if path and not path.is_dir() else None
    if isinstance(source, ConllFile):
        blocks, _, last = conll_blocks(
            source, replace(settings, label_column=settings.predicted_column)
        )
        sentences = list(blocks)
        first = conll_blocks(source, settings)[2] if settings.label_column else last - 1
        if first != last and first >= 0 and is_tag(sentences[0].rows[0][first]):
            log.info(f"Columns  gold = {first + 1}, predicted = {last + 1}")
            gold, predicted = (
                [
                    TaggedSentence(block.column(0), block.tags(at), block.lines[0])
                    for block in sentences
                ]
                for at in (first, last)
            )
            return list(gold), list(predicted)
    elif isinstance(source, Table) and len(source.columns) >= 2:
        truth, guess = both_columns(source, settings)
        log.info(f"Columns  gold = {truth}, predicted = {guess}")
        return _column(source, truth), _column(source, guess)
    raise InputError(
        f"{settings.gold} does not end in a column of gold labels and one of predictions. Give "
        "the predictions as a second file."
    )


def read_apart(settings: ScoreSettings, file: str) -> Sides:
    """Two files in the same order. Of data with splits, the gold side is test."""
    reading = {name: getattr(settings, name) for name in vars(ReadSettings())}
    splits = open_splits(settings.gold, SplitSettings(**reading))
    if len(splits) > 1 and "test" not in splits:
        raise InputError(f"{settings.gold} has no test split. Give the file with the gold labels.")
    ours = splits.get("test") or next(iter(splits.values()))
    column = gold_column(ours, settings) if isinstance(ours, Table) else settings.label_column
    gold = _answers(ours, replace(settings, label_column=column))

    plain = ReadSettings(
        encoding=settings.encoding,
        label_column=settings.predicted_column,
        task="tagging" if gold and gold[0].task == "tagging" else "classification",
    )
    theirs = open_file(Path(file), plain)
    if isinstance(theirs, Table):
        plain = replace(plain, label_column=predicted_column(theirs, settings))
    predicted = _answers(theirs, plain)
    if len(gold) != len(predicted):
        raise InputError(
            f"{name_of(ours)} has {len(gold):,} examples and {file} has {len(predicted):,}. "
            "Give one prediction for each, in the same order."
        )
    if isinstance(ours, Table) and isinstance(theirs, Table):
        _check_ids(ours, theirs)
    for truth, guess in zip(gold, predicted, strict=True):
        if not _same_input(truth, guess):
            raise InputError(
                f"{file}, line {guess.line} ({listed([guess.text])!r}) is not {name_of(ours)}, "
                f"line {truth.line} ({listed([truth.text])!r}). Keep the order and the words alike."
            )
    return gold, predicted


def _check_ids(gold: Table, predicted: Table) -> None:
    for column in filter(names.is_identifier, set(gold.columns) & set(predicted.columns)):
        for (_, truth), (line, guess) in zip(gold.rows(), predicted.rows(), strict=True):
            if str(truth.get(column)) != str(guess.get(column)):
                raise InputError(
                    f"{predicted.name}, line {line}: {column} is {guess.get(column)}, where "
                    f"{gold.name} has {truth.get(column)}. Sort both files alike."
                )


def _same_input(truth: Example, guess: Example) -> bool:
    if truth.task != guess.task or len(truth.targets) != len(guess.targets):
        return False
    keys = text_key(truth.text), text_key(guess.text)
    return not all(keys) or keys[0] == keys[1]


def _answers(source: Source, settings: ReadSettings) -> list[Example]:
    """Examples with their text where the file has any, or bare labels."""
    if isinstance(source, TextFile):
        lines = [line.strip() for line in read_lines(source.path, settings.encoding)]
        while lines and not lines[-1]:
            lines.pop()
        return [
            LabelledText("", label_of(line, None, ""), at) for at, line in enumerate(lines, start=1)
        ]
    if isinstance(source, Table) and settings.label_column and not _has_text(source, settings):
        log.info(f"Columns  {source.name}: label = {settings.label_column}")
        return _column(source, settings.label_column)
    examples, columns = read_examples(source, settings)
    log.info(f"Columns  {name_of(source)}: {columns}")
    return [*map(_without_words, examples)] if columns.text == (columns.label,) else examples


def _has_text(table: Table, settings: ReadSettings) -> bool:
    return bool(settings.text_column or named(table.columns, names.TEXT | names.TOKENS))


def _column(table: Table, name: str) -> list[Example]:
    if holds_lists(table, name):
        tags = Columns((name,), name, holds_tokens=True)
        return [*map(_without_words, table_examples(table, tags))]
    return list(table_examples(table, Columns((), name)))


def _without_words(example: Example) -> Example:
    return TaggedSentence(("",) * len(example.targets), example.targets, example.line)
