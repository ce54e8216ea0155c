"""The per-task part of using a transformer: how to encode, take the loss and decode.

Exported models use these too, where there is no torch, so none imports it at the top.
"""

from typing import Any

from tmcli.methods.transformer.adapters.base import Adapter, LogitAdapter
from tmcli.methods.transformer.adapters.generation import GenerationAdapter
from tmcli.methods.transformer.adapters.questions import QuestionAdapter
from tmcli.methods.transformer.adapters.texts import PairAdapter, TextAdapter
from tmcli.methods.transformer.adapters.words import WordAdapter
from tmcli.settings.tasks import InputShape, Target
from tmcli.tasks.base import Task

LOGIT_ADAPTERS: dict[InputShape, LogitAdapter] = {
    "text": TextAdapter(),
    "pair": PairAdapter(),
    "words": WordAdapter(),
}
"""A task with a fixed number of outputs takes the adapter for the shape of its input."""
OPEN_ENDED_ADAPTERS: dict[Target, Adapter] = {
    "span": QuestionAdapter(),
    "text": GenerationAdapter(),
}


def adapter_for(task: Task) -> Adapter:
    """Return the adapter by which a transformer does this task."""
    if task.spec.has_fixed_outputs:
        return LOGIT_ADAPTERS[task.input_shape]
    return OPEN_ENDED_ADAPTERS[task.spec.target]


def hf_model_class(task: Task) -> Any:
    """Return the `transformers` class that has a head for this task."""
    import transformers

    return getattr(transformers, f"AutoModel{adapter_for(task).architecture}")
