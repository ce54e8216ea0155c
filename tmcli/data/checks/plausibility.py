"""This module stops training on data that was read without an error, but cannot be what was meant.

Each message says what was read, what it may really be, and which option settles the doubt.
"""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import median

from tmcli.data.cells.serialized_cells import is_serialized
from tmcli.data.dataset import Dataset, Split
from tmcli.data.examples import Example
from tmcli.data.formats.detect import ConllFile, Source
from tmcli.data.formats.grids.header_detection import word_count
from tmcli.data.formats.table import Table
from tmcli.data.formats.tagged.word_rows import SENTENCE_ENDS
from tmcli.data.labels.spellings import all_labels
from tmcli.data.labels.tag_schemes import is_entity_scheme, is_tag, is_tag_sequence
from tmcli.data.schema import column_names
from tmcli.data.schema.columns import (
    Columns,
    could_be_label,
    could_be_text,
    has_spaces,
    is_overflow,
    named,
    values_of,
)
from tmcli.data.schema.label_checks import are_nearly_all_different
from tmcli.data.spans.spellings import is_span
from tmcli.data.text.tokenization import terms
from tmcli.errors import InputError, listed
from tmcli.progress import log
from tmcli.settings.data_options import ReadSettings

_ROWS_EXAMINED = 1000
_NEARLY_ALL = 0.9
_FEWEST_ROWS = 10
_FEWEST_WORDS = 50
_ROW_NUMBER = re.compile(r"(?i)(sentence: ?)?\d{1,7}(\.0)?")
_JSON = re.compile(r"""\s*(\[\s*[\[{("']|\{\s*["']).*""", re.DOTALL)
# Running text has at least this share of punctuation marks among its tokens, and names have none.
_LEAST_PUNCTUATION_SHARE = 0.03
# A file without blank lines is not one sentence if it has this many words, or this many full stops.
_MOST_WORDS_IN_SENTENCE = 300
_MOST_ENDS_IN_SENTENCE = 3
# A second column is a text if its cells have at least this many words at the median.
_FEWEST_WORDS_IN_TEXT = 4
# A table has a row for each label if at least this share of its texts have several classes.
_LEAST_SHARE_WITH_SEVERAL = 0.05
_FEWEST_WITH_SEVERAL = 5


def refuse_implausible(
    dataset: Dataset, sources: dict[str, Source], settings: ReadSettings
) -> None:
    """Raise an error if the examples of `dataset`, as read from `sources`, make no sense."""
    name, split = next(iter(dataset.splits.items()))
    source, columns = sources[name], dataset.columns
    examples = [example for example in split.examples[:_ROWS_EXAMINED] if example.is_complete]
    if isinstance(source, Table) and not settings.text_column:
        _refuse_second_text(source, columns)
    if dataset.task == "tagging":
        for key, part in dataset.splits.items():
            if isinstance(sources[key], ConllFile):
                _refuse_one_sentence(part)
        if not (settings.text_column or settings.label_column):
            _refuse_tags_as_words(examples, source.name, columns)
    if settings.task or dataset.task not in ("classification", "multi-label", "pairs"):
        return
    _refuse_structured_labels(examples, source.name, columns)
    if isinstance(source, Table) and not settings.label_column:
        _refuse_telling_columns(source, columns)
    if len(examples) >= _FEWEST_ROWS:
        if not settings.text_column:
            _refuse_texts(examples, source.name, columns)
        _refuse_single_words(examples, source.name, columns)
    _refuse_distinct_labels(dataset, source.name)
    if dataset.task == "classification":
        _refuse_row_per_label(split)


