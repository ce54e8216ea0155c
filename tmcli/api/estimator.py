"""This module defines `TextClassifier`, a scikit-learn estimator over any classification method."""

import shutil
from os import PathLike, fspath
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from tmcli.data.dataset import Dataset, Split
from tmcli.data.examples import Example, LabelledPair, LabelledText, Pair
from tmcli.data.formats.source_location import SourceLocation
from tmcli.data.leakage.marking import with_duplicate_clusters
from tmcli.data.schema.columns import Columns
from tmcli.data.splits.make_splits import with_held_out_splits
from tmcli.errors import InputError, listed
from tmcli.experiments.resolve_method import method_named, settings_of_method
from tmcli.experiments.training import prepare_experiment, run_experiment
from tmcli.inference.load import ModelInfo
from tmcli.methods.registry import METHODS
from tmcli.progress import warn_of_share
from tmcli.runs.file_ownership import files_under
from tmcli.runs.processes import share_cores
from tmcli.runs.record import RUN_FILE
from tmcli.settings.data_options import LabelOptions, ReadSettings, SplitOptions, TextOptions
from tmcli.settings.fields import setting_names
from tmcli.settings.methods import SupervisedSettings
from tmcli.settings.model_options import LoadSettings
from tmcli.settings.resolve import coerce_values, resolve

# These options read, split or write files. scikit-learn does that work, so they would do nothing.
_FILE_OPTIONS = (
    setting_names(TextOptions) | setting_names(LabelOptions) | setting_names(SplitOptions)
)
_FILE_OPTIONS |= {"data", "output", "overwrite", "resume", "dry_run", "fold"}
# These two still apply, since the estimator holds out its own validation split.
_FILE_OPTIONS -= {"dev_size", "split_seed"}


class TextClassifier(ClassifierMixin, BaseEstimator):
    """A `TextClassifier` gives each text, or each pair of texts, one class.

    `method` is any name that `tmcli compare --methods` takes, such as "svm", "frozen" or
    "finetune:MODEL". The `options` are that method's settings, such as `regulariser` or `epochs`.
    """

    def __init__(self, method: str = "svm", **options: Any) -> None:
        self.method = method
        self._options = options

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the method and the options that were given."""
        return {"method": self.method, **self._options}

    def set_params(self, **params: Any) -> Self:
        """Set the method or any of its options. They are validated by `fit`."""
        self.method = params.pop("method", self.method)
        self._options = self._options | params
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = True
        tags.input_tags.two_d_array = False
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        """Train on the texts `X`, which may have two columns for pairs, and on their classes `y`.

        No test rows are held out. With many labels, the method holds out dev rows as usual.
        """
        share_cores()
        inputs = _inputs_of(X)
        y = _labels_of(y)
        check_consistent_length(inputs, y)
        classes, numbers = np.unique(y, return_inverse=True)
        names = [str(label) for label in classes.tolist()]
        if len(classes) < 2 or not all(names):
            raise ValueError(f"y needs two classes or more, with no empty name: {listed(names)}.")
        folder = TemporaryDirectory(prefix="tmcli-")
        name, settings = self._method_and_settings(folder.name)
        dataset = _dataset(inputs, [names[number] for number in numbers])
        whole = with_held_out_splits(dataset, ReadSettings.of(settings))
        run_experiment(prepare_experiment(name, settings, whole))
        self.classes_ = classes
        self._load(folder, LoadSettings.on_same_device(settings))
        return self

    def _method_and_settings(self, output: str) -> tuple[str, SupervisedSettings]:
        """Return the method's name and its validated settings, for training into `output`."""
        given = {
            key: fspath(value) if isinstance(value, PathLike) else value
            for key, value in self._options.items()
            if value is not None
        }
        name, options = method_named(self.method, given)
        allowed = settings_of_method(name) - _FILE_OPTIONS
        if unknown := sorted(options.keys() - allowed):
            raise InputError(
                f"A TextClassifier of {name} does not take {listed(unknown)}. It takes "
                f"{listed(sorted(allowed), 60)}."
            )
        spec = METHODS[name]
        fixed = spec.chosen_by | {"data": "X", "output": output, "test_size": 0}
        return name, resolve(spec.settings, coerce_values(spec.settings, options) | fixed)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probability of each of `classes_`, in an array of shape (texts, classes)."""
        check_is_fitted(self)
        names = [str(label) for label in self.classes_.tolist()]
        predictions = self._model.predict(self._model.task.prepare_all(_inputs_of(X)))
        rows = [[prediction.get(name, 0.0) for name in names] for prediction in predictions]
        return np.array(rows).reshape(len(rows), len(names))

    def predict(self, X: Any) -> np.ndarray:
        """Return each text's most probable class, in the type that `y` had."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def save(self, folder: str | PathLike[str]) -> None:
        """Write the trained model to a new folder, which every tmcli command takes as a model."""
        check_is_fitted(self)
        target = Path(folder)
        if target.exists():
            raise InputError(f"{target} exists. Give a new folder.")
        target.mkdir(parents=True)
        # The temporary folder is private, and the copy gets a new folder's usual permissions.
        mode = target.stat().st_mode
        shutil.copytree(self._folder.name, target, dirs_exist_ok=True)
        target.chmod(mode)

    def _load(self, folder: TemporaryDirectory[str], loading: LoadSettings) -> None:
        self._folder = folder
        self._loading = loading
        self._model = ModelInfo.find(folder.name, loading.trust_remote_code).model(loading)

    def __getstate__(self) -> dict[str, Any]:
        """Return a state that joblib can send, with the run's files in place of the model."""
        state = dict(vars(self))
        if state.pop("_model", None):
            folder = Path(state.pop("_folder").name)
            state["_files"] = {
                name: (folder / name).read_bytes() for name in (RUN_FILE, *files_under(folder))
            }
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        files = state.get("_files")
        self.__dict__.update({key: value for key, value in state.items() if key != "_files"})
        if files:
            folder = TemporaryDirectory(prefix="tmcli-")
            for name, content in files.items():
                path = Path(folder.name, name)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
            self._load(folder, self._loading)


