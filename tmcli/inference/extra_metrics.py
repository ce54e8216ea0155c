"""This module computes the metrics that --metric names, with Hugging Face's `evaluate` library."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tmcli.errors import InputError
from tmcli.tasks.base import Task

_MAX_ERROR_LENGTH = 300


class ExtraMetrics:
    """This class loads the `evaluate` metrics in `names`, and computes them on a model's answers.

    `arguments` are the KEY=VALUE strings of --metric-arg, which are passed to every metric.
    """

    def __init__(self, names: Sequence[str], arguments: Sequence[str], task: Task) -> None:
        self._arguments = dict(_parse_argument(argument) for argument in arguments)
        self._modules = {name: _load_module(name) for name in names}
        for name, module in self._modules.items():
            if _takes_class_ids(module) and not task.spec.has_one_label:
                raise InputError(
                    f"--metric {name} takes a class number for each example, and {task.name} has "
                    "none. Give a module that takes texts."
                )

    def compute(self, gold: Sequence[Any], answers: Sequence[Any]) -> dict[str, Any]:
        """Return each metric's result for the answers, by name, as values that JSON can hold.

        A metric that takes class ids gets each label's index among the sorted labels.
        """
        results = {}
        for name, module in self._modules.items():
            references = gold
            predictions = answers
            if _takes_class_ids(module):
                references, predictions = _as_class_ids(gold, answers)
            try:
                result = module.compute(
                    predictions=predictions, references=references, **self._arguments
                )
            except Exception as error:  # The module is third-party code, and can raise anything.
                raise InputError(
                    f"--metric {name} failed: {_brief(error)}\nCheck that it suits this task, and "
                    "give what it needs with --metric-arg, as in --metric-arg average=macro."
                ) from error
            results[name] = json.loads(json.dumps(result, default=lambda value: value.tolist()))
        return results


def _load_module(name: str) -> Any:
    """Load an `evaluate` metric from the path of its script, or by its name on the Hub."""
    import evaluate

    evaluate.disable_progress_bar()
    source = str(Path(name).resolve()) if Path(name).exists() else name
    try:
        return evaluate.load(source, keep_in_memory=True)
    except Exception as error:  # Loading runs third-party code, which can raise anything.
        raise InputError(
            f"--metric {name} could not be loaded: {_brief(error)}\nA name needs the Hub. Offline, "
            "give the path of the module's script."
        ) from error


def _takes_class_ids(module: Any) -> bool:
    """Return whether an `evaluate` metric takes integers as predictions, rather than texts."""
    features = module.features[0] if isinstance(module.features, list) else module.features
    return "int" in repr(features["predictions"])


def _as_class_ids(gold: Sequence[Any], answers: Sequence[Any]) -> tuple[list[int], list[int]]:
    """Convert gold and predicted labels to their indices among all the labels in sorted order.

    The tag sequences of a tagger are concatenated, so that the metric scores single words.
    """
    references = _flattened(gold)
    predictions = _flattened(answers)
    ids = {label: index for index, label in enumerate(sorted({*references, *predictions}))}
    return [ids[label] for label in references], [ids[label] for label in predictions]


def _flattened(answers: Sequence[Any]) -> list[str]:
    """Return one list of labels from answers that are each a label or a sequence of tags."""
    labels = []
    for answer in answers:
        if isinstance(answer, str):
            labels.append(answer)
        else:
            labels.extend(answer)
    return labels


def _parse_argument(argument: str) -> tuple[str, Any]:
    """Split KEY=VALUE into its parts. The value is parsed as JSON if it is valid JSON."""
    key, equals, value = argument.partition("=")
    if not equals:
        raise InputError(f"--metric-arg {argument}: write KEY=VALUE, as in average=macro.")
    try:
        return key, json.loads(value)
    except ValueError:
        return key, value


def _brief(error: Exception) -> str:
    """Return the start of an exception's message, on one line."""
    return " ".join(str(error).split())[:_MAX_ERROR_LENGTH]
