"""This module finds the columns that identify a customer, author or thread, and reads their ids."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tmcli.data.cells.values import label_of
from tmcli.data.examples import Example
from tmcli.data.formats.table import Table
from tmcli.data.leakage.clusters import units_of_keys
from tmcli.data.leakage.duplicate_keys import copy_key
from tmcli.data.leakage.duplicates import numbered
from tmcli.data.schema import column_names
from tmcli.data.schema.columns import is_dated

# These words name a source of texts, with or without a suffix such as `_id`.
_SOURCES = (
    "customer|cust|client|user|author|writer|reviewer|commenter|poster|sender|speaker|caller|"
    "patient|subject_id|participant|respondent|student|member|employee|person|account|screen|"
    "requester|reporter|company|organi[sz]ation|seller|vendor|"
    "thread|conversation|conv|dialog|dialogue|chat|session|ticket|case_id|case_number|"
    "kunde|kunden|autor|auteur|cliente|usuario|utilisateur|benutzer|nutzer"
)
_ID = "id|ids|uuid|guid|uid|key|hash|no|nr|num|number|nummer|ref|code"
_NAMES_A_SOURCE = re.compile(rf"(\w+_)?({_SOURCES})(_?({_ID}|name|email|handle))?|e_?mail|from")
_NAMES_AN_ID = re.compile(r"(\w+_)?(id|uuid|guid|uid)")
# A column with one of these words holds a second label, a date, or details of the annotation.
_NAMES_NO_SOURCE = re.compile(
    r"categor|class|label|topic|intent|sentiment|emotion|genre|theme|reason|type|kind|status|"
    r"priority|severity|rating|grade|level|department|queue|channel|section|lang|locale|country|"
    r"region|annotator|rater|worker|split|fold|batch|target|segment|"
    r"(^|_)(tag|cat|team|dept|date|time|day|week|month|quarter|year|period)(_|$)|"
    r"^(is|has|n|num|number)_"
)
_PLACEHOLDERS = {
    "", "-", "?", "-1", "na", "n/a", "nan", "none", "null", "unknown", "anonymous", "guest",
    "[deleted]", "[removed]",
}  # fmt: skip
# With fewer values, a column is a second label, and new texts will have the same values.
_FEWEST_GROUPS = 5
# With this many values, a column that is named like a source of texts needs no further evidence.
_MANY_GROUPS = 10
_PERMUTATIONS = 99
_MOST_ROWS_PERMUTED = 20_000
# Two columns that cross, such as customers and products, can chain most rows into one group.
_LARGEST_JOINED_SHARE = 0.25

Ids = dict[int, str]
"""`Ids` maps the line number of each row to the row's id in one column."""


def ids_in(table: Table, columns: Sequence[str]) -> dict[str, Ids]:
    """Return {column name: {line number: id}} for those of the `columns` that the table has.

    The columns hold group ids, such as customer numbers. A blank cell or a placeholder such as
    `unknown` is not an id, and is left out.
    """
    header_of = {column_names.plain(header): header for header in table.columns}
    headers = {
        name: header for name in columns if (header := header_of.get(column_names.plain(name)))
    }
    if not headers:
        return {}
    ids: dict[str, Ids] = {name: {} for name in headers}
    for line, cells in table.rows():
        for name, header in headers.items():
            cell = cells.get(header)
            if not isinstance(cell, list | dict | bytes):
                value = label_of(cell, None, table.places.of(line))
                if value.casefold() not in _PLACEHOLDERS:
                    ids[name][line] = value
    return ids


def guess_group_columns(
    table: Table, unused: Sequence[str], examples: Sequence[Example]
) -> dict[str, Ids]:
    """Guess which columns hold group ids, such as customer numbers, and return those ids.

    The candidates are the `unused` columns, which hold neither the text nor the label. `examples`
    are the table's parsed rows. The result is {column name: {line number: id}}.
    """
    unused = [name for name in unused if not column_names.is_written_by_tmcli(name)]
    ranks = {name: rank for name in unused if (rank := _rank_of_name(name)) is not None}
    chosen: dict[str, Ids] = {}
    for name, ids in ids_in(table, sorted(ranks, key=ranks.__getitem__)).items():
        is_group = _could_be_group_ids(ids, examples) and not is_dated(table, name)
        names_a_source = ranks[name] == 0
        distinct = len(set(ids.values()))
        if not names_a_source and 2 * distinct > len(ids):
            # An id that seldom recurs identifies the text itself, like MRPC's sentence ids.
            continue
        if is_group and (not names_a_source or distinct < _MANY_GROUPS):
            # Grouping by an agent who gets tickets at random would cost rows, and stop no leak.
            is_group = _labels_depend_on_ids(ids, examples)
        if is_group and not (chosen and _join_too_many_rows([*chosen.values(), ids], examples)):
            chosen[name] = ids
    return chosen


