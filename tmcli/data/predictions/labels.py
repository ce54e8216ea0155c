"""This module reads another tool's predictions, and aligns them with the gold labels.

Entity tags keep their tag scheme, such as IOB1 or BIOES.
"""

from dataclasses import replace
from pathlib import Path

from tmcli.data.cells.formula_escaping import unescape_formula
from tmcli.data.cells.values import written_label_of
from tmcli.data.examples import Example, LabelledPair, LabelledText, Pair, TaggedSentence
from tmcli.data.formats.detect import ConllFile, Source, TextFile, open_file
from tmcli.data.formats.table import Table
from tmcli.data.formats.tagged.conll import Block
from tmcli.data.formats.text_files import read_lines
from tmcli.data.labels.tag_schemes import is_tag
from tmcli.data.labels.unicode_spellings import with_one_spelling
from tmcli.data.labels.unprefixed_tags import comparable_tags
from tmcli.data.leakage.duplicate_keys import text_key
from tmcli.data.predictions.columns import both_columns, gold_column, predicted_column, scored_group
from tmcli.data.predictions.empty_rows import without_empty_rows
from tmcli.data.predictions.open_ended import (
    open_ended_task,
    read_gold_and_predicted,
    read_gold_file,
    read_predictions_file,
)
from tmcli.data.schema import column_names
from tmcli.data.schema.columns import Columns, holds_tokens, named
from tmcli.data.schema.file_examples import check_one_kind_of_tag, conll_blocks, read_examples
from tmcli.data.schema.infer_task import task_by_names
from tmcli.data.schema.label_checks import check_labels
from tmcli.data.schema.table_examples import table_examples
from tmcli.data.schema.tag_cells import has_tag_cells, read_tag_cells
from tmcli.data.sources import local_path, open_splits
from tmcli.data.spans.char_spans import on_shared_words
from tmcli.data.text.unicode_forms import composed
from tmcli.errors import InputError, listed
from tmcli.progress import log
from tmcli.settings.data_options import ReadSettings

_GOLD_ENTITIES = "gold_entities"

Sides = tuple[list[Example], list[Example]]
"""A `Sides` is two parallel lists of examples: with gold labels, and with predicted labels."""


def read_side_by_side(file: str, settings: ReadSettings) -> Sides:
    """Read the gold and the predicted examples from one file that has a column for each."""
    path = local_path(file)
    source = open_file(path, settings) if path and not path.is_dir() else None
    sides = None
    if isinstance(source, ConllFile):
        sides = _conll_sides(source, settings)
    elif isinstance(source, Table):
        sides = _table_sides(source, settings)
    if source is None or sides is None:
        raise InputError(
            f"{file} does not end in a column of gold labels and one of predictions. Give "
            "the predictions as a second file."
        )
    gold, predicted = sides
    return _made_comparable(source, source, gold, predicted, settings)


def _conll_sides(source: ConllFile, settings: ReadSettings) -> Sides | None:
    """Read the gold and predicted tags of a CoNLL file, or return None if it lacks either.

    By default, the gold column is the one just before the predicted column, as in `conlleval`.
    """
    for_predictions = replace(settings, label_column=settings.predicted_column)
    blocks, word_index, predicted_index = conll_blocks(source, for_predictions)
    sentences = list(blocks)
    if settings.label_column:
        _, _, gold_index = conll_blocks(source, settings)
    else:
        gold_index = predicted_index - 1
    if gold_index == predicted_index or not _hold_same_kind_of_tag(
        sentences, gold_index, predicted_index
    ):
        return None
    log.info(f"Columns  gold = {gold_index + 1}, predicted = {predicted_index + 1}")
    has_documents = sentences[0].document != sentences[-1].document

    def tagged_by(index: int) -> list[Example]:
        return [
            TaggedSentence(
                block.column(word_index),
                block.column(index),
                block.lines[0],
                str(block.document) if has_documents else None,
            )
            for block in sentences
        ]

    return tagged_by(gold_index), tagged_by(predicted_index)


