"""This module reads runs' stored predictions, and pools a method's runs over seeds and folds."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from tmcli.data.leakage.clusters import unit_names, units_of_keys
from tmcli.data.leakage.duplicates import input_duplicate_key
from tmcli.methods.registry import cost_rank
from tmcli.runs.record import (
    HISTORY_FILE,
    NON_MODEL_FILES,
    PREDICTIONS_FOLDER,
    Run,
    damaged,
    read_json_lines,
    report_damaged_run,
    task_of,
)
from tmcli.scoring import bootstrap
from tmcli.settings.tasks import TASKS
from tmcli.tasks.base import Metrics, Record, Task
from tmcli.tasks.tagging.gold_tags import on_same_words


@dataclass(frozen=True)
class StoredRun:
    """A `StoredRun` is a finished run on disk: its folder, and the record from its `run.json`."""

    folder: Path
    run: Run

    @property
    def has_predictions(self) -> bool:
        """Return whether the run has a test score, and a predictions file for each scored split."""
        scored = [split for split, metrics in self.run.metrics.items() if metrics]
        files = (self.folder / PREDICTIONS_FOLDER / f"{split}.jsonl" for split in scored)
        return self.run.task in TASKS and "test" in scored and all(file.is_file() for file in files)

    def predictions(self, split: str) -> list[Record]:
        """Read the run's stored predictions for a split, and check that none is missing."""
        name = f"{PREDICTIONS_FOLDER}/{split}.jsonl"
        records = read_json_lines(self.folder, name) or []
        if len(records) != self.run.scored_split(split).size:
            raise damaged(self.folder, f"{name} lacks some of its lines")
        with report_damaged_run(self.folder):
            return [on_same_words([record])[0] for record in records]

    @property
    def history(self) -> list[dict[str, Any]]:
        """Return the losses and scores that the run logged during training."""
        return read_json_lines(self.folder, HISTORY_FILE) or []

    @property
    def model_bytes(self) -> int:
        """Return the size on disk of the model's files, without the run's predictions and logs."""
        names = set(self.run.files) - NON_MODEL_FILES
        top_level = [path for path in self.folder.iterdir() if path.name in names]
        paths = [path for top in top_level for path in (top, *top.rglob("*"))]
        return sum(path.stat().st_size for path in paths if path.is_file())

    @property
    def fold(self) -> tuple[int, ...]:
        """Return the model's cross-validation fold, such as (2, 5) for 2 of 5, or () if none."""
        fold = self.run.requested.get("fold") or ""
        return tuple(int(part) for part in fold.split("/") if part)


@dataclass(frozen=True)
class _SplitStatistics:
    """This class holds the statistics computed from one method's predictions on dev or test."""

    counts: dict[int, np.ndarray]
    """This maps each seed to an array with a row of counts for each example.

    The metric is computed from the sum of the rows. For accuracy, a row is (1, 1) if the prediction
    is right and (0, 1) if it is wrong.
    """
    units: list[str | None]
    """This has a group name for each example, or None for an example that is in no group.

    A group holds related examples, such as duplicate texts. The bootstrap resamples it as a whole.
    """
    metrics: list[Metrics]
    """This has a dictionary of all the test metrics for each seed.

    The list is empty for the dev split, and for a task without classes or tags, such as regression.
    """


