"""Opening `--vectors` for some training words."""

from collections import Counter
from functools import lru_cache
from pathlib import Path

from tmcli.errors import InputError
from tmcli.methods.base import require_words
from tmcli.pretraining.vectors.files import read_vectors
from tmcli.pretraining.vectors.word_vectors import Vectors
from tmcli.progress import log

_POOR_COVERAGE = 0.7


def vectors_for(name: str, counts: Counter[str]) -> Vectors:
    """In lower case, as the words are."""
    require_words(counts)
    path = Path(name).expanduser()
    vectors = _read(name, path.stat().st_mtime_ns if path.exists() else 0)
    share = sum(count for word, count in counts.items() if word in vectors.rows) / counts.total()
    fit = f"{len(vectors.words):,} words, which are {share:.1%} of the training text"
    if not share:
        raise InputError(f"{name} has none of the training words. Give vectors of their language.")
    if share < _POOR_COVERAGE:
        log.warning(f"{name} has {fit}. Learn vectors from such text with `tmcli vectors train`.")
    else:
        log.info(f"Vectors  {name}: {fit}")
    return vectors


@lru_cache(maxsize=1)
def _read(name: str, changed_at: int) -> Vectors:
    """A comparison asks for each of its runs, and a large file takes a minute."""
    return read_vectors(name).lower_cased()
