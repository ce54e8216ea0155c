"""This module selects the rows that `tmcli evaluate` scores.

It reads one split with the data options that the model was trained with, and leaves out the rows
that the model trained on.
"""

from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from tmcli.data.dataset import Dataset, Split
from tmcli.data.examples import Example
from tmcli.data.formats.detect import Source
from tmcli.data.labels.spellings import all_labels, match_spellings, with_labels_renamed
from tmcli.data.labels.unicode_spellings import in_forms_of
from tmcli.data.load import SELF_EVIDENT_TASKS, read_dataset
from tmcli.data.schema.columns import ColumnError
from tmcli.data.schema.trained_columns import TrainedColumns
from tmcli.data.sources import local_path, open_splits
from tmcli.data.splits.make_splits import (
    all_labelled_examples,
    with_eval_size,
    with_held_out_splits,
)
from tmcli.errors import InputError, counted, listed
from tmcli.inference.label_matching import match_labels, with_one_kind_of_tag
from tmcli.inference.load import ModelInfo
from tmcli.progress import log, warn_of_share
from tmcli.runs.record import (
    PREDICTIONS_FOLDER,
    SEEN_FILE,
    Run,
    read_json_lines,
    report_damaged_run,
)
from tmcli.runs.seen_texts import Seen, row_digests
from tmcli.settings.data_options import ReadSettings
from tmcli.settings.fields import split_joined_names
from tmcli.settings.inference import EvaluateSettings

SPLIT_OPTIONS = ("split_seed", "dev_size", "test_size")
_READING_OPTIONS = (
    "keep_label_case",
    "label_separator",
    "blank_means",
    "keep_longest_span",
    "guess_groups",
    "task",
)
# These describe one file, so they are taken over only for the file that the model was trained on.
_FILE_OPTIONS = ("header", "delimiter", "quote_char", "offset_unit", "skip_bad_rows")
# This is the name of the split when DATA has no splits and all of it is scored.
_ALL_ROWS = "all"


@dataclass(frozen=True)
class EvaluationData:
    """An `EvaluationData` holds the rows to score, and their overlap with the training data."""

    dataset: Dataset
    split: str
    """This names the only split of `dataset`, which holds the rows to score."""
    trained_on: int = 0
    """This counts the rows that are training rows of the model, or duplicates of such rows."""
    of_seen_groups: tuple[Example, ...] = ()
    """These rows share a group, such as an author, with a row that the model trained on.

    They get a score of their own, separate from the main score.
    """
    overlap_kept: bool = False
    """This is true if the rows to score include rows or groups that the model trained on."""


