"""Every run of a comparison, on draws that all methods share."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path

from tmcli.data.dataset import Dataset
from tmcli.data.splits.make_splits import with_budget, with_cuts, with_eval_size
from tmcli.errors import InputError
from tmcli.experiments.auxiliary_data import AuxiliaryData
from tmcli.experiments.comparison.older_runs import holds_older_recipe
from tmcli.experiments.comparison.variants import Variant
from tmcli.experiments.earlier_runs import earlier_runs, without_seen
from tmcli.experiments.experiment import SCORED, Experiment
from tmcli.methods.base import Job
from tmcli.progress import log
from tmcli.runs.comparison import read_comparison
from tmcli.runs.folder import Draft, require_same
from tmcli.runs.record import Run, is_run, read_run
from tmcli.settings.data_options import ReadSettings
from tmcli.settings.training import CompareSettings

FEATURES_FILE = "features.sqlite"


@dataclass(frozen=True)
class Planned:
    variant: Variant
    experiment: Experiment
    title: str

    @property
    def folder(self) -> Path:
        return self.experiment.settings.output

    @cached_property
    def earlier(self) -> Run | None:
        """The run, if it is in its folder already and is not to be replaced."""
        settings = self.experiment.settings
        if settings.overwrite or not is_run(settings.output) or holds_older_recipe(settings.output):
            return None
        run = read_run(settings.output)
        require_same(settings.output, run, self.experiment.request())
        return run


class Planner:
    def __init__(self, settings: CompareSettings, source: Dataset, variants: list[Variant]) -> None:
        self.settings, self._source = settings, source
        # All methods are scored on the same rows, so none that any starting model has seen.
        starts = (earlier_runs(one.settings(settings, output=settings.output)) for one in variants)
        self._starts = list(dict.fromkeys(folder for own in starts for folder in own))
        count, self.earlier = settings.folds, read_comparison(settings.output)
        self.outdated = set(self.earlier.outdated if self.earlier else ())
        self.folds = [f"{at}/{count}" for at in range(1, count + 1)] if count else [None]
        self._wholes: dict[str | None, tuple[Dataset, Dataset]] = {}
        self._draws: dict[tuple, Dataset] = {}
        self._extras: dict[str | None, AuxiliaryData] = {}
        first = self.scored(self.folds[0])
        if missing := [name for name in SCORED if name not in first.splits]:
            raise InputError(
                f"A comparison picks on dev and reports test, and there is no {missing[0]} split. "
                f"Give more rows, a --{missing[0]}-size above 0, or --{missing[0]} FILE."
            )
        self.sizes = self._sizes(min(len(self.scored(fold).splits["train"]) for fold in self.folds))

    def scored(self, fold: str | None) -> Dataset:
        """All of train, with dev and test as they are scored."""
        if fold not in self._wholes:
            settings = self.settings
            cut = with_cuts(self._source, ReadSettings.of(settings, fold=fold))
            whole = without_seen(cut, self._starts, settings.keep_overlap)
            self._wholes[fold] = (
                whole,
                with_eval_size(whole, settings.eval_size, settings.split_seed, SCORED),
            )
        return self._wholes[fold][1]

    def runs(self, variant: Variant) -> Iterator[Planned]:
        """A whole curve before the next seed, so that a comparison cut short has one."""
        first = self.settings.seed
        for seed, size, fold in product(
            range(first, first + self.settings.seeds), self.sizes, self.folds
        ):
            if seed == first or size or variant.spec.is_random:
                parts = [variant.slug, str(size or "all"), f"seed{seed}"]
                title = f"{variant.name}, {f'{size:,}' if size else 'all'} labels"
                title += f", seed {seed}" * (self.settings.seeds > 1) + f", fold {fold}" * bool(
                    fold
                )
                folder = "-".join(parts) + (f"-fold{fold.partition('/')[0]}" if fold else "")
                yield Planned(variant, self._experiment(variant, folder, seed, size, fold), title)

    def refit(self, variant: Variant, folder: str) -> Experiment:
        seed, fold = self.settings.seed, self.folds[0]
        return self._experiment(variant, folder, seed, None, fold, refit=True)

    def _experiment(
        self,
        variant: Variant,
        folder: str,
        seed: int,
        size: int | None,
        fold: str | None,
        refit: bool = False,
    ) -> Experiment:
        shared, key = self.settings, (fold, size, seed if size else None)
        if key not in self._draws:
            self._draws[key] = with_budget(self.scored(fold), size, seed)
        replaces = refit or shared.overwrite or folder in self.outdated
        resumes = not replaces or (
            Draft(shared.output / folder).has_checkpoint and not shared.overwrite
        )
        manner = {"resume": resumes, "overwrite": replaces, "refit": refit}
        settings = variant.settings(
            shared, output=shared.output / folder, seed=seed, train_size=size, fold=fold, **manner
        )
        whole, cache = self._wholes[fold][0], shared.output / FEATURES_FILE
        extras = self._extras.setdefault(fold, AuxiliaryData(whole))
        return Experiment(
            variant.method, settings, whole, self._draws[key], variant.name, cache, extras
        )

    def _sizes(self, available: int) -> list[int | None]:
        """Ascending, with None for all."""
        asked = self.settings.sizes()
        sizes: list[int | None] = [*sorted({size for size in asked if size and size < available})]
        if too_large := [size for size in asked if size and size >= available]:
            log.warning(
                f"Train has {available:,} examples, so {too_large[0]:,} labels or more is all."
            )
        if too_large or None in asked:
            sizes.append(None)
        if self.settings.refit and None not in sizes:
            raise InputError(
                "--refit needs settings chosen on all labels. Add all to --train-sizes."
            )
        return sizes


def expected_seconds(runs: list[Planned]) -> float:
    """For the runs of one variant, from a short trial at each size."""
    experiments = [planned.experiment for planned in runs]
    if runs[0].variant.spec.reads_once:
        jobs: list[Job] = [experiment.job for experiment in experiments]
        others = [example.input for job in jobs for example in job.train + job.selection]
        others += [item for experiment in experiments for item in experiment.scored_inputs()]
        return experiments[0].method().expected_seconds(others)
    trials = {experiment.settings.train_size: experiment for experiment in experiments}
    seconds = {
        size: trial.method().expected_seconds(trial.scored_inputs())
        for size, trial in trials.items()
    }
    return sum(seconds[experiment.settings.train_size] for experiment in experiments)
