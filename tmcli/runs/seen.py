"""Digests of the texts that a model trained on, to know them again in any file and any order."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors import numpy as safetensors

from tmcli.data.splits import text_key
from tmcli.runs.record import SEEN_FILE, damaged

_BYTES = 8


def write_seen(folder: Path, texts: Iterable[str], earlier: Iterable[Path] = ()) -> None:
    """A model has also seen what the `earlier` runs that it learnt from had seen."""
    digests = np.unique(np.concatenate([_digests(texts), *map(_read, earlier)]))
    (folder / SEEN_FILE).write_bytes(safetensors.save({"digests": digests}))


def count_seen(folder: Path, texts: Iterable[str]) -> int:
    return int(np.isin(_digests(texts), _read(folder)).sum())


def _read(folder: Path) -> np.ndarray:
    """None where the file was left out of the folder."""
    if not (folder / SEEN_FILE).is_file():
        return _digests([])
    try:
        return safetensors.load_file(folder / SEEN_FILE)["digests"]
    except (SafetensorError, KeyError) as error:
        raise damaged(folder, f"{SEEN_FILE}: {error}") from None


def _digests(texts: Iterable[str]) -> np.ndarray:
    keys = (hashlib.blake2b(text_key(text).encode(), digest_size=_BYTES) for text in texts)
    return np.frombuffer(b"".join(key.digest() for key in keys), "<u8")