def evaluation_data(
    settings: EvaluateSettings, info: ModelInfo, prefers_dev: bool = False
) -> EvaluationData:
    """Read the split to evaluate a model on, and set apart the rows that the model trained on.

    With `prefers_dev`, the default split is dev if there is one, which leaves test for a check.
    """
    settings = as_trained(settings, info, _READING_OPTIONS)
    if info.run and info.run.data == settings.data:
        settings = as_trained(settings, info, _FILE_OPTIONS)
    if "time_column" in info.training_options:
        # Training on the past guessed no groups, because the same customers return in the future.
        settings = replace(settings, guess_groups=False)
    layout = settings.task
    if info.task not in SELF_EVIDENT_TASKS and not settings.task:
        settings = replace(settings, task=info.scorer.name)
        layout = info.scorer.unlabelled_layout
    columns = TrainedColumns.of(info.run.settings if info.run else {})
    # The names of the run's columns also help to find the header row.
    opening = ReadSettings.of(as_trained(settings, info, ("label_column",)))
    sources = open_splits(settings.data, columns.for_opening(opening))
    split = settings.split or _default_split(settings, sources)
    has_dev = "dev" in sources or bool(info.run and "dev" in info.run.splits and "train" in sources)
    if prefers_dev and has_dev and split == "test" and not settings.split:
        split = "dev"
    if split in sources and split != "train" and not settings.fold:
        sources = {split: sources[split]}
    reading = columns.for_reading(
        next(iter(sources.values())), ReadSettings.of(settings, task=layout)
    )
    settings = replace(settings, text_column=reading.text_column, pair_column=reading.pair_column)
    dataset = _read_dataset(settings, sources, info)
    model_task = info.for_pairs().task if dataset.columns.pair else info.task
    if dataset.task != model_task:
        raise InputError(
            f"The model does {info.task}, and this is {dataset.task} data. Give other data."
        )
    seen = Seen.read(Path(info.name)) if info.run else Seen({})
    trained_source = info.run.source_fingerprint if info.run else None
    is_run_data = trained_source is not None and trained_source == dataset.source_fingerprint
    if is_run_data:
        settings = as_trained(settings, info, (*SPLIT_OPTIONS, "fold"))
    all_rows = (
        all_labelled_examples(dataset).examples
        if "train" in dataset.splits
        else dataset.examples(split)
    )
    is_training_row = seen.trained_on([example.input for example in all_rows])
    training_rows = list(compress(all_rows, is_training_row))
    dataset = replace(dataset, splits={split: _find_split(dataset, split, settings, info, seen)})
    keeps_overlap = _keeps_overlap(dataset, split, settings, info, seen)
    if info.run and is_run_data and not (seen.tables or keeps_overlap):
        _require_recorded_split(info.run, dataset, split)
    data = _without_training_rows(dataset, split, seen, training_rows, keeps_overlap)
    sampled = with_eval_size(data.dataset, settings.eval_size, settings.split_seed, [split])
    return replace(data, dataset=sampled)


def without_rows_seen_by(data: EvaluationData, other: ModelInfo) -> EvaluationData:
    """Return the rows to score without those that a second model trained on, or their groups."""
    split = data.dataset.splits[data.split]
    seen = Seen.read(Path(other.name)) if other.run else Seen({})
    if other.run and not seen.tables:
        log.warning(f"{other.name} lacks {SEEN_FILE}, so its training rows cannot be left out.")
    is_seen = seen.trained_on_duplicates(split.examples) | seen.trained_on_groups(split.examples)
    if data.overlap_kept or not is_seen.any():
        return data
    if is_seen.all():
        raise InputError(
            f"{other.name} was trained on all {len(split):,} rows that are left to score. Give "
            "data that neither model has seen."
        )
    unseen = replace(split, examples=list(compress(split.examples, ~is_seen)))
    dataset = replace(data.dataset, splits={data.split: unseen}).with_finding(
        "trained_on_by_other",
        f"The model of --against was trained on {counted(int(is_seen.sum()), 'row')}, on their "
        "duplicates or on their groups. Neither model is scored on those.",
    )
    return replace(data, dataset=dataset, trained_on=data.trained_on + int(is_seen.sum()))


def with_model_labels(
    settings: EvaluateSettings, info: ModelInfo, examples: list[Example]
) -> tuple[ModelInfo, list[Example]]:
    """Return the model and the examples with one spelling of each label, and one kind of tag.

    Raise an `InputError` if they have no label in common.
    """
    info, examples = with_one_kind_of_tag(info, examples)
    examples = in_forms_of(info.labels, examples)
    if not as_trained(settings, info, ("keep_label_case",)).keep_label_case:
        examples = with_labels_renamed(examples, match_spellings(info.labels, all_labels(examples)))
    remedy = "Pair them up with --label-map OLD=NEW in `tmcli evaluate`, or spell them alike."
    model = info.name if settings.against else "the model"
    match_labels(info.scorer, info.labels, examples, settings.data, remedy, model)
    return info, examples


def as_trained(
    settings: EvaluateSettings, info: ModelInfo, names: tuple[str, ...]
) -> EvaluateSettings:
    """Return `settings` with each option in `names` set to the value used to train the model.

    An option that the user has changed from its default keeps the user's value.
    """
    training_options = info.training_options
    inherited: dict[str, Any] = {}
    for name in names:
        if name in training_options and getattr(settings, name) == getattr(EvaluateSettings, name):
            value = training_options[name]
            inherited[name] = tuple(value) if isinstance(value, list) else value
    return replace(settings, **inherited)


