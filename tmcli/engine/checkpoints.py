"""Checkpoints and weights: written whole or not at all, and read without running any code."""

import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import torch
from safetensors import torch as safetensors
from torch import nn

from tmcli.engine.devices import from_all
from tmcli.errors import InputError, TrainingError
from tmcli.runs.whole_files import open_whole

M = TypeVar("M", bound=nn.Module)


def save_checkpoint(path: Path, state: dict[str, Any]) -> None:
    try:
        with open_whole(path, "wb") as file:
            torch.save(state, file)
    except (OSError, RuntimeError) as error:
        # torch reports a failed write as a RuntimeError, with the OSError behind it.
        cause = error.__context__ if isinstance(error.__context__, OSError) else error
        raise TrainingError(
            f"A checkpoint could not be written to {path.parent}: {cause}. Any earlier one is "
            "kept. Free some space, and repeat the command with --resume."
        ) from error


def load_checkpoint(path: Path) -> dict[str, Any] | None:
    if not path.exists():
        return None
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, OSError) as error:
        raise InputError(
            f"The checkpoint {path} is damaged. Start again with --overwrite."
        ) from error


def kept_or_made(path: Path | None, make: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """A stage's result, made only if no interrupted run left it. One process has the path."""
    if kept := from_all(path and load_checkpoint(path))[0]:
        return kept
    made = make()
    if path:
        save_checkpoint(path, made)
    return made


def save_weights(network: nn.Module, path: Path) -> None:
    weights = {name: weight.to("cpu", copy=True) for name, weight in network.state_dict().items()}
    path.write_bytes(safetensors.save(weights))


def load_weights(network: M, path: Path) -> M:
    try:
        network.load_state_dict(safetensors.load_file(path))
    except RuntimeError:
        raise ValueError(f"{path.name} does not match the labels and settings") from None
    return network.eval()
