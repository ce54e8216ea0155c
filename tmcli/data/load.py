"""This module is the single entry point for loading labelled data."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tmcli.data.checks.plausibility import refuse_implausible
from tmcli.data.checks.unreviewed import refuse_unreviewed
from tmcli.data.dataset import SKEW, Dataset, Split, labels_of
from tmcli.data.examples import Example
from tmcli.data.formats.detect import Source, TextFile
from tmcli.data.formats.table import Table
from tmcli.data.labels.imbalance import is_skewed
from tmcli.data.labels.label_rows import with_label_rows_joined
from tmcli.data.labels.spellings import all_labels, match_spellings, with_labels_renamed
from tmcli.data.labels.tag_schemes import is_entity_scheme
from tmcli.data.labels.unicode_spellings import in_forms_of, with_one_spelling
from tmcli.data.labels.unprefixed_tags import in_iob2, with_prefixes
from tmcli.data.leakage.marking import with_duplicate_clusters, with_groups, with_row_marks
from tmcli.data.schema import column_names
from tmcli.data.schema.columns import ColumnError, Columns, named
from tmcli.data.schema.file_examples import check_one_kind_of_tag, read_examples
from tmcli.data.sources import open_splits
from tmcli.data.splits.by_time import with_times
from tmcli.data.splits.make_splits import with_held_out_splits
from tmcli.errors import InputError, listed
from tmcli.progress import log
from tmcli.settings.data_options import ReadSettings
from tmcli.settings.fields import check_for_task

SELF_EVIDENT_TASKS = ("classification", "tagging")
"""These tasks can be inferred from a dev or test file alone, however small the file is.

