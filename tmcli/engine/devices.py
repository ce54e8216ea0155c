"""This module picks the device, and exchanges values between processes."""

import atexit
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, TypeVar

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.utils import DistributedDataParallelKwargs
from torch import distributed

from tmcli.engine.precision import has_bf16, set_precision
from tmcli.errors import InputError
from tmcli.runs.processes import process_count
from tmcli.settings.model_options import DeviceOptions

T = TypeVar("T")
R = TypeVar("R")

M = TypeVar("M", bound=torch.nn.Module)
S = TypeVar("S", bound=DeviceOptions)


def pick_device(settings: DeviceOptions) -> torch.device:
    """Return the device that the settings ask for, and check that it has their precision.

    The `auto` device prefers CUDA, then MPS, then the CPU.
    """
    name: str = settings.device
    available = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    if name == "auto":
        name = next(kind for kind, is_available in available.items() if is_available)
    elif not available[name]:
        raise InputError(f"--device is {name}, but torch finds no such device. Use --device cpu.")
    if settings.precision == "bf16" and not has_bf16(name):
        raise InputError(
            f"--precision is bf16, but this {name} device has no bf16 instructions, so it would be "
            "several times slower. Leave the option out, or use a machine that has them."
        )
    if name == "cuda":
        return torch.device(name, int(os.environ.get("LOCAL_RANK", 0)))
    return torch.device(name)


def accelerator_for(device: torch.device) -> Accelerator:
    """Return a Hugging Face `Accelerator` for the device, for data-parallel training.

    It connects this process to any others that `torchrun` or `accelerate launch` has started.
    """
    return Accelerator(
        # Accelerate fixes its device for the life of the process too. One process needs none, since
        # the model is on its device already, so a later run may use another.
        cpu=device.type == "cpu" and process_count() > 1,
        device_placement=process_count() > 1,
        # Accelerate fixes its precision for the life of the process, but the runs of a comparison
        # may differ in precision. So `autocast` applies mixed precision instead.
        mixed_precision="no",
        kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True)],
    )


def place(model: M, settings: DeviceOptions) -> M:
    """Move a model to the device that the settings ask for, and give it their precision."""
    device = pick_device(settings)
    set_precision(model, device, settings.precision)
    return model.to(device)


def with_fp32_on_cpu(settings: S) -> S:
    """Return the settings with fp32 in place of the `auto` precision, if their device is a CPU."""
    if settings.precision == "auto" and pick_device(settings).type == "cpu":
        return replace(settings, precision="fp32")
    return settings


def to_device(array: np.ndarray, device: torch.device) -> torch.Tensor:
    """Return an array as a tensor on the device, without making the host wait for CUDA."""
    tensor = torch.from_numpy(array)
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def gather_from_processes(value: T) -> list[T]:
    """Gather a value from each process, and return the list in rank order (an all-gather)."""
    if not distributed.is_initialized():
        return [value]
    values: list[Any] = [None] * distributed.get_world_size()
    distributed.all_gather_object(values, value, group=_host_group())
    return values


def shared_map(function: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """Yield `function(item)` for each item in order, dividing the work among the processes.

    Each item is computed by one process, and every process receives all the results.
    """
    is_distributed = distributed.is_initialized()
    rank = distributed.get_rank() if is_distributed else 0
    process_count = distributed.get_world_size() if is_distributed else 1
    for start in range(0, len(items), process_count):
        chunk = items[start : start + process_count]
        results: list[Any] = gather_from_processes(
            function(chunk[rank]) if rank < len(chunk) else None
        )
        yield from results[: len(chunk)]


@cache
def _host_group() -> Any:
    """Return a Gloo process group, so that exchanging Python values never waits for a GPU."""
    return distributed.new_group(backend="gloo")


@atexit.register
def _destroy_process_group() -> None:
    """Destroy the process group when Python exits.

    Gloo's threads abort the process if they are still running during the shutdown.
    """
    if distributed.is_initialized():
        _host_group.cache_clear()
        distributed.destroy_process_group()
