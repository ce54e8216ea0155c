"""This module runs a model on a long stream of rows in blocks, and keeps each block's result.

A result is stored under a digest of the job and of the block's inputs. So --resume reuses exactly
the work that is still valid, even if the input has grown or changed.
"""

import hashlib
import json
import shutil
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from tmcli.data.inputs import InputRow
from tmcli.errors import InputError
from tmcli.progress import log, summed_shares, warn_of_share, without_bars
from tmcli.runs.atomic_writes import is_draft, is_stream, open_whole
from tmcli.runs.cluster import Cluster
from tmcli.runs.folder import is_empty_folder
from tmcli.runs.locks import acquire_lock

Work = Callable[[list[Any]], bytes]
"""A `Work` function takes a block's inputs, and returns their results as bytes."""
# A block is large enough to sort into batches of similar length, and small enough for memory.
_BLOCK_ROWS = 2048
_BLOCK_CHARACTERS = 4_000_000
_PRIVATE_FOLDER = 0o700
# This file tells the store from a folder of the user's.
_MARK_FILE = "tmcli-job"


def in_blocks(rows: Iterator[InputRow]) -> Iterator[list[InputRow]]:
    """Yield the rows in blocks. The boundaries depend on the rows alone."""
    block, characters = [], 0
    for row in rows:
        block.append(row)
        characters += len(row.raw) if isinstance(row.raw, str) else sum(map(len, row.raw))
        if len(block) == _BLOCK_ROWS or characters > _BLOCK_CHARACTERS:
            yield block
            block, characters = [], 0
    if block:
        yield block


class BlockStore:
    """A `BlockStore` keeps the finished blocks of one job in a folder beside its output."""

    def __init__(self, folder: Path, identity: str, reuses: bool) -> None:
        self._folder = folder
        self._identity = identity
        self._reuses = reuses
        self.reused_rows = 0

    def path_of(self, inputs: list[Any]) -> Path:
        """Return the file for the result of a block with these inputs."""
        # A sentence's tags can depend on the whole of its document.
        documents = {id(raw.document): raw.document for raw in inputs if hasattr(raw, "document")}
        content = json.dumps([self._identity, inputs, list(documents.values())])
        return self._folder / f"{hashlib.sha256(content.encode()).hexdigest()[:32]}.block"

    def has(self, path: Path) -> bool:
        """Return whether an earlier job left this result, and it may be used."""
        return self._reuses and path.is_file()


@contextmanager
def storing(output: Path | None, identity: str, resume: bool) -> Iterator[BlockStore | None]:
    """Yield the store for a job that writes `output`, and delete it once the job has succeeded.

    `identity` must change with anything that changes the results. A stream has no store.
    """
    if output is None or is_stream(output):
        yield None
        return
    folder = output.with_name(f"{output.name[:200]}.unfinished")
    if folder.exists() and not ((folder / _MARK_FILE).is_file() or is_empty_folder(folder)):
        raise InputError(
            f"{folder} is your own, and the job needs that name. Move it, or give another -o."
        )
    folder.mkdir(_PRIVATE_FOLDER, exist_ok=True)
    (folder / _MARK_FILE).touch()
    lock = acquire_lock(folder / "lock", "job", output)
    store = BlockStore(folder, identity, resume)
    is_done = False
    had_work = any(folder.glob("*.block"))
    try:
        if had_work:
            _remove_drafts(output)
            if not resume:
                log.warning(
                    f"A stopped job left its work in {folder}, and this job starts afresh. To go "
                    "on from there instead, press Ctrl-C and add --resume."
                )
        yield store
        is_done = True
    finally:
        lock.release()
        # One block is quickly made again, so a small job that fails leaves nothing behind.
        if is_done or len(list(folder.glob("*.block"))) <= 1:
            shutil.rmtree(folder)
    if store.reused_rows:
        log.info(f"Resumed  {store.reused_rows:,} rows were done already")
    elif resume and had_work:
        log.info("No work was reused, since the stopped job had another model, options or texts.")


def _remove_drafts(output: Path) -> None:
    """Delete the half-written output that a killed job has left."""
    for path in output.resolve().parent.iterdir():
        if is_draft(path) and path.name.rsplit(".", 2)[0] == f".{output.resolve().name}":
            path.unlink()


class _Block(NamedTuple):
    """A `_Block` is a group of rows that is computed and stored as a whole."""

    rows: list[InputRow]
    path: Path | None
    """The block's result is kept in this file, if the job has a store."""


def run_blocks(
    rows: Iterator[InputRow], work: Work, store: BlockStore | None, cluster: Cluster | None
) -> Iterator[tuple[list[InputRow], bytes]]:
    """Yield each block of rows in order, with the result of `work` on its inputs."""
    # The workers run ahead of the results, so the blocks that are under way wait here.
    under_way: deque[_Block] = deque()

    def calls() -> Iterator[Callable[[], bytes] | None]:
        """Yield the call that computes each block, or None if its result is stored already."""
        for block_rows in in_blocks(rows):
            inputs = [row.raw for row in block_rows]
            path = store.path_of(inputs) if store else None
            is_done = bool(store and path and store.has(path))
            under_way.append(_Block(block_rows, path))
            yield None if is_done else partial(_packed_result, work, inputs)

    if cluster:
        results = cluster.in_order(calls())
    else:
        results = (call() if call else None for call in calls())
    for result in results:
        block = under_way.popleft()
        if store and block.path and result is None:
            store.reused_rows += len(block.rows)
            result = block.path.read_bytes()
        elif block.path:
            with open_whole(block.path, "wb") as file:
                file.write(result)
        yield block.rows, _unpacked(result or b"")


def _packed_result(work: Work, inputs: list[Any]) -> bytes:
    """Return the result of `work`, after a line with its counts of truncated texts and the like."""
    # A progress bar would restart for each block, and get mixed up with the results.
    with without_bars(), summed_shares(warn=False) as shares:
        payload = work(inputs)
    return json.dumps(shares).encode() + b"\n" + payload


def _unpacked(packed: bytes) -> bytes:
    """Return the result that `_packed_result` packed, and add its counts to the warnings."""
    shares, _, payload = packed.partition(b"\n")
    for problem, (part, whole) in json.loads(shares).items():
        warn_of_share(part, whole, problem)
    return payload