If the train file has any other task, that task is imposed on the dev and test files.
"""


def load_dataset(data: str, settings: ReadSettings) -> Dataset:
    """Load the train, dev and test splits of `data`: a file, folder, sample or Hub data set.

    If `data` has no dev or test split, one is held out from the training examples.
    """
    return with_held_out_splits(read_dataset(data, open_splits(data, settings), settings), settings)


def read_dataset(
    name: str,
    sources: dict[str, Source],
    settings: ReadSettings,
    known_groups: Sequence[str] = (),
    model_labels: Sequence[str] = (),
) -> Dataset:
    """Read and clean the splits in `sources`, without holding out any new dev or test split.

    `name` becomes the data set's name. `known_groups` names the columns, such as `customer_id`,
    that identified related rows when a saved model was trained. The same columns are used here,
    unless --group-column is given. `model_labels` holds that model's labels. They have settled what
    the data is, so it is then not checked for plausibility.
    """
    as_written = read_as_written(name, sources, settings)
    refuse_unreviewed(sources[next(iter(as_written.splits))], as_written.columns, settings)
    if not model_labels:
        refuse_implausible(as_written, sources, settings)
    return cleaned_and_marked(as_written, sources, settings, known_groups, model_labels)


def cleaned_and_marked(
    as_written: Dataset,
    sources: dict[str, Source],
    settings: ReadSettings,
    known_groups: Sequence[str] = (),
    model_labels: Sequence[str] = (),
) -> Dataset:
    """Drop incomplete rows, normalise labels, and mark which examples are related or duplicates.

    `as_written` is the data set as it was read from `sources`. The data set that is returned has
    notes for the user about any dropped rows and class imbalance. Related examples share a value in
    a column such as `customer_id`. `known_groups` names the columns that served this purpose when a
    saved model was trained. They are used unless --group-column is given. `model_labels` holds that
    model's labels.
    """
    dataset = cleaned(as_written, settings, model_labels)
    dataset = with_times(with_groups(dataset, sources, settings, known_groups), sources, settings)
    dataset = with_duplicate_clusters(with_row_marks(dataset, sources, settings.id_column))
    if "train" in dataset.splits and settings.add:
        additions = (_read_addition(file, dataset, settings) for file in settings.add)
        dataset = replace(dataset, additions=tuple(additions))
    read = sum(len(split) for split in as_written.splits.values())
    kept = sum(len(split) for split in dataset.splits.values())
    if kept < read:
        summary = f"{read - kept:,} of {read:,} rows have no text or no label, and are left out."
        dataset = dataset.with_finding("incomplete", summary)
    if skipped := sum(map(len, dataset.skipped_rows.values())):
        summary = f"--skip-bad-rows left out the rows that could not be read: {skipped:,}."
        dataset = dataset.with_finding("bad_rows", summary)
    if is_skewed(next(iter(dataset.splits.values())).examples):
        summary = "The classes are skewed, so accuracy hides the rare ones. Judge by macro F1."
        dataset = dataset.with_finding(SKEW, summary)
    return dataset


def read_as_written(name: str, sources: dict[str, Source], settings: ReadSettings) -> Dataset:
    """Read the splits in `sources` into a data set called `name`, without cleaning them.

    `sources` maps "train", "dev" or "test" to an opened file. Rows that lack a text or a label are
    kept, and labels and tags are not normalised.
    """
    splits: dict[str, Split] = {}
    columns: list[Columns] = []
    skipped_rows: dict[str, dict[int, str]] = {}
    for split in ("train", "dev", "test"):
        if split not in sources:
            continue
        source = sources[split]
        if columns:
            examples, chosen = _read_later_split(source, columns[0], settings)
        else:
            examples, chosen = read_examples(source, settings)
        if not isinstance(source, TextFile) and (bad := source.bad_rows.messages):
            skipped_rows[split] = dict(sorted(bad.items()))
            examples = [example for example in examples if example.line not in bad]
            if not examples:
                raise InputError(f"No row is left. {source.bad_rows.listing()}")
        if chosen.task == "multi-label" and not chosen.flags:
            examples = with_label_rows_joined(examples, source.name)
        if columns and examples and not any(any(example.targets) for example in examples):
            log.warning(f"{source.name} has no labels, so it is not used as the {split} split.")
            continue
        if not any(example.is_complete for example in examples):
            raise InputError(
                f"{source.name} has no row with both a text and a label. Check --text-column and "
                "--label-column, or leave this file out."
            )
        splits[split] = Split(examples, source.places)
        columns.append(chosen)
    tasks = {split: part.examples[0].task for split, part in splits.items()}
    if len(set(tasks.values())) > 1:
        split_tasks = listed(f"{split} is {task}" for split, task in tasks.items())
        raise InputError(
            f"{name}: the splits are of different tasks: {split_tasks}. "
            "Give files of one task, or name the task with --task."
        )
    if "tagging" in tasks.values():
        check_one_kind_of_tag([(sources[split], part.examples) for split, part in splits.items()])
    check_for_task(settings, columns[0].task)
    return Dataset(name, next(iter(tasks.values())), columns[0], splits, skipped_rows=skipped_rows)


def cleaned(dataset: Dataset, settings: ReadSettings, model_labels: Sequence[str] = ()) -> Dataset:
    """Return the data set without the rows that lack a text or a label, and with tidy labels.

    Variant spellings of a label are merged, and entity tags are converted to IOB2.
    """
    complete = [_complete_examples(split) for split in dataset.splits.values()]
    parts = with_one_spelling(with_prefixes(complete), settings.keep_label_case, model_labels)
    if is_entity_scheme(labels_of([example for part in parts for example in part])):
        parts = [in_iob2(part) for part in parts]
    splits = {
        name: replace(split, examples=examples)
        for (name, split), examples in zip(dataset.splits.items(), parts, strict=True)
    }
    digest = splits["train"].fingerprint if "train" in splits else None
    return replace(dataset, splits=splits, source_fingerprint=digest)


def _read_addition(file: str, dataset: Dataset, settings: ReadSettings) -> Split:
    """Read a file of --add, and return its complete examples with `dataset`'s spellings."""
    settings = replace(settings, dev=None, test=None, sheet=None, add=())
    source = next(iter(open_splits(file, settings).values()))
    names = source.columns if isinstance(source, Table) else []
    if not set(dataset.group_columns) <= set(names):
        settings = replace(settings, group_column=None)
    examples, columns = _read_later_split(source, dataset.columns, settings)
    refuse_unreviewed(source, columns, settings)
    if not any(example.is_complete for example in examples):
        raise InputError(f"--add {file} has no labelled row. Fill in its labels, or leave it out.")
    if columns.task != dataset.task:
        raise InputError(
            f"--add {file} is {columns.task} data, and {dataset.name} is {dataset.task} data. Give "
            "files of one task, or name the task with --task."
        )
    known = labels_of([example for split in dataset.splits.values() for example in split.examples])
    added = Dataset(file, dataset.task, columns, {"train": Split(examples, source.places)})
    added = cleaned(added, settings, known)
    if dataset.group_columns:
        added = with_groups(
            added, {"train": source}, replace(settings, guess_groups=False), dataset.group_columns
        )
    examples = in_forms_of(
        known, with_row_marks(added, {"train": source}, settings.id_column).examples("train")
    )
    if not settings.keep_label_case:
        examples = with_labels_renamed(examples, match_spellings(known, all_labels(examples)))
    if dataset.task == "tagging":
        check_one_kind_of_tag(
            [(source, examples), (TextFile(Path(dataset.name)), dataset.examples("train"))]
        )
    return Split(examples, source.places)


