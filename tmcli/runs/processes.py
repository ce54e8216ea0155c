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
    """Return how many cores this process may use, within its affinity and its container's quota."""
    from joblib import cpu_count

    return cpu_count()
