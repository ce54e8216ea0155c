"""This module lists the methods, with the tasks, capabilities and code location of each.

A method's code is imported only when the method is used.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pkgutil import resolve_name
from typing import Any

from tmcli.data.dataset import SPLIT_FROM_TRAIN
from tmcli.data.splits.few_labels import SPLIT_RULE, are_few
from tmcli.errors import InputError, listed
from tmcli.methods.base import Method, Model, StoredModel
from tmcli.runs.record import Run
from tmcli.settings.fields import setting_names
from tmcli.settings.methods import (
    BASELINE_SETTINGS,
    DistillSettings,
    FinetuneSettings,
    SupervisedSettings,
    UlmfitSettings,
    ZeroshotSettings,
)
from tmcli.settings.tasks import FIXED_OUTPUT_TASKS, LABEL_TASKS, TASKS

_TEXTS = ("classification", "multi-label")
_PAIRS = ("pairs",)
_WORDS = ("tagging",)
_QUESTIONS = ("questions",)
_NUMBERS = ("regression",)
_SEQ2SEQ = ("text-to-text",)

# These are the default search spaces for hyperparameter tuning. `lr` is the learning rate.
_LINEAR_SPACE = {"regulariser": {"low": 1e-3, "high": 100.0, "log": True}}
_FROZEN_SPACE = {
    "lr": {"low": 3e-4, "high": 0.3, "log": True},
    "epochs": [3, 10, 30],
    "dropout": [0.0, 0.1, 0.3],
}
_NETWORK_SPACE = {
    "lr": {"low": 5e-4, "high": 3e-2, "log": True},
    "epochs": [3, 8, 20],
    "dropout": [0.1, 0.3, 0.5],
}
_FINETUNE_SPACE = {
    "lr": {"low": 1e-5, "high": 2e-3, "log": True},
    "epochs": [2, 3, 5],
    "batch_size": [8, 16, 32],
    "layer_decay": [1.0, 0.9, 0.75],
}


@dataclass(frozen=True)
class MethodSpec:
    """A `MethodSpec` is a row of the method registry, and declares what one method can do."""

    location: str
    """This is the `module:class` path of the class that implements the `Method` protocol."""
    tasks: tuple[str, ...]
    compared_on: tuple[str, ...]
    """`tmcli compare` includes the method by default for these tasks."""
    settings: type[SupervisedSettings]
    chosen_by: dict[str, Any] = field(default_factory=dict)
    """These option values select this method among those that share its subcommand.

    For example, `{"freeze": True}` makes `tmcli finetune` train the `frozen` method.
    """
    called: str | None = None
    """If set, error messages call the method by this phrase, such as "A frozen encoder"."""
    location_by_task: dict[str, str] = field(default_factory=dict)
    """This maps a task to the `module:class` path that replaces `location` for that task."""
    loader: str | None = None
    """If set, this function loads the model, so that predicting does not import torch."""
    command: str = "baseline"
    """This is the `tmcli` subcommand that trains the method, such as `baseline` or `finetune`."""
    is_trivial: bool = False
    """This is true if the method ignores the text, as the majority baseline does."""
    is_transformer: bool = False
    """This is true if the method starts from a pretrained transformer.

    Such a method has a default encoder, and accepts unlabelled texts.
    """
    self_trains: bool = False
    """This is true if the method uses the --unlabeled texts for self-training."""
    needs_teacher: bool = False
    """This is true if the method distils a trained teacher model into a student."""
    source_setting: str = "model"
    """This names the option that is set to X when the user writes a method as `NAME:X`.

    For example, it is `model` for `finetune`, so `finetune:bert` means `--model bert`.
    """
    switches: dict[str, str] = field(default_factory=dict)
    """This maps a flag, such as `freeze`, to the method that it selects in place of this one."""
    needs_labels: bool = True
    """This is false if the method learns from no labelled example, and so needs no train split."""
    uses_class_names: bool = False
    """This is true if the method reads the names of the classes, and takes --classes."""
    only_for_few_labels: bool = False
    """If true, `tmcli compare` includes the method by default only where the labels are few."""
    cross_validates: bool = False
    """This is true if the method is cheap enough to train again on each fold of few labels."""
    preference: int = 0
    """With few labels, `tmcli compare` prefers the method with the higher number.

    The order follows the quality benchmark. Cross-validation can overrule it.
    """
    on_lstm: str | None = None
    """This names the method that replaces this one if --model is an LSTM, not a transformer."""
    is_quick: bool = False
    """This is true if the method trains so fast that estimating its time is not worthwhile."""
    is_random: bool = True
    """This is true if different seeds give different models on the same training examples."""
    encodes_once: bool = False
    """This is true if the method's main cost is computing embeddings, which are then cached."""
    space: dict[str, Any] = field(default_factory=dict)
    """This is the search space of `tmcli tune`: choices or a range for each hyperparameter."""
    recipe: int = 1
    """This is the version number of the method's training procedure and default settings.

    Raise it when a change to the defaults or to the training alters the method's scores.
    """
    oldest_resumable_recipe: int = 1
    """This is the oldest version of the method whose checkpoints training can still resume from.

    Versions are the numbers in the `recipe` field.
    """


