"""This module runs a `transformers` encoder on sequences that are concatenated, not padded."""

from collections.abc import Sequence
from functools import partial
from operator import attrgetter
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tmcli.engine.devices import to_device
from tmcli.engine.fast.architectures import Family
from tmcli.engine.fast.attention import attend
from tmcli.engine.fast.chunked_loss import summed_word_loss
from tmcli.engine.fast.cpu_bf16 import TiledLinear, filler_sequences
from tmcli.engine.fast.dropout import Dropout, add_dropped
from tmcli.engine.fast.layout import Layout, equal_length_groups, length_groups
from tmcli.engine.precision import bf16_scope
from tmcli.engine.sequences import Encoded, Ints


class PackedEncoder:
    """A `PackedEncoder` runs a BERT-like encoder on concatenated sequences, without padding.

    Results come in input order, with one row for each token that a sequence lists in
    `Encoded.positions`, such as `[CLS]` or the first subword of each word.
    """

    path = "packed"

    def __init__(self, model: Any, family: Family) -> None:
        self.model = model
        self._family = family
        self._tiled: dict[torch.nn.Linear, TiledLinear] = {}
        # Loading weights, such as those of the best epoch, outdates their bf16 copies.
        model.base_model.register_load_state_dict_post_hook(partial(_clear, self._tiled))
        for owner in (model.base_model.embeddings, model):
            if original := getattr(owner, "dropout", None):
                owner.dropout = Dropout(original.p).train(original.training)

    def sequence_logits(self, batch: Sequence[Encoded]) -> Tensor:
        """Return the classification logits, as a tensor of shape (sequences, labels).

        Each sequence's `positions` must be `[0]`, the position of its `[CLS]` token.
        """
        return self._family.classify(self.model, self.states(batch))

    def token_logits(self, batch: Sequence[Encoded]) -> Tensor:
        """Return the tagging logits for the tokens that each sequence lists in `positions`.

        The result is a tensor of shape (selected tokens, labels).
        """
        return self.model.classifier(self.model.dropout(self.states(batch)))

    def span_logits(self, batch: Sequence[Encoded]) -> Tensor:
        """Return the logits for an answer span to start and to end at each candidate token.

        Each sequence lists its candidates in `positions`. The result has the shape (candidates, 2).
        """
        # Of these families, only DistilBERT has dropout under this head.
        dropout = getattr(self.model, "dropout", torch.nn.Identity())
        return self.model.qa_outputs(dropout(self.states(batch)))

    def word_logits(self, batch: Sequence[Encoded]) -> Tensor:
        """Return the masked language modelling logits of the tokens in each `Encoded.positions`.

        The result is a tensor of shape (selected tokens, vocabulary size).
        """
        return self.model.get_output_embeddings()(self._mlm_states(batch))

    def word_loss(self, batch: Sequence[Encoded], targets: Tensor) -> Tensor:
        """Return the masked language modelling loss, summed over the masked tokens.

        Each sequence lists those tokens in `positions`, and `targets` holds their original ids.
        """
        decoder = self.model.get_output_embeddings()
        return summed_word_loss(self._mlm_states(batch), decoder, targets)

    def _mlm_states(self, batch: Sequence[Encoded]) -> Tensor:
        return self._family.mlm_transform(self.model, self.states(batch))

    def states(self, batch: Sequence[Encoded], layers: Sequence[int] = (-1,)) -> Tensor:
        """Return the hidden states of the tokens that each sequence lists in `positions`.

        The states of `layers` are concatenated into a tensor of shape (selected tokens, len(layers)
        * hidden size). Layer 0 is the embeddings, and -1 is the last layer.
        """
        if bf16_scope(self.model) != "transformer layers":
            return self._states(batch, layers, self._layers())
        with torch.autocast("cpu", torch.bfloat16):
            if torch.is_inference_mode_enabled():
                return self._states(batch, layers, self._tiled_layers())
            # Training is about to change the weights, so their bf16 copies will be out of date.
            self._tiled.clear()
            states = self._states([*batch, *filler_sequences(batch)], layers, self._layers())
            return states[: sum(len(sequence.positions) for sequence in batch)]

    def _states(
        self, batch: Sequence[Encoded], layers: Sequence[int], stack: list[SimpleNamespace]
    ) -> Tensor:
        """Run the transformer layers in `stack`, and return the selected tokens' hidden states."""
        device = self.model.device
        heads = self.model.config.num_attention_heads
        order = np.argsort([len(sequence) for sequence in batch], kind="stable")
        ordered = [batch[index] for index in order]
        lengths = np.array([len(sequence) for sequence in ordered])
        counts = np.array([len(sequence.positions) for sequence in ordered])
        # Inference sorts all its sequences by length, so a batch has few lengths and needs no
        # padding. A training batch is random.
        if device.type == "cpu" and torch.is_inference_mode_enabled():
            groups = equal_length_groups(lengths, counts)
        else:
            groups = length_groups(lengths, heads, device)
        token_layout = Layout(lengths, groups, heads, device)
        position_layout = Layout(counts, groups, heads, device)
        starts = np.repeat(np.cumsum(lengths) - lengths, counts)
        positions = to_device(np.concatenate([item.positions for item in ordered]) + starts, device)

        token_biases = self._biases([np.arange(length) for length in lengths], token_layout)
        position_biases = self._biases([item.positions for item in ordered], token_layout)

        depths = [layer % (len(stack) + 1) for layer in layers]
        hidden = self._embed(ordered)
        states_by_depth = {}
        for depth, layer in enumerate(stack[:-1]):
            if depth in depths:
                states_by_depth[depth] = hidden.index_select(0, positions)
            hidden = self._apply_layer(
                layer, hidden, hidden, token_layout, token_layout, token_biases
            )
        # The last layer is computed only at `positions`. The other tokens serve as keys and values.
        last = len(stack)
        states_by_depth[last - 1] = hidden.index_select(0, positions)
        states_by_depth[last] = self._apply_layer(
            stack[-1],
            states_by_depth[last - 1],
            hidden,
            position_layout,
            token_layout,
            position_biases,
        )
        input_order = to_device(np.argsort(np.repeat(order, counts), kind="stable"), device)
        states = torch.cat([states_by_depth[depth] for depth in depths], dim=1)
        return states.index_select(0, input_order)

    def _biases(self, queries: list[Ints], key_layout: Layout) -> list[Tensor] | None:
        """Return each length group's mask plus its relative position bias, if the model has one.

        `queries` has the positions of each sequence's queries. A result has the shape (sequences,
        heads, queries, keys).
        """
        if not self._family.position_bias:
            return None
        table = self._family.position_bias(self.model, int(key_layout.lengths.max()))
        biases = []
        for group, mask in zip(key_layout.groups, key_layout.biases, strict=True):
            width = max(1, *map(len, queries[group]))
            padded = np.stack([np.pad(row, (0, width - len(row))) for row in queries[group]])
            bias = table[:, to_device(padded, mask.device), : mask.shape[-1]]
            biases.append(bias.transpose(0, 1) + mask)
        return biases

    def _layers(self) -> list[SimpleNamespace]:
        """Return one namespace for each transformer layer, with submodules such as `query`.

        The attribute names are the fields of `LayerPaths`. The submodules are looked up for each
        batch, since LoRA replaces some of them.
        """
        paths = vars(self._family.paths).items()
        layers = []
        for layer in attrgetter(self._family.layers)(self.model.base_model):
            modules = {name: attrgetter(path)(layer) if path else None for name, path in paths}
            layers.append(SimpleNamespace(**modules))
        return layers

    def _tiled_layers(self) -> list[SimpleNamespace]:
        """Return the transformer layers for bf16 inference, with each linear layer tiled."""
        layers = self._layers()
        for layer in layers:
            for name, module in vars(layer).items():
                if type(module) is not torch.nn.Linear:
                    continue
                if module not in self._tiled:
                    self._tiled[module] = TiledLinear(module)
                setattr(layer, name, self._tiled[module])
        return layers

    def _embed(self, batch: Sequence[Encoded]) -> Tensor:
        """Return the embeddings of all the batch's tokens, in the shape (tokens, hidden size)."""
        inputs = {
            "input_ids": [sequence.ids for sequence in batch],
            "position_ids": [self._position_ids(sequence.ids) for sequence in batch],
        }
        if self._family.has_segments:
            inputs["token_type_ids"] = [sequence.segment_ids() for sequence in batch]
        rows = {
            name: to_device(np.concatenate(parts)[None], self.model.device)
            for name, parts in inputs.items()
        }
        return self.model.base_model.embeddings(**rows).squeeze(0)

    def _position_ids(self, ids: Ints) -> Ints:
        if not self._family.positions_follow_padding:
            return np.arange(len(ids))
        padding = self.model.base_model.embeddings.padding_idx
        return np.cumsum(ids != padding) * (ids != padding) + padding

    def _apply_layer(
        self,
        layer: SimpleNamespace,
        rows: Tensor,
        context: Tensor,
        query_layout: Layout,
        key_layout: Layout,
        biases: list[Tensor] | None,
    ) -> Tensor:
        """Return one transformer layer's output for the token states `rows`, in the same shape.

        `rows` supplies the attention queries, and `context` the keys and values. Both are tensors
        of shape (tokens, hidden size), though `rows` may hold only some of the tokens. The two
        layouts say how to pad them for attention.
        """
        # Autocast would convert the states once for each of the three projections.
        inputs = context
        if torch.is_autocast_enabled(context.device.type):
            inputs = context.to(torch.get_autocast_dtype(context.device.type))
        query = layer.query(inputs if rows is context else rows)
        key = layer.key(inputs)
        value = layer.value(inputs)
        dropout = _dropout_rate(layer.attention_dropout)
        attended = attend(query, key, value, query_layout, key_layout, dropout, biases)
        update = layer.attention_output(attended)
        rows = layer.attention_norm(
            add_dropped(rows, update, _dropout_rate(layer.attention_output_dropout))
        )
        update = layer.ffn_down(layer.activation(layer.ffn_up(rows)))
        return layer.ffn_norm(add_dropped(rows, update, _dropout_rate(layer.ffn_dropout)))


def _clear(cache: dict[Any, Any], *_: Any) -> None:
    cache.clear()


def _dropout_rate(dropout: torch.nn.Dropout | None) -> float:
    return dropout.p if dropout is not None and dropout.training else 0.0
