"""Mark the examples of a data set with their groups and their copies."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice

from tmcli.data.dataset import Dataset
from tmcli.data.formats.detect import Source
from tmcli.data.formats.table import Table
from tmcli.data.leakage.groups import guess_group_columns, ids_in, is_numbered_afresh, with_ids
from tmcli.data.leakage.units import with_clusters
from tmcli.data.schema.columns import asked_for
from tmcli.errors import listed
from tmcli.settings.data_options import ReadSettings

# Boilerplate is worth a note if it makes up most of this share of the texts.
_NOTABLE_SHARE = 0.01


def with_groups(
    dataset: Dataset,
    sources: Mapping[str, Source],
    settings: ReadSettings,
    known: Sequence[str] = (),
) -> Dataset:
    """Read the ids of the columns that --group-column names, or else of those that look like ids.

    `known` columns are a trained model's. They are read where the data has them.
    """
    tables = {name: s for name in dataset.splits if isinstance(s := sources[name], Table)}
    if not tables:
        return dataset
    first, table = next(iter(tables.items()))
    named = asked_for(table, settings.group_column, "--group-column")
    ids = ids_in(table, named or known)
    is_guessed = settings.guess_groups and not (ids or settings.keep_overlap)
    if is_guessed:
        ids = guess_group_columns(table, dataset.columns.unused, dataset.examples(first))
    if not ids:
        return dataset
    splits = dict(dataset.splits)
    for name, source in tables.items():
        own = ids if name == first else ids_in(source, list(ids))
        for column in list(own):
            if is_guessed and name != first and is_numbered_afresh(ids[column], own[column]):
                own[column] = {line: f"{name} {value}" for line, value in own[column].items()}
        splits[name] = replace(splits[name], examples=with_ids(splits[name].examples, own))
    unused = tuple(name for name in dataset.columns.unused if name not in ids)
    columns = replace(dataset.columns, unused=unused)
    dataset = replace(dataset, splits=splits, columns=columns, group_columns=tuple(ids))
    summary = f"Rows that share a value of {listed(ids)} are one group, and stay in one split."
    if is_guessed:
        summary += " --group-column names another column, and --no-guess-groups turns this off."
    return dataset.with_finding("groups", summary)


def with_copies(dataset: Dataset) -> Dataset:
    """Give the examples their clusters of copies, which may span the splits."""
    examples = [example for split in dataset.splits.values() for example in split.examples]
    marked, is_mostly_boilerplate = with_clusters(examples)
    stream = iter(marked)
    splits = {
        name: replace(split, examples=list(islice(stream, len(split))))
        for name, split in dataset.splits.items()
    }
    dataset = replace(dataset, splits=splits)
    if copies := sum(example.cluster is not None for example in marked):
        dataset = dataset.with_finding(
            "copies",
            f"{copies:,} of {len(marked):,} rows have a copy or a near-duplicate. Copies count "
            "as one in an interval.",
        )
    if (count := int(is_mostly_boilerplate.sum())) >= _NOTABLE_SHARE * len(marked):
        dataset = replace(dataset, boilerplate_texts=count).with_finding(
            "boilerplate",
            f"{count:,} of {len(marked):,} texts are mostly boilerplate, wording that many texts "
            "share. That does not make them copies.",
        )
    return dataset