def _table_sides(table: Table, settings: ReadSettings) -> Sides | None:
    """Return the gold examples and the predicted examples from a table that holds both.

    Return None if the table has fewer than two columns.
    """
    if _has_gold_entities(table, settings):
        tags = Columns(("tokens",), "tags", task="tagging", holds_tokens=True)
        group = scored_group(table, settings)
        spans = Columns(("text",), _GOLD_ENTITIES, group, "tagging", holds_spans=True)
        log.info(f"Columns  gold = {spans.label}, predicted = {tags.label}")
        return list(table_examples(table, spans)), list(table_examples(table, tags))
    if task := open_ended_task(table, None, settings):
        return read_gold_and_predicted(table, task, settings)
    if len(table.columns) < 2:
        return None
    gold_name, predicted_name = both_columns(table, settings)
    log.info(f"Columns  gold = {gold_name}, predicted = {predicted_name}")
    return _read_column(table, gold_name, settings), _read_column(table, predicted_name, settings)


def _has_gold_entities(table: Table, settings: ReadSettings) -> bool:
    """Return whether to read gold entity spans from the table's `gold_entities` column.

    That column is in predictions files that tmcli wrote for a tagger. It is not used if
    --label-column or --predicted-column was given.
    """
    is_from_run = {"text", "tokens", "tags", _GOLD_ENTITIES} <= set(table.columns)
    return is_from_run and not (settings.label_column or settings.predicted_column)


def read_from_two_files(data: str, file: str, settings: ReadSettings) -> Sides:
    """Return the gold examples from `data` and the predicted examples from `file`.

    Both must list the examples in the same order. If `data` has several splits, its test split is
    used.
    """
    splits = open_splits(data, settings)
    if len(splits) > 1 and "test" not in splits:
        raise InputError(f"{data} has no test split. Give the file with the gold labels.")
    gold_source = splits.get("test") or next(iter(splits.values()))
    predicted_source: Source
    if task := open_ended_task(gold_source, Path(file), settings):
        gold = read_gold_file(gold_source, task, settings)
        predicted_source, predicted = read_predictions_file(
            Path(file), gold_source, gold, task, settings
        )
    else:
        column = (
            gold_column(gold_source, settings)
            if isinstance(gold_source, Table)
            else settings.label_column
        )
        gold = read_answers(gold_source, replace(settings, label_column=column))
        predicted_source, predicted = _read_labels(Path(file), gold, settings)
    if len(gold) != len(predicted):
        predicted_source, predicted = without_empty_rows(gold_source, predicted_source, predicted)
    is_row_for_row = len(gold) == len(predicted)
    if not is_row_for_row and _has_inputs(gold) and _has_inputs(predicted):
        # `predict` writes a record for a blank row, which is not a gold example.
        gold = [example for example in gold if example.has_input]
        predicted = [example for example in predicted if example.has_input]
    if len(gold) != len(predicted):
        raise InputError(
            f"{gold_source.name} has {len(gold):,} examples and {file} has {len(predicted):,}. "
            "Give one prediction for each, in the same order."
        )
    if is_row_for_row and isinstance(gold_source, Table) and isinstance(predicted_source, Table):
        _check_ids(gold_source, predicted_source, [*settings.text_column, settings.pair_column])
    gold, predicted = _made_comparable(gold_source, predicted_source, gold, predicted, settings)
    for expected, prediction in zip(gold, predicted, strict=True):
        if not _same_input(expected, prediction):
            raise InputError(
                f"{predicted_source.places.of(prediction.line)} ({listed([prediction.text])!r}) "
                f"is not {gold_source.places.of(expected.line)} ({listed([expected.text])!r}). "
                "Keep the order and the words the same in both files."
            )
    return gold, predicted


def _has_inputs(examples: list[Example]) -> bool:
    return any(example.has_input for example in examples)


