"""This process's place among those that `torchrun`, `accelerate launch` or MPI started."""

import os


def is_main_process() -> bool:
    """Only the first process touches the run folder and the terminal."""
    return _from_launcher(("RANK", "PMI_RANK", "OMPI_COMM_WORLD_RANK"), 0) == 0


def process_count() -> int:
    return _from_launcher(("WORLD_SIZE", "PMI_SIZE", "OMPI_COMM_WORLD_SIZE"), 1)


def _from_launcher(names: tuple[str, ...], alone: int) -> int:
    return next((int(os.environ[name]) for name in names if name in os.environ), alone)


def cores() -> int:
    """Those that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
