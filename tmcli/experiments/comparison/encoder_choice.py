"""This module chooses a comparison's encoder, by trying a short list of them frozen.

The encoder often matters more than the method. A frozen one is cheap to try, and the best frozen
encoder is nearly always the best one to fine-tune. The choice is made for each sample of training
examples, from that sample's validation data. So it stays within the label budget, and never sees a
test row, not even under --folds.
"""

from dataclasses import replace
from pathlib import Path, PurePosixPath

from tmcli.data.dataset import Dataset
from tmcli.data.splits.few_labels import CROSS_VALIDATION
from tmcli.data.splits.make_splits import with_eval_size
from tmcli.data.splits.sampling import stratified_sample
from tmcli.experiments.comparison.older_recipes import holds_older_recipe, set_aside
from tmcli.experiments.comparison.planning import sample_name
from tmcli.experiments.comparison.remote import train_on
from tmcli.experiments.comparison.variants import Variant
from tmcli.experiments.experiment import Experiment
from tmcli.experiments.training import run_experiment
from tmcli.methods.registry import METHODS
from tmcli.progress import log
from tmcli.runs.cluster import Cluster
from tmcli.runs.record import Run
from tmcli.settings.method_options import LayerOptions
from tmcli.settings.training import CompareSettings

ENCODERS_FOLDER = "encoders"
_MAX_TRAINING_EXAMPLES = 2000
_MAX_VALIDATION_EXAMPLES = 1000
# Cross-validation on few labels is noisy. So the encoder that is better on most data sets, the last
# on the list, loses only by more than this in log loss, or in score if the task has no log loss.
_LOG_LOSS_MARGIN = 0.05
_SCORE_MARGIN = 0.01


def takes_chosen_encoder(experiment: Experiment) -> bool:
    """Return whether an experiment leaves its encoder to be chosen with the help of its labels."""
    spec = experiment.spec
    starts_from_encoder = spec.is_transformer and spec.needs_labels and not spec.needs_teacher
    return starts_from_encoder and not LayerOptions.of(experiment.settings).model


class EncoderChooser:
    """An `EncoderChooser` trains a frozen run of each candidate, and keeps them in `encoders/`."""

    def __init__(self, settings: CompareSettings) -> None:
        self._settings = settings
        self._tried: dict[Path, Run | Exception] = {}
        self._chosen: dict[str, str] = {}

    def try_on(self, cluster: Cluster, experiments: list[Experiment]) -> None:
        """Train on a cluster all the candidates that `best_for` will need for these experiments."""
        trials = {
            one.settings.output: one for each in experiments for one in self._trials(each).values()
        }
        folders = list(trials)
        for index, outcome in train_on(cluster, list(trials.values())):
            self._tried[folders[index]] = outcome

    def best_for(self, experiment: Experiment) -> str:
        """Return the encoder that validates best on the training sample of this experiment."""
        sample, _ = self._sample_of(experiment)
        if sample not in self._chosen:
            self._chosen[sample] = self._choose(experiment)
        return self._chosen[sample]

    def _sample_of(self, experiment: Experiment) -> tuple[str, int]:
        """Return the name and the seed of an experiment's sample of training examples."""
        settings = experiment.settings
        seed = settings.seed if settings.train_size else self._settings.seed
        return sample_name(settings.train_size, seed, settings.fold), seed

    def _choose(self, experiment: Experiment) -> str:
        runs = {}
        for name, trial in self._trials(experiment).items():
            try:
                outcome = self._tried.get(trial.settings.output) or run_experiment(trial)
            except Exception as error:  # As with a method, one that fails does not stop the others.
                outcome = error
            if isinstance(outcome, Run):
                runs[name] = outcome
            else:
                log.warning(f"The encoder {name} is left out. {' '.join(str(outcome).split())}")
        return best_encoder(runs) if runs else experiment.encoders()[0]

    def _trials(self, experiment: Experiment) -> dict[str, Experiment]:
        """Return a frozen experiment for each candidate, or none if there is nothing to choose."""
        candidates = experiment.encoders()
        can_validate = experiment.folds or experiment.job.selection
        can_freeze = experiment.dataset.task in METHODS["frozen"].tasks
        if len(candidates) == 1 or not (can_validate and can_freeze):
            return {}
        return {name: self._trial(name, experiment) for name in candidates}

    def _trial(self, name: str, experiment: Experiment) -> Experiment:
        """Return the frozen experiment of one encoder, which resumes if it is finished already."""
        sample, seed = self._sample_of(experiment)
        shared = self._settings
        output = shared.output / ENCODERS_FOLDER / f"{PurePosixPath(name).name.lower()}-{sample}"
        if holds_older_recipe(output) and not shared.overwrite:
            set_aside(output)
        settings = Variant("frozen", "frozen", {"model": name, "unlabeled": ()}).settings(
            shared,
            output=output,
            seed=seed,
            train_size=experiment.settings.train_size,
            fold=experiment.settings.fold,
            resume=not shared.overwrite,
            overwrite=shared.overwrite,
            log_to=None,
        )
        dataset = _for_choosing(experiment.dataset, seed)
        return Experiment("frozen", settings, experiment.whole, dataset)


def best_encoder(runs: dict[str, Run]) -> str:
    """Return the name whose run validates best. `runs` is in the order of the short list."""
    last = list(runs)[-1]

    def loss(name: str) -> float:
        validation = runs[name].training["validation"]
        value, margin = validation["log_loss"], _LOG_LOSS_MARGIN
        if value is None:
            value, margin = -validation["score"], _SCORE_MARGIN
        is_favoured = name == last and runs[name].selection_split == CROSS_VALIDATION
        return value - margin if is_favoured else value

    return min(runs, key=loss)


def _for_choosing(dataset: Dataset, seed: int) -> Dataset:
    """Return only the training and validation examples, subsampled if they are many."""
    train = dataset.splits["train"]
    splits = {"train": train}
    name = dataset.selection_split
    if name in dataset.splits:
        examples = stratified_sample(train.examples, _MAX_TRAINING_EXAMPLES, seed, cover=True)
        splits = {"train": replace(train, examples=examples), name: dataset.splits[name]}
    return with_eval_size(replace(dataset, splits=splits), _MAX_VALIDATION_EXAMPLES, seed, ["dev"])
