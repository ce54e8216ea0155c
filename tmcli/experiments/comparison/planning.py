"""This module plans a comparison's runs, on splits and subsamples that all methods share."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path

from tmcli.data.dataset import Dataset, labels_of
from tmcli.data.splits.few_labels import CROSS_VALIDATION, are_few
from tmcli.data.splits.make_splits import NO_TEST, with_budget, with_eval_size, with_held_out_splits
from tmcli.errors import InputError
from tmcli.experiments.auxiliary_data import AuxiliaryData
from tmcli.experiments.comparison.older_recipes import holds_older_recipe
from tmcli.experiments.comparison.variants import Variant
from tmcli.experiments.contamination import earlier_runs, without_seen
from tmcli.experiments.experiment import SCORED_SPLITS, Experiment
from tmcli.methods.base import Job
from tmcli.progress import log
from tmcli.runs.comparison import read_comparison
from tmcli.runs.folder import Draft, require_same
from tmcli.runs.record import Run, is_run, read_run
from tmcli.settings.data_options import ReadSettings
from tmcli.settings.training import CompareSettings


@dataclass(frozen=True)
class PlannedRun:
    """A `PlannedRun` is one model that `tmcli compare` is to train.

    It is one variant (a method with its settings) at one training-set size, seed and fold.
    """

    variant: Variant
    experiment: Experiment
    title: str
    """Messages call the run by this title, such as `finetune, 100 examples, seed 1`."""

    @property
    def folder(self) -> Path:
        return self.experiment.settings.output

    @cached_property
    def earlier(self) -> Run | None:
        """Return the `run.json` of this model if an earlier command finished training it.

        Return None if it must be trained: it is missing or outdated, or --overwrite is given. Raise
        `InputError` if the saved model was trained with other data or settings.
        """
        settings = self.experiment.settings
        if settings.overwrite or not is_run(settings.output) or holds_older_recipe(settings.output):
            return None
        run = read_run(settings.output)
        require_same(settings.output, run, self.experiment.request())
        return run


class Planner:
    """A `Planner` builds the experiments of `tmcli compare`, and gives each method the same data.

    `source` is the data set as it was read, before dev and test were split off.
    """

    def __init__(self, settings: CompareSettings, source: Dataset, variants: list[Variant]) -> None:
        self.settings = settings
        self._source = source
        # All methods are scored on the same rows, so a row that any of their starting models has
        # seen is left out for all of them.
        starting_runs = [
            folder
            for variant in variants
            for folder in earlier_runs(variant.settings(settings, output=settings.output))
        ]
        self._starting_runs = list(dict.fromkeys(starting_runs))
        self.earlier = read_comparison(settings.output)
        self.outdated = set(self.earlier.outdated if self.earlier else ())
        self.folds: list[str | None] = [None]
        if settings.folds:
            self.folds = [f"{fold}/{settings.folds}" for fold in range(1, settings.folds + 1)]
        self._whole_by_fold: dict[str | None, Dataset] = {}
        self._scored_by_fold: dict[str | None, Dataset] = {}
        self._auxiliary_by_fold: dict[str | None, AuxiliaryData] = {}
        self._budgeted: dict[tuple, Dataset] = {}
        first = self.scored(self.folds[0])
        needed = ("test",) if first.selection_split == CROSS_VALIDATION else SCORED_SPLITS
        if missing := [name for name in needed if name not in first.splits]:
            if NO_TEST in first.findings:
                raise InputError(f"A comparison reports test scores. {first.findings[NO_TEST]}")
            raise InputError(
                f"A comparison picks on dev and reports test, and there is no {missing[0]} split. "
                f"Give more rows, a --{missing[0]}-size above 0, or --{missing[0]} FILE."
            )
        available = min(len(self.scored(fold).splits["train"]) for fold in self.folds)
        self.budgets = self._label_budgets(available)

    def scored(self, fold: str | None) -> Dataset:
        """Return the data set on which all compared methods are trained and scored.

        Dev and test are subsampled to --eval-size, but train is not subsampled yet. `fold` selects
        a cross-validation fold, and is None without cross-validation.
        """
        if fold not in self._scored_by_fold:
            settings = self.settings
            split_data = with_held_out_splits(self._source, ReadSettings.of(settings, fold=fold))
            whole = without_seen(split_data, self._starting_runs, settings.keep_overlap)
            self._whole_by_fold[fold] = whole
            self._scored_by_fold[fold] = with_eval_size(
                whole, settings.eval_size, settings.split_seed, SCORED_SPLITS
            )
        return self._scored_by_fold[fold]

    def runs(self, variant: Variant) -> Iterator[PlannedRun]:
        """Yield the runs to train for a variant, one for each seed, training-set size and fold.

        All sizes of one seed come before the next seed, so that a comparison that is stopped early
        still has a whole learning curve.
        """
        first_seed = self.settings.seed
        seeds = range(first_seed, first_seed + self.settings.seeds)
        for seed, size, fold in product(seeds, self._budgets_of(variant), self.folds):
            # A deterministic method on all the examples gives the same model for every seed.
            if seed != first_seed and not size and not variant.spec.is_random:
                continue
            label_budget = size if variant.spec.needs_labels else 0
            folder = f"{variant.slug}-{sample_name(label_budget, seed, fold)}"
            budget = "all" if label_budget is None else f"{label_budget:,}"
            title = f"{variant.name}, {budget} examples"
            if self.settings.seeds > 1:
                title += f", seed {seed}"
            if fold:
                title += f", fold {fold}"
            yield PlannedRun(variant, self._experiment(variant, folder, seed, size, fold), title)

    def _budgets_of(self, variant: Variant) -> list[int | None]:
        """Return the training-set sizes at which a variant is trained, with None for all."""
        if not variant.spec.needs_labels:
            # Such a method reads the training texts without their labels, so no budget limits it.
            return [None]
        if not (variant.is_default and variant.spec.only_for_few_labels):
            return self.budgets
        dataset = self.scored(self.folds[0])
        train = dataset.examples("train")
        label_count = len(labels_of(train))
        return [
            size for size in self.budgets if are_few(dataset.task, size or len(train), label_count)
        ]

    def refit(self, variant: Variant, folder: str) -> Experiment:
        """Return the experiment for --refit, which retrains a compared method on all splits.

        `variant` is the method with its settings, and `folder` names the model's output folder.
        """
        seed = self.settings.seed
        return self._experiment(variant, folder, seed, None, self.folds[0], refit=True)

    def _experiment(
        self,
        variant: Variant,
        folder: str,
        seed: int,
        size: int | None,
        fold: str | None,
        refit: bool = False,
    ) -> Experiment:
        shared = self.settings
        output = shared.output / folder
        key = (fold, size, seed if size else None)
        if key not in self._budgeted:
            self._budgeted[key] = with_budget(self.scored(fold), size, seed)
        overwrite = refit or shared.overwrite or folder in self.outdated
        # A replacement that was interrupted resumes, unless --overwrite asks to start again.
        resume = not overwrite or (Draft(output).has_checkpoint and not shared.overwrite)
        settings = variant.settings(
            shared,
            output=output,
            seed=seed,
            train_size=size,
            fold=fold,
            resume=resume,
            overwrite=overwrite,
            refit=refit,
        )
        whole = self._whole_by_fold[fold]
        dataset = self._budgeted[key]
        auxiliary_data = self._auxiliary_by_fold.setdefault(fold, AuxiliaryData(whole))
        return Experiment(variant.method, settings, whole, dataset, variant.name, auxiliary_data)

    def _label_budgets(self, available: int) -> list[int | None]:
        """Return the training-set sizes of --train-sizes in ascending order, with None for all.

        `available` is the number of training examples, and a size that reaches it becomes None. For
        example, sizes 100, 1000 and 5000 with 800 examples give `[100, None]`.
        """
        requested = self.settings.sizes()
        sizes: list[int | None] = []
        sizes.extend(sorted({size for size in requested if size and size < available}))
        too_large = [size for size in requested if size and size >= available]
        if too_large:
            log.warning(
                f"Train has {available:,} examples, so a budget of {too_large[0]:,} or more uses "
                "all of them."
            )
        if too_large or None in requested:
            sizes.append(None)
        if self.settings.refit and None not in sizes:
            raise InputError(
                "--refit needs settings that were chosen with all training examples. Add all to "
                "--train-sizes."
            )
        return sizes


def sample_name(size: int | None, seed: int, fold: str | None) -> str:
    """Return the part of a run's folder name that says which examples it trains on.

    For example, 128 examples with seed 1 on fold `2/5` give `128-seed1-fold2`. A `size` of None
    stands for all examples.
    """
    name = f"{'all' if size is None else size}-seed{seed}"
    return f"{name}-fold{fold.partition('/')[0]}" if fold else name


def expected_seconds(runs: list[PlannedRun]) -> float:
    """Estimate the total seconds needed to train and score the models in `runs`.

    All the models must use the same method. Models with the same training-set size are assumed to
    take equally long. With a frozen encoder, the models share cached features, so the time to
    encode a text is counted only once.
    """
    experiments = [planned.experiment for planned in runs]
    if runs[0].variant.spec.encodes_once:
        jobs: list[Job] = [experiment.job for experiment in experiments]
        inputs = [example.input for job in jobs for example in job.train + job.selection]
        inputs += [item for experiment in experiments for item in experiment.scored_inputs()]
        return experiments[0].method().expected_seconds(inputs)
    by_size = {experiment.settings.train_size: experiment for experiment in experiments}
    seconds = {
        size: experiment.method().expected_seconds(experiment.scored_inputs())
        for size, experiment in by_size.items()
    }
    return sum(seconds[experiment.settings.train_size] for experiment in experiments)