def _baseline(
    name: str,
    location: str,
    tasks: tuple[str, ...],
    compared_on: tuple[str, ...],
    is_quick: bool,
    preference: int,
) -> MethodSpec:
    """Return the `MethodSpec` of a linear baseline.

    `location` is its `module:class` path within `tmcli.methods.linear`. The later arguments
    set the `MethodSpec` fields of the same names.
    """
    path = f"tmcli.methods.linear.{location}"
    return MethodSpec(
        path,
        tasks,
        compared_on,
        BASELINE_SETTINGS[name],
        {"method": name},
        is_quick=is_quick,
        is_random=False,
        cross_validates=True,
        preference=preference,
        source_setting="vectors"
        if "vectors" in setting_names(BASELINE_SETTINGS[name])
        else "model",
        space=_LINEAR_SPACE,
    )


def _rule(name: str, class_name: str, tasks: tuple[str, ...]) -> MethodSpec:
    """Return the registry row of a rule-based baseline."""
    path = f"tmcli.methods.rules:{class_name}"
    return MethodSpec(
        path,
        tasks,
        tasks,
        BASELINE_SETTINGS[name],
        {"method": name},
        is_quick=True,
        is_random=False,
    )


def _network(name: str, tasks: tuple[str, ...]) -> MethodSpec:
    """Return the registry row of a small neural baseline over word embeddings."""
    path = "tmcli.methods.networks.method:WordNetwork"
    return MethodSpec(
        path,
        tasks,
        (),
        BASELINE_SETTINGS[name],
        {"method": name},
        source_setting="vectors",
        space=_NETWORK_SPACE,
        recipe=2,
        oldest_resumable_recipe=2,
    )


# A change in how a task reads or scores its inputs is a new recipe for all its methods.
_TASK_REVISIONS = {"tagging": 1, "questions": 1, "multi-label": 1}

_DEFAULT_BASELINES = ("svm", "overlap", "copy")

