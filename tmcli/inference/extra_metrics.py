"""`evaluate --metric`: other people's metrics, through the `evaluate` library."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tmcli.errors import InputError
from tmcli.tasks.base import Task


class ExtraMetrics:
    def __init__(self, names: Sequence[str], arguments: Sequence[str], task: Task) -> None:
        self._arguments = dict(map(_parse_argument, arguments))
        self._modules = {name: _load(name) for name in names}
        for name, module in self._modules.items():
            if _wants_class_numbers(module) and not task.spec.has_one_label:
                raise InputError(
                    f"--metric {name} takes a class number for each example, and {task.name} has "
                    "none. Give a module that takes texts."
                )

    def compute(self, gold: Sequence[Any], answers: Sequence[Any]) -> dict[str, Any]:
        """Each module's result. One that wants numbers gets each label's place in sorted order."""
        results = {}
        for name, module in self._modules.items():
            references, predictions = gold, answers
            if _wants_class_numbers(module):
                references, predictions = _numbered(gold, answers)
            try:
                result = module.compute(
                    predictions=predictions, references=references, **self._arguments
                )
            except Exception as error:  # The module is someone else's code.
                raise InputError(
                    f"--metric {name} failed: {_brief(error)}\nCheck that it suits this task, and "
                    "give what it needs with --metric-arg, as in --metric-arg average=macro."
                ) from error
            results[name] = json.loads(json.dumps(result, default=lambda value: value.tolist()))
        return results


def _load(name: str) -> Any:
    import evaluate

    evaluate.disable_progress_bar()
    try:
        return evaluate.load(
            str(Path(name).resolve()) if Path(name).exists() else name, keep_in_memory=True
        )
    except Exception as error:  # As above.
        raise InputError(
            f"--metric {name} could not be loaded: {_brief(error)}\nA name needs the Hub. Offline, "
            "give the path of the module's script."
        ) from error


def _wants_class_numbers(module: Any) -> bool:
    features = module.features[0] if isinstance(module.features, list) else module.features
    return "int" in repr(features["predictions"])


def _numbered(gold: Sequence[Any], answers: Sequence[Any]) -> tuple[list[Any], list[Any]]:
    """Tags are laid end to end, so that such a module scores words."""
    references, predictions = (
        [label for item in side for label in ([item] if isinstance(item, str) else item)]
        for side in (gold, answers)
    )
    index = {label: number for number, label in enumerate(sorted({*references, *predictions}))}
    return [index[label] for label in references], [index[label] for label in predictions]


def _parse_argument(pair: str) -> tuple[str, Any]:
    key, equals, value = pair.partition("=")
    if not equals:
        raise InputError(f"--metric-arg {pair}: write KEY=VALUE, as in average=macro.")
    try:
        return key, json.loads(value)
    except ValueError:
        return key, value


def _brief(error: Exception) -> str:
    return " ".join(str(error).split())[:300]
