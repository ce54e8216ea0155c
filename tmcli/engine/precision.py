"""This module decides where a model computes in bf16 mixed precision, and applies that decision.

In mixed precision, matrix products take bf16 inputs, while the weights stay in fp32.
"""

from contextlib import AbstractContextManager
from typing import Any, Literal

import torch
from torch import nn

from tmcli.engine.fast.architectures import family_of

Scope = Literal["nowhere", "transformer layers", "everywhere"]
"""A `Scope` names the part of a model that computes in bf16."""

_SCOPE_ATTRIBUTE = "bf16_scope"
_REQUEST_ATTRIBUTE = "requested_precision"
# In a narrower transformer, converting to bf16 costs as much time as the faster products save.
_LEAST_HIDDEN_SIZE = 256


def has_bf16(device_type: str) -> bool:
    """Return whether this machine's device of that type has instructions for bf16."""
    if device_type == "cpu":
        capabilities = torch.cpu.get_capabilities()
        return any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))
    return device_type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


def cpu_gains_from_bf16() -> bool:
    """Return whether this machine's CPU is known to multiply matrices faster in bf16 than in fp32.

    Without AMX, Intel's AVX-512 bf16 instructions take twice as long as fp32. AMD's are faster than
    fp32, and Arm's have not been measured.
    """
    capabilities = torch.cpu.get_capabilities()
    if capabilities.get("amx_bf16"):
        return True
    is_amd = capabilities.get("cpu_name", "").startswith("AMD")
    return is_amd and bool(capabilities.get("avx512_bf16"))


def set_precision(model: nn.Module, device: torch.device, precision: str) -> None:
    """Give a model the precision `fp32`, `bf16` or `auto`, for computing on the device.

    The precision belongs to the model, so that loading another model cannot change it.
    """
    scope: Scope = "nowhere"
    if precision == "bf16" or (precision == "auto" and _is_faster_in_bf16(model, device)):
        # Heads and losses take little of a CPU's time, and bf16 would round logits to three digits.
        is_packed_on_cpu = device.type == "cpu" and _is_packed(model)
        scope = "transformer layers" if is_packed_on_cpu else "everywhere"
    vars(model)[_SCOPE_ATTRIBUTE] = scope
    vars(model)[_REQUEST_ATTRIBUTE] = precision


def undo_automatic_bf16(model: nn.Module) -> None:
    """Make a model, or one that it wraps, compute in fp32 unless bf16 was asked for by name."""
    for module in model.modules():
        if vars(module).get(_REQUEST_ATTRIBUTE) == "auto":
            vars(module)[_SCOPE_ATTRIBUTE] = "nowhere"


def bf16_scope(model: nn.Module) -> Scope:
    """Return which part of a model, or of one that it wraps, computes in bf16."""
    scopes = (vars(module).get(_SCOPE_ATTRIBUTE) for module in model.modules())
    return next((scope for scope in scopes if scope and scope != "nowhere"), "nowhere")


def in_bf16(model: nn.Module) -> bool:
    """Return whether any part of a model computes in bf16."""
    return bf16_scope(model) != "nowhere"


def precision_of(model: nn.Module) -> Literal["fp32", "bf16"]:
    """Return the name under which `run.json` records a model's precision."""
    return "bf16" if in_bf16(model) else "fp32"


def autocast(device: torch.device, scope: Scope) -> AbstractContextManager:
    """Return the context in which to run a whole model that has this scope.

    If only the transformer layers compute in bf16, `PackedEncoder` turns it on for them.
    """
    return torch.autocast(device.type, torch.bfloat16, enabled=scope == "everywhere")


def _is_faster_in_bf16(model: nn.Module, device: torch.device) -> bool:
    if device.type != "cpu":
        return has_bf16(device.type)
    # Other networks meet many tensor shapes, and in bf16 the CPU compiles a kernel for each.
    if not (_is_packed(model) and cpu_gains_from_bf16()):
        return False
    config: Any = model.config
    return config.hidden_size >= _LEAST_HIDDEN_SIZE


def _is_packed(model: nn.Module) -> bool:
    """Return whether the model is a `transformers` encoder that `PackedEncoder` runs."""
    config = getattr(model, "config", None)
    return hasattr(config, "model_type") and family_of(config) is not None
