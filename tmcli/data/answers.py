"""Another tool's output, lined up with the right answers. Tags stay as they were written."""

from dataclasses import replace
from pathlib import Path

from tmcli.data import names
from tmcli.data.columns import Columns, find, holds_lists, named
from tmcli.data.examples import Example, LabelledText, TaggedSentence
from tmcli.data.files import read_lines
from tmcli.data.formats import ConllFile, Source, TextFile, open_file
from tmcli.data.reading import conll_blocks, label_of, name_of, read_examples, table_examples
from tmcli.data.sources import open_splits
from tmcli.data.splits import text_key
from tmcli.data.tables import Table
from tmcli.errors import InputError, listed
from tmcli.progress import log
from tmcli.settings.groups import ReadSettings, SplitSettings

Sides = tuple[list[Example], list[Example]]
"""The gold examples, and the same with the predicted labels."""


def read_side_by_side(file: str, settings: ReadSettings) -> Sides:
    """One file: columns named gold and predicted, or else its last two."""
    source = open_file(Path(file), settings)
    if isinstance(source, ConllFile):
        blocks, _, last = conll_blocks(source, replace(settings, label_column=None))
        sentences = list(blocks)
        if last >= 1 and sentences[0].rows[0][last - 1][:2].rstrip("-") in set("OBIESLU"):
            log.info(f"Columns  gold = {last}, predicted = {last + 1}")
            gold, predicted = (
                [
                    TaggedSentence(block.column(0), block.tags(at), block.lines[0])
                    for block in sentences
                ]
                for at in (last - 1, last)
            )
            return list(gold), list(predicted)
    elif isinstance(source, Table) and len(source.columns) >= 2:
        first, second = _answer_columns(source, settings)
        log.info(f"Columns  gold = {first}, predicted = {second}")
        return _column(source, first), _column(source, second)
    raise InputError(
        f"{file} does not end in a column of gold labels and one of predictions. Add the second, "
        "or give the predictions as a file of their own."
    )


def read_apart(gold_data: str, file: str, settings: ReadSettings) -> Sides:
    """Two files in the same order. Of data with splits, the gold side is test."""
    splits = open_splits(
        gold_data, SplitSettings(**{k: getattr(settings, k) for k in vars(ReadSettings())})
    )
    if len(splits) > 1 and "test" not in splits:
        raise InputError(f"{gold_data} has no test split. Give the file with the gold labels.")
    gold_source = splits.get("test") or next(iter(splits.values()))
    gold = _answers(gold_source, settings, names.LABEL | names.TAGS)
    plain = ReadSettings(encoding=settings.encoding, task=gold[0].task if gold else None)  # type: ignore[arg-type]
    predicted = _answers(open_file(Path(file), plain), plain, names.PREDICTED)
    if len(gold) != len(predicted):
        raise InputError(
            f"{name_of(gold_source)} has {len(gold):,} examples and {file} has {len(predicted):,}. "
            "Give one prediction for each, in the same order."
        )
    for truth, guess in zip(gold, predicted, strict=True):
        if not _same_input(truth, guess):
            raise InputError(
                f"{file}, line {guess.line} ({listed([guess.text])!r}) is not "
                f"{name_of(gold_source)}, line {truth.line} ({listed([truth.text])!r}). "
                "Keep the order and the words alike."
            )
    return gold, predicted


def _same_input(truth: Example, guess: Example) -> bool:
    if truth.task != guess.task or len(truth.targets) != len(guess.targets):
        return False
    return not (truth.text.strip() and guess.text.strip()) or text_key(truth.text) == text_key(
        guess.text
    )


def _answers(source: Source, settings: ReadSettings, preferred: frozenset[str]) -> list[Example]:
    """Examples with their text where the file has any, or bare labels."""
    if isinstance(source, TextFile):
        lines = [line.strip() for line in read_lines(source.path, settings.encoding)]
        while lines and not lines[-1]:
            lines.pop()
        return [
            LabelledText("", label_of(line, None, ""), at) for at, line in enumerate(lines, start=1)
        ]
    if isinstance(source, ConllFile):
        examples, columns = read_examples(source, settings)
        log.info(f"Columns  {source.path}: {columns}")
        only_tags = columns.text == (columns.label,)
        return [_without_words(example) if only_tags else example for example in examples]
    if settings.label_column:
        found = [find(source, settings.label_column, "--label-column")]
    else:
        found = named(source.columns, preferred) or named(
            source.columns, names.TAGS | names.LABEL - {"gold"}
        )
        found = found or (source.columns if len(source.columns) == 1 else [])
    has_text = settings.text_column or named(source.columns, names.TEXT | names.TOKENS)
    if len(found) == 1 and not has_text:
        log.info(f"Columns  {source.name}: label = {found[0]}")
        return _column(source, found[0])
    examples, columns = read_examples(
        source, replace(settings, label_column=found[0]) if len(found) == 1 else settings
    )
    log.info(f"Columns  {source.name}: {columns}")
    return examples


def _answer_columns(table: Table, settings: ReadSettings) -> tuple[str, str]:
    gold = [find(table, settings.label_column, "--label-column")] if settings.label_column else []
    gold = gold or named(table.columns, {"gold"}) or named(table.columns, names.LABEL | names.TAGS)
    others = [column for column in table.columns if column not in gold]
    # A run's own predictions have `label` or `tags` beside `gold`.
    predicted = named(others, names.PREDICTED) or named(others, {"label", "tags"})
    if len(gold) == 1 and len(predicted) == 1:
        return gold[0], predicted[0]
    first, second = table.columns[-2:]
    if named([first], names.TEXT | names.TOKENS | names.PREDICTED) or (gold and first not in gold):
        raise InputError(
            f"{table.name}: its last columns, {first} and {second}, do not look like gold and "
            "predicted labels. Name two columns so, or give the predictions as a file of their own."
        )
    return first, second


def _column(table: Table, name: str) -> list[Example]:
    if holds_lists(table, name):
        return [
            *map(_without_words, table_examples(table, Columns((name,), name, holds_tokens=True)))
        ]
    return list(table_examples(table, Columns((), name)))


def _without_words(example: Example) -> Example:
    return TaggedSentence(("",) * len(example.targets), example.targets, example.line)
