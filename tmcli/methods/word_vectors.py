"""This module loads the word vectors of `--vectors`, and checks how well they cover the data."""

from collections import Counter
from functools import lru_cache
from pathlib import Path

from tmcli.data.formats.text_files import NotText
from tmcli.errors import InputError
from tmcli.methods.base import require_words
from tmcli.pretraining.vectors.files import read_vectors
from tmcli.pretraining.vectors.word_vectors import Vectors
from tmcli.progress import log

_POOR_COVERAGE = 0.7


def vectors_for(name: str, counts: Counter[str], encoding: str) -> Vectors:
    """Load lower-cased word vectors, and report how much of the training text they cover.

    `counts` holds the frequency of each lower-cased training word. `encoding` is that of the data
    files.
    """
    require_words(counts)
    path = Path(name).expanduser()
    vectors = _read_cached(name, path.stat().st_mtime_ns if path.exists() else 0, encoding)
    coverage = sum(count for word, count in counts.items() if word in vectors.rows) / counts.total()
    summary = f"{len(vectors.words):,} words, which cover {coverage:.1%} of the training text"
    if not coverage:
        raise InputError(
            f"{name} has none of the training words. Give vectors for the same language."
        )
    if coverage < _POOR_COVERAGE:
        log.warning(
            f"{name} has {summary}. Train vectors on similar text with `tmcli vectors train`."
        )
    else:
        log.info(f"Vectors  {name}: {summary}")
    return vectors


@lru_cache(maxsize=1)
def _read_cached(name: str, modified_at: int, encoding: str) -> Vectors:
    """Read a file of word vectors, and cache the result until the modification time changes.

    A comparison needs the vectors for each of its runs, and a large file takes a minute to read.
    """
    try:
        return read_vectors(name).lower_cased()
    except NotText:
        # Published vectors are UTF-8 whatever the data is, so --encoding is only the second choice.
        if encoding == "utf-8":
            raise
        return read_vectors(name, encoding).lower_cased()
