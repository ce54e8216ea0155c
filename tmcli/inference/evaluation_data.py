"""The rows that `evaluate` scores: one split, read as the model's own data was, and unseen."""

from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

import numpy as np

from tmcli.data.dataset import Dataset, Split
from tmcli.data.examples import Example
from tmcli.data.formats.detect import Source
from tmcli.data.load import TOLD_APART, read_dataset
from tmcli.data.schema.columns import ColumnError
from tmcli.data.schema.trained_columns import TrainedColumns
from tmcli.data.sources import local_path, open_splits
from tmcli.data.splits.make_splits import pooled, with_cuts, with_eval_size
from tmcli.errors import InputError, listed
from tmcli.inference.load import ModelInfo
from tmcli.progress import log, warn_of_share
from tmcli.runs.record import PREDICTIONS_FOLDER, SEEN_FILE, Run, damage_named, read_json_lines
from tmcli.runs.seen_texts import Seen, row_digests
from tmcli.settings.data_options import ReadSettings
from tmcli.settings.fields import as_several
from tmcli.settings.inference import EvaluateSettings

CUT_OPTIONS = ("split_seed", "dev_size", "test_size")
_READING = ("keep_label_case", "label_separator", "blank_means", "guess_groups", "task")
_WHOLE = "all"


@dataclass(frozen=True)
class EvaluationData:
    """A data set of one split, which holds the rows to score, and what was set apart."""

    dataset: Dataset
    split: str
    trained_on: int = 0
    """The number of rows that the model trained on, or on a copy of."""
    of_seen_groups: tuple[Example, ...] = ()
    """The other rows of the groups that it trained on."""
    overlap_kept: bool = False
    """Whether such rows are among those to score."""


def evaluation_data(settings: EvaluateSettings, info: ModelInfo) -> EvaluationData:
    """Read the split that the settings ask for, or else the usual one."""
    settings = as_trained(settings, info, _READING)
    if info.run and info.run.data == settings.data:
        settings = as_trained(settings, info, ("header", "quote_char"))
    layout = settings.task
    if info.task not in TOLD_APART and not settings.task:
        settings, layout = replace(settings, task=info.scorer.name), info.scorer.unlabelled_layout
    columns = TrainedColumns.of(info.run.settings if info.run else {})
    # The names of the run's columns also tell which row is the header.
    opening = ReadSettings.of(as_trained(settings, info, ("label_column",)))
    sources = open_splits(settings.data, columns.for_opening(opening))
    split = settings.split or _usual_split(settings, sources)
    if split in sources and split != "train" and not settings.fold:
        sources = {split: sources[split]}
    reading = columns.for_reading(
        next(iter(sources.values())), ReadSettings.of(settings, task=layout)
    )
    settings = replace(settings, text_column=reading.text_column, pair_column=reading.pair_column)
    dataset = _read(settings, sources, info)
    if dataset.task != (info.for_pairs() if dataset.columns.pair else info).task:
        raise InputError(
            f"The model does {info.task}, and this is {dataset.task} data. Give other data."
        )
    seen = Seen.read(Path(info.name)) if info.run else Seen({})
    is_own_data = info.run and info.run.source_fingerprint == dataset.source_fingerprint
    if is_own_data:
        settings = as_trained(settings, info, (*CUT_OPTIONS, "fold"))
    every = pooled(dataset).examples if "train" in dataset.splits else dataset.examples(split)
    trained = list(compress(every, seen.trained_on([example.input for example in every])))
    dataset = replace(dataset, splits={split: _split_of(dataset, split, settings, info, seen)})
    keeps_overlap = _keeps_overlap(dataset, split, settings, info, seen)
    if info.run and is_own_data and not (seen.tables or keeps_overlap):
        _require_own_split(info.run, dataset, split)
    data = _unseen(dataset, split, seen, trained, keeps_overlap)
    sampled = with_eval_size(data.dataset, settings.eval_size, settings.split_seed, [split])
    return replace(data, dataset=sampled)


def as_trained(
    settings: EvaluateSettings, info: ModelInfo, names: tuple[str, ...]
) -> EvaluateSettings:
    """Return the settings with the run's values for those of these options that were left open."""
    training_options = info.training_options
    taken = {
        name: tuple(training_options[name])
        if isinstance(training_options[name], list)
        else training_options[name]
        for name in names
        if name in training_options and getattr(settings, name) == getattr(EvaluateSettings, name)
    }
    return replace(settings, **taken)  # type: ignore[arg-type]


def _usual_split(settings: EvaluateSettings, sources: dict[str, Source]) -> str:
    if _is_lone(settings, sources):
        return _WHOLE
    # SQuAD keeps its test split secret, and has its scores reported on dev.
    return "dev" if [*sources] == ["dev"] else "test"


def _is_lone(settings: EvaluateSettings, sources: dict[str, Source]) -> bool:
    """Return whether DATA is one file, or one folder of classes, with no splits."""
    path = local_path(settings.data)
    if path is None or [*sources] != ["train"]:
        return False
    return path.is_file() or sources["train"].name == str(path)


