"""This module loads unlabelled texts (--unlabeled) and auxiliary tasks (--also) for training."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, TypeVar

from tmcli.data.corpus.unlabeled import read_unlabeled
from tmcli.data.dataset import Dataset, digest_of, fingerprint, labels_of
from tmcli.data.examples import Example
from tmcli.data.leakage.duplicates import input_duplicate_key
from tmcli.data.leakage.removal import examples_not_leaking
from tmcli.data.load import load_dataset
from tmcli.data.splits.make_splits import with_budget, with_eval_size
from tmcli.errors import InputError, listed
from tmcli.methods.base import AuxiliaryTask, Job
from tmcli.progress import log
from tmcli.runs.record import SplitRecord
from tmcli.settings.data_options import ReadSettings
from tmcli.settings.method_options import TransferOptions
from tmcli.settings.methods import AlsoSettings, TransformerSettings
from tmcli.settings.resolve import coerce_values, resolve
from tmcli.settings.tasks import TASKS
from tmcli.tasks import task_for

T = TypeVar("T")

_MAX_AUXILIARY_DEV_EXAMPLES = 1000


@dataclass
class AuxiliaryData:
    """An `AuxiliaryData` loads and caches the unlabelled texts and auxiliary tasks of a data set.

    All runs on the same splits share one, so each file is read once. Texts of the main dev and
    test splits are removed from everything that it loads.
    """

    whole: Dataset
    """This is the main data set, before --train-size and --eval-size subsample its splits."""
    default_encoders: list[str] = field(default_factory=list)
    """The first run that needs a pretrained model keeps the models that suit these texts here."""
    _cache: dict[str, Any] = field(default_factory=dict)

    def add_to(self, job: Job[TransformerSettings]) -> Job:
        """Return a copy of `job`, a model's training data and settings, with extra data loaded.

        The extra data is the texts of --unlabeled and the auxiliary tasks of --also. An unlabelled
        text is dropped if it duplicates a training or validation example.
        """
        settings = job.settings
        tables = TransferOptions.of(settings).also
        labelled = {input_duplicate_key(example.input) for example in (*job.train, *job.selection)}
        texts = self._unlabeled(settings) if settings.unlabeled else []
        unlabeled = [item for item in texts if input_duplicate_key(item) not in labelled]
        if texts and not unlabeled and isinstance(settings, TransferOptions):
            raise InputError(
                f"Every text of --unlabeled {listed(settings.unlabeled)} has a label here already. "
                "Give other texts, or keep some labels back with --train-size."
            )
        selection_keys = {input_duplicate_key(example.input) for example in job.selection}
        also = [self._auxiliary_task(table, settings, selection_keys) for table in tables]
        return replace(job, unlabeled=unlabeled, also=also)

    def _cached(self, function: Callable[..., T], *arguments: Any) -> T:
        """Return `function(*arguments)`, and compute it only the first time."""
        key = repr((function.__name__, arguments))
        if key not in self._cache:
            self._cache[key] = function(*arguments)
        return self._cache[key]

    def _held_out_examples(self) -> list[Example]:
        return [*self.whole.examples("dev"), *self.whole.examples("test")]

    def _unlabeled(self, settings: TransformerSettings) -> list[Any]:
        reading = ReadSettings.of(settings).for_other_file(
            text_column=settings.text_column,
            group_column=settings.group_column,
            quote_char=settings.quote_char,
            task=self.whole.task,
        )
        return self._cached(
            self._read_unlabeled, settings.unlabeled, reading, settings.unlabeled_size
        )

    def _read_unlabeled(
        self, names: tuple[str, ...], reading: ReadSettings, max_texts: int
    ) -> list[Any]:
        held_out_keys = {
            input_duplicate_key(example.input) for example in self._held_out_examples()
        }
        return read_unlabeled(names, reading, held_out_keys, max_texts)

    def _auxiliary_task(
        self, table: str | dict, settings: TransformerSettings, selection_keys: set[str]
    ) -> AuxiliaryTask:
        """Load one --also value, a data path or a TOML table, as a task for multi-task training.

        `selection_keys` identifies the main task's validation texts, each by its
        `input_duplicate_key`. An auxiliary training example that duplicates one of those texts is
        dropped.
        """
        also = _also_settings({"data": table} if isinstance(table, str) else table, settings)
        dataset = with_budget(self._cached(self._load, also), also.train_size, settings.seed)
        dev_size = min(
            settings.eval_size or _MAX_AUXILIARY_DEV_EXAMPLES, _MAX_AUXILIARY_DEV_EXAMPLES
        )
        dev = with_eval_size(dataset, dev_size, also.split_seed, ["dev"]).examples("dev")
        examples = dataset.examples("train") + dataset.examples("selection")
        train = [
            example
            for example in examples
            if input_duplicate_key(example.input) not in selection_keys
        ]
        labels = labels_of(train)
        if len(labels) < 2:
            raise InputError(f"--also {also.data} has under two labels to learn. Give other data.")
        unweighted = replace(settings, class_weight=None)
        job = Job(task_for(dataset.task, labels), labels, train, dev, unweighted)
        return AuxiliaryTask(also.data, also.weight, job)

    def _load(self, settings: AlsoSettings) -> Dataset:
        """Load the data set of an auxiliary task (--also).

        Training examples that overlap the main task's dev or test split are dropped.
        """
        dataset = load_dataset(settings.data, ReadSettings.of(settings))
        if not TASKS[dataset.task].has_labels:
            raise InputError(
                f"--also {settings.data} is {dataset.task} data. Give data with labels."
            )
        train = dataset.splits["train"]
        kept = examples_not_leaking(self._held_out_examples(), train.examples)
        sizes = f"{len(kept):,} examples"
        if len(kept) < len(train):
            sizes += f", without {len(train) - len(kept):,} of the main dev and test texts"
        log.info(f"Also     {settings.data}: {dataset.task}, {dataset.columns}; {sizes}")
        return replace(dataset, splits=dataset.splits | {"train": replace(train, examples=kept)})


def auxiliary_splits(job: Job) -> dict[str, SplitRecord]:
    """Return the size and hash of each auxiliary task's train split and of the unlabelled texts.

    The keys are `also 1`, `also 2` and so on, `unlabeled`, and `classes` for --classes. The result
    is stored in `run.json`, so that --resume can check that this data is unchanged.
    """
    splits = {
        f"also {number}": SplitRecord(
            size=len(auxiliary.job.train), fingerprint=fingerprint(auxiliary.job.train)
        )
        for number, auxiliary in enumerate(job.also, start=1)
    }
    if texts := list(job.unlabeled):
        splits["unlabeled"] = SplitRecord(size=len(texts), fingerprint=digest_of(texts))
    if classes := sorted(job.descriptions.items()):
        splits["classes"] = SplitRecord(size=len(classes), fingerprint=digest_of(classes))
    return splits


def _also_settings(table: dict[str, Any], main: TransformerSettings) -> AlsoSettings:
    """Parse the TOML table of one auxiliary task (--also) into validated settings.

    The file encoding and the split seed default to the main task's values in `main`. If both tasks
    read the same file, the spreadsheet's sheet and the group column are inherited too, and the text
    columns must be the same.
    """
    values = coerce_values(AlsoSettings, table)
    known = {setting.name for setting in fields(AlsoSettings)}
    try:
        if unknown := sorted(values.keys() - known):
            raise InputError(
                f"{listed(unknown)} is unknown. The keys are {listed(sorted(known), 30)}."
            )
        defaults: dict[str, Any] = {"encoding": main.encoding, "split_seed": main.split_seed}
        if "fold" not in values:
            # Nothing scores an auxiliary task's test split, so none is split off.
            defaults["test_size"] = 0
        auxiliary_path = Path(str(values.get("data"))).expanduser().resolve()
        if auxiliary_path == Path(main.data).expanduser().resolve():
            # The main dev and test rows are recognised by their text, so it must be the same.
            main_columns = list(main.text_column)
            if values.setdefault("text_column", main_columns) != main_columns:
                raise InputError(
                    "An auxiliary task on the main data must read the same text. Drop text-column."
                )
            defaults |= {"sheet": main.sheet, "group_column": main.group_column}
        return resolve(AlsoSettings, defaults | values)
    except InputError as error:
        raise InputError(f"also = {json.dumps(table, ensure_ascii=False)}: {error}") from None
