"""This module reads the process's rank and world size, and counts the cores that it may use.

The rank and world size come from `torchrun`, `accelerate launch` or MPI.
"""

import os
from functools import cache

SPINS_BEFORE_SLEEP = 1000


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


@cache
def share_cores() -> None:
    """Set up the numerical libraries to share the machine. Call this before torch is imported.

    The user's own environment variables take precedence.
    """
    # A waiting OpenMP thread spins for milliseconds. If another program has taken a core, it spins
    # on the core that the thread it waits for needs.
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", str(SPINS_BEFORE_SLEEP))
    # torch and BLAS count the host's cores, and would exceed a container's quota.
    if "OMP_NUM_THREADS" not in os.environ and cores() < (os.cpu_count() or 1):
        from threadpoolctl import threadpool_limits

        os.environ["OMP_NUM_THREADS"] = str(cores())
        threadpool_limits(cores())
