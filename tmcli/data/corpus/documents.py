"""Where one document of plain text ends and the next begins."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby

_WIKITEXT_TITLE = re.compile(r" ?= [^=].* = ?\s*")
DESCRIPTIONS = {
    "line": "a document a line",
    "block": "a document between blank lines",
    "file": "a document a file",
    "record": "a document a row",
    "wikitext": "a document under each = Title =",
}


def layout_of(head: list[str], one_of_many: bool) -> str:
    """By the first that applies: WikiText titles, a file among many, blank lines, lines."""
    if any(_WIKITEXT_TITLE.fullmatch(line) for line in head[:5]):
        return "wikitext"
    if one_of_many:
        return "file"
    blocks = sum(filled for filled, _ in groupby(bool(line.strip()) for line in head))
    return "block" if blocks > 1 else "line"


def documents_in(lines: Iterable[str], layout: str) -> Iterator[str]:
    kept: list[str] = []
    for line in lines:
        opens = (
            layout == "line"
            or (layout == "block" and not line.strip())
            or (layout == "wikitext" and _WIKITEXT_TITLE.fullmatch(line))
        )
        if opens and kept:
            yield "\n".join(kept)
            kept = []
        if line.strip():
            kept.append(line.strip())
    yield "\n".join(kept)