def _read_labels(
    path: Path, gold: list[Example], settings: ReadSettings
) -> tuple[Source, list[Example]]:
    """Read a file of predicted classes or tags, and return the opened file and its examples.

    The `gold` examples determine the task for which the predictions are read.
    """
    reading = settings.for_other_file(
        keep_longest_span=settings.keep_longest_span,
        label_column=settings.predicted_column,
        task="tagging" if gold and gold[0].task == "tagging" else "classification",
    )
    predicted_source = open_file(path, reading)
    if isinstance(predicted_source, ConllFile):
        # Predictions follow the gold tags, as in the input of `conlleval`.
        reading = replace(reading, label_column=str(conll_blocks(predicted_source, reading)[2] + 1))
    if isinstance(predicted_source, Table):
        reading = replace(reading, label_column=predicted_column(predicted_source, settings))
        if reading.task == "tagging" and has_tag_cells(predicted_source, reading.label_column):
            log.info(f"Columns  {predicted_source.name}: predicted = {reading.label_column}")
            return predicted_source, list(
                read_tag_cells(predicted_source, str(reading.label_column), gold)
            )
    if not (gold and gold[0].task == "pairs"):
        return predicted_source, read_answers(predicted_source, reading)
    if (
        isinstance(predicted_source, Table)
        and task_by_names(predicted_source, ReadSettings()) == "pairs"
    ):
        return predicted_source, read_answers(predicted_source, replace(reading, task="pairs"))
    return predicted_source, [
        LabelledPair(Pair("", ""), prediction.targets[0], prediction.line)
        for prediction in read_answers(predicted_source, reading)
    ]


def _made_comparable(
    gold_source: Source,
    predicted_source: Source,
    gold: list[Example],
    predicted: list[Example],
    settings: ReadSettings,
) -> Sides:
    """Return the gold and predicted examples, normalised so that their labels can be compared.

    Variant spellings of a label are merged. For tagging, malformed tags raise an error, and the
    gold and predicted versions of each sentence are tokenised alike.
    """
    if gold and gold[0].task == "tagging":
        gold, predicted = comparable_tags([gold, predicted])
        check_one_kind_of_tag([(gold_source, gold), (predicted_source, predicted)])
        for index, (expected, prediction) in enumerate(zip(gold, predicted, strict=True)):
            if isinstance(expected, TaggedSentence) and isinstance(prediction, TaggedSentence):
                gold[index], predicted[index] = on_shared_words([expected, prediction])
    gold, predicted = with_one_spelling([gold, predicted], settings.keep_label_case)
    return gold, predicted


def _hold_same_kind_of_tag(sentences: list[Block], gold: int, predicted: int) -> bool:
    """Return whether two columns of a CoNLL file could be gold and predicted tags of one kind.

    `gold` and `predicted` are the columns' indices. The result is True if the gold column's first
    value is a tag such as O or B-PER, or if most predicted tags also occur in the gold column.
    """
    if gold < 0:
        return False
    gold_tags = [tag for block in sentences for tag in block.column(gold)]
    predicted_tags = [tag for block in sentences for tag in block.column(predicted)]
    known = set(gold_tags)
    known_count = sum(tag in known for tag in predicted_tags)
    return is_tag(gold_tags[0]) or known_count > len(predicted_tags) / 2


def _check_ids(gold: Table, predicted: Table, texts: list[str | None]) -> None:
    """Raise an error if the rows of the gold and predicted tables are not in the same order.

    `texts` names the columns of input text. Rows are compared on those columns and on id columns,
    as far as both tables have them.
    """
    shared = sorted(set(gold.columns) & set(predicted.columns)) if predicted.has_header else []
    for column in (name for name in shared if column_names.is_identifier(name) or name in texts):
        for (_, gold_row), (line, predicted_row) in zip(gold.rows(), predicted.rows(), strict=True):
            if (
                len({_comparison_key(str(row.get(column))) for row in (gold_row, predicted_row)})
                > 1
            ):
                raise InputError(
                    f"{predicted.places.of(line)}: {column} is "
                    f"{listed([predicted_row.get(column)])}, where {gold.name} has "
                    f"{listed([gold_row.get(column)])}. Sort both files in the same order."
                )