def _complete_examples(split: Split) -> list[Example]:
    """Return the examples that have both an input and a label, and warn about the others."""
    if lines := [example.line for example in split.examples if not example.is_complete]:
        log.warning(
            f"{split.places.name}: left out {len(lines):,} with no text or no label, "
            f"at {split.places.among(lines)}."
        )
    return [example for example in split.examples if example.is_complete]


def _read_later_split(
    source: Source, first: Columns, settings: ReadSettings
) -> tuple[list[Example], Columns]:
    """Read a dev or test file, and return its examples and the columns that they came from.

    `first` describes the columns of the split that was read first, usually train. The same columns
    are read from this file if it has them. Otherwise its columns are inferred afresh. If its header
    shows no recognisable label column, such as `label`, an error is raised.
    """
    # A small file may not show its task: a few multi-label rows may have one label each.
    if first.task not in SELF_EVIDENT_TASKS:
        settings = replace(settings, task=first.task)
    if not isinstance(source, Table) or not source.has_header:
        return read_examples(source, settings)
    if source.was_handed_out:
        return read_examples(source, _settings_for_handout(source, first, settings))
    label_columns = first.flags or [first.label]
    needed = {*first.text, *label_columns, first.pair} - {None}
    if needed <= set(source.columns):
        same_columns = replace(
            settings, text_column=first.text, pair_column=first.pair, label_column=first.label
        )
        return read_examples(source, same_columns)
    label_names = (
        column_names.LABEL
        | column_names.TAGS
        | column_names.SPANS
        | column_names.ANSWER
        | column_names.TARGET
    )
    if not (settings.label_column or source.label_columns or named(source.columns, label_names)):
        raise ColumnError(
            f"{source.name} lacks the columns of the train data ({first}). Give it the same "
            "header. If it has no labels, give the train file alone, and this one to `predict`."
        )
    examples, columns = read_examples(source, settings)
    log.info(f"Columns  {source.name}: {columns}")
    return examples, columns


def _settings_for_handout(table: Table, first: Columns, settings: ReadSettings) -> ReadSettings:
    """Return the settings for reading a file from `select` or `predict` beside the train file.

    Its labels are in the column that tmcli made for them, whatever the train file calls its own.
    """
    input_columns = {*first.text, first.pair} - {None}
    if not table.text_column and input_columns <= set(table.columns):
        return replace(settings, label_column=None, text_column=first.text, pair_column=first.pair)
    return replace(settings, label_column=None, text_column=(), pair_column=None)
