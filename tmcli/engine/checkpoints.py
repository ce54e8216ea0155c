"""This module saves and loads checkpoints and weights.

A checkpoint is written atomically. Loading never runs code from the file.
"""

import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import torch
from safetensors import torch as safetensors
from torch import nn

from tmcli.engine.devices import gather_from_processes
from tmcli.errors import InputError, TrainingError
from tmcli.runs.atomic_writes import open_whole

M = TypeVar("M", bound=nn.Module)


def save_checkpoint(path: Path, state: dict[str, Any]) -> None:
    """Write a checkpoint atomically, so that a failed write leaves the previous one intact."""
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
    """Load a checkpoint onto the CPU without running any code. Return None if there is no file."""
    if not path.exists():
        return None
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, OSError) as error:
        raise InputError(
            f"The checkpoint {path} is damaged. Start again with --overwrite."
        ) from error


def load_or_compute(path: Path | None, make: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """Return the dictionary cached at `path`, or else compute it with `make` and cache it there.

    Resumed training can thus skip a finished computation. In distributed training, only the main
    process gets a `path`, and it sends the cached dictionary to the other processes.
    """
    saved = gather_from_processes(load_checkpoint(path) if path else None)[0]
    if saved:
        return saved
    result = make()
    if path:
        save_checkpoint(path, result)
    return result


def save_weights(network: nn.Module, path: Path) -> None:
    """Write a network's weights to a safetensors file."""
    weights = {name: weight.to("cpu", copy=True) for name, weight in network.state_dict().items()}
    path.write_bytes(safetensors.save(weights))


def load_weights(network: M, path: Path) -> M:
    """Load a safetensors file into the network, and return the network in evaluation mode."""
    try:
        network.load_state_dict(safetensors.load_file(path))
    except RuntimeError:
        raise ValueError(f"{path.name} does not match the labels and settings") from None
    return network.eval()
