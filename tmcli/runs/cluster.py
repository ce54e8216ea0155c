"""This module sends work to an existing Dask cluster, for `--scheduler`.

Dask does the scheduling, and runs a task again if its worker dies.
"""

import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from tmcli.data.formats import limits
from tmcli.errors import InputError, counted, listed, require_extra
from tmcli.progress import log

T = TypeVar("T")
_TIMEOUT_SECONDS = 10
# Each worker has this many tasks sent ahead, so that it never waits for its next input.
_TASKS_AHEAD = 3


class Cluster:
    """A `Cluster` runs functions on Dask workers that share this machine's file system."""

    def __init__(self, client: Any) -> None:
        self._client = client

    def submit(self, function: Callable[..., Any], *arguments: Any, priority: int = 0) -> Any:
        """Start `function(*arguments)` on a worker, and return its future."""
        # Dask warns of large arguments, but only arguments survive the death of a worker.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            call = _Call(function, arguments, Path.cwd(), limits.factor.get())
            return self._client.submit(_Call.run, call, pure=False, priority=priority)

    def in_order(self, calls: Iterable[T | Callable[[], T]]) -> Iterator[T]:
        """Yield the result of each call in order, while the workers run the next ones.

        An item that is not callable is its own result. Only a few items are read ahead.
        """
        waiting: deque[tuple[Any, bool]] = deque()

        def oldest() -> T:
            item, is_future = waiting.popleft()
            return item.result() if is_future else item

        for call in calls:
            waiting.append((self.submit(call), True) if callable(call) else (call, False))
            while len(waiting) > _TASKS_AHEAD * max(1, len(self._client.nthreads())):
                yield oldest()
        while waiting:
            yield oldest()

    def as_completed(self, futures: Iterable[Any]) -> Iterator[Any]:
        """Yield the futures as they finish."""
        from distributed import as_completed

        return as_completed(list(futures), loop=self._client.loop)


class _Call:
    """A `_Call` is a function call that runs in the command's folder and with its limits."""

    def __init__(
        self,
        function: Callable[..., Any],
        arguments: tuple[Any, ...],
        folder: Path,
        limit_factor: int,
    ) -> None:
        self.function = function
        self.arguments = arguments
        self.folder = folder
        self.limit_factor = limit_factor

    def run(self) -> Any:
        if not self.folder.is_dir():
            raise InputError(
                f"A worker cannot see {self.folder}. Run on a file system that all share."
            )
        limits.factor.set(self.limit_factor)
        with chdir(self.folder):
            return self.function(*self.arguments)


@contextmanager
def connected(address: str | None) -> Iterator[Cluster | None]:
    """Connect to the scheduler at `address` for the block, or yield None if there is none."""
    if address is None:
        yield None
        return
    require_extra("dask", "distributed")
    from distributed import Client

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
    finally:
        client.close()