def _labels_of(y: Any) -> np.ndarray:
    """Return the classes `y` as a vector, or raise an error if one is missing."""
    if hasattr(y, "isna"):
        if np.any(y.isna()):
            raise ValueError("y has missing labels. Leave those rows out.")
        # scikit-learn would turn the nullable integers and booleans of pandas into floats.
        y = y.to_numpy().tolist()
    labels = column_or_1d(y, warn=True)
    check_classification_targets(labels)
    return labels


def _inputs_of(X: Any) -> list[Any]:
    """Return a list, a Series or a table of one or two columns as texts or as pairs."""
    array = np.asarray(X if hasattr(X, "shape") or isinstance(X, str) else list(X), dtype=object)
    if array.ndim == 1:
        array = array[:, None]
    if array.ndim != 2 or array.shape[1] > 2:
        raise ValueError(
            f"X has the shape {array.shape}. Give a list of texts, or two columns for pairs."
        )
    for row, cells in enumerate(array):
        if not all(isinstance(cell, str) for cell in cells):
            raise ValueError(
                f"Row {row} of X is {listed(map(repr, cells))}. Give texts, and fill in missing "
                "ones."
            )
    return [Pair(*map(str, cells)) if len(cells) == 2 else str(cells[0]) for cells in array]


def _dataset(inputs: list[Any], labels: list[str]) -> Dataset:
    """Return the examples as a data set. No reader sees them, so each label stays as it is."""
    is_pair = isinstance(inputs[0], Pair)
    kind = LabelledPair if is_pair else LabelledText
    examples: list[Example] = [
        kind(given, label, line)
        for line, (given, label) in enumerate(zip(inputs, labels, strict=True), 1)
    ]
    complete = [example for example in examples if example.is_complete]
    warn_of_share(
        len(examples) - len(complete), len(examples), "are empty, and are not trained on."
    )
    split = Split(complete, SourceLocation("X", "row"))
    columns = Columns(("text",), "label", pair="text_pair" if is_pair else None)
    return with_duplicate_clusters(
        Dataset("X", examples[0].task, columns, {"train": split}, split.fingerprint)
    )
