"""This module reads and writes word vectors in word2vec's binary and text formats.

GloVe's files and fastText's `.vec` files are in the text format.
"""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from tmcli.data.formats.text_files import read_lines, suffix_of
from tmcli.errors import InputError, listed, require_extra
from tmcli.pretraining.vectors.word_vectors import Vectors
from tmcli.progress import log
from tmcli.runs.integrity import check_if_run
from tmcli.runs.record import is_run, is_unfinished, read_run
from tmcli.settings.pretraining import BIDIRECTIONAL_ARCHITECTURES
from tmcli.settings.tasks import VECTORS

VECTORS_FILE = "vectors.bin"

_HEADER = re.compile(r"\s*([0-9]{1,12})[ \t]+([0-9]{1,12})\s*")


def read_vectors(name: str, encoding: str = "utf-8") -> Vectors:
    """Read word vectors from a text file, a `.bin` file or a folder from `tmcli vectors train`."""
    path = Path(name).expanduser()
    check_if_run(path)
    if is_run(path) or is_unfinished(path):
        run = read_run(path)
        if run.method in BIDIRECTIONAL_ARCHITECTURES:
            raise InputError(
                f"{name} has contextual vectors, which only a network takes. Give it to "
                "`tmcli baseline` with --method bilstm, cnn, ffn or dpcnn."
            )
        if run.task != VECTORS:
            raise InputError(
                f"{name} is a {run.task} run. Give a folder from `tmcli vectors train`."
            )
        path, encoding = path / VECTORS_FILE, "utf-8"
    if not path.is_file():
        raise InputError(
            f"{path} is not a file. Give a file of word vectors, or a folder from `vectors train`."
        )
    read = _binary_rows if suffix_of(path) == ".bin" else _text_rows
    return _collect_vectors(path, read(path, encoding))


def write_vectors(vectors: Vectors, path: Path, binary: bool) -> None:
    """Write word vectors in word2vec's binary or text format, keeping the words' order."""
    require_extra(VECTORS, "gensim")
    from gensim.models import KeyedVectors

    if spaced := [word for word in vectors.words if " " in word]:
        log.warning(
            "The word2vec format allows no space in a word, so spaces are written as _ in "
            f"{listed(spaced, 3)}."
        )
    words = [word.replace(" ", "_") for word in vectors.words]
    table = KeyedVectors(vectors.matrix.shape[1])
    table.add_vectors(words, vectors.matrix)
    # gensim writes the words by descending count, so these counts preserve their order.
    for row, word in enumerate(words):
        table.set_vecattr(word, "count", len(words) - row)
    table.save_word2vec_format(str(path.absolute()), binary=binary)


def _collect_vectors(path: Path, rows: Iterable[tuple[str, np.ndarray]]) -> Vectors:
    """Build `Vectors` from (word, vector) rows, keeping the first vector of a repeated word."""
    by_word: dict[str, np.ndarray] = {}
    repeated = []
    for word, vector in rows:
        if word in by_word:
            repeated.append(word)
        else:
            by_word[word] = vector
    if not by_word:
        raise InputError(
            f"{path} holds no vectors. Give a file with a word and numbers on each line."
        )
    if repeated:
        log.warning(
            f"{path} has {listed(map(repr, repeated), 3)} more than once. The first is used."
        )
    return Vectors(list(by_word), np.stack(list(by_word.values())))


def _text_rows(path: Path, encoding: str) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each word and its vector from a file in the text format.

    This replaces gensim's reader, whose errors name no line, and which fails on GloVe's words that
    contain spaces.
    """
    declared_count = None
    width = 0
    count = 0
    for number, line in enumerate(read_lines(path, encoding), start=1):
        line = line.replace("\t", " ").rstrip("\r\n ")
        if not line:
            continue
        if not width and (header := _HEADER.fullmatch(line)):
            declared_count, width = map(int, header.groups())
            continue
        width = width or line.count(" ")
        word, *numbers = line.rsplit(" ", width)
        vector = _parse_vector(numbers)
        has_extra_numbers = " " in word and _parse_vector(word.rsplit(" ", 1)[1:]) is not None
        if vector is None or not width or len(vector) != width or has_extra_numbers:
            raise InputError(
                f"{path}, line {number}: expected a word and {width or 'its'} numbers, with single "
                "spaces between. Correct the line. If the file is binary, give it the ending .bin."
            )
        count += 1
        yield word, vector
    if declared_count not in (None, count):
        raise InputError(
            f"{path}, line 1: {declared_count:,} words are announced, and {count:,} follow. If the "
            "file was shortened on purpose, remove that line."
        )


def _parse_vector(texts: list[str]) -> np.ndarray | None:
    """Parse strings as a float32 vector. Return None if any of them is not a finite number."""
    try:
        with np.errstate(over="ignore"):
            vector = np.array(texts, np.float32)
    except ValueError:
        return None
    return vector if np.isfinite(vector).all() else None


def _binary_rows(path: Path, encoding: str) -> Iterator[tuple[str, np.ndarray]]:
    """Return each word with its vector, from a file in word2vec's binary format."""
    require_extra(VECTORS, "gensim")
    from gensim.models import KeyedVectors

    try:
        # The word2vec tool cuts a long word at a number of bytes, even inside a character.
        table = KeyedVectors.load_word2vec_format(
            str(path.absolute()), binary=True, encoding=encoding, unicode_errors="replace"
        )
        if not np.isfinite(table.vectors).all():
            raise ValueError("some numbers are not finite")
    except (ValueError, EOFError, OSError, MemoryError) as error:
        raise InputError(
            f"{path} is not a whole word2vec binary file ({listed([error])}). Download it again. "
            "For fastText vectors, give the .vec file."
        ) from None
    return ((word, table.vectors[row]) for word, row in table.key_to_index.items())
