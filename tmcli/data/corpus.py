"""Plain text as a stream of documents, so that a corpus need not fit in memory."""

import hashlib
import heapq
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby, islice
from pathlib import Path

from tmcli.data.columns import label_candidates, text_columns
from tmcli.data.dataset import CUT, read_dataset, with_cuts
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
    words: int
    fingerprint: str
    held_out_keys: frozenset[bytes]
    part_fingerprints: list[str]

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
    part_fingerprints = []
    for part in parts:
        own = hashlib.sha256()
        for text in _stream([part]):
            digest.update(key := _key(text))
            own.update(key)
            size, words = size + 1, words + len(text.split())
            smallest.append(key)
            if len(smallest) > 10 * _MOST_HELD_OUT:
                smallest = heapq.nsmallest(_MOST_HELD_OUT, set(smallest))
        part_fingerprints.append(own.hexdigest()[:16])
    if not size:
        raise InputError(f"The corpus {listed(names)} is empty. Give files that hold text.")
    distinct = sorted(set(smallest))
    count = min(max(2, round(_HELD_OUT_SHARE * size)), _MOST_HELD_OUT, len(distinct) // 2)
    log.info(f"Size     {size:,} documents, {words:,} words")
    return Corpus(
        parts, size, words, digest.hexdigest()[:16], frozenset(distinct[:count]), part_fingerprints
    )


def _key(text: str) -> bytes:
    return hashlib.blake2b(text.encode(), digest_size=12).digest()


def _stream(parts: Sequence[Documents]) -> Iterator[str]:
    return (text.strip() for part in parts for text in part() if text.strip())


def _open(
    name: str, settings: SplitSettings, split: str | None, among: bool = False
) -> list[Documents]:
    path = local_path(name)
    if path is None or not path.is_dir() or _has_split_files(path):
        return [_documents(open_splits(name, settings), settings, split)]
    folders = [inner for inner in sorted(path.iterdir()) if inner.is_dir() and inner.name[0] != "."]
    # Folders called train and test are splits, as files of those names are.
    if any(folder.name == "train" for folder in folders):
        folders = [folder for folder in folders if split_named(folder.name) == (split or "train")]
    sources = [open_file(file, settings) for file in data_files(path)]
    texts = [source for source in sources if isinstance(source, TextFile)]
    among = among or len(texts) + len(folders) > 1
    if texts and among:
        log.info(f"Corpus   {name}: {len(texts):,} text files")
    parts: list[Documents] = [
        partial(_text_documents, source.path, settings.encoding, one_of_many=True)
        if isinstance(source, TextFile) and among
        else _documents({"train": source}, settings, split)
        for source in sources
    ]
    return parts + [
        part for folder in folders for part in _open(str(folder), settings, split, among)
    ]


def _has_split_files(folder: Path) -> bool:
    """Whether it is a data set, and not texts of which one is called `train-strike.txt`."""
    files = data_files(folder)
    splits = [split for file in files if (split := split_named(file.name))]
    several = len(set(splits)) > 1 and len(splits) * 2 >= len(files)
    return several or any("train" in file.name.lower().split(".") for file in files)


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
        text = text_columns(source, settings)
        labels = label_candidates(source, text, settings)
        if len(labels) != 1:
            log.info(f"Corpus   {name}: text = {' + '.join(text)}, a document a row")
            if labels and split:
                log.warning(
                    f"{name} is read whole. If a model will be tested on a part of it, name its "
                    f"labels ({listed(labels)}) with --label-column, so that the part stays unseen."
                )
            return lambda: (
                joined_text(cells, text, f"{name}, line {n}") for n, cells in source.rows()
            )
    dataset = read_dataset(name, sources, settings)
    if split and "train" in sources:
        dataset = with_cuts(dataset, settings)
    examples = dataset.examples(split or "train")
    log.info(
        f"Corpus   {name}: {dataset.columns}; text of {len(examples):,} {split or 'labelled'} rows"
    )
    withheld = sum(len(part) for part in dataset.splits.values() if part.origin == CUT)
    if withheld and split == "train":
        log.info(
            f"         {withheld:,} stay unseen for scoring; --dev-size 0 --test-size 0 reads all"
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
    has_blanks = sum(filled for filled, _ in groupby(bool(line.strip()) for line in head)) > 1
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
