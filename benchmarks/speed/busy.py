"""Time fine-tuning on an idle machine, and again while another program takes half of its cores."""

import argparse
import multiprocessing
import time
from contextlib import suppress
from itertools import pairwise
from random import Random

from benchmarks.common import data_folder, median_and_range
from tmcli.runs.processes import cores, share_cores

_BATCH_SIZE = 32


class _Finished(Exception):
    """This ends training after the last timed step."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--steps", type=int, default=3, help="Time this many steps in each round.")
    options = parser.parse_args()
    share_cores()
    from benchmarks.speed import tmcli_side
    from benchmarks.speed.interleaving import ROUNDS

    context = multiprocessing.get_context("spawn")
    is_busy = context.Event()
    for _ in range(max(1, cores() // 2)):
        context.Process(target=_spin, args=(is_busy,), daemon=True).start()
    times = []

    def turn() -> None:
        times.append(time.perf_counter())
        if len(times) > 2 * (ROUNDS + 1):
            raise _Finished
        if len(times) % 2:
            is_busy.clear()
        else:
            is_busy.set()

    # Each round takes the same batches twice. The first round is the warm-up.
    random = Random(0)
    batches = []
    for _ in range(ROUNDS + 1):
        batches += 2 * [random.sample(range(5000), _BATCH_SIZE) for _ in range(options.steps)]
    data = str(data_folder() / "ag_news")
    with suppress(_Finished):
        tmcli_side.finetune(data, options.model, batches, options.steps, turn)
    seconds = [later - earlier for earlier, later in pairwise(times[2:])]
    ratios = [busy / idle for idle, busy in zip(seconds[::2], seconds[1::2], strict=True)]
    print(f"Idle: {median_and_range(seconds[::2])} s a round")
    print(f"With half of the cores taken: {median_and_range(ratios)} times as long")


def _spin(is_busy) -> None:
    while is_busy.wait():
        sum(range(100_000))


if __name__ == "__main__":
    main()
