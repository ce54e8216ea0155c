"""This module computes a frozen encoder's features through a cache, to encode each text once."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from tmcli.data.document_context import document_and_index
from tmcli.engine.hf.layers import body_parameters
from tmcli.engine.precision import in_bf16
from tmcli.methods.transformer.embeddings.features import EncoderFeatures
from tmcli.methods.transformer.embeddings.store import EmbeddingStore, Entry
from tmcli.methods.transformer.encoder import TextEncoder
from tmcli.methods.transformer.long_texts.window_pooling import mean_of_windows, unit_length
from tmcli.methods.transformer.setup import estimate_seconds
from tmcli.methods.transformer.task_adapters import LOGIT_ADAPTERS
from tmcli.progress import Stopwatch, summed_shares, track, without_bars
from tmcli.tasks.base import per_input

_INPUTS_AT_ONCE = 512


@dataclass(frozen=True)
class FeatureCache:
    """A `FeatureCache` computes an encoder's features, or reads them from an `EmbeddingStore`."""

    encoder: TextEncoder
    extractor: EncoderFeatures
    """This says which layers and which pooling give the features."""
    store: EmbeddingStore | None = None
    """Without a store, nothing is cached. An encoder that is being trained must have none."""

    def features(self, inputs: Sequence[Any]) -> tuple[np.ndarray, list[int]]:
        """Return the inputs' feature vectors as the rows of one array, and each input's row count.

        With pooling, a short text has one row, and a long one has a row for each window unless the
        encoder's options say to average the windows. A text's embedding has unit length. The array
        is float16 to save memory: the words of CoNLL-2003 still take 1.3 GB.
        """
        rows, counts = self._states(inputs)
        if self.extractor.pooling:
            rows, counts = self.extractor.adapter.head_features(rows, counts, self.encoder.options)
        return rows.astype(np.float16, copy=False), counts

    def text_embeddings(self, texts: Sequence[str]) -> np.ndarray:
        """Return a unit-length float32 row for each text. A long one gets its windows' mean."""
        return unit_length(mean_of_windows(*self._states(texts)))

    def expected_seconds(self, inputs: Sequence[Any]) -> float:
        """Estimate the time needed to encode those of the inputs that are not cached yet."""
        by_key = {self.key(item): item for item in self._items(inputs)}
        known = self.store.known(list(by_key)) if self.store else set()
        return estimate_seconds(self._encode, [by_key[key] for key in by_key if key not in known])

    def key(self, item: Any) -> bytes:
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

    @property
    def _splits_pairs(self) -> bool:
        return self.encoder.options.pair_encoding == "separate"

    def _items(self, inputs: Sequence[Any]) -> Sequence[Any]:
        """Return the things that the encoder reads one by one: the inputs, or the pairs' texts."""
        return [text for pair in inputs for text in pair] if self._splits_pairs else inputs

    @property
    def _stored_type(self) -> type:
        return np.float32 if self.extractor.pooling else np.float16

    def _states(self, inputs: Sequence[Any]) -> tuple[np.ndarray, list[int]]:
        """Return the result of `EncoderFeatures.states`, through the store if there is one."""
        if self.store is None or not inputs:
            return self._encode(self._items(inputs))
        options = self.encoder.options
        if options.long != "windows" or options.context == "document":
            # Tokenizing gives the warnings, such as of truncation, that a cached text would miss.
            self.extractor.adapter.encoding(self.encoder, inputs)
        return self._rows(self.store, self._items(inputs))

    def _rows(self, store: EmbeddingStore, items: Sequence[Any]) -> tuple[np.ndarray, list[int]]:
        """Return what `_encode` would return, but encode only the items that `store` lacks."""
        data = bytearray()
        counts = []
        with track("Encoding", "--train-size or --eval-size") as show:
            for start in range(0, len(items), _INPUTS_AT_ONCE):
                chunk = items[start : start + _INPUTS_AT_ONCE]
                keys = [self.key(item) for item in chunk]
                entries = store.read(keys)
                # A run is charged the encoding time of its cache hits too. Otherwise whichever
                # method ran last would look the cheapest.
                Stopwatch.add(sum(entry.seconds for entry in entries.values()))
                unread = {
                    key: item for key, item in zip(keys, chunk, strict=True) if key not in entries
                }
                if unread:
                    new = dict(zip(unread, self._entries(list(unread.values())), strict=True))
                    store.write(new)
                    entries |= new
                for key in keys:
                    data += entries[key].data
                    counts.append(entries[key].rows)
                show((start + len(chunk)) / len(items), "")
        if not data:
            return np.empty((0, 1), self._stored_type), counts
        return np.frombuffer(data, self._stored_type).reshape(sum(counts), -1), counts

    def _entries(self, items: list[Any]) -> list[Entry]:
        """Encode the items, and share the time that it takes among them by their lengths."""
        with Stopwatch() as watch, summed_shares(warn=False), without_bars():
            rows, counts = self._encode(items)
        seconds_per_length = watch.seconds / max(1, sum(map(len, items)))
        return [
            Entry(len(block), seconds_per_length * len(item), block.tobytes())
            for item, block in zip(items, per_input(rows, counts), strict=True)
        ]

    def _encode(self, items: Sequence[Any]) -> tuple[np.ndarray, list[int]]:
        extractor = self.extractor
        if self._splits_pairs:
            extractor = replace(extractor, adapter=LOGIT_ADAPTERS["text"])
        return extractor.states(self.encoder, items, self._stored_type)

    @cached_property
    def _encoder_digest(self) -> bytes:
        """Return a digest of the weights, the tokenizer and the options that affect the features.

        It covers every weight, because the model in a folder can be retrained.
        """
        encoder = self.encoder
        backend = encoder.tokenizer.backend_tokenizer
        original_size = len(encoder.tokenizer) - len(encoder.symbols)
        vocabulary = sorted(
            entry for entry in backend.get_vocab().items() if entry[1] < original_size
        )
        tokenizing = (backend.normalizer, backend.pre_tokenizer, backend.post_processor)
        # These two options apply only after the cached step.
        options = replace(encoder.options, window_pooling="mean", pair_encoding=None)
        model = encoder.runner.model
        # Adding symbols changes the size of the vocabulary, but not the other texts' features.
        config = model.config.to_dict() | {"_name_or_path": None, "vocab_size": None}
        # A pretrained model's files name the class that has its pretraining heads.
        config["architectures"] = [type(model).__name__]
        described = (options, self.extractor, vocabulary, tokenizing, config, in_bf16(model))
        digest = hashlib.sha256(repr(described).encode())
        table = model.get_input_embeddings().weight
        # No feature passes through the pooler, which is often made afresh at random.
        weights = [*body_parameters(model).values()]
        if self.extractor.dense:
            weights += self.extractor.dense.parameters()
        for weight in weights:
            rows = weight[:original_size] if weight is table else weight
            digest.update(rows.detach().cpu().contiguous().numpy().data)
        return digest.digest()