def restarts_numbering(train: Ids, other: Ids) -> bool:
    """Return whether two files each number their groups, such as dialogues, afresh from 0 or 1.

    If so, equal ids in the two files do not mean the same group. `train` and `other` map line
    numbers to group ids, in the training file and in a dev or test file. For example, ids 1 to 800
    in `train` and 1 to 100 in `other` give True. Ids 1 to 800 in both give False, because these may
    well be the same 800 groups.
    """
    train_ids = set(train.values())
    other_ids = set(other.values())

    def counts_from(start: int, ids: set[str]) -> bool:
        return ids == {str(number) for number in range(start, start + len(ids))}

    return len(other_ids) < len(train_ids) and any(
        counts_from(start, train_ids) and counts_from(start, other_ids) for start in (0, 1)
    )


def with_ids(examples: Sequence[Example], columns: dict[str, Ids]) -> list[Example]:
    """Return the examples with `ids` set to strings such as "customer 17", one for each column.

    `columns` maps the name of each group column to its ids by line number.
    """
    if not columns:
        return list(examples)
    plain = {column_names.plain(name): ids for name, ids in columns.items()}
    return [
        replace(
            example,
            ids=tuple(
                f"{name} {ids[example.line]}" for name, ids in plain.items() if example.line in ids
            ),
        )
        for example in examples
    ]


def _rank_of_name(name: str) -> int | None:
    """Return 0, 1 or None for how surely a column of this name holds ids that group the rows.

    A name for a person, company or conversation, such as `customerId`, gets 0, which is the surest.
    Any other id, such as `item_id`, gets 1. All other names get None.
    """
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)
    plain = re.sub(r"[\W_]+", "_", words.casefold()).strip("_")
    if _NAMES_NO_SOURCE.search(plain):
        return None
    if _NAMES_A_SOURCE.fullmatch(plain):
        return 0
    return 1 if _NAMES_AN_ID.fullmatch(plain) else None


def _could_be_group_ids(ids: Ids, examples: Sequence[Example]) -> bool:
    """Return whether a column's values could identify groups of rows, such as customers.

    `ids` maps line numbers to the column's values. There must be five or more distinct values, and
    some must recur. The result is False if the label determines the value in most rows. It is also
    False if most texts occur with several values, as when many customers write "Thanks".
    """
    rows = [(ids[example.line], example) for example in examples if example.line in ids]
    if not _FEWEST_GROUPS <= len({value for value, _ in rows}) < len(rows):
        return False
    # If each class has only one value, the column repeats the label, or is a coarser label.
    values_of_class: dict[str, set[str]] = defaultdict(set)
    values_of_text: dict[str, set[str]] = defaultdict(set)
    keys = [copy_key(example.text) for _, example in rows]
    for (value, example), key in zip(rows, keys, strict=True):
        values_of_class[example.stratum].add(value)
        values_of_text[key].add(value)
    determined_by_class = sum(len(values_of_class[example.stratum]) == 1 for _, example in rows)
    # If most texts are common phrases that several people use, they do not reveal who wrote them.
    common_phrases = sum(len(values_of_text[key]) > 1 for key in keys)
    return 2 * max(determined_by_class, common_phrases) <= len(rows)


def _labels_depend_on_ids(ids: Ids, examples: Sequence[Example]) -> bool:
    """Return whether rows with the same id share a label more often than chance would explain.

    This is a permutation test: the real labels must beat every one of 99 shuffles of the labels.
    """
    rows = [example for example in examples if example.line in ids][:_MOST_ROWS_PERMUTED]
    groups = numbered(ids[example.line] for example in rows)
    labels = numbered(example.stratum or example.targets for example in rows)

    def agreeing_pairs(row_labels: np.ndarray) -> int:
        _, counts = np.unique(groups * len(rows) + row_labels, return_counts=True)
        return int(counts @ counts)

    random = np.random.default_rng(0)
    by_chance = (agreeing_pairs(random.permutation(labels)) for _ in range(_PERMUTATIONS))
    return agreeing_pairs(labels) > max(by_chance)


def _join_too_many_rows(columns: list[Ids], examples: Sequence[Example]) -> bool:
    """Return whether grouping by all these id columns puts over a quarter of the rows together.

    Rows are joined if they share an id in any column, either directly or through other rows.
    """
    keys = [
        [(number, ids[example.line]) for number, ids in enumerate(columns) if example.line in ids]
        for example in examples
    ]
    return np.bincount(units_of_keys(keys)).max() > _LARGEST_JOINED_SHARE * len(examples)
