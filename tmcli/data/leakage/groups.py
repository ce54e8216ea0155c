"""Find the columns that name a customer, an author or a thread, and read their ids."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tmcli.data.examples import Example
from tmcli.data.formats.table import Table
from tmcli.data.leakage.copies import numbered
from tmcli.data.leakage.keys import copy_key
from tmcli.data.leakage.units import units_of_keys
from tmcli.data.schema import column_names
from tmcli.data.schema.cells import label_of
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
# An id of one of these is a second label, a date, or a part of the labelling work.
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
# With this many, a column that is named like a source of texts needs no further evidence.
_MANY_GROUPS = 10
_PERMUTATIONS = 99
_MOST_ROWS_PERMUTED = 20_000
# Two columns that cross, such as customers and products, can tie most rows together.
_LARGEST_TIED_SHARE = 0.25

Ids = dict[int, str]
"""The id in one column, by line."""


def ids_in(table: Table, columns: Sequence[str]) -> dict[str, Ids]:
    """Read those of the columns that the table has. A blank or `unknown` is no id."""
    own_names = {column_names.plain(name): name for name in table.columns}
    present = {name: own for name in columns if (own := own_names.get(column_names.plain(name)))}
    found: dict[str, Ids] = {name: {} for name in present}
    for line, cells in table.rows() if present else ():
        for name, own in present.items():
            cell = cells.get(own)
            if not isinstance(cell, list | dict | bytes):
                value = label_of(cell, None, table.places.of(line))
                if value.casefold() not in _PLACEHOLDERS:
                    found[name][line] = value
    return found


def guess_group_columns(
    table: Table, unused: Sequence[str], examples: Sequence[Example]
) -> dict[str, Ids]:
    """Return those of the `unused` columns that hold a recurring id, with their ids."""
    ranks = {name: rank for name in unused if (rank := _rank_of_name(name)) is not None}
    chosen: dict[str, Ids] = {}
    for name, ids in ids_in(table, sorted(ranks, key=ranks.__getitem__)).items():
        is_group = _groups_rows(ids, examples) and not is_dated(table, name)
        count = len(set(ids.values()))
        if ranks[name] and 2 * count > len(ids):
            # An id that seldom recurs is that of the text itself, like those of MRPC's sentences.
            continue
        if ranks[name] or count < _MANY_GROUPS:
            # Grouping by an agent who gets tickets at random would cost rows, and stop no leak.
            is_group = is_group and _labels_follow(ids, examples)
        if is_group and not (chosen and _tie_too_many([*chosen.values(), ids], examples)):
            chosen[name] = ids
    return chosen


def is_numbered_afresh(train: Ids, other: Ids) -> bool:
    """Return whether two files each count their own groups from 0 or 1, as MELD's dialogues are."""
    first, second = set(train.values()), set(other.values())
    for start in (0, 1):
        counted = [set(map(str, range(start, start + len(ids)))) for ids in (first, second)]
        if [first, second] == counted and len(second) < len(first):
            return True
    return False


def with_ids(examples: Sequence[Example], columns: dict[str, Ids]) -> list[Example]:
    """Return the examples with the ids of their rows, each under its column's name."""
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
    """Return 0 for a name like `customerId`, 1 for another id, and None for any other name."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)
    plain = re.sub(r"[\W_]+", "_", words.casefold()).strip("_")
    if _NAMES_NO_SOURCE.search(plain):
        return None
    if _NAMES_A_SOURCE.fullmatch(plain):
        return 0
    return 1 if _NAMES_AN_ID.fullmatch(plain) else None


def _groups_rows(ids: Ids, examples: Sequence[Example]) -> bool:
    rows = [(ids[example.line], example) for example in examples if example.line in ids]
    if not _FEWEST_GROUPS <= len({value for value, _ in rows}) < len(rows):
        return False
    # Where a class has one value only, the column is the label again, or a coarser one.
    values_of_class: dict[str, set[str]] = defaultdict(set)
    values_of_text: dict[str, set[str]] = defaultdict(set)
    keys = [copy_key(example.text) for _, example in rows]
    for (value, example), key in zip(rows, keys, strict=True):
        values_of_class[example.stratum].add(value)
        values_of_text[key].add(value)
    in_one_class = sum(len(values_of_class[example.stratum]) == 1 for _, example in rows)
    # Where most texts are stock phrases that several people use, they tell nothing of who did.
    stock_phrases = sum(len(values_of_text[key]) > 1 for key in keys)
    return 2 * max(in_one_class, stock_phrases) <= len(rows)


def _labels_follow(ids: Ids, examples: Sequence[Example]) -> bool:
    """Return whether rows of one id share a label more often than in any of 99 permutations."""
    rows = [example for example in examples if example.line in ids][:_MOST_ROWS_PERMUTED]
    groups = numbered(ids[example.line] for example in rows)
    labels = numbered(example.stratum or example.targets for example in rows)

    def agreeing_pairs(order: np.ndarray) -> int:
        _, counts = np.unique(groups * len(rows) + order, return_counts=True)
        return int(counts @ counts)

    random = np.random.default_rng(0)
    by_chance = (agreeing_pairs(random.permutation(labels)) for _ in range(_PERMUTATIONS))
    return agreeing_pairs(labels) > max(by_chance)


def _tie_too_many(columns: list[Ids], examples: Sequence[Example]) -> bool:
    keys = [
        [(number, ids[example.line]) for number, ids in enumerate(columns) if example.line in ids]
        for example in examples
    ]
    return np.bincount(units_of_keys(keys)).max() > _LARGEST_TIED_SHARE * len(examples)
