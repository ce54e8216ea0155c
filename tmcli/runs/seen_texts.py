"""This module stores hashes of the examples that a model was trained on or that were held out.

The hashes let later commands recognise those examples in any file, though no text is stored.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np
from safetensors import SafetensorError
from safetensors import numpy as safetensors

from tmcli.data.examples import Example
from tmcli.data.leakage.duplicate_keys import digests, text_key
from tmcli.data.leakage.duplicates import fingerprints, has_near_duplicate, input_duplicate_key
from tmcli.runs.record import SEEN_FILE, damaged

MAX_UNLABELLED_TEXTS = 1_000_000
"""At most this many unlabelled training texts have their hashes saved with a model."""
# These are the names of the tables in the file. A table that the file lacks counts as empty.
_TEXTS = "digests"
_PLAIN = "plain"
_COPY_KEYS = "copy_keys"
_NEAR_DUPLICATES = "near_duplicates"
_IDS = "ids"
_BOILERPLATE = "boilerplate"
_HELD_OUT = "held_out"
_CALIBRATED = "calibrated"
_INHERITED = (_TEXTS, _PLAIN, _COPY_KEYS, _IDS)


def write_seen(
    folder: Path,
    train: Sequence[Example] = (),
    earlier: Sequence[Path] = (),
    unlabelled: Iterable[str] = (),
    auxiliary: Sequence[Example] = (),
    splits: Mapping[str, Sequence[Example]] | None = None,
    held_out: Sequence[Example] = (),
) -> None:
    """Write `seen.safetensors`, which holds hashes of a model's training data and of each split.

    Later commands use the hashes to detect test data that the model was trained on. The training
    data is `train`, the `unlabelled` texts, and the `auxiliary` examples of other tasks in
    multi-task training. `earlier` lists the folders of models that this one learnt from, such as a
    teacher, and their training data counts as this model's too.

    `splits` maps each split's name to its examples. `held_out` lists examples that are already
    known to share no duplicate or group id (such as an author) with `train`.
    """
    labelled = [*train, *auxiliary]
    bands, boilerplate = fingerprints(train)
    tables = {
        _TEXTS: digests(text_key(example.text) for example in labelled),
        _PLAIN: digests(map(text_key, islice(unlabelled, MAX_UNLABELLED_TEXTS))),
        _COPY_KEYS: _copy_digests(example.input for example in labelled),
        _IDS: digests(group_id for example in train for group_id in example.ids),
        _BOILERPLATE: boilerplate,
    }
    for run in map(Seen.read, earlier):
        for name in _INHERITED:
            tables[name] = np.concatenate([tables[name], run.table(name)])
        bands = np.concatenate([bands, run.tables.get(_NEAR_DUPLICATES, bands[:0])])
    tables[_HELD_OUT] = _copy_digests(example.input for example in held_out)
    for name, rows in (splits or {}).items():
        tables[f"rows.{name}"] = row_digests((example.line, example.input) for example in rows)
    sorted_tables = {name: np.unique(table) for name, table in tables.items()}
    (folder / SEEN_FILE).write_bytes(safetensors.save(sorted_tables | {_NEAR_DUPLICATES: bands}))


def write_seen_with_calibration(folder: Path, original: "Seen", inputs: Sequence[Any]) -> None:
    """Write a model's hashes to `folder`, with those of the `inputs` that calibrated it."""
    tables = dict(original.tables) | {_CALIBRATED: np.unique(_copy_digests(inputs))}
    (folder / SEEN_FILE).write_bytes(safetensors.save(tables))


def row_digests(rows: Iterable[tuple[int, Any]]) -> np.ndarray:
    """Return a 64-bit hash of each row of a data file, from its line number and input text."""
    return digests(f"{line} {input_duplicate_key(model_input)}" for line, model_input in rows)


