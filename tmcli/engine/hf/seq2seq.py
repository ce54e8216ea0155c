"""Run any `transformers` encoder-decoder: the loss of its targets, and its search for an output."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers.modeling_outputs import BaseModelOutput

from tmcli.engine.activation_checkpointing import in_bounded_memory
from tmcli.engine.hf.padded import PaddedEncoder
from tmcli.engine.inference import infer
from tmcli.engine.sequences import Encoded, Windowed, batches_by_length, windows_of

_NO_TARGET = -100
# A decoder's work is mostly in its targets, which sorting by source aligns only roughly.
_GROUP_TOKENS = {"cpu": 384}
_ACCELERATOR_GROUP_TOKENS = 16384
_ENCODER_TOKENS = 4096
"""How many tokens of long sources the encoder reads at once."""


class Seq2SeqRunner(PaddedEncoder):
    def target_loss(self, batch: Sequence[Encoded], targets: Tensor) -> Tensor:
        """Summed. Each sequence has as many of the targets as it has picks."""
        own, sums = targets.split([len(item.positions) for item in batch]), []
        budget = _GROUP_TOKENS.get(self.model.device.type, _ACCELERATOR_GROUP_TOKENS)
        for group in batches_by_length(own, budget):
            labels = pad_sequence([own[at] for at in group], True, _NO_TARGET)
            inputs = self._inputs([batch[at] for at in group])
            output = self.model(**inputs, labels=labels, use_cache=False)
            sums.append(output.loss * sum(len(own[at]) for at in group))
        return torch.stack(sums).sum()

    def write(
        self, sources: Sequence[Encoded], search: dict[str, Any]
    ) -> tuple[list[list[int]], list[bool]]:
        """Return the tokens of each output, and whether the limit cut it short."""

        def run(batch: list[Encoded]) -> Sequence[Tensor]:
            # The first piece only sets the decoder going.
            return self.model.generate(**self._inputs(batch), **search)[:, 1:].unbind()

        written = dict(infer(self.model, sources, run, "Writing"))
        outputs = [written[at].astype(np.int64) for at in range(len(sources))]
        end, limit = self.model.generation_config.eos_token_id, search["max_new_tokens"]
        # Some models force their end token into the last place.
        cut = [len(ids) >= limit and not np.isin(ids[:-1], end).any() for ids in outputs]
        return [ids.tolist() for ids in outputs], cut

    def _inputs(self, batch: Sequence[Encoded]) -> dict[str, Any]:
        """The encoder reads a long source window by window, and the decoder attends to them all.

        This is Fusion-in-Decoder (Izacard and Grave, 2021).
        """
        if not any(isinstance(source, Windowed) for source in batch):
            return self.padded(batch)
        windows = [window for source in batch for window in windows_of(source)]
        rows = in_bounded_memory(self._encoded, windows, _ENCODER_TOKENS, self.model.device)
        states = rows.split([*map(len, batch)])
        masks = [own.new_ones(len(own), dtype=torch.long) for own in states]
        return {
            "encoder_outputs": BaseModelOutput(pad_sequence([*states], batch_first=True)),
            "attention_mask": pad_sequence(masks, batch_first=True),
        }

    def _encoded(self, windows: Sequence[Encoded]) -> Tensor:
        """Return the encoder's states for the windows, end to end and without padding."""
        inputs = self.padded(windows)
        states = self.model.get_encoder()(**inputs).last_hidden_state
        return states[inputs["attention_mask"].bool()]
