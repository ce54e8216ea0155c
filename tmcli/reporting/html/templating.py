"""This module loads the Jinja templates of the HTML pages, set up to escape the user's text."""

import re
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup, escape

from tmcli.reporting.tables.table import visible

# A line may break after these marks, or else after this many characters without a space.
_BREAK = re.compile(r"(?<=[_/])(?=\w)")
_LONG_WORD = re.compile(r"[^\s_/-]{16}(?=[^\s_/-]{3})")


def template(name: str) -> Template:
    """Load a template that escapes HTML and control characters in every value that it prints."""
    environment = Environment(
        loader=PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_escape_control_characters,
    )
    environment.filters |= {"prose": _prose, "breakable": _breakable}
    return environment.get_template(name)


def _prose(sentence: str) -> Markup:
    """Escape a message, and set its `quoted` parts as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(visible(sentence)))))


def _breakable(name: str) -> Markup:
    """Escape a label or a path, and mark where it may wrap, so that words stay whole."""
    marked = _LONG_WORD.sub("\\g<0>\0", _BREAK.sub("\0", visible(name)))
    return Markup("<wbr>").join(marked.split("\0"))


def _escape_control_characters(value: Any) -> Any:
    """Make the control characters in a string visible, except for tabs and newlines."""
    if not isinstance(value, str) or isinstance(value, Markup):
        return value
    return "\t".join(visible(part) for part in value.replace("\r\n", "\n").split("\t"))
