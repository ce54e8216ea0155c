"""This module runs any `transformers` encoder through its `forward` method, on padded batches."""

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
    """Return whether both the model and its tokenizer use `token_type_ids`."""
    return (
        "token_type_ids" in inspect.signature(model.forward).parameters
        and "token_type_ids" in tokenizer.model_input_names
    )


def concatenated_hidden_states(
    model: Any, layers: Sequence[int], inputs: dict[str, Tensor]
) -> Tensor:
    """Run the encoder, and return the hidden states of `layers`, concatenated for each token.

    The result is a tensor of shape (sequences, length, len(layers) * hidden size). Layer 0 is the
    embeddings, and -1 is the last layer.
    """
    output = model.base_model(**inputs, output_hidden_states=True)
    states = (*output.hidden_states[:-1], output.last_hidden_state)
    return torch.cat([states[layer] for layer in layers], dim=-1)


class PaddedEncoder:
    """A `PaddedEncoder` runs any `transformers` encoder on padded groups of similar length.

    Results come in input order. A per-token result has one row for each of a sequence's
    `positions`.
    """

    path = "padded"

    def __init__(self, model: Any, tokenizer: Any) -> None:
        self.model = model
        self._tokenizer = tokenizer
        self._takes_segments = takes_segments(model, tokenizer)

    def sequence_logits(self, batch: Sequence[Encoded]) -> Tensor:
        """Return the classification logits, as a tensor of shape (sequences, labels)."""
        return self._run(batch, lambda inputs: self.model(**inputs).logits, per_token=False)

    def token_logits(self, batch: Sequence[Encoded]) -> Tensor:
        """Return the head's logits for the tokens that each sequence lists in `positions`.

        The result is a tensor of shape (selected tokens, outputs of the head).
        """
        return self._run(batch, lambda inputs: self.model(**inputs).logits, per_token=True)

    word_logits = token_logits

    def span_logits(self, batch: Sequence[Encoded]) -> Tensor:
        """Return the logits for an answer span to start and to end at each candidate token.

        Each sequence lists its candidates in `positions`. The result has the shape (candidates, 2).
        """

        def start_and_end_logits(inputs: dict[str, Tensor]) -> Tensor:
            output = self.model(**inputs)
            return torch.stack([output.start_logits, output.end_logits], dim=-1)

        return self._run(batch, start_and_end_logits, per_token=True)

    def word_loss(self, batch: Sequence[Encoded], targets: Tensor) -> Tensor:
        """Return the masked language modelling loss, summed over the masked tokens.

        Each sequence lists those tokens in `positions`, and `targets` holds their original ids.
        """
        return torch.nn.functional.cross_entropy(self.word_logits(batch), targets, reduction="sum")

    def states(self, batch: Sequence[Encoded], layers: Sequence[int] = (-1,)) -> Tensor:
        """Return the hidden states of the tokens that each sequence lists in `positions`.

        The states of `layers` are concatenated into a tensor of shape (selected tokens, len(layers)
        * hidden size). Layer 0 is the embeddings, and -1 is the last layer.
        """
        return self._run(
            batch, partial(concatenated_hidden_states, self.model, layers), per_token=True
        )

    def _run(
        self,
        batch: Sequence[Encoded],
        forward: Callable[[dict[str, Tensor]], Tensor],
        per_token: bool,
    ) -> Tensor:
        """Call `forward` on padded groups of similar length, and join the outputs in input order.

        With `per_token`, the result has a row for each of a sequence's `positions`. Otherwise it
        has one row for each sequence.
        """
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
        """Pad the sequences to one length, and return the keyword arguments for the model.

        Each value, such as `input_ids`, is a tensor of shape (sequences, length).
        """
        length = max(map(len, group))

        def pad(rows: list[np.ndarray], fill: int) -> Tensor:
            padded = np.full((len(rows), length), fill, dtype=np.int64)
            for target, row in zip(padded, rows, strict=True):
                start = length - len(row) if self._pads_left else 0
                target[start : start + len(row)] = row
            return torch.from_numpy(padded).to(self.model.device)

        inputs = {
            "input_ids": pad([item.ids for item in group], self._tokenizer.pad_token_id),
            "attention_mask": pad([np.ones(len(item)) for item in group], 0),
        }
        if self._takes_segments:
            inputs["token_type_ids"] = pad([item.segment_ids() for item in group], 0)
        return inputs
