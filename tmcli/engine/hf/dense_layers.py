"""This module defines the layers that a sentence encoder applies to its pooled embedding."""

from collections.abc import Sequence
from pathlib import Path

from safetensors import torch as safetensors
from torch import Tensor, nn

DENSE_FILE = "dense.safetensors"


class Normalise(nn.Module):
    """This layer scales each row of its input to unit length."""

    def forward(self, rows: Tensor) -> Tensor:
        return nn.functional.normalize(rows)


WEIGHTLESS_LAYERS: dict[str, type[nn.Module]] = {
    "identity": nn.Identity,
    "tanh": nn.Tanh,
    "relu": nn.ReLU,
    "gelu": nn.GELU,
    "sigmoid": nn.Sigmoid,
    "normalise": Normalise,
}
"""`run.json` calls a layer by its key in this table, or else `linear`."""


def layer_names(dense: nn.Sequential) -> list[str]:
    """Return the name of each layer for `run.json`, such as `["linear", "tanh"]`."""
    names = {kind: name for name, kind in WEIGHTLESS_LAYERS.items()} | {nn.Linear: "linear"}
    return [names[type(layer)] for layer in dense]


def load_dense(folder: Path, names: Sequence[str] | None) -> nn.Sequential | None:
    """Rebuild the layers called `names` with the weights in `folder`, if there are any layers."""
    if not names:
        return None
    weights = safetensors.load_file(folder / DENSE_FILE)
    dense = nn.Sequential()
    for index, name in enumerate(names):
        if name == "linear":
            outputs, inputs = weights[f"{index}.weight"].shape
            dense.append(nn.Linear(inputs, outputs, bias=f"{index}.bias" in weights))
        else:
            dense.append(WEIGHTLESS_LAYERS[name]())
    dense.load_state_dict(weights)
    return dense.requires_grad_(False)
