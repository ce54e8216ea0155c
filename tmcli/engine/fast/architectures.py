"""This module lists the BERT-like architectures that can run on batches without padding.

For each one, it gives the dotted paths at which `PackedEncoder` finds the model's submodules. The
paths are the parameter names in the published checkpoints, so they do not change between releases
of `transformers`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import gelu


@dataclass(frozen=True)
class LayerPaths:
    """A `LayerPaths` holds the dotted path of each module in one post-norm transformer layer."""

    query: str
    key: str
    value: str
    attention_dropout: str
    attention_output: str
    attention_output_dropout: str | None
    attention_norm: str
    ffn_up: str
    activation: str
    ffn_down: str
    ffn_dropout: str
    ffn_norm: str


@dataclass(frozen=True)
class Family:
    """A `Family` describes one BERT-like architecture, so that it can be run without padding.

    It holds the dotted paths of the architecture's layers, and functions that apply its
    classification head and its masked language modelling head.
    """

    layers: str
    paths: LayerPaths
    classify: Callable[[Any, Tensor], Tensor]
    """This function takes a model and its `[CLS]` hidden states, and returns the class logits.

    The states are a tensor of shape (texts, hidden size).
    """
    mlm_transform: Callable[[Any, Tensor], Tensor]
    """This applies a model's MLM head to hidden states, up to the vocabulary projection."""
    has_segments: bool = True
    positions_follow_padding: bool = False
    """This is true if position ids start at the padding token's id plus one, as in RoBERTa."""
    position_bias: Callable[[Any, int], Tensor] | None = None
    """This gives a model's bias on the attention scores of a sequence of some length, as in MPNet.

    The result has the shape (heads, query positions, key positions).
    """


def _bert_head(model: Any, cls_states: Tensor) -> Tensor:
    return model.classifier(model.dropout(model.bert.pooler(cls_states[:, None])))


def _distilbert_head(model: Any, cls_states: Tensor) -> Tensor:
    return model.classifier(model.dropout(model.pre_classifier(cls_states).relu()))


def _roberta_head(model: Any, cls_states: Tensor) -> Tensor:
    return model.classifier(cls_states[:, None])


def _bert_mlm_transform(model: Any, states: Tensor) -> Tensor:
    return model.cls.predictions.transform(states)


def _distilbert_mlm_transform(model: Any, states: Tensor) -> Tensor:
    return model.vocab_layer_norm(model.activation(model.vocab_transform(states)))


def _roberta_mlm_transform(model: Any, states: Tensor) -> Tensor:
    return model.lm_head.layer_norm(gelu(model.lm_head.dense(states)))


def _mpnet_position_bias(model: Any, length: int) -> Tensor:
    shape_of_input = torch.empty(1, length, device=model.device)
    return model.base_model.encoder.compute_position_bias(shape_of_input)[0]


_BERT = Family(
    layers="encoder.layer",
    paths=LayerPaths(
        query="attention.self.query",
        key="attention.self.key",
        value="attention.self.value",
        attention_dropout="attention.self.dropout",
        attention_output="attention.output.dense",
        attention_output_dropout="attention.output.dropout",
        attention_norm="attention.output.LayerNorm",
        ffn_up="intermediate.dense",
        activation="intermediate.intermediate_act_fn",
        ffn_down="output.dense",
        ffn_dropout="output.dropout",
        ffn_norm="output.LayerNorm",
    ),
    classify=_bert_head,
    mlm_transform=_bert_mlm_transform,
)
_ROBERTA = replace(
    _BERT,
    classify=_roberta_head,
    mlm_transform=_roberta_mlm_transform,
    positions_follow_padding=True,
)
_DISTILBERT = Family(
    layers="transformer.layer",
    paths=LayerPaths(
        query="attention.q_lin",
        key="attention.k_lin",
        value="attention.v_lin",
        attention_dropout="attention.dropout",
        attention_output="attention.out_lin",
        attention_output_dropout=None,
        attention_norm="sa_layer_norm",
        ffn_up="ffn.lin1",
        activation="ffn.activation",
        ffn_down="ffn.lin2",
        ffn_dropout="ffn.dropout",
        ffn_norm="output_layer_norm",
    ),
    classify=_distilbert_head,
    mlm_transform=_distilbert_mlm_transform,
    has_segments=False,
)
_MPNET = replace(
    _ROBERTA,
    paths=replace(
        _BERT.paths,
        query="attention.attn.q",
        key="attention.attn.k",
        value="attention.attn.v",
        attention_dropout="attention.attn.dropout",
        attention_output="attention.attn.o",
        attention_output_dropout="attention.dropout",
        attention_norm="attention.LayerNorm",
    ),
    has_segments=False,
    position_bias=_mpnet_position_bias,
)
_FAMILIES = {
    "bert": _BERT,
    "distilbert": _DISTILBERT,
    "roberta": _ROBERTA,
    "xlm-roberta": _ROBERTA,
    "mpnet": _MPNET,
}


def family_of(config: Any) -> Family | None:
    """Return the `Family` that locates the layers and heads of a model, given the model's config.

    Return None if the architecture is not one that tmcli can run on batches without padding.
    """
    # A model with custom code may have a standard `model_type` and yet compute something else.
    is_standard_encoder = not (
        getattr(config, "is_decoder", False) or getattr(config, "auto_map", None)
    )
    return _FAMILIES.get(config.model_type) if is_standard_encoder else None
