"""Devices, precision, and the little that several processes must agree on."""

import atexit
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.utils import DistributedDataParallelKwargs
from torch import distributed

from tmcli.engine.fast.allocator import keep_freed_memory
from tmcli.errors import InputError
from tmcli.settings.model_options import DeviceOptions

T = TypeVar("T")
R = TypeVar("R")


_in_bf16: ContextVar[bool] = ContextVar("in_bf16", default=False)


def pick_device(settings: DeviceOptions) -> torch.device:
    """The device asked for, with `autocast` set to its precision. `auto` prefers CUDA, then MPS."""
    name: str = settings.device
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
    if settings.precision == "bf16" and not _has_bf16(name):
        raise InputError(
            f"--precision bf16: this {name} has no instructions for it, and would be several "
            "times slower. Leave the option out."
        )
    is_usual = settings.precision == "auto" and name == "cuda" and _has_bf16(name)
    _in_bf16.set(is_usual or settings.precision == "bf16")
    if name == "cuda":
        return torch.device(name, int(os.environ.get("LOCAL_RANK", 0)))
    return torch.device(name)


def accelerator_for(device: torch.device) -> Accelerator:
    """Joins the other processes, if a launcher started any."""
    return Accelerator(
        cpu=device.type == "cpu",
        # Its own precision is fixed for the life of the process, and a comparison may have two.
        mixed_precision="no",
        kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True)],
    )


def autocast(device: torch.device) -> AbstractContextManager:
    """One precision for training and for scoring. The weights stay in fp32."""
    return torch.autocast(device.type, torch.bfloat16, enabled=_in_bf16.get())


def in_bf16() -> bool:
    return _in_bf16.get()


def _has_bf16(kind: str) -> bool:
    if kind == "cpu":
        return any(map(torch.cpu.get_capabilities().get, ("avx512_bf16", "amx_bf16", "bf16")))
    return kind == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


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


@atexit.register
def _leave_the_others() -> None:
    """Gloo's threads abort the process if they are still at work when Python shuts down."""
    if distributed.is_initialized():
        _host_group.cache_clear()
        distributed.destroy_process_group()
