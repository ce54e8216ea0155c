"""This module lets --resume keep the default settings that interrupted training began with.

That matters if a later version of tmcli has changed a default.
"""

from dataclasses import fields, replace
from typing import Any, TypeVar

from tmcli.runs.folder import unfinished_request
from tmcli.runs.record import Run
from tmcli.settings.methods import SupervisedSettings
from tmcli.settings.resolve import requested
from tmcli.settings.run_options import RunOptions
from tmcli.settings.tasks import CLASS_TASKS

S = TypeVar("S", bound=SupervisedSettings)

# For these settings a run records values that came from the data, and not from a default.
_READ_FROM_DATA = {"task", "text_column", "pair_column", "label_column", "select_by"}


def run_to_resume(settings: RunOptions, method: str, oldest_recipe: int) -> Run | None:
    """Return the record of the unfinished run in the output folder, if --resume can continue it.

    Return None unless --resume is given, the run uses `method`, and its recipe (the revision number
    of its training code) is at least `oldest_recipe`.
    """
    unfinished = unfinished_request(settings.output) if settings.resume else None
    if unfinished and unfinished.method == method and unfinished.recipe >= oldest_recipe:
        return unfinished
    return None


def resumed_request(request: Run, unfinished: Run, given: RunOptions) -> Run:
    """Return a copy of `request`, adjusted so that --resume can continue interrupted training.

    `request` is the `run.json` content for this command, and `unfinished` is the one saved by the
    interrupted command. The copy gets the revision number of the training code (`recipe`) from
    `unfinished`. Its list of user-set options (`requested`) is rebuilt from `given`, the settings
    as the user gave them to this command.
    """
    return request.model_copy(update={"recipe": unfinished.recipe, "requested": requested(given)})


def with_recorded_defaults(settings: S, unfinished: Run) -> S:
    """Return `settings` with each default replaced by the value that training began with.

    `unfinished` is the `run.json` of the interrupted training. Three kinds of option are left
    unchanged: those that the user set, those that do not affect the trained model, and those that
    are detected from the data, such as column names.
    """
    recorded: dict[str, Any] = {}
    for field in fields(settings):
        name = field.name
        is_default = getattr(settings, name) == field.default and name not in unfinished.requested
        affects_result = field.metadata.get("affects_result", True)
        if is_default and affects_result and name not in _READ_FROM_DATA:
            value = unfinished.settings.get(name, field.default)
            recorded[name] = tuple(value) if isinstance(value, list) else value
    # A run that began in bf16 must still be able to finish on a machine that lacks it.
    if recorded.get("precision") == "bf16":
        del recorded["precision"]
    if not settings.select_by and unfinished.task in CLASS_TASKS:
        recorded["select_by"] = unfinished.headline_metric
    return replace(settings, **recorded)
