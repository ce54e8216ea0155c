"""Devices, precision, and the little that several processes must agree on."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, TypeVar

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.utils import DistributedDataParallelKwargs
from torch import distributed

from tmcli.engine.fast.allocator import keep_freed_memory
from tmcli.errors import InputError

T = TypeVar("T")
R = TypeVar("R")


def pick_device(name: str) -> torch.device:
    """The device asked for; `auto` prefers CUDA, then Apple's MPS."""
    present = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    if name == "auto":
        name = next(kind for kind, is_present in present.items() if is_present)
    elif not present[name]:
        raise InputError(f"--device {name}: torch finds none on this machine. Use --device cpu.")
    keep_freed_memory()
    if name == "cuda":
        return torch.device(name, int(os.environ.get("LOCAL_RANK", 0)))
    return torch.device(name)


def accelerator_for(device: torch.device) -> Accelerator:
    """Joins the other processes, if a launcher started any."""
    return Accelerator(
        cpu=device.type == "cpu",
        mixed_precision="bf16" if _uses_bf16(device) else "no",
        kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True)],
    )


def autocast(device: torch.device) -> AbstractContextManager:
    """The precision of training, for scoring."""
    return torch.autocast(device.type, torch.bfloat16, enabled=_uses_bf16(device))


def _uses_bf16(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


def to_device(array: np.ndarray, device: torch.device) -> torch.Tensor:
    """Move an array without making the host wait for a CUDA device."""
    tensor = torch.from_numpy(array)
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def from_all(value: T) -> list[T]:
    """Every process's value, by rank."""
    if not distributed.is_initialized():
        return [value]
    values: list[Any] = [None] * distributed.get_world_size()
    distributed.all_gather_object(values, value, group=_host_group())
    return values


def shared_map(function: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """`map`, with each item worked on by one process and every result known to all."""
    joined = distributed.is_initialized()
    rank, count = (distributed.get_rank(), distributed.get_world_size()) if joined else (0, 1)
    for start in range(0, len(items), count):
        turn = items[start : start + count]
        results: list[Any] = from_all(function(turn[rank]) if rank < len(turn) else None)
        yield from results[: len(turn)]


@cache
def _host_group() -> Any:
    """A channel between the hosts, so that agreeing on a number never waits for a GPU."""
    return distributed.new_group(backend="gloo")
