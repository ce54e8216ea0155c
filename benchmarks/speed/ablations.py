"""Each speed trick, and how to switch it off."""

from contextlib import nullcontext
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor

from benchmarks.speed.interleaving import Contender, Turn
from tmcli.engine.fast.attention import attend_in_blocks


def _torch_mask(like: Tensor, rate: float) -> tuple[Tensor, float]:
    return torch.empty_like(like).bernoulli_(1 - rate), 1 / (1 - rate)


def _whole_logits(states: Tensor, decoder: torch.nn.Linear, targets: Tensor) -> Tensor:
    return torch.nn.functional.cross_entropy(decoder(states), targets, reduction="sum")


FINETUNING: dict[str, dict[str, Any]] = {
    "packing": {"tmcli.engine.hf.encoders.family_of": lambda config: None},
    "length groups": {
        "tmcli.engine.fast.packed.length_groups": lambda lengths, *_: [slice(0, len(lengths))]
    },
    "reachable rows": {
        "tmcli.methods.transformer.finetune.only_reachable_rows": lambda *_: nullcontext()
    },
    "16-bit dropout": {
        "tmcli.engine.fast.dropout.keep_mask": _torch_mask,
        "tmcli.engine.fast.attention.keep_mask": _torch_mask,
    },
    "own attention": {"tmcli.engine.fast.packed.attend": attend_in_blocks},
    "kept memory": {"tmcli.engine.devices.keep_freed_memory": lambda: None},
}
PRETRAINING: dict[str, dict[str, Any]] = {
    "loss in blocks": {"tmcli.pretraining.masked_lm.model.summed_word_loss": _whole_logits},
    "kept memory": FINETUNING["kept memory"],
}


def without(name: str, contender: Contender, turn: Turn) -> None:
    for target, replacement in (FINETUNING | PRETRAINING)[name].items():
        patch(target, replacement).start()
    contender(turn)
