"""This module infers the task and the labels of a `transformers` model not trained by tmcli."""

from typing import Any

from tmcli.engine.hf.hub import revision_of
from tmcli.engine.hf.loading import Pretrained
from tmcli.errors import InputError
from tmcli.methods.transformer.task_adapters import adapter_for
from tmcli.runs.description import (
    HF_HEAD,
    MASKED_WORD,
    TRANSFORMER,
    EncoderDescription,
    HeadDescription,
    ModelDescription,
)
from tmcli.settings.tasks import PRETRAINING, TASKS, InputShape
from tmcli.tasks import task_for


def describe_hf_model(name: str, trusted: bool) -> tuple[str, list[str], ModelDescription]:
    """Return the task, the labels and the description of a `transformers` model, from its config.

    The labels are in the order of the head's outputs.
    """
    config = Pretrained.open(name, trusted, is_seq2seq=None).config
    architectures = config.architectures or []
    if any(kind == "BertForPreTraining" or kind.endswith("ForMaskedLM") for kind in architectures):
        return PRETRAINING, [], _description(name, "text", MASKED_WORD)
    candidates = [task for task in map(task_for, TASKS) if adapter_for(task).has_head(config)]
    if not candidates:
        raise InputError(
            f"{name} has no head for a task. Train one: tmcli finetune DATA --model {name} -o DIR"
        )
    task = candidates[0]
    if task.spec.has_fixed_outputs:
        problem_type = _problem_type(config)
        candidates = [task for task in candidates if task.spec.problem_type == problem_type]
        if not candidates:
            raise InputError(
                f"{name} has a head for {problem_type}. Give a model for a known task."
            )
        task = candidates[0]
    labels = []
    if task.spec.has_labels:
        labels = [str(config.id2label[row]) for row in range(config.num_labels)]
    return task.name, labels, _description(name, task.input_shape, HF_HEAD)


def _problem_type(config: Any) -> str | None:
    """Return the `problem_type` by which `transformers` would choose this model's loss.

    None stands for single-label classification with cross-entropy.
    """
    if config.num_labels == 1:
        return "regression"
    return None if config.problem_type == "single_label_classification" else config.problem_type


def _description(name: str, shape: InputShape, head: str) -> ModelDescription:
    encoder = EncoderDescription(
        kind=TRANSFORMER, input=shape, weights=name, revision=revision_of(name)
    )
    return ModelDescription(runtime="torch", encoder=encoder, head=HeadDescription(kind=head))