def _default_split(settings: EvaluateSettings, sources: dict[str, Source]) -> str:
    """Return the name of the split to score when --split is not given.

    That is `test`, or `dev` if the data has only a dev split. Data without splits is scored whole.
    """
    if _has_no_splits(settings, sources):
        return _ALL_ROWS
    # SQuAD keeps its test split secret, and has its scores reported on dev.
    return "dev" if list(sources) == ["dev"] else "test"


def _has_no_splits(settings: EvaluateSettings, sources: dict[str, Source]) -> bool:
    """Return whether the data path is one file, or one folder of class folders, without splits."""
    path = local_path(settings.data)
    if path is None or list(sources) != ["train"]:
        return False
    return path.is_file() or sources["train"].name == str(path)


def _read_dataset(
    settings: EvaluateSettings, sources: dict[str, Source], info: ModelInfo
) -> Dataset:
    """Read the data set to evaluate on, looking for the columns that the model was trained on.

    For example, if training used `--text-column review`, the text is read from `review` here too.
    If the data lacks such a column, retry without training's --group-column, and then without any
    of training's column options.
    """
    group_columns = info.run.group_columns if info.run else []
    group_columns = group_columns or split_joined_names(info.training_options.get("group_column"))
    column_options = ("text_column", "pair_column", "label_column")
    for names in ((*column_options, "group_column"), column_options):
        reading = ReadSettings.of(as_trained(settings, info, names))
        try:
            return read_dataset(settings.data, sources, reading, group_columns, info.labels)
        except ColumnError:
            continue
    return read_dataset(
        settings.data, sources, ReadSettings.of(settings), group_columns, info.labels
    )


def _find_split(
    dataset: Dataset, split: str, settings: EvaluateSettings, info: ModelInfo, seen: Seen
) -> Split:
    """Return the rows of the split called `split`, such as `test`.

    If `dataset` is the data that the model was trained with, return the rows that formed this split
    then, which the hashes in `seen` identify. Otherwise use the data's own split of that name, or
    create the split by holding out rows from the data's train split.
    """
    if split == _ALL_ROWS:
        return replace(dataset.splits["train"], origin="the whole file")
    if "train" in dataset.splits:
        if recorded := _recorded_split(dataset, split, settings, info, seen):
            return recorded
        dataset = with_held_out_splits(dataset, ReadSettings.of(settings))
    if split not in dataset.splits:
        raise InputError(
            f"{settings.data} has no {split} split. Give --split {listed(dataset.splits)}."
        )
    return dataset.splits[split]


def _recorded_split(
    dataset: Dataset, split: str, settings: EvaluateSettings, info: ModelInfo, seen: Seen
) -> Split | None:
    """Return the rows of `dataset` that formed `split` when the model was trained.

    `seen` holds the saved hashes that identify those rows. Return None if the data or the split
    options have changed since training, or if any of the rows cannot be found.
    """
    run = info.run
    if not run or run.source_fingerprint != dataset.source_fingerprint or split not in run.splits:
        return None
    if any(getattr(settings, name) != run.settings[name] for name in (*SPLIT_OPTIONS, "fold")):
        return None
    if settings.time_column not in (None, run.settings.get("time_column")):
        return None
    digests = seen.rows(split)
    if not len(digests) and not run.splits[split].sampled_from:
        folder = Path(info.name)
        records = read_json_lines(folder, f"{PREDICTIONS_FOLDER}/{split}.jsonl") or []
        with report_damaged_run(folder):
            digests = row_digests(
                (record["line"], info.scorer.recorded_input(record)) for record in records
            )
    source = all_labelled_examples(dataset) if settings.fold else dataset.splits["train"]
    examples = list(compress(source.examples, _are_among(source.examples, digests)))
    # Deleting a blank row changes the line numbers below it, and so their digests. The caller then
    # splits the data again.
    if not examples or len(examples) < len(digests):
        return None
    return Split(examples, source.places, run.splits[split].origin)


