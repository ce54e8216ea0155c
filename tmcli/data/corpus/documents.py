"""This module splits plain text into documents.

A *layout* is the rule for where one document ends and the next begins.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby

_WIKITEXT_TITLE = re.compile(r" ?= [^=].* = ?\s*")
DESCRIPTIONS = {
    "line": "one document per line",
    "block": "documents separated by blank lines",
    "file": "one document per file",
    "record": "one document per row",
    "wikitext": "one document under each = Title =",
}


def layout_of(head: list[str], one_of_many: bool) -> str:
    """Guess how a text file is divided into documents, from its first lines in `head`.

    The layout is "wikitext" if the file opens with a WikiText title, "file" if the file is one of
    many, "block" if blank lines divide its text, and otherwise "line".
    """
    if any(_WIKITEXT_TITLE.fullmatch(line) for line in head[:5]):
        return "wikitext"
    if one_of_many:
        return "file"
    blocks = sum(has_text for has_text, _ in groupby(bool(line.strip()) for line in head))
    return "block" if blocks > 1 else "line"


def documents_in(lines: Iterable[str], layout: str) -> Iterator[str]:
    """Yield the documents that these lines form under the layout, without their blank lines.

    If no text follows the last boundary, the last document is the empty string.
    """
    document: list[str] = []
    for line in lines:
        is_boundary = (
            layout == "line"
            or (layout == "block" and not line.strip())
            or (layout == "wikitext" and _WIKITEXT_TITLE.fullmatch(line))
        )
        if is_boundary and document:
            yield "\n".join(document)
            document = []
        if line.strip():
            document.append(line.strip())
    yield "\n".join(document)
