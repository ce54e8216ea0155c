"""This module turns a CORPUS argument, such as a file, folder or data set, into documents."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path

from tmcli.data.annotation_tools.brat import is_brat_folder
from tmcli.data.cells.values import joined_text
from tmcli.data.corpus.documents import DESCRIPTIONS, WIKIEXTRACTOR_FILE, documents_in, layout_of
from tmcli.data.dataset import SPLIT_FROM_TRAIN
from tmcli.data.examples import Example
from tmcli.data.formats.class_folders import has_class_folders
from tmcli.data.formats.detect import TABLES, Source, TextFile, open_file
from tmcli.data.formats.split_names import split_named
from tmcli.data.formats.table import Table
from tmcli.data.formats.text_files import (
    first_lines,
    read_lines,
    subfolders,
    suffix_of,
    visible_files,
)
from tmcli.data.load import cleaned_and_marked, read_as_written
from tmcli.data.schema.columns import label_candidates, text_columns
from tmcli.data.schema.infer_task import indicator_columns, task_by_names
from tmcli.data.schema.label_checks import DoubtfulTask
from tmcli.data.sources import data_files, local_path, open_splits
from tmcli.data.splits.make_splits import with_held_out_splits
from tmcli.errors import InputError, listed
from tmcli.progress import log
from tmcli.settings.data_options import ReadSettings

Documents = Callable[[], Iterable[str]]
"""Each call of a `Documents` function starts a new pass over the documents of one source.

