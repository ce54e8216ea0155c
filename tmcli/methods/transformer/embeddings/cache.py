"""This module caches a frozen encoder's features on disk, so that each text is encoded once."""

import hashlib
import json
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from tmcli.data.document_context import document_and_index
from tmcli.engine.devices import in_bf16
from tmcli.methods.transformer.embeddings.features import EncoderFeatures
from tmcli.methods.transformer.encoder import TextEncoder
from tmcli.progress import Stopwatch, summed_shares, track, without_bars

_INPUTS_AT_ONCE = 512
_SCHEMA = (
    "CREATE TABLE IF NOT EXISTS features (key BLOB PRIMARY KEY, rows INT, seconds REAL, data BLOB)"
)


@dataclass(frozen=True)
class FeatureCache:
    """A `FeatureCache` computes a frozen encoder's features, and keeps them in an SQLite file."""

    encoder: TextEncoder
    kind: EncoderFeatures
    """This says which layers and which pooling give the features."""
    path: Path | None = None
    """This is the cache's SQLite file. If it is None, nothing is cached."""

    def features(self, inputs: Sequence[Any]) -> tuple[np.ndarray, list[int]]:
        """Return the inputs' feature vectors as the rows of one array, and each input's row count.

        Only inputs that are not cached yet are encoded. The array is float16 to save memory: the
        words of CoNLL-2003 still take 1.3 GB.
        """
        if self.path is None or not inputs:
            return self._encode(inputs)
        keys = [self._key(item) for item in inputs]
        unread = self.unread(inputs)
        with closing(self._open(self.path)) as database:
            self._add(database, unread)
            query = "SELECT rows, seconds, data FROM features WHERE key = ?"
            sizes, seconds, blocks = zip(
                *(database.execute(query, [key]).fetchone() for key in keys), strict=True
            )
        # A run is charged the encoding time of its cache hits too. Otherwise whichever method ran
        # last would look the cheapest.
        new_keys = {self._key(item) for item in unread}
        Stopwatch.add(
            sum(spent for key, spent in zip(keys, seconds, strict=True) if key not in new_keys)
        )
        rows = np.frombuffer(bytearray().join(blocks), np.float16).reshape(sum(sizes), -1)
        return rows, list(sizes)

    def unread(self, inputs: Sequence[Any]) -> list[Any]:
        """Return the distinct inputs whose features are not in the cache yet."""
        known = set()
        if self.path is not None and self.path.exists():
            with closing(self._open(self.path)) as database:
                known = {key for (key,) in database.execute("SELECT key FROM features")}
        by_key = {self._key(item): item for item in inputs}
        return [item for key, item in by_key.items() if key not in known]

    def _add(self, database: sqlite3.Connection, inputs: list[Any]) -> None:
        """Encode the inputs, and store each one's features and encoding time in the database."""
        with (
            summed_shares(),
            track("Encoding", "--train-sizes or --eval-size") as show,
            without_bars(),
        ):
            for start in range(0, len(inputs), _INPUTS_AT_ONCE):
                chunk = inputs[start : start + _INPUTS_AT_ONCE]
                with Stopwatch() as watch:
                    features, sizes = self._encode(chunk)
                seconds_per_length = watch.seconds / sum(map(len, chunk))
                entries = [
                    (self._key(item), len(rows), seconds_per_length * len(item), rows.tobytes())
                    for item, rows in zip(chunk, np.split(features, np.cumsum(sizes)), strict=False)
                ]
                with database:
                    database.executemany("INSERT INTO features VALUES (?, ?, ?, ?)", entries)
                show((start + len(chunk)) / len(inputs), "")

    def _encode(self, inputs: Sequence[Any]) -> tuple[np.ndarray, list[int]]:
        return self.kind.read(self.encoder, inputs, np.float16)

    def _open(self, path: Path) -> sqlite3.Connection:
        # Features can be traced back to their text, so only the owner may read them.
        path.touch(mode=0o600)
        database = sqlite3.connect(path)
        database.execute(_SCHEMA)
        return database

    def _key(self, item: Any) -> bytes:
        """Return an input's cache key: a digest of its text, its context and the encoder."""
        with_context = (
            document_and_index(item) if self.encoder.options.context == "document" else item
        )
        content = json.dumps(with_context, ensure_ascii=False)
        symbols = "".join(self.encoder.symbols)
        # Runs on different rows add different symbols, and still share the texts that have none.
        if not content.isascii() or not set(symbols).isdisjoint(content + content.lower()):
            content += symbols
        data = content.encode(errors="surrogatepass")
        return hashlib.blake2b(data, digest_size=16, key=self._encoder_digest).digest()

    @cached_property
    def _encoder_digest(self) -> bytes:
        """Return a digest of everything in the encoder and its options that affects the features.

        It includes a sample of the weights, because the model in a folder can be retrained.
        """
        encoder = self.encoder
        original_size = len(encoder.tokenizer) - len(encoder.symbols)
        vocabulary = sorted(
            entry for entry in encoder.tokenizer.get_vocab().items() if entry[1] < original_size
        )
        table = encoder.runner.model.get_input_embeddings().weight
        digest = hashlib.sha256(repr((encoder.options, self.kind, vocabulary, in_bf16())).encode())
        for name, weight in encoder.runner.model.named_parameters():
            # No feature passes through the pooler, which is often made afresh at random.
            if "pooler" not in name:
                rows = weight[:original_size] if weight is table else weight
                digest.update(rows.detach().flatten()[::101].cpu().numpy().tobytes())
        return digest.digest()
