"""These patches turn off tmcli's speed optimisations one at a time, to show what each gains."""

from contextlib import nullcontext
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor

from benchmarks.speed.interleaving import Contender, Turn
from tmcli.engine.fast.attention import attend_in_blocks


def _torch_mask(like: Tensor, rate: float) -> tuple[Tensor, float]:
    """Return a dropout mask that is drawn as torch draws it, and the scale for the kept values."""
    return torch.empty_like(like).bernoulli_(1 - rate), 1 / (1 - rate)


def _whole_logits(states: Tensor, decoder: torch.nn.Linear, targets: Tensor) -> Tensor:
    """Return the summed MLM loss, computed from the whole matrix of logits at once."""
    return torch.nn.functional.cross_entropy(decoder(states), targets, reduction="sum")


# Each optimisation maps to the names that are patched to turn it off, and their replacements.
FINETUNING: dict[str, dict[str, Any]] = {
    "packing": {"tmcli.engine.hf.encoders.family_of": lambda config: None},
    "length groups": {
        "tmcli.engine.fast.packed.length_groups": lambda lengths, *_: [slice(0, len(lengths))]
    },
    "used embedding rows": {
        "tmcli.methods.transformer.finetuning.finetune.only_reachable_rows": lambda *_: (
            nullcontext()
        )
    },
    "16-bit dropout": {
        "tmcli.engine.fast.dropout.keep_mask": _torch_mask,
        "tmcli.engine.fast.attention.keep_mask": _torch_mask,
    },
    "the CPU attention kernel": {"tmcli.engine.fast.packed.attend": attend_in_blocks},
    "keeping freed memory": {"tmcli.engine.loop.keep_freed_memory": lambda: None},
}
PRETRAINING: dict[str, dict[str, Any]] = {
    "the chunked MLM loss": {"tmcli.pretraining.masked_lm.model.summed_word_loss": _whole_logits},
    "keeping freed memory": FINETUNING["keeping freed memory"],
}


def rivals(optimisations: dict[str, dict[str, Any]], contender: Contender) -> dict[str, Contender]:
    """Return a version of the contender without each of the optimisations, by its printed name."""
    return {f"tmcli without {name}": partial(_without, name, contender) for name in optimisations}


def _without(name: str, contender: Contender, turn: Turn) -> None:
    """Run a contender with the named optimisation turned off for the rest of the process."""
    for target, replacement in (FINETUNING | PRETRAINING)[name].items():
        patch(target, replacement).start()
    contender(turn)
