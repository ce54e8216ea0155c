"""Run any `transformers` encoder-decoder: the loss of its targets, and its search for an output."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from tmcli.engine.inference import infer
from tmcli.engine.padded import PaddedEncoder
from tmcli.engine.sequences import Encoded, batches_by_length

_NO_TARGET = -100
# A decoder's work is mostly in its targets, which sorting by source aligns only roughly.
_GROUP_TOKENS = {"cpu": 384}
_ACCELERATOR_GROUP_TOKENS = 16384


class Writer(PaddedEncoder):
    def target_loss(self, batch: Sequence[Encoded], targets: Tensor) -> Tensor:
        """Summed. Each sequence has as many of the targets as it has picks."""
        own, sums = targets.split([len(item.picks) for item in batch]), []
        budget = _GROUP_TOKENS.get(self.model.device.type, _ACCELERATOR_GROUP_TOKENS)
        for group in batches_by_length(own, budget):
            labels = pad_sequence([own[at] for at in group], True, _NO_TARGET)
            output = self.model(
                **self.padded([batch[at] for at in group]), labels=labels, use_cache=False
            )
            sums.append(output.loss * sum(len(own[at]) for at in group))
        return torch.stack(sums).sum()

    def write(
        self, sources: Sequence[Encoded], search: dict[str, Any]
    ) -> tuple[list[list[int]], int]:
        """Each one's pieces, and how many outputs the limit cut short."""

        def run(batch: list[Encoded]) -> Sequence[Tensor]:
            # The first piece only sets the decoder going.
            return self.model.generate(**self.padded(batch), **search)[:, 1:].unbind()

        written = dict(infer(self.model, sources, run, "Writing"))
        outputs = [written[at].astype(np.int64) for at in range(len(sources))]
        end, limit = self.model.generation_config.eos_token_id, search["max_new_tokens"]
        # Some models force their end token into the last place.
        cut = sum(len(ids) >= limit and not np.isin(ids[:-1], end).any() for ids in outputs)
        return [ids.tolist() for ids in outputs], cut
