"""Turn a workflow's result into the object that `--json` prints and the Python API returns."""

from typing import Any, Protocol

from pydantic import BaseModel

from tmcli.reporting.comparison.formats import as_object
from tmcli.reporting.comparison.report import Report


class HasJson(Protocol):
    """A result that is neither a dictionary nor a record says itself what its JSON form is."""

    def as_json(self) -> dict[str, Any]: ...


def json_of(result: dict[str, Any] | BaseModel | Report | HasJson) -> dict[str, Any]:
    """Return the result as plain dictionaries and lists."""
    if isinstance(result, dict):
        return result
    if isinstance(result, BaseModel):
        return result.model_dump()
    if isinstance(result, Report):
        return as_object(result)
    return result.as_json()
