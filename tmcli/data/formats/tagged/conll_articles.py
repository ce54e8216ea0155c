"""This module restores the article boundaries of CoNLL-2003, which its Hub versions lack."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tmcli.data.formats.table import Row, Table

_DATE = re.compile(r"1996-\d\d-\d\d")
_COLUMN = "article"


def article_starts(sentences: Sequence[Sequence[str]]) -> list[int]:
    """Return the index of the first sentence of each news article in CoNLL-2003.

    An article opens with a headline, an optional author's name, and a dateline such as "LONDON
    1996-08-22". The dateline is found by its date. The sentence before it is taken for the headline
    if it ends in a full stop, and otherwise for the author's name.
    """
    starts = []
    for index, words in enumerate(sentences):
        if index > 0 and any(map(_DATE.search, words)):
            follows_headline = "." in sentences[index - 1][-1:]
            headline = index - 1 if follows_headline else index - 2
            starts.append(max(0, headline))
    return starts


def with_articles(table: Table) -> Table:
    """Return a CoNLL-2003 table with an added group column that numbers its articles."""
    starts = article_starts([cells["tokens"] for _, cells in table.rows()])

    def rows() -> Iterator[Row]:
        for index, (line, cells) in enumerate(table.rows()):
            yield line, cells | {_COLUMN: bisect_right(starts, index)}

    columns = [*table.columns, _COLUMN]
    return replace(table, columns=columns, rows=rows, group_column=_COLUMN) if starts else table
