"""This module computes the loss of any `transformers` encoder-decoder, and generates with it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers.modeling_outputs import BaseModelOutput

from tmcli.engine.activation_checkpointing import checkpointed_forward
from tmcli.engine.batch_inference import infer
from tmcli.engine.hf.padded import PaddedEncoder
from tmcli.engine.sequences import Encoded, Windowed, batches_by_length, windows_of

_NO_TARGET = -100
# These limits count target tokens. The decoder's work depends mostly on its targets, and sorting
# by source length would align those only roughly.
_GROUP_TOKENS = {"cpu": 384}
_ACCELERATOR_GROUP_TOKENS = 16384
_ENCODER_TOKENS = 4096
"""When long source texts are encoded in windows, a batch has at most this many tokens."""


class Seq2SeqRunner(PaddedEncoder):
    """A `Seq2SeqRunner` runs an encoder-decoder, for its training loss and for generation."""

    def target_loss(self, batch: Sequence[Encoded], targets: Tensor) -> Tensor:
        """Return the cross-entropy of the target tokens, summed over the batch.

        `batch` holds the source sequences, and `targets` their target token ids, concatenated. The
        first `len(batch[0].positions)` ids are the target of `batch[0]`, and so on.
        """
        sequence_targets = targets.split([len(item.positions) for item in batch])
        budget = _GROUP_TOKENS.get(self.model.device.type, _ACCELERATOR_GROUP_TOKENS)
        losses = []
        for group in batches_by_length(sequence_targets, budget):
            group_targets = [sequence_targets[index] for index in group]
            labels = pad_sequence(group_targets, batch_first=True, padding_value=_NO_TARGET)
            inputs = self._inputs([batch[index] for index in group])
            output = self.model(**inputs, labels=labels, use_cache=False)
            losses.append(output.loss * sum(map(len, group_targets)))
        return torch.stack(losses).sum()

    def generate(
        self, sources: Sequence[Encoded], search: dict[str, Any]
    ) -> tuple[list[list[int]], list[bool]]:
        """Generate an output for each source sequence, passing `search` to the model's `generate`.

        Return two lists: each output's token ids, and whether the length limit cut each output
        short.
        """

        def run(batch: list[Encoded]) -> Sequence[Tensor]:
            # The first token is the decoder's start token, which is not part of the output.
            return self.model.generate(**self._inputs(batch), **search)[:, 1:].unbind()

        generated = dict(infer(self.model, sources, run, "Generating"))
        outputs = [generated[index].astype(np.int64) for index in range(len(sources))]
        end_id = self.model.generation_config.eos_token_id
        limit = search["max_new_tokens"]
        # Some models force an end token into the last position, so that position is not counted.
        truncated = [len(ids) >= limit and not np.isin(ids[:-1], end_id).any() for ids in outputs]
        return [ids.tolist() for ids in outputs], truncated

    def _inputs(self, batch: Sequence[Encoded]) -> dict[str, Any]:
        """Return the model's inputs for a batch of sources, some of which may have several windows.

        The encoder reads a long source window by window, and the decoder attends to all the
        windows. This is Fusion-in-Decoder (Izacard and Grave, 2021).
        """
        if not any(isinstance(source, Windowed) for source in batch):
            return self.padded(batch)
        windows = [window for source in batch for window in windows_of(source)]
        rows = checkpointed_forward(
            self._encoder_states, windows, _ENCODER_TOKENS, self.model.device
        )
        states = rows.split([len(source) for source in batch])
        masks = [state.new_ones(len(state), dtype=torch.long) for state in states]
        return {
            "encoder_outputs": BaseModelOutput(pad_sequence(list(states), batch_first=True)),
            "attention_mask": pad_sequence(masks, batch_first=True),
        }

    def _encoder_states(self, windows: Sequence[Encoded]) -> Tensor:
        """Encode pieces (windows) of source texts, and return the states without padding.

        The result is a tensor of shape (tokens of all windows, hidden size).
        """
        inputs = self.padded(windows)
        states = self.model.get_encoder()(**inputs).last_hidden_state
        return states[inputs["attention_mask"].bool()]