def _refuse_second_text(table: Table, columns: Columns) -> None:
    """Raise an error if an unused column holds running text, which may be part of the input."""
    if (
        table.text_column
        or columns.pair
        or columns.task not in ("classification", "multi-label", "regression")
    ):
        return
    for name in columns.unused:
        if _adds_text(table, name, columns.text):
            chosen = " ".join(f"--text-column {shlex.quote(column)}" for column in columns.text)
            other = shlex.quote(name)
            raise InputError(
                f"{table.name}: is column {name} a part of the input? If so, add {chosen} "
                f"--text-column {other} to join the texts, or --pair-column {other} to read a "
                f"pair. To read {listed(columns.text)} alone, add {chosen}."
            )
    overflow = [name for name in columns.unused if is_overflow(table, name)]
    if values := [value for name in overflow for value in values_of(table, name)]:
        log.warning(
            f"{table.name}: the columns without a name ({listed(overflow)}) are not read, although "
            f"a few rows have a value there, such as {listed(values[:1])!r}."
        )


def _adds_text(table: Table, column: str, chosen: tuple[str, ...]) -> bool:
    """Return whether most rows have running text in `column` that the `chosen` columns lack."""
    values = values_of(table, column)
    if len(values) <= len(table.sample) / 2 or not could_be_text(table, column):
        return False
    if column_names.is_prediction(column) or any(map(is_serialized, values)):
        return False
    if named([column], column_names.PASSAGE | column_names.ANSWER | {"text2", "response"}):
        return has_spaces(table, column)
    if could_be_label(table, column) or median(map(word_count, values)) < _FEWEST_WORDS_IN_TEXT:
        return False
    # An excerpt or a cleaned copy of the text adds nothing to it.
    new_words = all_words = 0
    for row in table.sample:
        words = terms(str(row.get(column) or ""))
        known = set(terms(" ".join(str(row.get(name)) for name in chosen)))
        all_words += len(words)
        new_words += sum(word not in known for word in words)
    return new_words > all_words / 3


def _refuse_one_sentence(split: Split) -> None:
    words = split.examples[0].input
    ends = sum(word in SENTENCE_ENDS for word in words)
    if len(split) == 1 and (len(words) > _MOST_WORDS_IN_SENTENCE or ends > _MOST_ENDS_IN_SENTENCE):
        raise InputError(
            f"{split.places.name}: no blank line separates the sentences, so its {len(words):,} "
            "words were read as one. Put a blank line after each sentence, or add a column of "
            "sentence ids."
        )


def _refuse_tags_as_words(examples: Sequence[Example], name: str, columns: Columns) -> None:
    """Raise an error if the supposed words are numbers or tags, or the supposed tags are words."""
    words = [word for example in examples for word in example.input]
    tags = [tag for example in examples for tag in example.targets]
    words_are_numbers = all(map(str.isdecimal, words))
    # A vocabulary is normally far larger than a tag set.
    seem_swapped = not is_entity_scheme(tags) and len(set(tags)) > 2 * len(set(words))
    if len(words) >= _FEWEST_WORDS and (words_are_numbers or seem_swapped):
        raise InputError(
            f"{name}: the words were read from column {columns.text[0]} ({listed(words[:4])}) and "
            f"the tags from column {columns.label} ({listed(tags[:4])}), which seem to be the "
            "wrong columns. Name the words with --text-column and the tags with --label-column."
        )


def _refuse_texts(examples: Sequence[Example], name: str, columns: Columns) -> None:
    """Raise an error if the supposed texts are row numbers or tags."""
    texts = [example.text.strip() for example in examples]
    kinds = {
        "row numbers or sentence ids": sum(bool(_ROW_NUMBER.fullmatch(text)) for text in texts),
        "tags": sum(is_tag_sequence(text) or (is_tag(text) and " " not in text) for text in texts),
    }
    for kind, count in kinds.items():
        if count >= _NEARLY_ALL * len(texts):
            raise InputError(
                f"{name}: the texts were read from column {listed(columns.text)}, which seems to "
                f"hold {kind} ({listed(dict.fromkeys(texts), 3)}). Name the column of texts with "
                "--text-column. If each row is a word of a sentence, add --task tagging."
            )


