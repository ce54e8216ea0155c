"""This module loads the Jinja templates of the HTML pages, set up to escape the user's text."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup

from tmcli.reporting.tables.table import visible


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
    return environment.get_template(name)


def _escape_control_characters(value: Any) -> Any:
    """Make the control characters in a string visible, except for tabs and newlines."""
    if not isinstance(value, str) or isinstance(value, Markup):
        return value
    return "\t".join(visible(part) for part in value.split("\t"))
