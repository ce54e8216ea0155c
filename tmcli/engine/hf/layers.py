"""The parts of any stock encoder: its embeddings, its layers and its head."""

from typing import Any

from torch import nn

from tmcli.errors import InputError


def layers_of(model: Any) -> nn.ModuleList:
    count = model.config.num_hidden_layers
    for part in model.base_model.modules():
        if isinstance(part, nn.ModuleList) and len(part) == count:
            return part
    raise InputError(
        f"The layers of this {model.config.model_type} share their weights, or cannot be told "
        "apart. Leave out the options that go by layer, or give another model."
    )


def head_layers(model: Any) -> list[nn.Linear]:
    """The layers above the encoder. BERT's pooler is one, tuned as it is to next sentences."""
    body = {part for name, part in model.base_model.named_modules() if "pooler" not in name}
    return [part for part in model.modules() if isinstance(part, nn.Linear) and part not in body]


def body_parameters(model: Any) -> dict[str, nn.Parameter]:
    """Those below the head, by their names in the bare encoder."""
    return {name: p for name, p in model.base_model.named_parameters() if "pooler" not in name}


def levels_of(model: Any) -> list[list[nn.Parameter]]:
    """The body's parameters by depth: the embeddings, and then each layer."""
    stack = layers_of(model)
    depths = {p: depth for depth, layer in enumerate(stack, start=1) for p in layer.parameters()}
    tables = {part.weight for part in model.modules() if isinstance(part, nn.Embedding)}
    levels: list[list[nn.Parameter]] = [[] for _ in range(len(stack) + 1)]
    for parameter in body_parameters(model).values():
        # Of what follows the layers, a norm is the top's; a table of distances serves them all.
        is_last = bool(levels[-1]) and parameter not in tables
        levels[depths.get(parameter, -1 if is_last else 0)].append(parameter)
    return levels


def trainable_count(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters() if parameter.requires_grad)