def _refuse_single_words(examples: Sequence[Example], name: str, columns: Columns) -> None:
    """Raise an error if the texts are the words of running text, and not a list of names."""
    texts = [example.text.strip() for example in examples]
    if sum(len(text.split()) == 1 for text in texts) < _NEARLY_ALL * len(texts):
        return
    marks = sum(text in SENTENCE_ENDS or text == "," for text in texts)
    outside = sum(example.labels == ("O",) for example in examples)
    if marks >= max(2, _LEAST_PUNCTUATION_SHARE * len(texts)) or outside > len(texts) / 2:
        raise InputError(
            f"{name}: each text in column {listed(columns.text)} is one word, and together they "
            f"read like sentences ({listed([' '.join(texts[:12])])!r}). For tagging, mark where "
            "each sentence starts, with a column of sentence ids or an empty row. If each word is "
            f"an example with a class, add --task {columns.task}."
        )


def _refuse_structured_labels(examples: Sequence[Example], name: str, columns: Columns) -> None:
    """Raise an error if the supposed classes are sequences of tags or JSON."""
    labels = list(dict.fromkeys(label for example in examples for label in example.labels))
    sequences = [label for label in labels if is_tag_sequence(label)]
    records = [label for label in labels if _JSON.fullmatch(label)]
    if len(sequences) > len(labels) / 2:
        example = sequences[0]
        cause = "These look like tags. For tagging, give one tag for each word of the text."
    elif len(records) > len(labels) / 2:
        example = records[0]
        cause = 'These look like JSON. Write labels, or spans such as [[0, 3, "PER"]].'
    else:
        return
    raise InputError(
        f"{name}: column {columns.label} was read as classes, such as {listed([example])!r}. "
        f"{cause} Another column can be named with --label-column. If they are classes, add "
        f"--task {columns.task}."
    )


def _refuse_telling_columns(table: Table, columns: Columns) -> None:
    """Raise an error if unused columns show that a row has a span, or further labels."""
    if is_span(table.sample[0]) and columns.task == "classification":
        raise InputError(
            f"{table.name}: each row seems to hold one entity with its offsets. For tagging, give "
            'each text one row, with a column of spans such as [[0, 3, "PER"]]. If each row is a '
            "text with a class, add --task classification."
        )
    stem = column_names.without_number(columns.label or "")
    for name in columns.unused:
        if stem and column_names.without_number(name) == stem and values_of(table, name):
            raise InputError(
                f"{table.name}: does column {name} hold further labels beside {columns.label}? If "
                "so, add --task multi-label. Otherwise name the labels with --label-column."
            )


def _refuse_distinct_labels(dataset: Dataset, name: str) -> None:
    splits = dataset.splits.values()
    counts = Counter(label for split in splits for label in all_labels(split.examples) if label)
    if are_nearly_all_different(len(counts), counts.total()):
        raise InputError(
            f"{name}: column {dataset.columns.label} has {len(counts):,} different values among "
            f"{counts.total():,} ({listed(counts, 3)}), so it hardly holds labels, and may hold "
            "ids or a second text. Name the column of labels with --label-column. If each value is "
            f"a class, add --task {dataset.task}."
        )


def _refuse_row_per_label(split: Split) -> None:
    """Raise an error if many texts recur with a new class each time, as multi-label data may."""
    labels: dict[str, list[str]] = defaultdict(list)
    for example in split.examples:
        if example.is_complete:
            labels[example.text].append(example.labels[0])
    repeated = {text: found for text, found in labels.items() if len(found) > 1}
    # Several annotators, or duplicates with slips, also give a text the same class twice.
    several = [text for text, found in repeated.items() if len(set(found)) == len(found)]
    fewest = max(_FEWEST_WITH_SEVERAL, _LEAST_SHARE_WITH_SEVERAL * len(labels))
    if len(several) >= max(fewest, _NEARLY_ALL * len(repeated)):
        raise InputError(
            f"{split.places.name}: {len(several):,} texts have a row for each of several classes, "
            f"such as {listed(several[:1])!r} ({listed(labels[several[0]], 4)}). If all of them "
            "apply, add --task multi-label. If these are conflicting labels, add --task "
            "classification."
        )
