"""This module sends work to an existing Dask cluster, for `--scheduler`.

Dask does the scheduling, and runs a task again if its worker dies.
"""

import os
import re
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from tmcli.data.formats import limits
from tmcli.errors import InputError, TrainingError, counted, listed, require_extra
from tmcli.progress import log

T = TypeVar("T")
_TIMEOUT_SECONDS = 10
# Each worker has this many tasks sent ahead, so that it never waits for its next input.
_TASKS_AHEAD = 3
# These say where --log-to logs. Keys and passwords are not sent, since Dask does not encrypt.
_TRACKER_VARIABLES = (
    "MLFLOW_TRACKING_URI", "MLFLOW_EXPERIMENT_NAME", "MLFLOW_DISABLE_TELEMETRY", "MLFLOW_TAGS",
    "WANDB_MODE", "WANDB_PROJECT", "WANDB_ENTITY", "WANDB_BASE_URL", "WANDB_DIR",
    "WANDB_ERROR_REPORTING",
)  # fmt: skip
# A third slash starts a file's path, which may have an @ of its own.
_CREDENTIALS = re.compile(r"(?<=://)[^/].*@")


class Cluster:
    """A `Cluster` runs functions on Dask workers that share this machine's file system."""

    def __init__(self, client: Any) -> None:
        self._client = client

    def submit(self, function: Callable[..., Any], *arguments: Any, priority: int = 0) -> Any:
        """Start `function(*arguments)` on a worker, and return its future."""
        variables = {
            name: _without_credentials(value) for name, value in _tracker_variables().items()
        }
        # Dask advises `scatter` for large arguments, but scattered data dies with its worker.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            call = _Call(function, arguments, Path.cwd(), limits.factor.get(), variables)
            return self._client.submit(_Call.run, call, pure=False, priority=priority)

    def in_order(self, calls: Iterable[Callable[[], T] | None]) -> Iterator[T | None]:
        """Yield the result of each call in order, while the workers run the next few.

        None stands for a call that is not needed, and gives None.
        """
        futures: deque[Any] = deque()
        for call in calls:
            futures.append(self.submit(call) if call else None)
            while len(futures) > _TASKS_AHEAD * max(1, len(self._client.nthreads())):
                yield _result_of(futures.popleft())
        yield from map(_result_of, futures)

    def as_completed(self, futures: Iterable[Any]) -> Iterator[Any]:
        """Yield the futures as they finish."""
        from distributed import as_completed

        return as_completed(list(futures), loop=self._client.loop)


def _result_of(future: Any) -> Any:
    return None if future is None else future.result()


def _tracker_variables() -> dict[str, str]:
    """Return this process's values of the environment variables that configure --log-to."""
    return {name: os.environ[name] for name in _TRACKER_VARIABLES if name in os.environ}


def _without_credentials(value: str) -> str:
    """Remove the user name and password from a URL, and return any other value as it is."""
    return _CREDENTIALS.sub("", value)


@dataclass(frozen=True)
class _Call:
    """A `_Call` runs a function on a worker as it would run in the command's own process.

    It has the same working folder, the same limits on input and the same settings for --log-to.
    """

    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    folder: Path
    limit_factor: int
    variables: dict[str, str]

    def run(self) -> Any:
        if not self.folder.is_dir():
            raise InputError(
                f"A worker cannot see {self.folder}. Run on a file system that all share."
            )
        limits.factor.set(self.limit_factor)
        workers_own = _tracker_variables()
        for name, value in self.variables.items():
            # A worker's own URL for the same server may hold the password that was not sent.
            if name not in workers_own or _without_credentials(workers_own[name]) != value:
                os.environ[name] = value
        try:
            with chdir(self.folder):
                return self.function(*self.arguments)
        finally:
            for name in self.variables:
                del os.environ[name]
            os.environ.update(workers_own)


@contextmanager
def connected(address: str | None) -> Iterator[Cluster | None]:
    """Connect to the scheduler at `address` for the block, or yield None if there is none."""
    if address is None:
        yield None
        return
    require_extra("dask", "distributed")
    from distributed import Client
    from distributed.comm import CommClosedError

    try:
        client = Client(address, timeout=_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address} ({listed([error])}). Start one with `dask "
            "scheduler`, or leave out --scheduler."
        ) from None
    try:
        threads = client.nthreads()
        if any(count > 1 for count in threads.values()):
            # Random seeds and the working folder belong to a whole process.
            raise InputError(
                "Each Dask worker must run one task at a time. Start them with --nthreads 1."
            )
        waiting = "" if threads else "; waiting for some"
        log.info(f"Cluster  {counted(len(threads), 'worker')} at {address}{waiting}")
        yield Cluster(client)
    except Exception as error:
        if client.status == "running" and not isinstance(error, CommClosedError | CancelledError):
            raise
        raise TrainingError(
            f"The Dask scheduler at {address} was lost. The finished work is kept: start the "
            "cluster again, and repeat the command, with --resume for predict and embed."
        ) from error
    finally:
        client.close()
