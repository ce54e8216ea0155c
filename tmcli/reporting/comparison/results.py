"""Run folders, and entries: the runs of one method at one label budget, over seeds and folds."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from tmcli.data.leakage.copies import input_copy_key
from tmcli.data.leakage.units import unit_names, units_of_keys
from tmcli.runs.record import (
    BESIDE_THE_MODEL,
    HISTORY_FILE,
    PREDICTIONS_FOLDER,
    Run,
    damage_named,
    damaged,
    read_json_lines,
    task_of,
)
from tmcli.scoring import bootstrap
from tmcli.settings.tasks import TASKS
from tmcli.tasks.base import Metrics, Record, Task
from tmcli.tasks.gold_tags import on_same_words


@dataclass(frozen=True)
class StoredRun:
    folder: Path
    run: Run

    @property
    def has_predictions(self) -> bool:
        scored = [split for split, metrics in self.run.metrics.items() if metrics]
        files = (self.folder / PREDICTIONS_FOLDER / f"{split}.jsonl" for split in scored)
        return self.run.task in TASKS and "test" in scored and all(file.is_file() for file in files)

    def predictions(self, split: str) -> list[Record]:
        name = f"{PREDICTIONS_FOLDER}/{split}.jsonl"
        records = read_json_lines(self.folder, name) or []
        if len(records) != self.run.splits[split].size:
            raise damaged(self.folder, f"{name} lacks some of its lines")
        with damage_named(self.folder):
            return [on_same_words([record])[0] for record in records]

    @property
    def history(self) -> list[dict[str, Any]]:
        return read_json_lines(self.folder, HISTORY_FILE) or []

    @property
    def model_bytes(self) -> int:
        names = set(self.run.files) - BESIDE_THE_MODEL
        tops = [path for path in self.folder.iterdir() if path.name in names]
        return sum(
            file.stat().st_size for top in tops for file in (top, *top.rglob("*")) if file.is_file()
        )

    @property
    def fold(self) -> tuple[int, ...]:
        """Its number and the count of folds, or nothing."""
        return tuple(
            int(part) for part in (self.run.requested.get("fold") or "").split("/") if part
        )


@dataclass(frozen=True)
class _Scored:
    """What an entry's predictions on one split come to."""

    counts: dict[int, np.ndarray]
    units: list[str | None]
    metrics: list[Metrics]


@dataclass(eq=False)
class MethodResult:
    name: str
    seeds: dict[int, list[StoredRun]]
    """For each seed, its run, or a run for each fold."""

    @property
    def results(self) -> list[StoredRun]:
        return [result for folds in self.seeds.values() for result in folds]

    @property
    def first(self) -> StoredRun:
        return self.results[0]

    @cached_property
    def task(self) -> Task:
        return task_of(self.first.run)

    @property
    def size(self) -> int | None:
        """The budget that was asked for. None is all."""
        return self.first.run.requested.get("train_size")

    @property
    def labels_used(self) -> int:
        return round(fmean(result.run.labels_used for result in self.results))

    @property
    def train_seconds(self) -> float:
        return fmean(result.run.timing["train_seconds"] for result in self.results)

    @property
    def texts_per_second(self) -> float:
        runs = [result.run for result in self.results]
        seconds = sum(run.timing["test_seconds"] for run in runs)
        return sum(run.splits["test"].size for run in runs) / max(seconds, 1e-9)

    def fingerprint(self, split: str) -> tuple[str, ...] | None:
        """None where the split is missing, or is not the same under every seed."""
        if not all(result.run.metrics.get(split) for result in self.results):
            return None
        each = {
            tuple(r.run.splits[split].fingerprint for r in folds) for folds in self.seeds.values()
        }
        return each.pop() if len(each) == 1 else None

    @cached_property
    def records(self) -> list[Record]:
        """The first seed's predictions on test."""
        return [record for r in next(iter(self.seeds.values())) for record in r.predictions("test")]

    @property
    def test_metrics(self) -> list[Metrics]:
        """For each seed, the metrics of its test predictions, where the task has labels."""
        return self._read["test"].metrics

    @property
    def macro_f1(self) -> float | None:
        """On test, where the task has one. As the headline metric, it is pooled over seeds."""
        if self.task.headline_metric == "macro_f1":
            return self.score("test")
        if not self.test_metrics or "macro_f1" not in self.test_metrics[0]:
            return None
        return fmean(metrics["macro_f1"] for metrics in self.test_metrics)

    def counts(self, split: str) -> dict[int, np.ndarray]:
        """For each seed, a row for each example."""
        return self._read[split].counts

    def groups(self, split: str) -> list[str | None]:
        return self._read[split].units

    def mean_counts(self, split: str) -> np.ndarray:
        return np.mean(bootstrap.widened([*self.counts(split).values()]), axis=0)

    def score(self, split: str) -> float:
        return bootstrap.ratio(self.mean_counts(split), self.task.measure)

    def by_seed(self, split: str) -> dict[int, float]:
        return {
            seed: bootstrap.ratio(rows, self.task.measure)
            for seed, rows in self.counts(split).items()
        }

    @cached_property
    def interval(self) -> bootstrap.Interval:
        """Of the test score, for the choice of test examples alone."""
        return self.task.interval(bootstrap.by_unit(self.mean_counts("test"), self.groups("test")))

    @cached_property
    def _read(self) -> dict[str, _Scored]:
        return {split: self._tally(split) for split in ("dev", "test") if self.fingerprint(split)}

    def _tally(self, split: str) -> _Scored:
        counts, metrics = {}, []
        for seed, folds in self.seeds.items():
            by_fold = [result.predictions(split) for result in folds]
            records = [record for own in by_fold for record in own]
            try:
                gold, answers = [r["gold"] for r in records], [*map(self.task.recorded, records)]
                counts[seed] = self.task.counts(gold, answers)
                if split == "test" and self.task.spec.has_labels:
                    metrics.append(self.task.score(gold, answers))
            except (KeyError, TypeError, ValueError) as error:
                raise damaged(folds[0].folder, f"its {split} predictions: {error!r}") from None
        # One text can be in the dev split of several folds, and is still one example.
        recurs = split == "dev" and len(by_fold) > 1
        return _Scored(counts, _units(self.task, by_fold, recurs), metrics)


def _units(task: Task, by_fold: list[list[Record]], recurs: bool) -> list[str | None]:
    """Return a name for each prediction's unit of resampling, or None if it stands alone."""
    keys: list[list[Hashable]] = []
    for fold, records in enumerate(by_fold):
        for record in records:
            own: list[Hashable] = [("group", record["group"])] if record.get("group") else []
            if record.get("unit"):
                own = [(fold, record["unit"])]
            if recurs or not (own or "unit" in record):
                own.append(input_copy_key(task.recorded_input(record)))
            keys.append(own)
    return unit_names(units_of_keys(keys))
