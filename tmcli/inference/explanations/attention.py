"""Where a transformer attends from the place at which it decides."""

from typing import Any

import torch

from tmcli.engine.hf.padded import takes_segments
from tmcli.errors import InputError
from tmcli.inference.onnx.model import graph_inputs
from tmcli.methods.transformer.adapters import LOGIT_ADAPTERS
from tmcli.methods.transformer.long_texts.window_pooling import window_weights
from tmcli.methods.transformer.model import TorchTransformer
from tmcli.progress import summed_shares


@torch.inference_mode()
def attention_of(model: TorchTransformer, item: Any, decision: int) -> dict[str, Any]:
    """`weights` is (layers, heads, pieces), in the window that counts most for the decision."""
    encoder, network = model.encoder, model.encoder.runner.model
    adapter, described = LOGIT_ADAPTERS[model.task.input_shape], model.describe()
    with summed_shares(told=False):
        places = [
            (one, at) for one in adapter.encoding(encoder, [item]).sequences for at in one.positions
        ]
    if adapter.pools and len(places) > 1:
        (logits,) = model.window_logits([item])
        decision = int(window_weights(logits, model.logit_scale).argmax())
    sequence, place = places[decision]
    arrays = graph_inputs(sequence, takes_segments(network, encoder.tokenizer))
    inputs = {name: torch.from_numpy(ids).to(network.device) for name, ids in arrays.items()}
    network.set_attn_implementation("eager")
    layers = getattr(network.base_model(**inputs, output_attentions=True), "attentions", None)
    if not layers or any(layer.shape[-2:] != (len(sequence),) * 2 for layer in layers):
        raise InputError("This architecture gives no plain attention. Leave out --attention.")
    weights = torch.cat(layers).float().cpu()
    pieces = encoder.tokenizer.convert_ids_to_tokens(sequence.ids.tolist())
    if described.encoder.pooling not in (None, "cls"):
        return {"from": None, "pieces": pieces, "weights": weights.mean(dim=2).tolist()}
    # XLNet, say, reads its label at the last piece.
    if adapter.pools and getattr(network.config, "summary_type", None) == "last":
        place = len(pieces) - 1
    return {"from": int(place), "pieces": pieces, "weights": weights[:, :, place].tolist()}
