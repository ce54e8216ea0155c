"""This module splits plain text into documents.

A *layout* is the rule for where one document ends and the next begins.
"""

import html
import re
from collections.abc import Iterable, Iterator
from itertools import groupby

_WIKITEXT_TITLE = re.compile(r" ?= [^=].* = ?\s*")
WIKIEXTRACTOR_FILE = re.compile(r"wiki_\d+")
_DOC_TAG = re.compile(r"<doc id=.*>\s*|</doc>\s*")
# wikiextractor leaves some HTML tags and switches such as __NOTOC__ in an article.
_MARKUP = re.compile(r"</?[a-zA-Z][^<>]*>|__[A-Z]+__")
DESCRIPTIONS = {
    "line": "one document per line",
    "block": "documents separated by blank lines",
    "file": "one document per file",
    "record": "one document per row",
    "wikitext": "one document under each = Title =",
    "wikiextractor": "one document in each <doc> element",
}


def layout_of(head: list[str], one_of_many: bool) -> str:
    """Guess a text file's layout, which is the rule for dividing it into documents.

    `head` holds the file's first lines. The result is "wikitext" or "wikiextractor" if they open
    with a WikiText title or a <doc> tag, "file" (one document) if `one_of_many` says that the
    corpus has other files, "block" if blank lines divide the text, and otherwise "line" (one
    document on each line).
    """
    if any(_WIKITEXT_TITLE.fullmatch(line) for line in head[:5]):
        return "wikitext"
    if head and _DOC_TAG.fullmatch(head[0]):
        return "wikiextractor"
    if one_of_many:
        return "file"
    blocks = sum(has_text for has_text, _ in groupby(bool(line.strip()) for line in head))
    return "block" if blocks > 1 else "line"


def documents_in(lines: Iterable[str], layout: str) -> Iterator[str]:
    """Divide a file's lines into documents, and yield each document without its blank lines.

    `layout` says where a document starts: at every line ("line"), after a blank line ("block"), at
    a WikiText title ("wikitext"), at a <doc> tag ("wikiextractor"), or only at the top ("file").
    The last document may be empty.
    """
    document: list[str] = []
    for line in lines:
        is_boundary = (
            layout == "line"
            or (layout == "block" and not line.strip())
            or (layout == "wikitext" and _WIKITEXT_TITLE.fullmatch(line))
            or (layout == "wikiextractor" and _DOC_TAG.fullmatch(line))
        )
        if layout == "wikiextractor":
            line = "" if is_boundary else _MARKUP.sub("", html.unescape(line))
        if is_boundary and document:
            yield "\n".join(document)
            document = []
        if line.strip():
            document.append(line.strip())
    yield "\n".join(document)
