"""Contenders take turns, a step each, so that a machine's changing speed falls on all alike.

Each has a process of its own: no allocator setting or cache passes from one to another, and its
peak memory is its own.
"""

import multiprocessing
import resource
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from multiprocessing.connection import Connection

import numpy as np
import torch

from benchmarks.common import spread

Turn = Callable[[], None]
"""Called before each piece of work and after the last. It returns when the contender may go on."""
Contender = Callable[[Turn], None]

ROUNDS, WARM_UP = 5, 2
_MATRIX_SIDE = {"cpu": 2048, "cuda": 8192}
MATRIX_FLOP = 2 * _MATRIX_SIDE["cuda" if torch.cuda.is_available() else "cpu"] ** 3


@dataclass
class Result:
    seconds: list[float] = field(default_factory=list)
    peak_bytes: int = 0
    work: np.ndarray = field(default_factory=lambda: np.ones(ROUNDS))
    """The tokens or texts of each round."""

    @property
    def rounds(self) -> np.ndarray:
        """The seconds of each round, warm-up left out."""
        return by_round(self.seconds[WARM_UP:])


def by_round(values: Sequence[float]) -> np.ndarray:
    return np.array([part.sum() for part in np.array_split(np.array(values), ROUNDS)])


def tell(ours: Result, rivals: dict[str, Result], unit: str) -> None:
    rate = ours.work / ours.rounds
    print(f"tmcli: {spread(rate, 0)} {unit}/s, peak {ours.peak_bytes / 1e9:.2f} GB")
    for name, rival in rivals.items():
        print(
            f"  {spread(rate / (rival.work / rival.rounds))} × {name}; over all rounds "
            f"{rival.rounds.sum() / ours.rounds.sum():.2f}; peak {rival.peak_bytes / 1e9:.2f} GB"
        )


def race(contenders: dict[str, Contender], turns: int) -> dict[str, Result]:
    """`turns` includes the warm-up."""
    context, lines, processes = multiprocessing.get_context("spawn"), {}, []
    for name, contender in contenders.items():
        lines[name], far_end = context.Pipe()
        processes.append(context.Process(target=_play, args=(contender, far_end), daemon=True))
        processes[-1].start()
        far_end.close()
    for line in lines.values():
        line.recv()
    results = {name: Result() for name in contenders}
    for _ in range(turns):
        for name, line in lines.items():
            line.send(False)
            seconds, results[name].peak_bytes = line.recv()
            results[name].seconds.append(seconds)
    for line, process in zip(lines.values(), processes, strict=True):
        line.send(True)
        process.join()
    return results


def matrix_product(turn: Turn) -> None:
    """The machine's ceiling: one large product a turn, in the precision of training."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    side, dtype = _MATRIX_SIDE[device], torch.bfloat16 if device == "cuda" else torch.float32
    left, right, product = torch.randn(3, side, side, device=device, dtype=dtype)
    while True:
        turn()
        torch.mm(left, right, out=product)


def _play(contender: Contender, line: Connection) -> None:
    started = 0.0

    def turn() -> None:
        nonlocal started
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        line.send((time.perf_counter() - started, _peak_bytes()))
        if line.recv():
            sys.exit()
        started = time.perf_counter()

    contender(turn)


def _peak_bytes() -> int:
    if torch.cuda.is_available():
        return torch.cuda.max_memory_allocated()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
