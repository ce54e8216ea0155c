"""This module turns a command's result into JSON values, for `--json` and the Python API."""

from typing import Any, Protocol

from pydantic import BaseModel

from tmcli.reporting.comparison.formats import as_object
from tmcli.reporting.comparison.report import Report


class HasJson(Protocol):
    """A command's result follows this protocol if it can convert itself to JSON values."""

    def as_json(self) -> dict[str, Any]: ...


def json_of(result: dict[str, Any] | BaseModel | Report | HasJson) -> dict[str, Any]:
    """Return a command's result as plain dictionaries and lists, as `--json` prints it."""
    if isinstance(result, dict):
        return result
    if isinstance(result, BaseModel):
        return result.model_dump()
    if isinstance(result, Report):
        return as_object(result)
    return result.as_json()
