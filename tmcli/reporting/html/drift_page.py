"""This module renders the result of `tmcli drift` as one self-contained HTML page."""

from typing import Any

from tmcli.reporting.html.templating import template
from tmcli.reporting.tables import drift
from tmcli.reporting.tables.table import shortened


def render(result: dict[str, Any]) -> str:
    """Return the HTML page for a result of `tmcli drift`."""
    return template("drift.html").render(result=result, tables=drift, shortened=shortened)