# The methods go from the cheapest to the most expensive, and `compare` trains them in this order.
METHODS = {
    "majority": replace(
        _baseline(
            "majority",
            "learners:Majority",
            FIXED_OUTPUT_TASKS,
            FIXED_OUTPUT_TASKS,
            is_quick=True,
            preference=-1,
        ),
        location_by_task={"regression": "tmcli.methods.linear.regression:Mean"},
        is_trivial=True,
        space={},
    ),
    "copy": _rule("copy", "Copy", _SEQ2SEQ),
    "overlap": _rule("overlap", "Overlap", _QUESTIONS),
    "nb": _baseline(
        "nb", "learners:NaiveBayes", LABEL_TASKS, LABEL_TASKS, is_quick=True, preference=1
    ),
    "svm": replace(
        _baseline(
            "svm",
            "learners:Svm",
            FIXED_OUTPUT_TASKS,
            _TEXTS + _PAIRS + _NUMBERS,
            is_quick=True,
            preference=3,
        ),
        location_by_task={"regression": "tmcli.methods.linear.regression:Ridge"},
    ),
    "logreg": _baseline(
        "logreg", "logistic:Logistic", LABEL_TASKS, (), is_quick=False, preference=2
    ),
    "crf": _baseline("crf", "crf:Crf", _WORDS, _WORDS, is_quick=False, preference=4),
    "ffn": _network("ffn", _TEXTS),
    "cnn": _network("cnn", _TEXTS),
    "bilstm": _network("bilstm", _TEXTS + _WORDS),
    **{name: _network(name, _TEXTS) for name in ("dpcnn", "charcnn", "vdcnn")},
    "ulmfit": MethodSpec(
        "tmcli.methods.networks.ulmfit:Ulmfit",
        _TEXTS,
        (),
        UlmfitSettings,
        called="--model is an LSTM, which",
        command="finetune",
        preference=3,
        space=_NETWORK_SPACE,
        recipe=2,
        oldest_resumable_recipe=2,
    ),
    "zeroshot": MethodSpec(
        "tmcli.methods.transformer.from_names.zeroshot:ZeroShot",
        ("classification",),
        ("classification",),
        ZeroshotSettings,
        command="zeroshot",
        is_transformer=True,
        needs_labels=False,
        uses_class_names=True,
        is_random=False,
        encodes_once=True,
        preference=5,
    ),
    "frozen": MethodSpec(
        "tmcli.methods.transformer.frozen:Frozen",
        FIXED_OUTPUT_TASKS,
        FIXED_OUTPUT_TASKS,
        FinetuneSettings,
        {"freeze": True},
        called="A frozen encoder",
        command="finetune",
        is_transformer=True,
        self_trains=True,
        on_lstm="ulmfit",
        encodes_once=True,
        cross_validates=True,
        preference=6,
        space=_FROZEN_SPACE,
        recipe=3,
    ),
    "fewshot": MethodSpec(
        "tmcli.methods.transformer.from_names.fewshot:FewShot",
        _TEXTS,
        _TEXTS,
        FinetuneSettings,
        {"few_shot": True},
        called="--few-shot",
        command="finetune",
        is_transformer=True,
        self_trains=True,
        uses_class_names=True,
        only_for_few_labels=True,
        preference=8,
        space=_FINETUNE_SPACE,
    ),
    "finetune": MethodSpec(
        "tmcli.methods.transformer.finetuning.finetune:Finetune",
        tuple(TASKS),
        tuple(TASKS),
        FinetuneSettings,
        location_by_task={
            "regression": "tmcli.methods.transformer.finetuning.regression:FinetuneRegression"
        },
        command="finetune",
        is_transformer=True,
        self_trains=True,
        switches={"freeze": "frozen", "few_shot": "fewshot"},
        on_lstm="ulmfit",
        preference=7,
        space=_FINETUNE_SPACE,
        recipe=3,
    ),
    "static": MethodSpec(
        "tmcli.methods.static.training:Static",
        ("classification",),
        (),
        DistillSettings,
        {"student": "static"},
        called="A static student",
        loader="tmcli.methods.static.model:StaticStudent.load",
        command="distill",
        is_transformer=True,
        needs_teacher=True,
        source_setting="teacher",
        preference=4,
        space={"lr": {"low": 3e-4, "high": 1e-2, "log": True}, "epochs": [3, 6, 20]},
    ),
    "distill": MethodSpec(
        "tmcli.methods.transformer.semi_supervised.distillation:Distill",
        ("classification", *_PAIRS, *_WORDS),
        (),
        DistillSettings,
        command="distill",
        is_transformer=True,
        needs_teacher=True,
        source_setting="teacher",
        switches={"student": "static"},
        preference=7,
        space=_FINETUNE_SPACE,
        recipe=2,
    ),
}


