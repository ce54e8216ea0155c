"""Digests of the rows that a run trained on and held out, to know them again in any file."""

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
from tmcli.data.leakage.copies import fingerprints, has_near_duplicate, input_copy_key
from tmcli.data.leakage.keys import digests, text_key
from tmcli.runs.record import SEEN_FILE, damaged

MOST_PLAIN = 1_000_000
# The names of the tables in the file. A table that the file lacks counts as empty.
_TEXTS = "digests"
_PLAIN = "plain"
_COPY_KEYS = "copy_keys"
_NEAR_DUPLICATES = "near_duplicates"
_IDS = "ids"
_BOILERPLATE = "boilerplate"
_HELD_OUT = "held_out"
_INHERITED = (_TEXTS, _PLAIN, _COPY_KEYS, _IDS)


def write_seen(
    folder: Path,
    train: Sequence[Example] = (),
    earlier: Sequence[Path] = (),
    plain: Iterable[str] = (),
    further: Sequence[Example] = (),
    splits: Mapping[str, Sequence[Example]] | None = None,
    held_out: Sequence[Example] = (),
) -> None:
    """Record what a model trained on, and which rows fell in each of its `splits`.

    `further` are the examples of its further tasks, and `plain` its unlabelled texts. It has
    also seen all that the `earlier` runs, which it learnt from, had seen. The `held_out` examples
    are known to have no copy or group in `train`.
    """
    labelled = [*train, *further]
    bands, boilerplate = fingerprints(train)
    tables = {
        _TEXTS: digests(text_key(example.text) for example in labelled),
        _PLAIN: digests(map(text_key, islice(plain, MOST_PLAIN))),
        _COPY_KEYS: _copy_digests(example.input for example in labelled),
        _IDS: digests(one for example in train for one in example.ids),
        _BOILERPLATE: boilerplate,
    }
    for run in map(Seen.read, earlier):
        for name in _INHERITED:
            tables[name] = np.concatenate([tables[name], run.table(name)])
        bands = np.concatenate([bands, run.tables.get(_NEAR_DUPLICATES, bands[:0])])
    tables[_HELD_OUT] = _copy_digests(example.input for example in held_out)
    for name, rows in (splits or {}).items():
        tables[f"rows.{name}"] = row_digests((e.line, e.input) for e in rows)
    sorted_tables = {name: np.unique(table) for name, table in tables.items()}
    (folder / SEEN_FILE).write_bytes(safetensors.save(sorted_tables | {_NEAR_DUPLICATES: bands}))


def row_digests(rows: Iterable[tuple[int, Any]]) -> np.ndarray:
    """Return a digest of each row's line number and input."""
    return digests(f"{line} {input_copy_key(model_input)}" for line, model_input in rows)


@dataclass(frozen=True)
class Seen:
    """What a run recorded. Each method returns a truth value for each item that it is given."""

    tables: Mapping[str, np.ndarray]

    @classmethod
    def read(cls, folder: Path) -> "Seen":
        """Read the record. It is empty if the file was left out of the folder."""
        if not (folder / SEEN_FILE).is_file():
            return cls({})
        try:
            return cls(safetensors.load_file(folder / SEEN_FILE))
        except SafetensorError as error:
            raise damaged(folder, f"{SEEN_FILE}: {error}") from None

    def table(self, name: str) -> np.ndarray:
        """Return a table of sorted digests."""
        return self.tables.get(name, digests([]))

    def rows(self, split: str) -> np.ndarray:
        """Return the `row_digests` of a split."""
        return self.table(f"rows.{split}")

    def trained_on(self, inputs: Sequence[Any]) -> np.ndarray:
        """Tell which inputs it trained on, ignoring case, spacing, punctuation and pair order."""
        texts = [item if isinstance(item, str) else " ".join(item) for item in inputs]
        return self._has(_COPY_KEYS, _copy_digests(inputs)) | self._has_texts(_TEXTS, texts)

    def trained_on_copies(self, examples: Sequence[Example]) -> np.ndarray:
        """Tell which examples it trained on, or on a near-duplicate of."""
        found = self.trained_on([example.input for example in examples])
        if len(known := self.table(_NEAR_DUPLICATES)):
            bands, _ = fingerprints(examples, self.table(_BOILERPLATE))
            if len(bands):
                found |= has_near_duplicate(bands, known) & ~self._held_out(examples)
        return found

    def trained_on_groups(self, examples: Sequence[Example]) -> np.ndarray:
        """Tell which examples belong to a group that it trained on."""
        ids = sorted({one for example in examples for one in example.ids})
        known = {one for one, has in zip(ids, self._has(_IDS, digests(ids)), strict=True) if has}
        found = np.array([not known.isdisjoint(example.ids) for example in examples], bool)
        return found & ~self._held_out(examples) if known else found

    def read_without_labels(self, texts: Sequence[str]) -> np.ndarray:
        """Tell which texts it trained on as plain text."""
        return self._has_texts(_PLAIN, texts)

    def _held_out(self, examples: Sequence[Example]) -> np.ndarray:
        """Tell which examples the run held out. Splitting has checked those for leaks."""
        return self._has(_HELD_OUT, _copy_digests(example.input for example in examples))

    def _has_texts(self, name: str, texts: Sequence[str]) -> np.ndarray:
        """These digests are of the text as it was given, in either Unicode form."""
        found = np.zeros(len(texts), bool)
        for form in ("NFC", "NFD") if len(self.table(name)) else ():
            found |= self._has(name, digests(text_key(normalize(form, text)) for text in texts))
        return found

    def _has(self, name: str, wanted: np.ndarray) -> np.ndarray:
        table = self.table(name)
        if not len(table):
            return np.zeros(wanted.shape, bool)
        return table[np.searchsorted(table, wanted).clip(max=len(table) - 1)] == wanted


def _copy_digests(inputs: Iterable[Any]) -> np.ndarray:
    return digests(map(input_copy_key, inputs))