@dataclass(eq=False)
class MethodResult:
    """A `MethodResult` pools one method's runs at one training-set size, over seeds and folds."""

    name: str
    seeds: dict[int, list[StoredRun]]
    """This maps each seed to its runs: one run, or one for each cross-validation fold."""
    is_earlier_round: bool = False
    """This is true if the same method was later trained on the same data with more labels."""

    @property
    def stored_runs(self) -> list[StoredRun]:
        """Return this method's trained models, one for each seed and cross-validation fold."""
        return [stored for folds in self.seeds.values() for stored in folds]

    @property
    def first(self) -> StoredRun:
        """Return the trained model of the first seed and, if cross-validated, the first fold."""
        return self.stored_runs[0]

    @cached_property
    def task(self) -> Task:
        return task_of(self.first.run)

    @property
    def size(self) -> int | None:
        """Return the value of --train-size, None for all examples, or 0 if no label was used.

        An earlier round of labelling gives its number of labels.
        """
        if not self.labels_used:
            return 0
        if self.is_earlier_round:
            return self.labels_used
        return self.first.run.requested.get("train_size")

    @property
    def labels_used(self) -> int:
        """Return the mean number of labelled examples that the method's runs were trained with."""
        return round(fmean(stored.run.labels_used for stored in self.stored_runs))

    @property
    def train_seconds(self) -> float:
        """Return the mean training time of the method's runs."""
        return fmean(stored.run.timing["train_seconds"] for stored in self.stored_runs)

    @property
    def texts_per_second(self) -> float:
        """Return the number of test examples predicted per second, over all seeds and folds."""
        runs = [stored.run for stored in self.stored_runs]
        seconds = sum(run.timing["test_seconds"] for run in runs)
        return sum(run.splits["test"].size for run in runs) / max(seconds, 1e-9)

    def is_cheaper_than(self, other: "MethodResult") -> bool:
        """Return whether this method costs less to train, by a rule that timing noise cannot sway.

        Two variants of one method differ only if one takes over twice as long, and a second more.
        """
        own, theirs = cost_rank(self.first.run), cost_rank(other.first.run)
        if own != theirs:
            return own < theirs
        return 2 * self.train_seconds + 1 < other.train_seconds

    def fingerprint(self, split: str) -> tuple[str, ...] | None:
        """Return a tuple with a hash of the examples in `split` for each cross-validation fold.

        Without cross-validation, the tuple has one hash. Return None if any of the method's models
        was not scored on the split, or if the split differs between seeds.
        """
        if not all(stored.run.metrics.get(split) for stored in self.stored_runs):
            return None
        fingerprints = {
            tuple(stored.run.scored_split(split).fingerprint for stored in folds)
            for folds in self.seeds.values()
        }
        return fingerprints.pop() if len(fingerprints) == 1 else None

    @property
    def held_out_dev(self) -> tuple[str, ...] | None:
        """Return `fingerprint("dev")`, unless dev is only cross-validation on the training data."""
        return self.fingerprint("dev") if "dev" in self.first.run.splits else None

    @cached_property
    def on_dev(self) -> "MethodResult | None":
        """Return the result to read this method's dev score from, or None if it has none.

        That is the result itself, unless cross-validation stands in for dev. It is then the first
        seed alone, because each seed may have drawn other training examples.
        """
        result = self
        if self.first.run.out_of_fold:
            result = MethodResult(self.name, dict([next(iter(self.seeds.items()))]))
        return result if result.fingerprint("dev") else None

    @cached_property
    def records(self) -> list[Record]:
        """Return the prediction for each test example by the model trained with the first seed.

        With cross-validation, the predictions of all that seed's folds are concatenated.
        """
        folds = next(iter(self.seeds.values()))
        return [record for stored in folds for record in stored.predictions("test")]

    @property
    def test_metrics(self) -> list[Metrics]:
        """Return each seed's test metrics, or an empty list if the task has no classes or tags.

        Regression and text generation are such tasks.
        """
        return self._statistics["test"].metrics

    @property
    def macro_f1(self) -> float | None:
        """Return the macro F1 on test, or None if the task has no such metric.

        It is the mean of the seeds' scores. If macro F1 is the metric that ranks the methods, it is
        instead computed once, from per-class counts that are averaged over the seeds.
        """
        if self.task.headline_metric == "macro_f1":
            return self.score("test")
        if not self.test_metrics or "macro_f1" not in self.test_metrics[0]:
            return None
        return fmean(metrics["macro_f1"] for metrics in self.test_metrics)

    def counts(self, split: str) -> dict[int, np.ndarray]:
        """Map each seed to the main metric's sufficient statistics, with a row for each example.

        For accuracy, a row is (1, 1) if the prediction is right and (0, 1) if it is wrong.
        """
        return self._statistics[split].counts

    def units(self, split: str) -> list[str | None]:
        """Return a name for each example, shared by examples that the bootstrap resamples together.

        Duplicates share a name, as do the examples of one document or --group-column value. An
        example that is resampled on its own has None.
        """
        return self._statistics[split].units

    def mean_counts(self, split: str) -> np.ndarray:
        """Return an array with a row of counts for each example in `split`, averaged over seeds.

        The main metric is computed from the sum of the rows. For accuracy, the columns count
        correct predictions and all predictions, so an example that 3 of 4 seeds get right has
        (0.75, 1).
        """
        return np.mean(bootstrap.pad_to_same_width(list(self.counts(split).values())), axis=0)

    def score(self, split: str) -> float:
        """Return the headline metric on a split, pooled over seeds and folds."""
        return bootstrap.overall_score(self.mean_counts(split), self.task.measure)

    def by_seed(self, split: str) -> dict[int, float]:
        """Return the headline metric on a split for each seed, pooled over that seed's folds."""
        return {
            seed: bootstrap.overall_score(counts, self.task.measure)
            for seed, counts in self.counts(split).items()
        }

    @cached_property
    def interval(self) -> bootstrap.Interval:
        """Return the 95% confidence interval of the test score.

        It allows for the sampling of test examples, but not for the variation between seeds.
        """
        return self.task.interval(bootstrap.by_unit(self.mean_counts("test"), self.units("test")))

    @cached_property
    def _statistics(self) -> dict[str, _SplitStatistics]:
        splits = [split for split in ("dev", "test") if self.fingerprint(split)]
        return {split: self._read_statistics(split) for split in splits}

    def _read_statistics(self, split: str) -> _SplitStatistics:
        """Read each seed's predictions for a split, and compute the statistics that score them.

        The result has each example's counts for the main metric (such as true positives for F1),
        and the groups of related examples that the bootstrap resamples together. For the test
        split, it also has all the metrics of each seed.
        """
        counts = {}
        metrics = []
        for seed, folds in self.seeds.items():
            by_fold = [stored.predictions(split) for stored in folds]
            records = [record for fold_records in by_fold for record in fold_records]
            try:
                gold = [record["gold"] for record in records]
                answers = [self.task.recorded(record) for record in records]
                counts[seed] = self.task.counts(gold, answers)
                if split == "test" and self.task.spec.has_labels:
                    metrics.append(self.task.score(gold, answers))
            except (KeyError, TypeError, ValueError) as error:
                raise damaged(folds[0].folder, f"its {split} predictions: {error!r}") from None
        # One text can be in the dev split of several folds, and is still one example.
        texts_recur = split == "dev" and len(by_fold) > 1
        return _SplitStatistics(counts, _resampling_units(self.task, by_fold, texts_recur), metrics)


def _resampling_units(
    task: Task, by_fold: list[list[Record]], texts_recur: bool
) -> list[str | None]:
    """Return a group name for each prediction. The bootstrap resamples each group as a whole.

    `by_fold` has a list of predictions for each cross-validation fold. A group holds related
    examples, such as duplicate texts or the sentences of one document. A prediction in no group
    gets None. `texts_recur` says that one text may be in several folds, and groups its copies.
    """
    keys: list[list[Hashable]] = []
    for fold, records in enumerate(by_fold):
        for record in records:
            record_keys: list[Hashable] = []
            if record.get("unit"):
                record_keys.append((fold, record["unit"]))
            elif record.get("group"):
                record_keys.append(("group", record["group"]))
            # If a record does not state its unit, its duplicates are found by their text.
            if texts_recur or not (record_keys or "unit" in record):
                record_keys.append(input_duplicate_key(task.recorded_input(record)))
            keys.append(record_keys)
    return unit_names(units_of_keys(keys))
