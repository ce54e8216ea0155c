"""Digests of the texts that a model trained on, to know them again in any file and any order."""

import hashlib
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors import numpy as safetensors

from tmcli.data.splits import text_key
from tmcli.runs.record import SEEN_FILE, damaged

_BYTES, _MOST_PLAIN = 8, 1_000_000
LABELLED, PLAIN = "digests", "plain"


def write_seen(
    folder: Path, labelled: Iterable[str], earlier: Sequence[Path] = (), plain: Iterable[str] = ()
) -> None:
    """A model has also seen what the `earlier` runs that it learnt from had seen."""
    tables = {
        kind: np.unique(np.concatenate([_digests(texts), *(_read(run, kind) for run in earlier)]))
        for kind, texts in ((LABELLED, labelled), (PLAIN, islice(plain, _MOST_PLAIN)))
    }
    (folder / SEEN_FILE).write_bytes(safetensors.save(tables))


def count_seen(folder: Path, texts: Iterable[str], kind: str = LABELLED) -> int:
    known = _read(folder, kind)
    return int(np.isin(_digests(texts), known).sum()) if len(known) else 0


def _read(folder: Path, kind: str) -> np.ndarray:
    """Empty where the file was left out of the folder."""
    if not (folder / SEEN_FILE).is_file():
        return _digests([])
    try:
        return safetensors.load_file(folder / SEEN_FILE).get(kind, _digests([]))
    except SafetensorError as error:
        raise damaged(folder, f"{SEEN_FILE}: {error}") from None


def _digests(texts: Iterable[str]) -> np.ndarray:
    keys = (hashlib.blake2b(text_key(text).encode(), digest_size=_BYTES) for text in texts)
    return np.frombuffer(b"".join(key.digest() for key in keys), "<u8")
