"""This package holds the task adapters, which fit a transformer to each kind of task.

A task adapter encodes the inputs, computes the loss and decodes the outputs. It has no weights, and
is unrelated to LoRA adapters. Exported models use task adapters without torch, so no module here
imports torch at the top level.
"""

from typing import Any

from tmcli.methods.transformer.task_adapters.base import Adapter, LogitAdapter
from tmcli.methods.transformer.task_adapters.generation import GenerationAdapter
from tmcli.methods.transformer.task_adapters.questions import QuestionAdapter
from tmcli.methods.transformer.task_adapters.texts import PairAdapter, TextAdapter
from tmcli.methods.transformer.task_adapters.words import WordAdapter
from tmcli.settings.tasks import InputShape, Target
from tmcli.tasks.base import Task

LOGIT_ADAPTERS: dict[InputShape, LogitAdapter] = {
    "text": TextAdapter(),
    "pair": PairAdapter(),
    "words": WordAdapter(),
}
"""This maps an input type (text, pair or words) to its adapter for labelling or regression."""
OPEN_ENDED_ADAPTERS: dict[Target, Adapter] = {
    "span": QuestionAdapter(),
    "text": GenerationAdapter(),
}
"""These are the adapters for question answering and text generation, keyed by kind of target."""


def adapter_for(task: Task) -> Adapter:
    """Return the adapter that encodes, trains and decodes this task for a transformer."""
    if task.spec.has_fixed_outputs:
        return LOGIT_ADAPTERS[task.input_shape]
    return OPEN_ENDED_ADAPTERS[task.spec.target]


def hf_model_class(task: Task) -> Any:
    """Return the `transformers` class that has a head for this task."""
    import transformers

    return getattr(transformers, f"AutoModel{adapter_for(task).architecture}")
