"""This module turns a command's result into JSON values, for `--json` and the Python API."""

import html
from typing import Any, Protocol

from pydantic import BaseModel

from tmcli.reporting.comparison.formats import TEXT_RENDERERS, as_object
from tmcli.reporting.comparison.report import Report


class HasJson(Protocol):
    """A command's result follows this protocol if it can convert itself to JSON values."""

    def as_json(self) -> dict[str, Any]: ...


class ShownReport(dict[str, Any]):
    """A `ShownReport` is a report's JSON, which a notebook shows as the report's page."""

    def __init__(self, report: Report) -> None:
        super().__init__(as_object(report))
        self._report = report

    def __reduce__(self) -> tuple[type, tuple[dict[str, Any]]]:
        return dict, (dict(self),)

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and script apart from the notebook's own.
        page = html.escape(TEXT_RENDERERS[".html"](self._report))
        style = "width: 100%; height: 44rem; border: 0"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'


def json_of(result: dict[str, Any] | BaseModel | Report | HasJson) -> dict[str, Any]:
    """Return a command's result as plain dictionaries and lists, as `--json` prints it."""
    if isinstance(result, dict):
        return result
    if isinstance(result, BaseModel):
        return result.model_dump()
    if isinstance(result, Report):
        return ShownReport(result)
    return result.as_json()
