"""What a training reads besides its labelled data: plain texts and further tasks."""

import json
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from tmcli.data.corpus.unlabeled import read_unlabeled
from tmcli.data.dataset import Dataset, digest_of, fingerprint, labels_of
from tmcli.data.leakage.copies import input_copy_key
from tmcli.data.leakage.removal import unrelated_to
from tmcli.data.load import load_dataset
from tmcli.data.splits.make_splits import with_budget, with_eval_size
from tmcli.errors import InputError, listed
from tmcli.methods.base import AuxiliaryTask, Job
from tmcli.progress import log
from tmcli.runs.record import SplitRecord
from tmcli.settings.data_options import ReadSettings
from tmcli.settings.methods import AlsoSettings, TransformerSettings
from tmcli.settings.resolve import as_typed, resolve
from tmcli.settings.tasks import TASKS
from tmcli.tasks import task_for

_MOST_SCORED = 1000


@dataclass
class AuxiliaryData:
    """Read once for all the runs on one cut of the data, and kept clear of its dev and test."""

    whole: Dataset
    _read: dict[str, Any] = field(default_factory=dict)

    def added_to(self, job: Job[TransformerSettings]) -> Job:
        settings = job.settings
        labelled = {input_copy_key(example.input) for example in (*job.train, *job.selection)}
        texts = self._unlabeled(settings) if settings.unlabeled else []
        unlabeled = [item for item in texts if input_copy_key(item) not in labelled]
        if texts and not unlabeled:
            raise InputError(
                f"Every text of --unlabeled {listed(settings.unlabeled)} has a label here already. "
                "Give other texts, or keep some labels back with --train-size."
            )
        chosen = {input_copy_key(example.input) for example in job.selection}
        also = [self._further(table, settings, chosen) for table in settings.also]
        return replace(job, unlabeled=unlabeled, also=also)

    def _once(self, work: Any, *arguments: Any) -> Any:
        key = repr((work.__name__, arguments))
        if key not in self._read:
            self._read[key] = work(*arguments)
        return self._read[key]

    def _held_out(self) -> set[str]:
        return {
            input_copy_key(e.input) for split in ("dev", "test") for e in self.whole.examples(split)
        }

    def _unlabeled(self, settings: TransformerSettings) -> list[Any]:
        reading = ReadSettings(
            text_column=settings.text_column,
            group_column=settings.group_column,
            encoding=settings.encoding,
            header=settings.header,
            quote_char=settings.quote_char,
            task=self.whole.task,
        )
        return self._once(self._sample, settings.unlabeled, reading, settings.unlabeled_size)

    def _sample(self, names: tuple[str, ...], reading: ReadSettings, most: int) -> list[Any]:
        return read_unlabeled(names, reading, self._held_out(), most)

    def _further(
        self, table: str | dict, settings: TransformerSettings, chosen: set[str]
    ) -> AuxiliaryTask:
        own = _also_settings({"data": table} if isinstance(table, str) else table, settings)
        dataset = with_budget(self._once(self._load, own), own.train_size, settings.seed)
        scored = min(settings.eval_size or _MOST_SCORED, _MOST_SCORED)
        dev = with_eval_size(dataset, scored, own.split_seed, ["dev"]).examples("dev")
        examples = dataset.examples("train") + dataset.examples("selection")
        train = [example for example in examples if input_copy_key(example.input) not in chosen]
        if len(labels := labels_of(train)) < 2:
            raise InputError(f"--also {own.data} has under two labels to learn. Give other data.")
        plain = replace(settings, class_weight=None)
        job = Job(task_for(dataset.task, labels), labels, train, dev, plain)
        return AuxiliaryTask(own.data, own.weight, job)

    def _load(self, settings: AlsoSettings) -> Dataset:
        dataset = load_dataset(settings.data, ReadSettings.of(settings))
        if not TASKS[dataset.task].has_labels:
            raise InputError(
                f"--also {settings.data} is {dataset.task} data. Give data with labels."
            )
        train = dataset.splits["train"]
        held_out = [*self.whole.examples("dev"), *self.whole.examples("test")]
        kept = unrelated_to(held_out, train.examples)
        log.info(
            f"Also     {settings.data}: {dataset.task}, {dataset.columns}; {len(kept):,} examples"
            + f", without {len(train) - len(kept):,} of the main dev and test texts"
            * (len(kept) < len(train))
        )
        return replace(dataset, splits=dataset.splits | {"train": replace(train, examples=kept)})


def extra_splits(job: Job) -> dict[str, SplitRecord]:
    """For the run's record, by which a resumed run knows that these are still the same."""
    splits = {
        f"also {number}": SplitRecord(
            size=len(own.job.train), fingerprint=fingerprint(own.job.train)
        )
        for number, own in enumerate(job.also, start=1)
    }
    if texts := [*job.unlabeled]:
        splits["unlabeled"] = SplitRecord(size=len(texts), fingerprint=digest_of(texts))
    return splits


def _also_settings(table: dict[str, Any], main: TransformerSettings) -> AlsoSettings:
    values, known = as_typed(AlsoSettings, table), {one.name for one in fields(AlsoSettings)}
    try:
        if unknown := sorted(values.keys() - known):
            raise InputError(
                f"{listed(unknown)} is unknown. The keys are {listed(sorted(known), 30)}."
            )
        # Nothing scores a further task's test split, so none is cut.
        usual: dict[str, Any] = {"encoding": main.encoding, "split_seed": main.split_seed}
        usual |= {"test_size": 0} if "fold" not in values else {}
        if (
            Path(str(values.get("data"))).expanduser().resolve()
            == Path(main.data).expanduser().resolve()
        ):
            # The main dev and test rows are known again by their text.
            if values.setdefault("text_column", [*main.text_column]) != [*main.text_column]:
                raise InputError("On the main data, it must read the same text. Drop text-column.")
            usual |= {"sheet": main.sheet, "group_column": main.group_column}
        return resolve(AlsoSettings, usual | values)
    except InputError as error:
        raise InputError(f"also = {json.dumps(table, ensure_ascii=False)}: {error}") from None
