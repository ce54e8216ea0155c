"""This module keeps computed embeddings in one SQLite file of bounded size, for all commands."""

import os
import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from tmcli.errors import InputError
from tmcli.progress import log
from tmcli.runs.processes import process_count

_DEFAULT_MEGABYTES = 2000
_SCHEMA = """
PRAGMA auto_vacuum = FULL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS embeddings (key BLOB PRIMARY KEY, rows INT, seconds REAL, data BLOB);
CREATE TABLE IF NOT EXISTS uses (key BLOB PRIMARY KEY, used REAL, bytes INT) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS by_use ON uses (used);
"""
_WAIT_FOR_LOCK_SECONDS = 60


class Entry(NamedTuple):
    """An `Entry` holds one input's feature vectors as bytes, and the time that they took."""

    rows: int
    seconds: float
    data: bytes


class EmbeddingStore:
    """An `EmbeddingStore` maps digests to embeddings, and drops the least recently used when full.

    A store that cannot be read or written only costs time: after one warning, it acts as empty.
    """

    def __init__(self, path: Path, max_bytes: int) -> None:
        self.path = path
        self._max_bytes = max_bytes
        self._is_broken = False

    @classmethod
    def shared(cls) -> "EmbeddingStore | None":
        """Return the user's store, as TMCLI_CACHE and TMCLI_CACHE_MB set it, or None if it is off.

        Distributed training has none, because all its processes must encode the same texts.
        """
        megabytes = os.environ.get("TMCLI_CACHE_MB") or str(_DEFAULT_MEGABYTES)
        if not megabytes.isdecimal():
            raise InputError(
                f"TMCLI_CACHE_MB is {megabytes!r}. Give a whole number, or 0 for no cache."
            )
        if not int(megabytes) or process_count() > 1:
            return None
        caches = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
        folder = Path(os.environ.get("TMCLI_CACHE") or caches / "tmcli").expanduser()
        return cls(folder / "embeddings.sqlite", int(megabytes) * 10**6)

    def known(self, keys: Sequence[bytes]) -> set[bytes]:
        """Return those of the keys that have an entry. This writes nothing."""
        if self._is_broken or not self.path.exists():
            return set()
        with self._database() as database:
            query = "SELECT 1 FROM uses WHERE key = ?"
            return {key for key in keys if database.execute(query, [key]).fetchone()}
        return set()

    def read(self, keys: Sequence[bytes]) -> dict[bytes, Entry]:
        """Return the entry of each key that has one, and mark those entries as just used."""
        entries = {}
        with self._database() as database:
            query = "SELECT rows, seconds, data FROM embeddings WHERE key = ?"
            for key in keys:
                if row := database.execute(query, [key]).fetchone():
                    entries[key] = Entry(*row)
            now = time.time()
            database.executemany(
                "UPDATE uses SET used = ? WHERE key = ?", [(now, key) for key in entries]
            )
        return entries

    def write(self, entries: Mapping[bytes, Entry]) -> None:
        """Add entries, and then drop the least recently used ones until the file fits its limit."""
        now = time.time()
        with self._database() as database:
            for key, entry in entries.items():
                database.execute("REPLACE INTO embeddings VALUES (?, ?, ?, ?)", (key, *entry))
                database.execute("REPLACE INTO uses VALUES (?, ?, ?)", (key, now, len(entry.data)))
            self._evict(database)

    def _evict(self, database: sqlite3.Connection) -> None:
        size_query = (
            "SELECT (page_count - freelist_count) * page_size "
            "FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        )
        excess = database.execute(size_query).fetchone()[0] - self._max_bytes
        dropped = []
        for key, size in database.execute("SELECT key, bytes FROM uses ORDER BY used"):
            if excess <= 0:
                break
            dropped.append([key])
            excess -= size
        database.executemany("DELETE FROM embeddings WHERE key = ?", dropped)
        database.executemany("DELETE FROM uses WHERE key = ?", dropped)

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        """Yield a connection for one transaction. A failure ends the block with a warning."""
        try:
            with closing(self._connect()) as database, database:
                yield database
        except sqlite3.Error as error:
            self._give_up(error)

    def _connect(self) -> sqlite3.Connection:
        """Open the store's file, or an empty database in memory if the file is unusable."""
        if not self._is_broken:
            try:
                # Embeddings can be traced back to their text, so only the owner may read them.
                self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                self.path.touch(mode=0o600)
                return _with_tables(sqlite3.connect(self.path, timeout=_WAIT_FOR_LOCK_SECONDS))
            except (OSError, sqlite3.Error) as error:
                self._give_up(error)
        return _with_tables(sqlite3.connect(":memory:"))

    def _give_up(self, error: Exception) -> None:
        self._is_broken = True
        log.warning(
            f"The cache of embeddings, {self.path}, cannot be used ({error}), so texts are encoded "
            "again. Delete that file, or set TMCLI_CACHE to another folder."
        )


def _with_tables(database: sqlite3.Connection) -> sqlite3.Connection:
    database.executescript(_SCHEMA)
    return database
