"""Time several implementations in alternating turns, so that a change of load affects all alike.

Each contender has a process of its own. No allocator setting or cache can then pass from one to
another, and each has its own peak memory. After the warm-up, the turns are summed into rounds.
"""

import multiprocessing
import os
import resource
import sys
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch

from benchmarks.common import median_and_range
from tmcli.runs.processes import SPINS_BEFORE_SLEEP

Turn = Callable[[], None]
"""A contender calls its `Turn` before each timed unit of work, and after the last one.

The call blocks until it is that contender's turn again.
"""
Contender = Callable[[Turn], None]
"""A `Contender` is a function that does the work to be timed, pausing at each call of its turn."""

ROUNDS = 5
WARM_UP_TURNS = 2
_MATRIX_SIDE = {"cpu": 2048, "cuda": 8192}
MATRIX_FLOP = 2 * _MATRIX_SIDE["cuda" if torch.cuda.is_available() else "cpu"] ** 3
"""One turn of `matrix_product` does this many floating-point operations."""


@dataclass
class Result:
    """A `Result` holds one contender's seconds for each turn, and its peak memory."""

    seconds: list[float] = field(default_factory=list)
    peak_bytes: int = 0
    work: np.ndarray = field(default_factory=lambda: np.ones(ROUNDS))
    """The contender processed this many tokens or texts in each round."""

    @property
    def round_seconds(self) -> np.ndarray:
        """Return the seconds that each round took, without the warm-up turns."""
        return sum_by_round(self.seconds[WARM_UP_TURNS:])


def sum_by_round(values: Sequence[float]) -> np.ndarray:
    """Split the values into `ROUNDS` consecutive parts, and return the sum of each part."""
    return np.array([part.sum() for part in np.array_split(np.array(values), ROUNDS)])


def print_speedups(ours: Result, rivals: dict[str, Result], unit: str) -> None:
    """Print tmcli's throughput in `unit` per second, and its speed-up over each rival."""
    throughput = ours.work / ours.round_seconds
    print(f"tmcli: {median_and_range(throughput, 0)} {unit}/s, peak {ours.peak_bytes / 1e9:.2f} GB")
    for name, rival in rivals.items():
        speedups = throughput / (rival.work / rival.round_seconds)
        overall = rival.round_seconds.sum() / ours.round_seconds.sum()
        print(
            f"  {median_and_range(speedups)} × {name}; overall {overall:.2f}; "
            f"peak {rival.peak_bytes / 1e9:.2f} GB"
        )


def race(
    contenders: dict[str, Contender], turns: int, ours: Collection[str] = ("tmcli",)
) -> dict[str, Result]:
    """Run the contenders in alternation, and return their timings. `turns` includes the warm-up.

    Those named in `ours` get the OpenMP setting that a tmcli command makes before it loads torch.
    """
    context = multiprocessing.get_context("spawn")
    connections = {}
    processes = []
    for name, contender in contenders.items():
        connections[name], child_end = context.Pipe()
        process = context.Process(target=_run_contender, args=(contender, child_end), daemon=True)
        setting = {"GOMP_SPINCOUNT": str(SPINS_BEFORE_SLEEP)} if name in ours else {}
        with patch.dict(os.environ, setting):
            process.start()
        child_end.close()
        processes.append(process)
    # A contender's first message says that it has finished loading.
    for connection in connections.values():
        connection.recv()
    results = {name: Result() for name in contenders}
    for _ in range(turns):
        for name, connection in connections.items():
            connection.send(False)
            seconds, results[name].peak_bytes = connection.recv()
            results[name].seconds.append(seconds)
    for connection, process in zip(connections.values(), processes, strict=True):
        connection.send(True)
        process.join()
    return results


def matrix_product(uses_bf16: bool, turn: Turn) -> None:
    """Multiply two large matrices in each turn, to measure the machine's peak arithmetic speed."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    side = _MATRIX_SIDE[device]
    dtype = torch.bfloat16 if uses_bf16 else torch.float32
    left, right, product = torch.randn(3, side, side, device=device, dtype=dtype)
    while True:
        turn()
        torch.mm(left, right, out=product)


def _run_contender(contender: Contender, connection: Connection) -> None:
    """Run a contender in a child process, and send the parent each turn's seconds and memory."""
    started = 0.0

    def turn() -> None:
        nonlocal started
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        connection.send((time.perf_counter() - started, _peak_bytes()))
        should_stop = connection.recv()
        if should_stop:
            sys.exit()
        started = time.perf_counter()

    contender(turn)


def _peak_bytes() -> int:
    if torch.cuda.is_available():
        return torch.cuda.max_memory_allocated()
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # On Linux, `getrusage` would include the peak of the parent process.
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.partition("VmHWM:")[2].split()[0])
