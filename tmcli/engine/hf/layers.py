"""This module finds the embeddings, the layers and the head of any `transformers` encoder."""

from typing import Any

from torch import nn

from tmcli.errors import InputError


def layers_of(model: Any) -> nn.ModuleList:
    """Return the list of an encoder's transformer layers, from the lowest up."""
    count = model.config.num_hidden_layers
    for part in model.base_model.modules():
        if isinstance(part, nn.ModuleList) and len(part) == count:
            return part
    raise InputError(
        f"The layers of this {model.config.model_type} model share their weights, or could not be "
        "identified. Leave out the options that treat layers separately, or give another model."
    )


def head_layers(model: Any) -> list[nn.Linear]:
    """Return the linear layers of the model's task head, including BERT's pooler if it has one."""
    body = {part for name, part in model.base_model.named_modules() if "pooler" not in name}
    return [part for part in model.modules() if isinstance(part, nn.Linear) and part not in body]


def body_parameters(model: Any) -> dict[str, nn.Parameter]:
    """Return the base model's parameters by name, without the task head and the pooler."""
    return {name: p for name, p in model.base_model.named_parameters() if "pooler" not in name}


def levels_of(model: Any) -> list[list[nn.Parameter]]:
    """Group the encoder's parameters by depth: first the embeddings, and then each layer."""
    layers = layers_of(model)
    depths = {p: depth for depth, layer in enumerate(layers, start=1) for p in layer.parameters()}
    embeddings = {part.weight for part in model.modules() if isinstance(part, nn.Embedding)}
    levels: list[list[nn.Parameter]] = [[] for _ in range(len(layers) + 1)]
    for parameter in body_parameters(model).values():
        if parameter in depths:
            levels[depths[parameter]].append(parameter)
        elif levels[-1] and parameter not in embeddings:
            # A parameter that follows the layers, such as a final norm, belongs with the top layer.
            levels[-1].append(parameter)
        else:
            # This includes a table of relative positions, which serves all the layers.
            levels[0].append(parameter)
    return levels


def trainable_count(network: nn.Module) -> int:
    """Return the number of trainable parameters in a network."""
    return sum(parameter.numel() for parameter in network.parameters() if parameter.requires_grad)
