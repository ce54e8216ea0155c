"""This module reads the process's rank and world size, and counts the cores that it may use.

The rank and world size come from `torchrun`, `accelerate launch` or MPI.
"""

import os


def is_main_process() -> bool:
    """Return whether this process has rank 0, and so is the one that saves and prints results."""
    return _from_launcher(("RANK", "PMI_RANK", "OMPI_COMM_WORLD_RANK"), 0) == 0


def process_count() -> int:
    """Return the number of processes in distributed training (the world size), or else 1."""
    return _from_launcher(("WORLD_SIZE", "PMI_SIZE", "OMPI_COMM_WORLD_SIZE"), 1)


def _from_launcher(names: tuple[str, ...], default: int) -> int:
    """Return the integer in the first of these environment variables that is set, or `default`."""
    return next((int(os.environ[name]) for name in names if name in os.environ), default)


def cores() -> int:
    """Return how many cores this process may use, within its affinity and its container's quota."""
    from joblib import cpu_count

    return cpu_count()