@dataclass(frozen=True)
class Seen:
    """A `Seen` holds hashes of a model's training data, to tell which texts it was trained on."""

    tables: Mapping[str, np.ndarray]

    @classmethod
    def read(cls, folder: Path) -> "Seen":
        """Read the hashes of a model's training data from the `seen.safetensors` in its folder.

        The result is empty if the folder lacks that file.
        """
        if not (folder / SEEN_FILE).is_file():
            return cls({})
        try:
            return cls(safetensors.load_file(folder / SEEN_FILE))
        except SafetensorError as error:
            raise damaged(folder, f"{SEEN_FILE}: {error}") from None

    def table(self, name: str) -> np.ndarray:
        """Return the hashes stored under `name` in `seen.safetensors`, or an empty array."""
        return self.tables.get(name, digests([]))

    def rows(self, split: str) -> np.ndarray:
        """Return the sorted hashes of the rows that were in `split` when the model was trained.

        `split` is a name such as "test". Each hash covers a row's text and its line number in the
        data file.
        """
        return self.table(f"rows.{split}")

    def trained_on(self, inputs: Sequence[Any]) -> np.ndarray:
        """Return a boolean array that says which inputs were among the model's labelled examples.

        Only training examples count. The comparison ignores case, spacing, punctuation and the
        order of a pair's texts.
        """
        texts = [item if isinstance(item, str) else " ".join(item) for item in inputs]
        return self._has(_COPY_KEYS, _copy_digests(inputs)) | self._has_texts(_TEXTS, texts)

    def trained_on_duplicates(self, examples: Sequence[Example]) -> np.ndarray:
        """Return a boolean array that marks duplicates and near-duplicates of training examples."""
        matches = self.trained_on([example.input for example in examples])
        if len(known := self.table(_NEAR_DUPLICATES)):
            bands, _ = fingerprints(examples, self.table(_BOILERPLATE))
            if len(bands):
                matches |= has_near_duplicate(bands, known) & ~self._held_out(examples)
        return matches

    def trained_on_groups(self, examples: Sequence[Example]) -> np.ndarray:
        """Return a boolean array that marks the examples that share a group id with training data.

        A group id is a value such as an author or a document. Examples that were held out when the
        data was split are never marked.
        """
        ids = sorted({group_id for example in examples for group_id in example.ids})
        known = {
            group_id
            for group_id, is_known in zip(ids, self._has(_IDS, digests(ids)), strict=True)
            if is_known
        }
        matches = np.array([not known.isdisjoint(example.ids) for example in examples], bool)
        return matches & ~self._held_out(examples) if known else matches

    def read_without_labels(self, texts: Sequence[str]) -> np.ndarray:
        """Return a boolean array that marks the texts that were in the unlabelled training data."""
        return self._has_texts(_PLAIN, texts)

    def held_out(self, inputs: Sequence[Any]) -> np.ndarray:
        """Return a boolean array that marks the inputs that were in dev or test."""
        if not len(self.table(_HELD_OUT)):
            return np.zeros(len(inputs), bool)
        return self._has(_HELD_OUT, _copy_digests(inputs))

    def calibrated_on(self, inputs: Sequence[Any]) -> np.ndarray:
        """Return a boolean array that marks the inputs on which `tmcli calibrate` was run."""
        return self._has(_CALIBRATED, _copy_digests(inputs))

    def _held_out(self, examples: Sequence[Example]) -> np.ndarray:
        """Return a boolean array that marks the examples that tmcli held out of training.

        When tmcli split the data, it made sure that these examples share no duplicate or group id
        (such as an author) with the training examples, so they need no second check.
        """
        return self.held_out([example.input for example in examples])

    def _has_texts(self, name: str, texts: Sequence[str]) -> np.ndarray:
        """Return a boolean array that says which texts have their hash in the stored array `name`.

        Texts were hashed without Unicode normalisation, so "é" may have been one code point or two.
        Each text is therefore looked up in both its NFC and its NFD form.
        """
        matches = np.zeros(len(texts), bool)
        if not len(self.table(name)):
            return matches
        for form in ("NFC", "NFD"):
            matches |= self._has(name, digests(text_key(normalize(form, text)) for text in texts))
        return matches

    def _has(self, name: str, wanted: np.ndarray) -> np.ndarray:
        table = self.table(name)
        if not len(table):
            return np.zeros(wanted.shape, bool)
        return table[np.searchsorted(table, wanted).clip(max=len(table) - 1)] == wanted


def _copy_digests(inputs: Iterable[Any]) -> np.ndarray:
    return digests(map(input_duplicate_key, inputs))
