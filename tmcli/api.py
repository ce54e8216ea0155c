"""A function for each main command. It takes the options as keywords, and gives what --json prints.

The keywords' names and types come from the settings, for a type checker as for `help()`.
"""

from collections.abc import Callable, Sequence
from dataclasses import MISSING, fields
from inspect import Parameter, Signature
from os import PathLike, fspath
from pkgutil import resolve_name
from typing import Any, Concatenate, ParamSpec

from tmcli.experiments.run_writer import DryRun
from tmcli.reporting.comparison.formats import as_object
from tmcli.reporting.comparison.report import Report
from tmcli.runs.read_files import protecting
from tmcli.runs.record import Run
from tmcli.settings.commands import CheckSettings, CompareSettings, EvaluateSettings
from tmcli.settings.pretraining import PretrainSettings, VocabSettings
from tmcli.settings.resolve import as_typed, resolve
from tmcli.settings.shipping import AcceptSettings, ExplainSettings, ExportSettings, ServeSettings
from tmcli.settings.training import (
    BaselineSettings,
    DistillSettings,
    FinetuneSettings,
    TuneSettings,
)
from tmcli.workflows.check import CheckResult

P = ParamSpec("P")
Place = str | PathLike[str]
Places = Place | Sequence[Place]
Json = dict[str, Any]


def _of_one(kind: Callable[P, Any], work: str, first: str) -> Callable[Concatenate[Place, P], Json]:
    return _function(kind, work, [first])


def _of_two(
    kind: Callable[P, Any], work: str, first: str, second: str = "output"
) -> Callable[Concatenate[Places, Place, P], Json]:
    return _function(kind, work, [first, second])


def _of_three(
    kind: Callable[P, Any], work: str, *names: str
) -> Callable[Concatenate[Place, Place, Place, P], Json]:
    return _function(kind, work, names)


def _function(kind: Any, work: str, leading: Sequence[str]) -> Any:
    workflow = resolve_name(f"tmcli.workflows.{work}")
    signature = Signature(
        [
            *(Parameter(name, Parameter.POSITIONAL_OR_KEYWORD) for name in leading),
            *(
                Parameter(
                    field.name,
                    Parameter.KEYWORD_ONLY,
                    default=None if field.default is MISSING else field.default,
                    annotation=field.type,
                )
                for field in fields(kind)
                if field.name not in leading
            ),
        ],
        return_annotation=Json,
    )

    def function(*arguments: Any, **options: Any) -> Any:
        given = signature.bind(*arguments, **options).arguments
        values = {
            name: fspath(value) if isinstance(value, PathLike) else value
            for name, value in given.items()
            if value is not None
        }
        settings = resolve(kind, as_typed(kind, values))
        with protecting(settings):
            return _plain(workflow(settings))

    function.__name__ = function.__qualname__ = workflow.__name__
    function.__doc__ = f"{workflow.__doc__}\n\nAs `tmcli {workflow.__name__}`, with its options."
    function.__signature__ = signature  # type: ignore[attr-defined]
    return function


def _plain(result: Any) -> Any:
    match result:
        case Run():
            return result.model_dump()
        case Report():
            return as_object(result)
        case CheckResult():
            return result.as_json()
        case DryRun():
            return vars(result)
    return result


check = _of_one(CheckSettings, "check:check", "data")
compare = _of_two(CompareSettings, "compare:compare", "data")
baseline = _of_two(BaselineSettings, "train:baseline", "data")
finetune = _of_two(FinetuneSettings, "train:finetune", "data")
tune = _of_two(TuneSettings, "tune:tune", "data")
distill = _of_three(DistillSettings, "train:distill", "teacher", "data", "output")
vocab = _of_two(VocabSettings, "vocab:vocab", "corpus")
pretrain = _of_two(PretrainSettings, "pretrain:pretrain", "corpus")
evaluate = _of_two(EvaluateSettings, "evaluate:evaluate", "model", "data")
explain = _of_one(ExplainSettings, "explain:explain", "model")
export = _of_two(ExportSettings, "export:export", "model")
accept = _of_one(AcceptSettings, "accept:accept", "run")
serve = _of_one(ServeSettings, "serve:serve", "model")
