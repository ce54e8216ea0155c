"""Run folders, and entries: the runs of one method at one label budget, over seeds and folds."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from tmcli.runs.record import (
    BESIDE_THE_MODEL,
    HISTORY_FILE,
    PREDICTIONS_FOLDER,
    Run,
    damaged,
    read_json_lines,
)
from tmcli.scoring import statistics
from tmcli.tasks import TASKS, task_for
from tmcli.tasks.base import Record, Task


@dataclass(frozen=True)
class Result:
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
        return records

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


@dataclass(eq=False)
class Entry:
    name: str
    seeds: dict[int, list[Result]]
    """For each seed, its run, or a run for each fold."""

    @property
    def results(self) -> list[Result]:
        return [result for folds in self.seeds.values() for result in folds]

    @property
    def first(self) -> Result:
        return self.results[0]

    @cached_property
    def task(self) -> Task:
        return task_for(
            self.first.run.task, self.first.run.labels, self.first.run.settings.get("select_by")
        )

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

    def tallies(self, split: str) -> dict[int, np.ndarray]:
        """For each seed, a row for each example."""
        return self._read[split][0]

    def groups(self, split: str) -> list[str | None]:
        return self._read[split][1]

    def mean_tallies(self, split: str) -> np.ndarray:
        return np.mean(statistics.widened([*self.tallies(split).values()]), axis=0)

    def score(self, split: str) -> float:
        return statistics.ratio(self.mean_tallies(split), self.task.measure)

    def by_seed(self, split: str) -> dict[int, float]:
        return {
            seed: statistics.ratio(rows, self.task.measure)
            for seed, rows in self.tallies(split).items()
        }

    @cached_property
    def interval(self) -> statistics.Interval:
        """Of the test score, for the choice of test examples alone."""
        return self.task.interval(
            statistics.by_unit(self.mean_tallies("test"), self.groups("test"))
        )

    @cached_property
    def _read(self) -> dict[str, tuple[dict[int, np.ndarray], list[str | None]]]:
        return {split: self._tally(split) for split in ("dev", "test") if self.fingerprint(split)}

    def _tally(self, split: str) -> tuple[dict[int, np.ndarray], list[str | None]]:
        tallies = {}
        for seed, folds in self.seeds.items():
            records = [record for result in folds for record in result.predictions(split)]
            try:
                gold, answers = [r["gold"] for r in records], [*map(self.task.recorded, records)]
                tallies[seed] = self.task.tallies(gold, answers)
            except (KeyError, TypeError, ValueError) as error:
                raise damaged(folds[0].folder, f"its {split} predictions: {error!r}") from None
        # One text can be in the dev split of several folds, and is still one example.
        recurs = split == "dev" and len(folds) > 1
        return tallies, [
            r.get("group") or (f"text {self.task.recorded_input(r)}" if recurs else None)
            for r in records
        ]