def _are_among(examples: list[Example], digests: np.ndarray) -> np.ndarray:
    """Return for each example whether the hash of its line number and input is in `digests`."""
    return np.isin(row_digests((example.line, example.input) for example in examples), digests)


def _keeps_overlap(
    dataset: Dataset, split: str, settings: EvaluateSettings, info: ModelInfo, seen: Seen
) -> bool:
    """Return whether to score the split's rows even if they overlap the model's training data.

    The answer is yes with --keep-overlap, and for the `train` split. It is also yes when repeating
    an evaluation from training: the model was trained with --keep-overlap, and every row was in
    `split` then too, according to the row hashes in `seen`.
    """
    if settings.keep_overlap or split == "train":
        return True
    if not info.training_options.get("keep_overlap", False):
        return False
    return bool(_are_among(dataset.examples(split), seen.rows(split)).all())


def _require_recorded_split(run: Run, dataset: Dataset, split: str) -> None:
    """Raise `InputError` unless `split` has exactly the rows that it had during training.

    `run` is the model's `run.json`, which holds one hash for each split. This check replaces the
    row-by-row overlap check if the model's folder lacks the hashes of its training rows. It always
    fails after --refit, because the model has then trained on every split.
    """
    settings = run.settings
    as_scored = with_eval_size(dataset, settings["eval_size"], settings["split_seed"], [split])
    recorded = run.splits.get(split)
    if run.refit or not recorded or recorded.fingerprint != as_scored.splits[split].fingerprint:
        raise InputError(
            f"The model was trained on this data, and its folder lacks {SEEN_FILE}, which records "
            "the training rows. Give --split test with the run's split options, or unseen data."
        )


def _without_training_rows(
    dataset: Dataset, split: str, seen: Seen, training_rows: list[Example], keep_overlap: bool
) -> EvaluationData:
    """Return a split's rows to score, without those that leak the model's training data.

    A row leaks if it duplicates or nearly duplicates a training row, or shares a group, such as an
    author, with one. `seen` holds the saved hashes of the training rows, and `training_rows` are
    those found in `dataset`. With `keep_overlap`, all rows are kept and a warning is logged.
    """
    examples = dataset.examples(split)
    clusters = {example.cluster for example in training_rows} - {None}
    group_ids = {group_id for example in training_rows for group_id in example.ids}
    in_cluster = [example.cluster in clusters for example in examples]
    shares_id = [not group_ids.isdisjoint(example.ids) for example in examples]
    is_duplicate = seen.trained_on_duplicates(examples) | in_cluster
    in_group = (seen.trained_on_groups(examples) | shares_id) & ~is_duplicate
    is_unseen = ~(is_duplicate | in_group)
    unseen_examples = list(compress(examples, is_unseen))
    was_read = seen.read_without_labels([example.text for example in unseen_examples])
    warn_of_share(int(was_read.sum()), len(was_read), "were trained on without their labels.")
    if is_unseen.all():
        return EvaluationData(dataset, split)
    duplicate_count = int(is_duplicate.sum())
    counts = {
        "are training rows or duplicates of them": duplicate_count,
        "belong to groups that were trained on": int(in_group.sum()),
    }
    overlap = " and ".join(f"{count:,} {phrase}" for phrase, count in counts.items() if count)
    if keep_overlap:
        log.warning(f"Of these {len(examples):,} rows, {overlap}, so the score is too high.")
        return EvaluationData(dataset, split, duplicate_count, overlap_kept=True)
    if not unseen_examples:
        raise InputError(
            f"Of the {len(examples):,} rows of {dataset.name}, {overlap}, so none is left to "
            "score. Give data that the model has not seen. To score these rows all the same, add "
            "--keep-overlap."
        )
    dataset = dataset.with_finding(
        "trained_on", f"Of {len(examples):,} rows, {overlap}. Only the others are scored."
    )
    unseen = replace(dataset.splits[split], examples=unseen_examples, origin="new to the model")
    return EvaluationData(
        replace(dataset, splits={split: unseen}),
        split,
        duplicate_count,
        tuple(compress(examples, in_group)),
    )
