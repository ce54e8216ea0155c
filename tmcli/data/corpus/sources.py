"""From a CORPUS argument to its documents."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path

from tmcli.data.corpus.documents import DESCRIPTIONS, documents_in, layout_of
from tmcli.data.dataset import CUT
from tmcli.data.examples import Example
from tmcli.data.formats.class_folders import has_class_folders
from tmcli.data.formats.detect import TABLES, Source, TextFile, open_file
from tmcli.data.formats.table import Table
from tmcli.data.formats.text_files import (
    first_lines,
    read_lines,
    subfolders,
    suffix_of,
    visible_files,
)
from tmcli.data.load import read_dataset
from tmcli.data.schema.cells import joined_text
from tmcli.data.schema.columns import label_candidates, text_columns
from tmcli.data.schema.infer_task import flags_of, task_by_names
from tmcli.data.schema.label_checks import DoubtfulTask
from tmcli.data.sources import data_files, local_path, open_splits, split_named
from tmcli.data.splits.make_splits import with_cuts
from tmcli.errors import InputError, listed
from tmcli.progress import log
from tmcli.settings.data_options import ReadSettings

Documents = Callable[[], Iterable[str]]
"""Starts a fresh pass. A document's lines are its paragraphs or sentences."""

_LINES_TO_JUDGE = 2000
_FEWEST_IN_CLASSES, _LARGEST_EXAMPLE_BYTES = 10, 200_000


def open_corpus(name: str, settings: ReadSettings, split: str | None) -> list[Documents]:
    return [
        part if callable(part) else _documents(part, settings, split)
        for part in corpus_parts(name, settings, split)
    ]


def corpus_parts(
    name: str, settings: ReadSettings, split: str | None, among: bool = False
) -> list[Documents | dict[str, Source]]:
    """Plain text as its documents, and any other data as its splits."""
    path = local_path(name)
    if path is None or not path.is_dir() or _is_data_set(path, settings):
        is_text = path and path.is_file() and _named_as_text(path, settings)
        sources = {"train": TextFile(path)} if path and is_text else open_splits(name, settings)
        return [_plain_or_splits(dict(sources), settings, split)]
    folders = subfolders(path)
    # Folders called train and test are splits, as files of those names are.
    if any(folder.name == "train" for folder in folders):
        folders = [folder for folder in folders if split_named(folder.name) == (split or "train")]
    files = [
        TextFile(file) if _named_as_text(file, settings) else open_file(file, settings)
        for file in data_files(path)
    ]
    texts = [source for source in files if isinstance(source, TextFile)]
    among = among or len(texts) + len(folders) > 1
    layouts = {text: _layout(text, settings, among) for text in texts}
    if texts:
        found = listed(DESCRIPTIONS[layout] for layout in dict.fromkeys(layouts.values()))
        log.info(f"Corpus   {name}: plain text, files: {len(texts):,}; {found}")
    parts: list[Documents | dict[str, Source]] = [
        partial(_text_documents, source, settings.encoding, layouts[source])
        if isinstance(source, TextFile)
        else {"train": source}
        for source in files
    ]
    return parts + [
        part for inner in folders for part in corpus_parts(str(inner), settings, split, among)
    ]


def _named_as_text(path: Path, settings: ReadSettings) -> bool:
    return settings.documents not in (None, "record") and suffix_of(path) not in TABLES


def _is_data_set(folder: Path, settings: ReadSettings) -> bool:
    """Whether it has splits or classes, and is not texts of which one is `train-strike.txt`."""
    files = data_files(folder)
    splits = [split for file in files if (split := split_named(file.name))]
    several = len(set(splits)) > 1 and len(splits) * 2 >= len(files)
    if several or any("train" in file.name.lower().split(".") for file in files):
        return True
    if (folder / "train").is_dir():
        return not settings.documents and has_class_folders(folder / "train")
    if settings.documents or files or not has_class_folders(folder):
        return False
    texts = [file for inner in subfolders(folder) for file in visible_files(inner)]
    return settings.task == "classification" or (
        len(texts) >= _FEWEST_IN_CLASSES
        and all(file.stat().st_size < _LARGEST_EXAMPLE_BYTES for file in texts)
        and not any(map(subfolders, subfolders(folder)))
    )


def _plain_or_splits(
    sources: dict[str, Source], settings: ReadSettings, split: str | None
) -> Documents | dict[str, Source]:
    source = sources.get(split or "train") or sources.get("train")
    if source is None:
        found = listed(source.name for source in sources.values())
        raise InputError(f"There is no {split} split beside {found}. Name the files to read.")
    if isinstance(source, TextFile):
        layout = _layout(source, settings, one_of_many=False)
        log.info(f"Corpus   {source.name}: plain text, {DESCRIPTIONS[layout]}")
        return partial(_text_documents, source, settings.encoding, layout)
    return sources


def _documents(sources: dict[str, Source], settings: ReadSettings, split: str | None) -> Documents:
    records = _records(sources.get(split or "train") or sources["train"], sources, settings, split)
    return partial(_recut, records, settings.documents or "record")


def _records(
    source: Source, sources: dict[str, Source], settings: ReadSettings, split: str | None
) -> Documents:
    name = source.name
    if isinstance(source, Table) and not task_by_names(source, settings):
        text = text_columns(source, settings)
        flags = flags_of(source, text, settings)
        labels = [] if flags else label_candidates(source, text, settings)
        if len(labels) != 1 and not flags:
            layout = DESCRIPTIONS[settings.documents or "record"]
            log.info(f"Corpus   {name}: text = {' + '.join(text)}, {layout}")
            if labels and split:
                log.warning(
                    f"{name} is read whole. If a model will be tested on a part of it, name its "
                    f"labels ({listed(labels)}) with --label-column, so that the part stays unseen."
                )
            return lambda: (
                joined_text(cells, text, source.places.of(n)) for n, cells in source.rows()
            )
    try:
        dataset = read_dataset(name, sources, settings)
    except DoubtfulTask as error:
        # Nothing here trains on such labels, so their kind is no fault.
        dataset = read_dataset(name, sources, replace(settings, task=error.task))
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


def _recut(records: Documents, layout: str) -> Iterable[str]:
    if layout == "record":
        return records()
    if layout == "file":
        return documents_in(records(), layout)
    return (part for text in records() for part in documents_in(text.split("\n"), layout))


def _layout(text: TextFile, settings: ReadSettings, one_of_many: bool) -> str:
    if settings.documents == "record":
        raise InputError(f"{text.name} is plain text, with no records. Give --documents line.")
    head = [] if settings.documents else first_lines(text.path, settings.encoding, _LINES_TO_JUDGE)
    return settings.documents or layout_of(head, one_of_many)


def _text_documents(text: TextFile, encoding: str, layout: str) -> Iterator[str]:
    return documents_in(read_lines(text.path, encoding), layout)
