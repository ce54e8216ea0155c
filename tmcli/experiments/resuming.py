"""Go on with a run that began when some defaults were different."""

from dataclasses import fields, replace
from typing import Any, TypeVar

from tmcli.runs.folder import unfinished_request
from tmcli.runs.record import Run
from tmcli.settings.methods import SupervisedSettings
from tmcli.settings.resolve import requested
from tmcli.settings.run_options import RunOptions
from tmcli.settings.tasks import ONE_LABEL_TASKS

S = TypeVar("S", bound=SupervisedSettings)

# A record has what the data gave for these, which is not a default.
_READ_FROM_DATA = {"task", "text_column", "pair_column", "label_column", "select_by"}


def run_to_resume(settings: RunOptions, method: str, oldest_recipe: int) -> Run | None:
    """Return the record of the unfinished run that --resume can go on with, if there is one."""
    begun = unfinished_request(settings.output) if settings.resume else None
    if begun and begun.method == method and begun.recipe >= oldest_recipe:
        return begun
    return None


def as_begun(request: Run, begun: Run, asked: RunOptions) -> Run:
    """Return the request of a resumed run, which keeps its recipe and its own defaults."""
    return request.model_copy(update={"recipe": begun.recipe, "requested": requested(asked)})


def with_recorded_defaults(settings: S, begun: Run) -> S:
    """Return the settings with the defaults that held when the unfinished run began."""
    recorded: dict[str, Any] = {}
    for field in fields(settings):
        name, value = field.name, begun.settings.get(field.name, field.default)
        value = tuple(value) if isinstance(value, list) else value
        is_default = getattr(settings, name) == field.default and name not in begun.requested
        if (
            is_default
            and field.metadata.get("affects_result", True)
            and name not in _READ_FROM_DATA
        ):
            recorded[name] = value
    if not settings.select_by and begun.task in ONE_LABEL_TASKS:
        recorded["select_by"] = begun.headline_metric
    return replace(settings, **recorded)
