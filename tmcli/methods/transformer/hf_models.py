"""Models that others fine-tuned: which task they do, and with which labels."""

from tmcli.engine.hf.loading import Pretrained
from tmcli.errors import InputError
from tmcli.methods.transformer.adapters import ADAPTERS
from tmcli.tasks import TASKS


def describe_hf_model(name: str, trusted: bool) -> tuple[str, list[str]]:
    """The task and the labels, in the order of the head's rows."""
    config = Pretrained.open(name, trusted, is_seq2seq=None).config
    architectures = config.architectures or []
    if any(kind == "BertForPreTraining" or kind.endswith("ForMaskedLM") for kind in architectures):
        return "pretraining", []
    task = next((task for task, adapter in ADAPTERS.items() if adapter.has_head(config)), None)
    if task is None:
        raise InputError(
            f"{name} has no head for a task. Train one: tmcli finetune DATA --model {name} -o DIR"
        )
    if not TASKS[task].has_labels:
        return task, []
    if config.num_labels < 2 or config.problem_type == "regression":
        raise InputError(f"{name} gives a number, and no label. Give a model that picks labels.")
    is_multi = config.problem_type == "multi_label_classification"
    labels = [str(config.id2label[row]) for row in range(config.num_labels)]
    return "multi-label" if is_multi else task, labels
