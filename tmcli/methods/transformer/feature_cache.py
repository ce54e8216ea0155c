"""A frozen encoder's features, kept on disk so that several runs read each text once."""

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

from tmcli.data.document_context import surroundings
from tmcli.engine.devices import in_bf16
from tmcli.methods.transformer.encoder import TextEncoder
from tmcli.methods.transformer.features import EncoderFeatures
from tmcli.progress import Stopwatch, summed_shares, track, without_bars

_INPUTS_AT_ONCE = 512
_SCHEMA = (
    "CREATE TABLE IF NOT EXISTS features (key BLOB PRIMARY KEY, rows INT, seconds REAL, data BLOB)"
)


@dataclass(frozen=True)
class FeatureCache:
    encoder: TextEncoder
    kind: EncoderFeatures
    path: Path | None = None
    """With none, nothing is kept."""

    def features(self, inputs: Sequence[Any]) -> tuple[np.ndarray, list[int]]:
        """The rows of all inputs, and how many each input has.

        At half precision: the words of CoNLL-2003 then take 1.3 GB.
        """
        if self.path is None or not inputs:
            return self._read(inputs)
        keys, unread = [*map(self._key, inputs)], self.unread(inputs)
        with closing(self._open(self.path)) as store:
            self._add(store, unread)
            query = "SELECT rows, seconds, data FROM features WHERE key = ?"
            sizes, seconds, blocks = zip(
                *(store.execute(query, [key]).fetchone() for key in keys), strict=True
            )
        # A run's cost is what it would be alone, or the cheapest method would be the last one run.
        fresh = {*map(self._key, unread)}
        Stopwatch.add(
            sum(spent for key, spent in zip(keys, seconds, strict=True) if key not in fresh)
        )
        return np.frombuffer(bytearray().join(blocks), np.float16).reshape(sum(sizes), -1), [*sizes]

    def unread(self, inputs: Sequence[Any]) -> list[Any]:
        known = set()
        if self.path is not None and self.path.exists():
            with closing(self._open(self.path)) as store:
                known = {key for (key,) in store.execute("SELECT key FROM features")}
        by_key = {self._key(item): item for item in inputs}
        return [item for key, item in by_key.items() if key not in known]

    def _add(self, store: sqlite3.Connection, inputs: list[Any]) -> None:
        with (
            summed_shares(),
            track("Encoding", "--train-sizes or --eval-size") as show,
            without_bars(),
        ):
            for start in range(0, len(inputs), _INPUTS_AT_ONCE):
                chunk = inputs[start : start + _INPUTS_AT_ONCE]
                with Stopwatch() as watch:
                    features, sizes = self._read(chunk)
                each = watch.seconds / sum(map(len, chunk))
                entries = [
                    (self._key(item), len(rows), each * len(item), rows.tobytes())
                    for item, rows in zip(chunk, np.split(features, np.cumsum(sizes)), strict=False)
                ]
                with store:
                    store.executemany("INSERT INTO features VALUES (?, ?, ?, ?)", entries)
                show((start + len(chunk)) / len(inputs), "")

    def _read(self, inputs: Sequence[Any]) -> tuple[np.ndarray, list[int]]:
        return self.kind.read(self.encoder, inputs, np.float16)

    def _open(self, path: Path) -> sqlite3.Connection:
        # Features can be traced back to their text, so only the owner may read them.
        path.touch(mode=0o600)
        store = sqlite3.connect(path)
        store.execute(_SCHEMA)
        return store

    def _key(self, item: Any) -> bytes:
        read = surroundings(item) if self.encoder.options.context == "document" else item
        content, symbols = json.dumps(read, ensure_ascii=False), "".join(self.encoder.symbols)
        # Runs on different rows add different symbols, and still share the texts that have none.
        if not content.isascii() or not set(symbols).isdisjoint(content + content.lower()):
            content += symbols
        data = content.encode(errors="surrogatepass")
        return hashlib.blake2b(data, digest_size=16, key=self._reading).digest()

    @cached_property
    def _reading(self) -> bytes:
        """Of all that decides the features. The weights count, since a folder can be retrained."""
        encoder = self.encoder
        known = len(encoder.tokenizer) - len(encoder.symbols)
        vocabulary = sorted(one for one in encoder.tokenizer.get_vocab().items() if one[1] < known)
        table = encoder.runner.model.get_input_embeddings().weight
        digest = hashlib.sha256(repr((encoder.options, self.kind, vocabulary, in_bf16())).encode())
        for name, weight in encoder.runner.model.named_parameters():
            # No feature passes through the pooler, which is often made afresh at random.
            if "pooler" not in name:
                rows = weight[:known] if weight is table else weight
                digest.update(rows.detach().flatten()[::101].cpu().numpy().tobytes())
        return digest.digest()
