"""Train in fp32 and in bf16 on the same rows with the same seeds, and print the difference.

On a CPU without bf16 instructions, their arithmetic is emulated.
"""

import argparse
import logging
import statistics
import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import torch

import tmcli
from benchmarks.common import data_folder
from tmcli.engine.fast.cpu_bf16 import filler_sequences
from tmcli.engine.fast.packed import PackedEncoder
from tmcli.engine.precision import has_bf16
from tmcli.engine.sequences import Encoded

# Each set has these training rows, and steps of fine-tuning. Short texts can afford more steps.
_SIZES = {"banking77": (2000, 300), "ag_news": (2000, 100), "conll2003": (1000, 100)}
_SCORED_ROWS = 2000
_SEEDS = (0, 1, 2)
_STATES = PackedEncoder.states
# The kernels that are registered with a library last only as long as it does.
_KERNELS = torch.library.Library("aten", "IMPL")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", choices=list(_SIZES), default=list(_SIZES))
    options = parser.parse_args()
    logging.getLogger("tmcli").setLevel(logging.ERROR)
    if not has_bf16("cpu"):
        print("This CPU has no bf16 instructions, so they are emulated.\n")
        _emulate_bf16()
    print("| Data | Method | fp32 | bf16 | Change for each seed |\n|---|---|---:|---:|---|")
    for name in options.sets:
        for method in ("finetune", "frozen"):
            fp32 = [_score(name, method, "fp32", seed) for seed in _SEEDS]
            bf16 = [_score(name, method, "bf16", seed) for seed in _SEEDS]
            changes = ", ".join(f"{new - old:+.2f}" for old, new in zip(fp32, bf16, strict=True))
            means = f"{statistics.fmean(fp32):.2f} | {statistics.fmean(bf16):.2f}"
            print(f"| `{name}` | `{method}` | {means} | {changes} |", flush=True)


def _score(name: str, method: str, precision: str, seed: int) -> float:
    """Train one model, and return its headline metric on the test rows, in percent."""
    rows, steps = _SIZES[name]
    options = {"freeze": True} if method == "frozen" else {"steps": steps}
    states = _states_with_fillers if precision == "fp32" else _STATES
    with TemporaryDirectory() as folder, patch.object(PackedEncoder, "states", states):
        run = tmcli.finetune(
            data_folder() / name,
            Path(folder) / "run",
            train_size=rows,
            eval_size=_SCORED_ROWS,
            precision=precision,
            device="cpu",
            seed=seed,
            **options,
        )
    return 100 * run["metrics"]["test"][run["headline_metric"]]


def _states_with_fillers(
    encoder: PackedEncoder, batch: Sequence[Encoded], layers: Sequence[int] = (-1,)
) -> torch.Tensor:
    """Add bf16's filler sequences to a training batch in fp32, so that both draw the same dropout.

    Other dropout masks alone move a score by up to a point, which would hide the effect of bf16.
    """
    if torch.is_inference_mode_enabled():
        return _STATES(encoder, batch, layers)
    states = _STATES(encoder, [*batch, *filler_sequences(batch)], layers)
    return states[: sum(len(sequence.positions) for sequence in batch)]


def _emulate_bf16() -> None:
    """Make this process multiply bf16 matrices as bf16 instructions do, at the speed of fp32."""
    warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
    aten = torch.ops.aten
    for operator in (aten.mm.default, aten.addmm.default, aten.addmm.out):
        original = torch.library.get_kernel(operator, "CPU")
        _KERNELS.impl(operator, partial(_multiply, original), "CPU", with_keyset=True)
    capabilities = {**torch.cpu.get_capabilities(), "amx_bf16": True}
    patch("torch.cpu.get_capabilities", return_value=capabilities).start()


def _multiply(original: Any, keys: Any, *matrices: torch.Tensor, **options: Any) -> torch.Tensor:
    """Add up the products of bf16 inputs in fp32, and round the result to bf16."""
    if matrices[0].dtype != torch.bfloat16:
        return original.call_boxed(keys, *matrices, **options)
    inputs = [matrix.float() for matrix in matrices]
    out = options.pop("out", None)
    product = torch.mm(*inputs) if len(inputs) == 2 else torch.addmm(*inputs, **options)
    return product.bfloat16() if out is None else out.copy_(product)


if __name__ == "__main__":
    main()
