"""This module marks the examples of a data set with their ids and their duplicate clusters."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice

from tmcli.data.dataset import Dataset
from tmcli.data.formats.detect import Source
from tmcli.data.formats.table import Table
from tmcli.data.leakage.clusters import with_clusters
from tmcli.data.leakage.groups import guess_group_columns, ids_in, restarts_numbering, with_ids
from tmcli.data.schema import column_names
from tmcli.data.schema.columns import columns_from_option, find_column
from tmcli.errors import listed
from tmcli.settings.data_options import ReadSettings

# Boilerplate gets a note if at least this share of the texts consist mostly of it.
_NOTABLE_SHARE = 0.01


def with_groups(
    dataset: Dataset,
    sources: Mapping[str, Source],
    settings: ReadSettings,
    known: Sequence[str] = (),
) -> Dataset:
    """Return the data set with each example's group ids, such as its customer id, filled in.

    `sources` maps split names to the opened files. The ids are read from the columns that
    --group-column names, or else from the columns in `known`. `known` lists the columns that held
    group ids when a saved model was trained. If neither gives any ids, the columns are guessed,
    unless --no-guess-groups or --keep-overlap is given. They are not guessed with --time-column
    either, because the same customers do return in the future.
    """
    tables = {name: source for name in dataset.splits if isinstance(source := sources[name], Table)}
    if not tables:
        return dataset
    first, table = next(iter(tables.items()))
    named = columns_from_option(table, settings.group_column, "--group-column")
    ids = ids_in(table, named or known)
    is_guessed = settings.guess_groups and not (
        ids or settings.keep_overlap or settings.time_column
    )
    if is_guessed:
        ids = guess_group_columns(table, dataset.columns.unused, dataset.examples(first))
    if not ids:
        return dataset
    splits = dict(dataset.splits)
    for name, source in tables.items():
        split_ids = ids if name == first else ids_in(source, list(ids))
        for column, by_line in list(split_ids.items()):
            if is_guessed and name != first and restarts_numbering(ids[column], by_line):
                # The same number means a different group in each file, so the split's name is
                # added.
                split_ids[column] = {line: f"{name} {value}" for line, value in by_line.items()}
        splits[name] = replace(splits[name], examples=with_ids(splits[name].examples, split_ids))
    unused = tuple(name for name in dataset.columns.unused if name not in ids)
    columns = replace(dataset.columns, unused=unused)
    dataset = replace(dataset, splits=splits, columns=columns, group_columns=tuple(ids))
    summary = f"Rows that share a value of {listed(ids)} are one group, and stay in one split."
    if is_guessed:
        summary += " --group-column names another column, and --no-guess-groups turns this off."
    return dataset.with_finding("groups", summary)


def with_row_marks(
    dataset: Dataset, sources: Mapping[str, Source], id_column: str | None
) -> Dataset:
    """Return the data set with each example's --id-column value, and with how `select` drew it."""
    for name, split in dataset.splits.items():
        table = sources[name]
        if not isinstance(table, Table):
            continue
        id_name = find_column(table, id_column, "--id-column") if id_column else ""
        values = ids_in(table, [column_names.SELECTED_BY, *filter(None, [id_name])])
        if not values:
            continue
        drawn, ids = values.get(column_names.SELECTED_BY, {}), values.get(id_name, {})
        examples = [
            replace(example, selected_by=drawn.get(example.line, ""), row_id=ids.get(example.line))
            for example in split.examples
        ]
        dataset = replace(
            dataset, splits=dataset.splits | {name: replace(split, examples=examples)}
        )
        dataset = with_note_on_chosen_rows(dataset, name)
    return dataset


def with_note_on_chosen_rows(dataset: Dataset, split: str) -> Dataset:
    """Return the data set with a finding if `tmcli select` chose some rows of `split`."""
    examples = dataset.examples(split)
    chosen = sum(example.is_chosen for example in examples)
    if not chosen:
        return dataset
    summary = (
        f"{chosen:,} {split} rows were chosen by `tmcli select`, and are not typical of new texts. "
        f"The {split} score therefore misleads. Score on a batch from `tmcli select --random`."
    )
    if split == "train":
        summary = (
            f"{chosen:,} rows were chosen by `tmcli select`, and are not typical of new texts. No "
            "test split is cut from them, so the test score is unaffected. A dev score on them can "
            "rank methods, but does not tell how well they do."
        )
    return dataset.with_finding(f"chosen_in_{split}", summary)


def with_duplicate_clusters(dataset: Dataset) -> Dataset:
    """Return the data set with duplicates and near-duplicates marked by a shared `cluster` number.

    A cluster may span several splits. The data set also gets notes for the user on how many rows
    are duplicates, and on how many are mostly recurring wording, such as a footer.
    """
    examples = [example for split in dataset.splits.values() for example in split.examples]
    marked, is_mostly_boilerplate = with_clusters(examples)
    stream = iter(marked)
    splits = {
        name: replace(split, examples=list(islice(stream, len(split))))
        for name, split in dataset.splits.items()
    }
    dataset = replace(dataset, splits=splits)
    if duplicates := sum(example.cluster is not None for example in marked):
        dataset = dataset.with_finding(
            "copies",
            f"{duplicates:,} of {len(marked):,} rows have a duplicate or a near-duplicate. Rows "
            "that duplicate each other count as one in a confidence interval.",
        )
    count = int(is_mostly_boilerplate.sum())
    if count >= _NOTABLE_SHARE * len(marked):
        dataset = replace(dataset, boilerplate_texts=count).with_finding(
            "boilerplate",
            f"{count:,} of {len(marked):,} texts are mostly boilerplate, wording that many texts "
            "share. That does not make them duplicates.",
        )
    return dataset
