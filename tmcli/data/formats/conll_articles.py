"""The articles of CoNLL-2003, found again in the Hub's copies, which lack their boundaries."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tmcli.data.formats.table import Row, Table

_DATE = re.compile(r"1996-\d\d-\d\d")
_COLUMN = "article"


def article_starts(sentences: Sequence[Sequence[str]]) -> list[int]:
    """Nearly each opens with a headline that ends in a full stop, any byline, and a dateline."""
    datelines = (at for at, words in enumerate(sentences) if at and any(map(_DATE.search, words)))
    return [max(0, at - 1 - ("." not in sentences[at - 1][-1:])) for at in datelines]


def with_articles(table: Table) -> Table:
    starts = article_starts([cells["tokens"] for _, cells in table.rows()])

    def rows() -> Iterator[Row]:
        for at, (line, cells) in enumerate(table.rows()):
            yield line, cells | {_COLUMN: bisect_right(starts, at)}

    columns = [*table.columns, _COLUMN]
    return replace(table, columns=columns, rows=rows, group_column=_COLUMN) if starts else table
