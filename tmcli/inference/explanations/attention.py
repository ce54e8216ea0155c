"""This module extracts a transformer's attention weights for one prediction."""

from typing import Any

import torch

from tmcli.engine.hf.padded import takes_segments
from tmcli.errors import InputError
from tmcli.inference.onnx.model import graph_inputs
from tmcli.methods.transformer.long_texts.window_pooling import window_weights
from tmcli.methods.transformer.model import TorchTransformer
from tmcli.methods.transformer.task_adapters import LOGIT_ADAPTERS
from tmcli.progress import summed_shares


@torch.inference_mode()
def attention_of(model: TorchTransformer, item: Any, logit_row: int) -> dict[str, Any]:
    """Return the attention weights from the token at which the model makes one prediction.

    `item` is one model input. `logit_row` selects the prediction: it is 0 for a classifier, and the
    word's index for a tagger. If a long text is cut into pieces (windows), only the window that
    contributes most to the prediction is used.

    In the result, `pieces` lists the tokens, `from` is the position of the attending token, such as
    `[CLS]`, and `weights` is a nested list of shape (layers, heads, tokens). If the model pools all
    tokens, `from` is None and the weights are averaged over all attending tokens.
    """
    encoder = model.encoder
    network = encoder.runner.model
    adapter = LOGIT_ADAPTERS[model.task.input_shape]
    with summed_shares(warn=False):
        sequences = adapter.encoding(encoder, [item]).sequences
    candidates = [(sequence, position) for sequence in sequences for position in sequence.positions]
    chosen = logit_row
    if adapter.pools and len(candidates) > 1:
        (logits,) = model.window_logits([item])
        chosen = int(window_weights(logits, model.logit_scale).argmax())
    sequence, position = candidates[chosen]
    arrays = graph_inputs(sequence, takes_segments(network, encoder.tokenizer))
    inputs = {name: torch.from_numpy(ids).to(network.device) for name, ids in arrays.items()}
    network.set_attn_implementation("eager")
    layers = getattr(network.base_model(**inputs, output_attentions=True), "attentions", None)
    if not layers or any(layer.shape[-2:] != (len(sequence), len(sequence)) for layer in layers):
        raise InputError(
            "This architecture gives no token-to-token attention matrix. Leave out --attention."
        )
    weights = torch.cat(layers).float().cpu()
    tokens = encoder.tokenizer.convert_ids_to_tokens(sequence.ids.tolist())
    if model.describe().encoder.pooling not in (None, "cls"):
        return {"from": None, "pieces": tokens, "weights": weights.mean(dim=2).tolist()}
    # Some architectures, such as XLNet, classify from the last token.
    if adapter.pools and getattr(network.config, "summary_type", None) == "last":
        position = len(tokens) - 1
    return {"from": int(position), "pieces": tokens, "weights": weights[:, :, position].tolist()}
