"""Run a stock model's own modules over a batch laid out as one flat row, with no padding."""

from collections.abc import Sequence
from operator import attrgetter
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tmcli.engine.devices import to_device
from tmcli.engine.fast.attention import attend
from tmcli.engine.fast.chunked_loss import summed_word_loss
from tmcli.engine.fast.dropout import Dropout, add_dropped
from tmcli.engine.fast.families import Family
from tmcli.engine.fast.layout import Layout, length_groups
from tmcli.engine.fast.shapes import by_rows, rounded_up
from tmcli.engine.sequences import Encoded, Ints


class PackedEncoder:
    """The unpadded path. Results come in input order, one row for each pick."""

    path = "packed"

    def __init__(self, model: Any, family: Family) -> None:
        self.model = model
        self._family = family
        for owner in (model.base_model.embeddings, model):
            if stock := getattr(owner, "dropout", None):
                owner.dropout = Dropout(stock.p).train(stock.training)

    def sequence_logits(self, batch: Sequence[Encoded]) -> Tensor:
        """(sequences, labels). Each sequence picks its first position."""
        return self._family.classify(self.model, self.states(batch))

    def token_logits(self, batch: Sequence[Encoded]) -> Tensor:
        """(picks, labels)."""
        return self.model.classifier(self.model.dropout(self.states(batch)))

    def span_logits(self, batch: Sequence[Encoded]) -> Tensor:
        """(picks, 2): for the start of an answer, and for its end."""
        # Of these families, only DistilBERT has dropout under this head.
        dropout = getattr(self.model, "dropout", torch.nn.Identity())
        return self.model.qa_outputs(dropout(self.states(batch)))

    def word_logits(self, batch: Sequence[Encoded]) -> Tensor:
        """(picks, pieces)."""
        return self.model.get_output_embeddings()(self._below_decoder(batch))

    def word_loss(self, batch: Sequence[Encoded], targets: Tensor) -> Tensor:
        """Summed over the picks."""
        decoder = self.model.get_output_embeddings()
        return summed_word_loss(self._below_decoder(batch), decoder, targets)

    def _below_decoder(self, batch: Sequence[Encoded]) -> Tensor:
        return self._family.below_decoder(self.model, self.states(batch))

    def states(self, batch: Sequence[Encoded], layers: Sequence[int] = (-1,)) -> Tensor:
        """(picks, len(layers) * width). Layer 0 is the embeddings and -1 the last."""
        device, heads = self.model.device, self.model.config.num_attention_heads
        order = np.argsort([len(sequence) for sequence in batch], kind="stable")
        ordered = [batch[index] for index in order]
        lengths = np.array([len(sequence) for sequence in ordered])
        counts = np.array([len(sequence.positions) for sequence in ordered])
        groups = length_groups(lengths, heads, device)
        tokens, picked = (Layout(sizes, groups, heads, device) for sizes in (lengths, counts))
        starts = np.repeat(np.cumsum(lengths) - lengths, counts)
        positions = to_device(np.concatenate([item.positions for item in ordered]) + starts, device)

        stack = self._layers()
        wanted = [layer % (len(stack) + 1) for layer in layers]
        hidden = self._embed(ordered)
        kept = {}
        for depth, layer in enumerate(stack[:-1]):
            if depth in wanted:
                kept[depth] = hidden.index_select(0, positions)
            hidden = self._apply(layer, hidden, hidden, tokens, tokens)
        # Nothing reads the last layer's other positions, so they serve only as keys and values.
        last = len(stack)
        kept[last - 1] = hidden.index_select(0, positions)
        kept[last] = self._apply(stack[-1], kept[last - 1], hidden, picked, tokens)
        input_order = to_device(np.argsort(np.repeat(order, counts), kind="stable"), device)
        return torch.cat([kept[depth] for depth in wanted], dim=1).index_select(0, input_order)

    def _layers(self) -> list[SimpleNamespace]:
        """Looked up for each batch, since LoRA swaps modules in and out."""
        paths = vars(self._family.paths).items()
        return [
            SimpleNamespace(**{part: path and attrgetter(path)(layer) for part, path in paths})
            for layer in attrgetter(self._family.layers)(self.model.base_model)
        ]

    def _embed(self, batch: Sequence[Encoded]) -> Tensor:
        inputs = {
            "input_ids": [sequence.ids for sequence in batch],
            "position_ids": [self._positions(sequence.ids) for sequence in batch],
        }
        if self._family.has_segments:
            inputs["token_type_ids"] = [sequence.segment_ids() for sequence in batch]
        rows = {
            name: to_device(np.concatenate(parts)[None], self.model.device)
            for name, parts in inputs.items()
        }
        return self.model.base_model.embeddings(**rows).squeeze(0)

    def _positions(self, ids: Ints) -> Ints:
        if not self._family.positions_follow_padding:
            return np.arange(len(ids))
        padding = self.model.config.pad_token_id
        return np.cumsum(ids != padding) * (ids != padding) + padding

    def _apply(
        self,
        layer: SimpleNamespace,
        rows: Tensor,
        context: Tensor,
        query_layout: Layout,
        key_layout: Layout,
    ) -> Tensor:
        """One layer's output for `rows`, which attend to `context`."""
        read = rounded_up(context)
        query = layer.query(read if rows is context else rounded_up(rows))[: len(rows)]
        key, value = (part(read)[: len(context)] for part in (layer.key, layer.value))
        attended = attend(
            query, key, value, query_layout, key_layout, _rate(layer.attention_dropout)
        )
        update = by_rows(layer.mix, attended)
        rows = layer.mix_norm(add_dropped(rows, update, _rate(layer.mix_dropout)))
        update = by_rows(lambda rows: layer.contract(layer.activation(layer.expand(rows))), rows)
        return layer.output_norm(add_dropped(rows, update, _rate(layer.output_dropout)))


def _rate(dropout: torch.nn.Dropout | None) -> float:
    return dropout.p if dropout is not None and dropout.training else 0.0
