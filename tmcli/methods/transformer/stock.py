"""Models that others fine-tuned: which task they do, and with which labels."""

from tmcli.engine.pretrained import Pretrained
from tmcli.errors import InputError
from tmcli.methods.transformer.adapters import ADAPTERS


def describe_stock(name: str, trusted: bool) -> tuple[str, list[str]]:
    """The task and the labels, in the order of the head's rows."""
    config = Pretrained.open(name, trusted).config
    architectures = config.architectures or []
    if any(name == "BertForPreTraining" or name.endswith("ForMaskedLM") for name in architectures):
        return "pretraining", []
    for task, adapter in ADAPTERS.items():
        if any(architecture.endswith(adapter.architecture) for architecture in architectures):
            if config.num_labels < 2 or config.problem_type not in (
                None,
                "single_label_classification",
            ):
                raise InputError(
                    f"{name} gives a number or several labels. Give a model that picks one."
                )
            return task, [str(config.id2label[row]) for row in range(config.num_labels)]
    raise InputError(
        f"{name} has no head for classification or tagging. Train one: "
        f"tmcli finetune DATA --model {name} -o DIR"
    )
