"""The per-task part of using a transformer: how to encode, take the loss and decode.

Exported models use these too, where there is no torch, so none imports it at the top.
"""

from typing import Any

from tmcli.methods.transformer.adapters.base import Adapter
from tmcli.methods.transformer.adapters.generation import GenerationAdapter
from tmcli.methods.transformer.adapters.questions import QuestionAdapter
from tmcli.methods.transformer.adapters.texts import MultiLabelAdapter, PairAdapter, TextAdapter
from tmcli.methods.transformer.adapters.words import WordAdapter

ADAPTERS: dict[str, Adapter] = {
    "classification": TextAdapter(),
    "multi-label": MultiLabelAdapter(),
    "pairs": PairAdapter(),
    "tagging": WordAdapter(),
    "questions": QuestionAdapter(),
    "text-to-text": GenerationAdapter(),
}


def hf_model_class(task: str) -> Any:
    import transformers

    return getattr(transformers, f"AutoModel{ADAPTERS[task].architecture}")
