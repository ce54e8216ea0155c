"""Where each supported architecture keeps its parts.

The paths are the parameter names in the published checkpoints, so they do not move between
releases of `transformers`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor
from torch.nn.functional import gelu


@dataclass(frozen=True)
class LayerPaths:
    """The modules of one post-norm transformer layer, by dotted path."""

    query: str
    key: str
    value: str
    attention_dropout: str
    mix: str
    mix_dropout: str | None
    mix_norm: str
    expand: str
    activation: str
    contract: str
    output_dropout: str
    output_norm: str


@dataclass(frozen=True)
class Family:
    """One architecture's layout."""

    layers: str
    paths: LayerPaths
    classify: Callable[[Any, Tensor], Tensor]
    """The stock sequence head: the model and `[CLS]` states (texts, width) to logits."""
    below_decoder: Callable[[Any, Tensor], Tensor]
    """The stock masked-word head, up to its product with the vocabulary."""
    has_segments: bool = True
    positions_follow_padding: bool = False
    """RoBERTa numbers its positions from the padding id + 1."""


def _bert_head(model: Any, first: Tensor) -> Tensor:
    return model.classifier(model.dropout(model.bert.pooler(first[:, None])))


def _distilbert_head(model: Any, first: Tensor) -> Tensor:
    return model.classifier(model.dropout(model.pre_classifier(first).relu()))


def _roberta_head(model: Any, first: Tensor) -> Tensor:
    return model.classifier(first[:, None])


def _bert_words(model: Any, states: Tensor) -> Tensor:
    return model.cls.predictions.transform(states)


def _distilbert_words(model: Any, states: Tensor) -> Tensor:
    return model.vocab_layer_norm(model.activation(model.vocab_transform(states)))


def _roberta_words(model: Any, states: Tensor) -> Tensor:
    return model.lm_head.layer_norm(gelu(model.lm_head.dense(states)))


_BERT = Family(
    layers="encoder.layer",
    paths=LayerPaths(
        query="attention.self.query",
        key="attention.self.key",
        value="attention.self.value",
        attention_dropout="attention.self.dropout",
        mix="attention.output.dense",
        mix_dropout="attention.output.dropout",
        mix_norm="attention.output.LayerNorm",
        expand="intermediate.dense",
        activation="intermediate.intermediate_act_fn",
        contract="output.dense",
        output_dropout="output.dropout",
        output_norm="output.LayerNorm",
    ),
    classify=_bert_head,
    below_decoder=_bert_words,
)
_ROBERTA = replace(
    _BERT, classify=_roberta_head, below_decoder=_roberta_words, positions_follow_padding=True
)
_DISTILBERT = Family(
    layers="transformer.layer",
    paths=LayerPaths(
        query="attention.q_lin",
        key="attention.k_lin",
        value="attention.v_lin",
        attention_dropout="attention.dropout",
        mix="attention.out_lin",
        mix_dropout=None,
        mix_norm="sa_layer_norm",
        expand="ffn.lin1",
        activation="ffn.activation",
        contract="ffn.lin2",
        output_dropout="ffn.dropout",
        output_norm="output_layer_norm",
    ),
    classify=_distilbert_head,
    below_decoder=_distilbert_words,
    has_segments=False,
)
_FAMILIES = {"bert": _BERT, "distilbert": _DISTILBERT, "roberta": _ROBERTA, "xlm-roberta": _ROBERTA}


def family_of(config: Any) -> Family | None:
    """The layout for a model's configuration, or None where the packed path would not be exact."""
    # A model with code of its own may bear a stock name and compute something else.
    is_plain = not (getattr(config, "is_decoder", False) or getattr(config, "auto_map", None))
    return _FAMILIES.get(config.model_type) if is_plain else None
