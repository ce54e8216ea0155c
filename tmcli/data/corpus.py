"""Plain text as a stream of documents, so that a corpus need not fit in memory."""

import hashlib
import heapq
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby, islice
from pathlib import Path

from tmcli.data.columns import choose_columns
from tmcli.data.dataset import read_dataset, with_cuts
from tmcli.data.examples import Example
from tmcli.data.files import read_lines
from tmcli.data.formats import Source, TextFile, open_file
from tmcli.data.reading import joined_text, name_of
from tmcli.data.sources import data_files, local_path, open_splits, split_named
from tmcli.data.tables import Table
from tmcli.errors import InputError, listed
from tmcli.progress import log
from tmcli.settings.groups import SplitSettings

Documents = Callable[[], Iterable[str]]
"""Starts a fresh pass. A document's lines are its paragraphs or sentences."""

_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.05, 2000
_WIKITEXT_TITLE = re.compile(r" = [^=].* = \s*")


@dataclass(frozen=True)
class Corpus:
    parts: list[Documents]
    size: int
    fingerprint: str
    held_out_keys: frozenset[bytes]

    def documents(self, held_out: bool | None = None) -> Iterator[str]:
        """All documents, or those on one side of the held-out cut."""
        for text in _stream(self.parts):
            if held_out is None or (_key(text) in self.held_out_keys) == held_out:
                yield text


def load_corpus(
    names: Sequence[str], settings: SplitSettings, split: str | None = "train"
) -> Corpus:
    """Open the sources and count them.

    Of labelled data only `split` is read, cut as for training. None takes a lone file whole.
    """
    parts = [part for name in names for part in _open(name, settings, split)]
    digest, size, words = hashlib.sha256(), 0, 0
    # The documents with the smallest digests are held out: equal texts share a side, and a
    # vocabulary and a model built apart agree on which they are.
    smallest: list[bytes] = []
    for text in _stream(parts):
        digest.update(key := _key(text))
        size, words = size + 1, words + len(text.split())
        smallest.append(key)
        if len(smallest) > 10 * _MOST_HELD_OUT:
            smallest = heapq.nsmallest(_MOST_HELD_OUT, set(smallest))
    if not size:
        raise InputError(f"The corpus {listed(names)} is empty. Give files that hold text.")
    distinct = sorted(set(smallest))
    count = min(max(2, round(_HELD_OUT_SHARE * size)), _MOST_HELD_OUT, len(distinct) // 2)
    log.info(f"Size     {size:,} documents, {words:,} words")
    return Corpus(parts, size, digest.hexdigest()[:16], frozenset(distinct[:count]))


def _key(text: str) -> bytes:
    return hashlib.blake2b(text.encode(), digest_size=12).digest()


def _stream(parts: Sequence[Documents]) -> Iterator[str]:
    return (text.strip() for part in parts for text in part() if text.strip())


def _open(name: str, settings: SplitSettings, split: str | None) -> list[Documents]:
    path = local_path(name)
    if path and path.is_dir() and not _has_split_files(path):
        folders = [path, *sorted(folder for folder in path.rglob("*/") if _visible(folder, path))]
        files = [file for folder in folders for file in data_files(folder)]
        sources = [open_file(file, settings) for file in files]
        texts = [source.path for source in sources if isinstance(source, TextFile)]
        if len(texts) > 1:
            log.info(f"Corpus   {name}: {len(texts):,} text files")
        return [
            partial(_text_documents, source.path, settings.encoding, one_of_many=True)
            if isinstance(source, TextFile) and len(texts) > 1
            else _documents({"train": source}, settings, split)
            for source in sources
        ]
    return [_documents(open_splits(name, settings), settings, split)]


def _has_split_files(folder: Path) -> bool:
    """Whether it is a data set, and not texts of which one is called `train-strike.txt`."""
    files = data_files(folder)
    splits = [split for file in files if (split := split_named(file.name))]
    return len(splits) * 2 >= len(files) > 0 or {"train", "test"} == set(splits) - {"dev"}


def _visible(folder: Path, root: Path) -> bool:
    return not any(part.startswith(".") for part in folder.relative_to(root).parts)


def _documents(sources: dict[str, Source], settings: SplitSettings, split: str | None) -> Documents:
    source = sources.get(split or "train") or sources.get("train")
    if source is None:
        found = listed(map(name_of, sources.values()))
        raise InputError(f"There is no {split} split beside {found}. Name the files to read.")
    name = name_of(source)
    if isinstance(source, TextFile):
        log.info(f"Corpus   {name}: plain text")
        return partial(_text_documents, source.path, settings.encoding)
    if isinstance(source, Table):
        columns = choose_columns(source, settings, label_needed=False)
        if columns.label is None and not columns.holds_tokens:
            log.info(f"Corpus   {name}: {columns}, a document a row")
            return lambda: (
                joined_text(cells, columns.text, f"{name}, line {line}")
                for line, cells in source.rows()
            )
    dataset = read_dataset(name, sources, settings)
    if split and "train" in sources:
        dataset = with_cuts(dataset, settings)
    examples = dataset.examples(split or "train")
    log.info(
        f"Corpus   {name}: {dataset.columns}; text of {len(examples):,} {split or 'labelled'} rows"
    )
    return partial(_example_documents, examples, dataset.task == "tagging")


def _example_documents(examples: list[Example], join_groups: bool) -> Iterator[str]:
    for group, members in groupby(examples, lambda example: example.group):
        texts = [example.text for example in members]
        yield from ["\n".join(texts)] if join_groups and group is not None else texts


def _text_documents(path: Path, encoding: str, one_of_many: bool = False) -> Iterator[str]:
    """By the first that applies: WikiText titles, a file among many, blank lines, lines."""
    head = list(islice(read_lines(path, encoding), 2000))
    titled = any(_WIKITEXT_TITLE.fullmatch(line) for line in head[:5])
    has_blanks = bool(re.search(r"\n\s*\n", "".join(head).strip()))
    lines: list[str] = []
    for line in read_lines(path, encoding):
        if titled:
            opens = bool(_WIKITEXT_TITLE.fullmatch(line))
        else:
            opens = not one_of_many and not (has_blanks and line.strip())
        if opens and lines:
            yield "\n".join(lines)
            lines = []
        if line.strip():
            lines.append(line.strip())
    yield "\n".join(lines)