The lines of a document are its paragraphs or sentences.
"""

_LINES_FOR_LAYOUT = 2000
# Subfolders are taken for classes if they hold at least this many files, all under this size.
_FEWEST_IN_CLASSES = 10
_LARGEST_EXAMPLE_BYTES = 200_000


def open_corpus(name: str, settings: ReadSettings, split: str | None) -> list[Documents]:
    """Return a function that streams documents for each file or data set in the corpus `name`.

    `name` is a file, a folder or a data set. If the data is labelled, only the texts of `split`,
    such as "train", are streamed.
    """
    return [
        part if callable(part) else _documents_of_splits(part, settings, split)
        for part in corpus_parts(name, settings, split)
    ]


def corpus_parts(
    name: str, settings: ReadSettings, split: str | None, one_of_many: bool = False
) -> list[Documents | dict[str, Source]]:
    """Return one entry for each file or data set in the corpus `name`, including its subfolders.

    The entry for plain text is a function that streams its documents. The entry for other data is a
    map from split names to opened files. If there are text files or folders named after splits,
    such as `train.txt` and `test.txt`, only the one named `split` is read (train if it is None).

    `one_of_many` says that `name` is a subfolder of a corpus with other text files or subfolders.
    Each text file is then one document by default.
    """
    path = local_path(name)
    if path is not None and path.is_file() and _is_declared_plain_text(path, settings):
        return [_plain_or_splits({"train": TextFile(path)}, settings, split)]
    if path is None or not path.is_dir() or _is_data_set(path, settings):
        return [_plain_or_splits(dict(open_splits(name, settings)), settings, split)]
    folders = subfolders(path)
    # Folders called train and test are splits, as files of those names are.
    if any(folder.name == "train" for folder in folders):
        folders = [folder for folder in folders if split_named(folder.name) == (split or "train")]
    files = [
        TextFile(file) if _is_declared_plain_text(file, settings) else open_file(file, settings)
        for file in data_files(path)
    ]
    texts = [source for source in files if isinstance(source, TextFile)]
    one_of_many = one_of_many or len(texts) + len(folders) > 1
    layouts = {text: _layout(text, settings, one_of_many) for text in texts}
    if texts:
        described = listed(DESCRIPTIONS[layout] for layout in dict.fromkeys(layouts.values()))
        log.info(f"Corpus   {name}: plain text, files: {len(texts):,}; {described}")
    parts: list[Documents | dict[str, Source]] = []
    for source in files:
        if isinstance(source, TextFile):
            parts.append(partial(_text_documents, source, settings.encoding, layouts[source]))
        else:
            parts.append({"train": source})
    for folder in folders:
        parts += corpus_parts(str(folder), settings, split, one_of_many)
    return parts


def _is_declared_plain_text(path: Path, settings: ReadSettings) -> bool:
    """Return whether the --documents option implies that the file is plain text.

    A value such as "line" or "block" implies this, but "record" (one document per table row) does
    not. A file with a table extension, such as `.csv`, is never taken for plain text.
    """
    return settings.documents not in (None, "record") and suffix_of(path) not in TABLES


def _is_data_set(folder: Path, settings: ReadSettings) -> bool:
    """Return whether a folder is a data set with splits or class subfolders, not just loose texts.

    A file such as `train-strike.txt`, whose name merely contains "train", is not taken for a split.
    """
    if is_brat_folder(folder):
        return True
    files = data_files(folder)
    splits = [split for file in files if (split := split_named(file.name))]
    has_split_files = len(set(splits)) > 1 and len(splits) * 2 >= len(files)
    if has_split_files or any("train" in file.name.lower().split(".") for file in files):
        return True
    if (folder / "train").is_dir():
        return not settings.documents and has_class_folders(folder / "train")
    if settings.documents or files or not has_class_folders(folder):
        return False
    texts = [file for inner in subfolders(folder) for file in visible_files(inner)]
    if all(WIKIEXTRACTOR_FILE.match(file.name) for file in texts):
        return False
    return settings.task == "classification" or (
        len(texts) >= _FEWEST_IN_CLASSES
        and all(file.stat().st_size < _LARGEST_EXAMPLE_BYTES for file in texts)
        and not any(map(subfolders, subfolders(folder)))
    )


def _plain_or_splits(
    sources: dict[str, Source], settings: ReadSettings, split: str | None
) -> Documents | dict[str, Source]:
    """Return a function that streams the documents of one split, if its file is plain text.

    If the file has another format, such as CSV, return `sources` unchanged. `sources` maps split
    names to opened files, and `split` names the split. If `split` is None or is not in `sources`,
    the train file is used.
    """
    source = sources.get(split or "train") or sources.get("train")
    if source is None:
        names = listed(source.name for source in sources.values())
        raise InputError(f"There is no {split} split beside {names}. Name the files to read.")
    if isinstance(source, TextFile):
        layout = _layout(source, settings, one_of_many=False)
        log.info(f"Corpus   {source.name}: plain text, {DESCRIPTIONS[layout]}")
        return partial(_text_documents, source, settings.encoding, layout)
    return sources


def _documents_of_splits(
    sources: dict[str, Source], settings: ReadSettings, split: str | None
) -> Documents:
    """Return a function that streams the documents in one split of a table or labelled data set.

    `sources` maps split names to opened files. `split` names the split to read, such as "train". If
    `split` is None, all rows of the train file are read, and none are held out for dev or test.
    """
    records = _row_texts(
        sources.get(split or "train") or sources["train"], sources, settings, split
    )
    return partial(_split_into_documents, records, settings.documents or "record")


def _row_texts(
    source: Source, sources: dict[str, Source], settings: ReadSettings, split: str | None
) -> Documents:
    """Return a function that streams the text of each row of the opened file `source`.

    `sources` maps split names to all the data set's files, including `source`. Labelled data is
    divided into train, dev and test splits, as it is for training, and only the split named `split`
    is streamed. If a table has no labels, or it is unclear which column holds them, all its rows
    are streamed.
    """
    name = source.name
    if isinstance(source, Table) and not task_by_names(source, settings):
        text = text_columns(source, settings)
        flags = indicator_columns(source, text, settings)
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
                joined_text(cells, text, source.places.of(line)) for line, cells in source.rows()
            )
    # Only the texts are used here, so it does not matter if the labels look unsuitable.
    try:
        as_written = read_as_written(name, sources, settings)
    except DoubtfulTask as error:
        as_written = read_as_written(name, sources, replace(settings, task=error.task))
    dataset = cleaned_and_marked(as_written, sources, settings)
    if split and "train" in sources:
        dataset = with_held_out_splits(dataset, settings)
    examples = dataset.examples(split or "train")
    log.info(
        f"Corpus   {name}: {dataset.columns}; text of {len(examples):,} {split or 'labelled'} rows"
    )
    withheld = sum(len(part) for part in dataset.splits.values() if part.origin == SPLIT_FROM_TRAIN)
    if withheld and split == "train":
        log.info(
            f"         {withheld:,} stay unseen for scoring. To read all rows, give --dev-size 0 "
            "--test-size 0."
        )
    return partial(_example_documents, examples, dataset.task == "tagging")


def _example_documents(examples: list[Example], join_groups: bool) -> Iterator[str]:
    """Yield the examples' texts as documents, by default one document for each example.

    With `join_groups`, consecutive examples with the same `group`, such as the sentences of one
    article, are joined by newlines into one document.
    """
    for group, members in groupby(examples, lambda example: example.group):
        texts = [example.text for example in members]
        if join_groups and group is not None:
            yield "\n".join(texts)
        else:
            yield from texts


def _split_into_documents(records: Documents, layout: str) -> Iterable[str]:
    """Return the documents in a table, where calling `records` yields the text of each row.

    `layout` is the value of --documents. With "record" each row is a document, and with "file" all
    rows form one. Any other value divides each row's text further: "line" gives a document per
    line.
    """
    if layout == "record":
        return records()
    if layout == "file":
        return documents_in(records(), layout)
    return (part for text in records() for part in documents_in(text.split("\n"), layout))


def _layout(text: TextFile, settings: ReadSettings, one_of_many: bool) -> str:
    """Return the rule that divides a text file into documents, such as "line" (one on each line).

    The rule is the value of --documents, or else a guess from the file's first lines. `one_of_many`
    says that the corpus has other files too. In that case the guess is usually "file", which makes
    the whole file one document.
    """
    if settings.documents == "record":
        raise InputError(f"{text.name} is plain text, with no records. Give --documents line.")
    if settings.documents:
        return settings.documents
    return layout_of(first_lines(text.path, settings.encoding, _LINES_FOR_LAYOUT), one_of_many)


def _text_documents(text: TextFile, encoding: str, layout: str) -> Iterator[str]:
    return documents_in(read_lines(text.path, encoding), layout)
