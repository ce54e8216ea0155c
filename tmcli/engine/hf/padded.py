"""Run any `transformers` encoder through its own `forward`, on padded groups of like length."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tmcli.engine.sequences import Encoded, batches_by_length

_GROUP_TOKENS = {"cpu": 1024}
_ACCELERATOR_GROUP_TOKENS = 16384


def takes_segments(model: Any, tokenizer: Any) -> bool:
    return (
        "token_type_ids" in inspect.signature(model.forward).parameters
        and "token_type_ids" in tokenizer.model_input_names
    )


def joined_states(model: Any, layers: Sequence[int], inputs: dict[str, Tensor]) -> Tensor:
    output = model.base_model(**inputs, output_hidden_states=True)
    states = (*output.hidden_states[:-1], output.last_hidden_state)
    return torch.cat([states[layer] for layer in layers], dim=-1)


class PaddedEncoder:
    """The general path. Results come in input order, one row for each pick."""

    path = "padded"

    def __init__(self, model: Any, tokenizer: Any) -> None:
        self.model = model
        self._tokenizer = tokenizer
        self._takes_segments = takes_segments(model, tokenizer)

    def sequence_logits(self, batch: Sequence[Encoded]) -> Tensor:
        """(sequences, labels)."""
        return self._run(batch, lambda inputs: self.model(**inputs).logits, per_token=False)

    def token_logits(self, batch: Sequence[Encoded]) -> Tensor:
        """(picks, labels)."""
        return self._run(batch, lambda inputs: self.model(**inputs).logits, per_token=True)

    word_logits = token_logits

    def span_logits(self, batch: Sequence[Encoded]) -> Tensor:
        """(picks, 2): for the start of an answer, and for its end."""

        def both(inputs: dict[str, Tensor]) -> Tensor:
            output = self.model(**inputs)
            return torch.stack([output.start_logits, output.end_logits], dim=-1)

        return self._run(batch, both, per_token=True)

    def word_loss(self, batch: Sequence[Encoded], targets: Tensor) -> Tensor:
        """Summed over the picks."""
        return torch.nn.functional.cross_entropy(self.word_logits(batch), targets, reduction="sum")

    def states(self, batch: Sequence[Encoded], layers: Sequence[int] = (-1,)) -> Tensor:
        """(picks, len(layers) * width). Layer 0 is the embeddings and -1 the last."""
        return self._run(batch, partial(joined_states, self.model, layers), per_token=True)

    def _run(
        self,
        batch: Sequence[Encoded],
        forward: Callable[[dict[str, Tensor]], Tensor],
        per_token: bool,
    ) -> Tensor:
        rows = {}
        budget = _GROUP_TOKENS.get(self.model.device.type, _ACCELERATOR_GROUP_TOKENS)
        for group in batches_by_length(batch, budget):
            outputs = forward(self.padded([batch[index] for index in group]))
            for index, output in zip(group, outputs, strict=True):
                if not per_token:
                    rows[index] = output[None]
                    continue
                shift = len(output) - len(batch[index]) if self._pads_left else 0
                rows[index] = output[torch.from_numpy(batch[index].positions + shift)]
        return torch.cat([rows[index] for index in range(len(batch))])

    @property
    def _pads_left(self) -> bool:
        return self._tokenizer.padding_side == "left"

    def padded(self, group: Sequence[Encoded]) -> dict[str, Tensor]:
        width = max(map(len, group))

        def block(rows: list[np.ndarray], fill: int) -> Tensor:
            padded = np.full((len(rows), width), fill, dtype=np.int64)
            for target, row in zip(padded, rows, strict=True):
                target[slice(width - len(row), None) if self._pads_left else slice(len(row))] = row
            return torch.from_numpy(padded).to(self.model.device)

        inputs = {
            "input_ids": block([item.ids for item in group], self._tokenizer.pad_token_id),
            "attention_mask": block([np.ones(len(item)) for item in group], 0),
        }
        if self._takes_segments:
            inputs["token_type_ids"] = block([item.segment_ids() for item in group], 0)
        return inputs