# A report calls each method by this name, for a reader who does not know the short one.
FULL_NAMES = {
    "majority": "a constant answer",
    "copy": "a copy of the input",
    "overlap": "the sentence that shares most words with the question",
    "nb": "Naive Bayes on word counts",
    "svm": "a linear support vector machine on word counts",
    "logreg": "logistic regression",
    "crf": "a conditional random field on word features",
    "ffn": "a feed-forward network on word vectors",
    "cnn": "a convolutional network on word vectors",
    "bilstm": "a bidirectional LSTM",
    "dpcnn": "a deep pyramid convolutional network on words",
    "charcnn": "a convolutional network on characters",
    "vdcnn": "a very deep convolutional network on characters",
    "ulmfit": "a fine-tuned LSTM language model",
    "zeroshot": "a pretrained encoder that reads only the class names",
    "frozen": "a frozen pretrained encoder with a small trained head",
    "fewshot": "a pretrained encoder, fine-tuned for few labels",
    "finetune": "a fine-tuned pretrained transformer",
    "static": "a distilled table of token vectors",
    "distill": "a distilled student of a larger model",
}


def cost_rank(run: Run) -> int:
    """Return a number that is higher the more a run's method costs to train.

    A measured time would differ from run to run, and so would any choice that depends on it.
    """
    return list(METHODS).index(run.method) if run.method in METHODS else len(METHODS)


def check_task(name: str, task: str) -> None:
    """Raise an `InputError` unless the method `name` exists and supports the task."""
    if name not in METHODS:
        raise InputError(f"This tmcli does not know the method {name!r}. Upgrade tmcli.")
    if task not in METHODS[name].tasks:
        capable = [other for other, spec in METHODS.items() if task in spec.tasks]
        raise InputError(f"{called(name)} does not do {task}. These do: {listed(capable)}.")


def recipe_of(method: str, task: str) -> int:
    """Return the current version number of how a method is trained and scored on a task."""
    return METHODS[method].recipe + _TASK_REVISIONS.get(task, 0)


def has_older_recipe(run: Run) -> bool:
    """Return whether a model was trained by an older version of its method than the current one.

    `run` is the model's saved metadata. A method's version, called its recipe, is raised whenever a
    change to its training or scoring alters its scores.
    """
    if run.method not in METHODS:
        return False
    return run.recipe < recipe_of(run.method, run.task) or _held_out_from_few_labels(run)


def _held_out_from_few_labels(run: Run) -> bool:
    """Return whether an older default held out validation data that would now be trained on."""
    if run.split_rule >= SPLIT_RULE:
        return False
    if "selection" in run.splits and are_few(run.task, run.labels_used, len(run.labels)):
        return True
    dev = run.splits.get("dev")
    if not dev or dev.origin != SPLIT_FROM_TRAIN or "dev_size" in run.requested:
        return False
    total = sum(split.sampled_from or split.size for split in (run.splits["train"], dev))
    return are_few(run.task, total, len(run.labels))


def is_trivial(run: Run) -> bool:
    """Return whether a saved model's method ignores the text, as the majority baseline does."""
    return run.method in METHODS and METHODS[run.method].is_trivial


def called(name: str) -> str:
    """Return how an error message refers to the method `name`, such as "The method svm"."""
    return METHODS[name].called or f"The method {name}"


def default_baseline(task: str) -> str:
    """Return the method that `tmcli baseline` trains if none is named."""
    return next(name for name in _DEFAULT_BASELINES if task in METHODS[name].tasks)


def method_for(name: str, task: str) -> type[Method]:
    """Import and return the class of the method `name`, checking that it supports the task."""
    check_task(name, task)
    return resolve_name(METHODS[name].location_by_task.get(task, METHODS[name].location))


def loader_for(name: str, task: str) -> Callable[[StoredModel], Model]:
    """Import and return the function that loads a stored model of the method `name`."""
    check_task(name, task)
    loader = METHODS[name].loader
    return resolve_name(loader) if loader else method_for(name, task).load
