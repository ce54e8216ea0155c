"""word2vec's binary and text files. GloVe's and fastText's `.vec` are the text kind."""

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
from tmcli.settings.tasks import VECTORS

VECTORS_FILE = "vectors.bin"

_HEADER = re.compile(r"\s*([0-9]{1,12})[ \t]+([0-9]{1,12})\s*")


def read_vectors(name: str, encoding: str = "utf-8") -> Vectors:
    path = Path(name).expanduser()
    check_if_run(path)
    if is_run(path) or is_unfinished(path):
        if (task := read_run(path).task) != VECTORS:
            raise InputError(f"{name} is a {task} run. Give a folder from `tmcli vectors train`.")
        path, encoding = path / VECTORS_FILE, "utf-8"
    if not path.is_file():
        raise InputError(
            f"{path} is no file. Give one of vectors, or a folder from `vectors train`."
        )
    read = _binary_rows if suffix_of(path) == ".bin" else _text_rows
    return _gathered(path, read(path, encoding))


def write_vectors(vectors: Vectors, path: Path, binary: bool) -> None:
    require_extra(VECTORS, "gensim")
    from gensim.models import KeyedVectors

    if spaced := [word for word in vectors.words if " " in word]:
        log.warning(f"The format ends a word at a space, so _ is written in {listed(spaced, 3)}.")
    words = [word.replace(" ", "_") for word in vectors.words]
    table = KeyedVectors(vectors.matrix.shape[1])
    table.add_vectors(words, vectors.matrix)
    # gensim writes them in the order of their counts.
    table.expandos["count"] = np.arange(len(table), 0, -1)
    table.save_word2vec_format(str(path.absolute()), binary=binary)


def _gathered(path: Path, rows: Iterable[tuple[str, np.ndarray]]) -> Vectors:
    found: dict[str, np.ndarray] = {}
    repeated = [word for word, vector in rows if found.setdefault(word, vector) is not vector]
    if not found:
        raise InputError(
            f"{path} holds no vectors. Give a file with a word and numbers on each line."
        )
    if repeated:
        log.warning(
            f"{path} has {listed(map(repr, repeated), 3)} more than once. The first is used."
        )
    return Vectors([*found], np.stack([*found.values()]))


def _text_rows(path: Path, encoding: str) -> Iterator[tuple[str, np.ndarray]]:
    """Not read by gensim, which names no line and fails on GloVe's words that hold spaces."""
    promised, width, count = None, 0, 0
    for number, line in enumerate(read_lines(path, encoding), start=1):
        if not (line := line.replace("\t", " ").rstrip("\r\n ")):
            continue
        if not width and (header := _HEADER.fullmatch(line)):
            promised, width = map(int, header.groups())
            continue
        width = width or line.count(" ")
        word, *numbers = line.rsplit(" ", width)
        vector = _numbers(numbers)
        has_more = " " in word and _numbers(word.rsplit(" ", 1)[1:]) is not None
        if vector is None or not width or len(vector) != width or has_more:
            raise InputError(
                f"{path}, line {number}: expected a word and {width or 'its'} numbers, with single "
                "spaces between. Mend the line; a binary file's name must end in .bin."
            )
        count += 1
        yield word, vector
    if promised not in (None, count):
        raise InputError(
            f"{path}, line 1: {promised:,} words are announced, and {count:,} follow. If the file "
            "was cut short on purpose, remove that line."
        )


def _numbers(texts: list[str]) -> np.ndarray | None:
    try:
        with np.errstate(over="ignore"):
            vector = np.array(texts, np.float32)
    except ValueError:
        return None
    return vector if np.isfinite(vector).all() else None


def _binary_rows(path: Path, encoding: str) -> Iterator[tuple[str, np.ndarray]]:
    require_extra(VECTORS, "gensim")
    from gensim.models import KeyedVectors

    try:
        table = KeyedVectors.load_word2vec_format(
            str(path.absolute()), binary=True, encoding=encoding
        )
        if not np.isfinite(table.vectors).all():
            raise ValueError("some numbers are not finite")
    except (ValueError, EOFError, OSError, MemoryError) as error:
        raise InputError(
            f"{path} is not a whole word2vec binary file ({listed([error])}). Fetch it again; of "
            "fastText's files, give the .vec."
        ) from None
    return ((word, table.vectors[row]) for word, row in table.key_to_index.items())