def _read(settings: EvaluateSettings, sources: dict[str, Source], info: ModelInfo) -> Dataset:
    """Read with the columns that the run's options named, as far as this data has them."""
    known = info.run.group_columns if info.run else []
    known = known or as_several(info.training_options.get("group_column"))
    named = ("text_column", "pair_column", "label_column")
    for names in ((*named, "group_column"), named):
        reading = ReadSettings.of(as_trained(settings, info, names))
        try:
            return read_dataset(settings.data, sources, reading, known)
        except ColumnError:
            continue
    return read_dataset(settings.data, sources, ReadSettings.of(settings), known)


def _split_of(
    dataset: Dataset, split: str, settings: EvaluateSettings, info: ModelInfo, seen: Seen
) -> Split:
    if split == _WHOLE:
        return replace(dataset.splits["train"], origin="the whole file")
    if "train" in dataset.splits:
        if own := _recorded_split(dataset, split, settings, info, seen):
            return own
        dataset = with_cuts(dataset, ReadSettings.of(settings))
    if split not in dataset.splits:
        raise InputError(
            f"{settings.data} has no {split} split. Give --split {listed(dataset.splits)}."
        )
    return dataset.splits[split]


def _recorded_split(
    dataset: Dataset, split: str, settings: EvaluateSettings, info: ModelInfo, seen: Seen
) -> Split | None:
    """Return the rows that fell in the run's split, if this is its data and its way to cut."""
    run = info.run
    if not run or run.source_fingerprint != dataset.source_fingerprint or split not in run.splits:
        return None
    if any(getattr(settings, name) != run.settings[name] for name in (*CUT_OPTIONS, "fold")):
        return None
    rows = seen.rows(split)
    if not len(rows) and not run.splits[split].sampled_from:
        folder = Path(info.name)
        records = read_json_lines(folder, f"{PREDICTIONS_FOLDER}/{split}.jsonl") or []
        with damage_named(folder):
            rows = row_digests((r["line"], info.scorer.recorded_input(r)) for r in records)
    source = pooled(dataset) if settings.fold else dataset.splits["train"]
    examples = list(compress(source.examples, _are_among(source.examples, rows)))
    # Deleting a blank row moves the lines below it. The cut is then made again.
    is_whole = examples and len(examples) >= len(rows)
    return Split(examples, source.places, run.splits[split].origin) if is_whole else None


def _are_among(examples: list[Example], rows: np.ndarray) -> np.ndarray:
    return np.isin(row_digests((example.line, example.input) for example in examples), rows)


def _keeps_overlap(
    dataset: Dataset, split: str, settings: EvaluateSettings, info: ModelInfo, seen: Seen
) -> bool:
    """A run's own --keep-overlap holds for its own splits only."""
    if settings.keep_overlap or split == "train":
        return True
    was_kept = info.training_options.get("keep_overlap", False)
    return was_kept and bool(_are_among(dataset.examples(split), seen.rows(split)).all())


def _require_own_split(run: Run, dataset: Dataset, split: str) -> None:
    """Without the run's digests, only its own cut of its data is known to be unseen."""
    settings = run.settings
    as_scored = with_eval_size(dataset, settings["eval_size"], settings["split_seed"], [split])
    own = run.splits.get(split)
    if run.refit or not own or own.fingerprint != as_scored.splits[split].fingerprint:
        raise InputError(
            f"The model was trained on this data, and its folder lacks {SEEN_FILE}, which tells "
            "on which rows. Give --split test with the run's split options, or unseen data."
        )


def _unseen(
    dataset: Dataset, split: str, seen: Seen, trained: list[Example], keep_overlap: bool
) -> EvaluationData:
    """`trained` are the training rows in this data. They show leaks that digests alone miss."""
    examples = dataset.examples(split)
    clusters = {example.cluster for example in trained} - {None}
    ids = {one for example in trained for one in example.ids}
    is_copy = seen.trained_on_copies(examples) | [e.cluster in clusters for e in examples]
    in_group = seen.trained_on_groups(examples) | [not ids.isdisjoint(e.ids) for e in examples]
    in_group &= ~is_copy
    is_unseen = ~(is_copy | in_group)
    read = seen.read_without_labels([example.text for example in compress(examples, is_unseen)])
    warn_of_share(int(read.sum()), len(read), "were trained on without their labels.")
    if is_unseen.all():
        return EvaluationData(dataset, split)
    counts = {
        "are training rows or copies of them": is_copy.sum(),
        "belong to groups that were trained on": in_group.sum(),
    }
    facts = " and ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    if keep_overlap:
        log.warning(f"Of these {len(examples):,} rows, {facts}, so the score is too high.")
        return EvaluationData(dataset, split, int(is_copy.sum()), overlap_kept=True)
    if not is_unseen.any():
        raise InputError(
            f"Of the {len(examples):,} rows of {dataset.name}, {facts}, so none is left to score. "
            "Give data that the model has not seen. To score these rows all the same, add "
            "--keep-overlap."
        )
    dataset = dataset.with_finding(
        "trained_on", f"Of {len(examples):,} rows, {facts}. Only the others are scored."
    )
    unseen = replace(
        dataset.splits[split],
        examples=list(compress(examples, is_unseen)),
        origin="new to the model",
    )
    return EvaluationData(
        replace(dataset, splits={split: unseen}),
        split,
        int(is_copy.sum()),
        tuple(compress(examples, in_group)),
    )
