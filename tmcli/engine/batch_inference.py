"""This module runs a network over many sequences in batches, without gradients."""

from collections.abc import Callable, Iterator, Sequence, Sized
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from tmcli.engine.devices import shared_map
from tmcli.engine.fast.allocator import return_freed_memory
from tmcli.engine.precision import autocast, bf16_scope
from tmcli.engine.sequences import batches_by_length
from tmcli.progress import track
from tmcli.runs.processes import process_count

S = TypeVar("S", bound=Sized)

T = TypeVar("T")

# With fewer batches than this for each thread, some cores would be idle for much of the time.
_LEAST_BATCHES_PER_THREAD = 3
# Freed memory goes back to the kernel after this many batches, since that takes time too.
_BATCHES_PER_TRIM = 8
# A batch has at most this many tokens. On a CPU, a larger one only misses the cache more often.
_INFERENCE_TOKENS = {"cpu": 1024}
_ACCELERATOR_INFERENCE_TOKENS = 32768


def infer(
    model: Any,
    sequences: Sequence[S],
    run: Callable[[list[S]], Sequence[Tensor]],
    title: str,
    is_thread_safe: bool = False,
) -> Iterator[tuple[int, np.ndarray]]:
    """Run batched inference, and yield each sequence's index with its output.

    `run` takes a batch and returns one tensor for each of its sequences. The longest sequences come
    first, because batches of similar length are fastest. `title` labels the progress bar. If
    several threads may call `run` at once, set `is_thread_safe`, and each core takes batches of its
    own.
    """
    model.eval()
    budget = _INFERENCE_TOKENS.get(model.device.type, _ACCELERATOR_INFERENCE_TOKENS)
    scope = bf16_scope(model)
    batches = batches_by_length(sequences, budget)

    def run_batch(indices: list[int]) -> list[np.ndarray]:
        with torch.inference_mode(), autocast(model.device, scope):
            return [part.float().cpu().numpy() for part in run([sequences[i] for i in indices])]

    is_alone_on_cpu = model.device.type == "cpu" and process_count() == 1
    has_enough_work = len(batches) >= _LEAST_BATCHES_PER_THREAD * torch.get_num_threads()
    # In bf16, a product that several threads share gives slightly different numbers. A text would
    # then get another answer in a small file than in a large one.
    wants_one_thread = has_enough_work or scope != "nowhere"
    is_parallel = is_thread_safe and is_alone_on_cpu and wants_one_thread
    results = _on_each_core(run_batch, batches) if is_parallel else shared_map(run_batch, batches)
    total_tokens = sum(map(len, sequences))
    tokens_done = 0
    with track(title, "fewer texts or a smaller model") as update:
        for number, (indices, outputs) in enumerate(zip(batches, results, strict=True), start=1):
            if number % _BATCHES_PER_TRIM == 0:
                return_freed_memory()
            yield from zip(indices, outputs, strict=True)
            tokens_done += sum(len(sequences[index]) for index in indices)
            update(tokens_done / total_tokens, "")


def _on_each_core(run: Callable[[list[int]], T], batches: list[list[int]]) -> Iterator[T]:
    """Yield `run(batch)` for each batch in order, with one batch on each of torch's threads.

    Threads that share a batch wait for each other after every operation, and for Python between
    operations. Threads with batches of their own never wait, even if another program takes a core.
    """
    count = torch.get_num_threads()
    threads = ThreadPoolExecutor(count, initializer=torch.set_num_threads, initargs=(1,))
    try:
        yield from threads.map(run, batches)
    finally:
        threads.shutdown(cancel_futures=True)
        # Threads that start later take the count that was set last.
        torch.set_num_threads(count)