def _same_input(gold: Example, predicted: Example) -> bool:
    """Return whether a gold and a predicted example have the same task and the same text.

    If either example has no text, the texts are not compared. Tagged sentences must also have the
    same number of tags. An unlabelled gold sentence is not scored, so it matches any sentence.
    """
    if gold.task != predicted.task:
        return False
    if gold.task == "tagging" and not gold.is_labelled:
        # An unlabelled sentence is not scored, and could not be aligned with the predicted words.
        return True
    if gold.task == "tagging" and len(gold.targets) != len(predicted.targets):
        return False
    if not predicted.has_input:
        return True
    gold_key = _comparison_key(gold.text)
    predicted_key = _comparison_key(predicted.text)
    if not gold_key or not predicted_key or gold_key == predicted_key:
        return True
    # One file may have a title before the text, and the other the text alone.
    shorter, longer = sorted((gold_key, predicted_key), key=len)
    return gold.task != "tagging" and longer.endswith(f" {shorter}")


def _comparison_key(text: str) -> str:
    """Return a normalised text for matching gold rows with predicted rows.

    It ignores what another tool may have changed, such as Unicode form and formula escaping.
    """
    return text_key(composed(unescape_formula(text)))


def read_answers(source: Source, settings: ReadSettings) -> list[Example]:
    """Read a file of gold, predicted or annotated labels as examples.

    If the file has only labels, each example's text is empty.
    """
    if isinstance(source, TextFile):
        lines = [line.strip() for line in read_lines(source.path, settings.encoding)]
        while lines and not lines[-1]:
            lines.pop()
        labels = (written_label_of(line, None, "") for line in lines)
        label_only: list[Example] = [
            LabelledText("", label, number) for number, label in enumerate(labels, start=1)
        ]
        return _with_labels_checked(label_only, source, "1", settings)
    if isinstance(source, Table) and settings.label_column and not _has_text(source, settings):
        log.info(f"Columns  {source.name}: label = {settings.label_column}")
        return _read_column(source, settings.label_column, settings)
    examples, columns = read_examples(source, settings)
    log.info(f"Columns  {source.name}: {columns}")
    if columns.text == (columns.label,):
        return [_without_words(example) for example in examples]
    return examples


def _has_text(table: Table, settings: ReadSettings) -> bool:
    """Return whether the options or the column names show that the table has input texts."""
    named_task = task_by_names(table, settings)
    return bool(
        named_task
        or table.text_column
        or settings.text_column
        or named(table.columns, column_names.TEXT | column_names.TOKENS | {"data"})
    )


def _read_column(table: Table, name: str, settings: ReadSettings) -> list[Example]:
    """Read one column of labels or of tag lists as examples that have no text."""
    group = scored_group(table, settings)
    if holds_tokens(table, name) and not _holds_single_labels(table, name):
        tags = Columns((name,), name, group, "tagging", holds_tokens=True)
        return [_without_words(example) for example in table_examples(table, tags)]
    examples = list(table_examples(table, Columns((), name, group)))
    return _with_labels_checked(examples, table, name, settings)


def _with_labels_checked(
    examples: list[Example], source: Source, column: str, settings: ReadSettings
) -> list[Example]:
    """Return the examples unchanged, or raise an error if their labels do not look like classes.

    Continuous numbers and free text are refused, for example. The error names the `source` file and
    the label `column`. If the user gave --task, nothing is checked.
    """
    if settings.task is None:
        check_labels(examples, source.name, Columns((), column))
    return examples


def _holds_single_labels(table: Table, name: str) -> bool:
    """Return whether the list cells of the column `name` have at most one item each, like `["a"]`.

    Annotation tools write a text's class as such a list, so it must not be read as per-word tags.
    """
    return all(len(row.get(name) or ()) < 2 for row in table.sample)


def _without_words(example: Example) -> Example:
    """Return a tagged sentence that has the example's tags, and an empty string for each word."""
    return TaggedSentence(
        ("",) * len(example.targets), example.targets, example.line, example.group
    )
