"""Which method does which task, and where its code is. Nothing is imported until it is used."""

from dataclasses import dataclass, field, replace
from pkgutil import resolve_name
from typing import Any

from tmcli.errors import InputError, listed
from tmcli.methods.base import Method
from tmcli.runs.record import Run
from tmcli.settings.fields import setting_names
from tmcli.settings.methods import (
    BASELINE_SETTINGS,
    DistillSettings,
    FinetuneSettings,
    SupervisedSettings,
    UlmfitSettings,
)
from tmcli.settings.tasks import FIXED_OUTPUT_TASKS, LABEL_TASKS, TASKS

_TEXTS = ("classification", "multi-label")
_PAIRS = ("pairs",)
_WORDS = ("tagging",)
_QUESTIONS = ("questions",)
_SEQ2SEQ = ("text-to-text",)
_REGULARISED = {"regulariser": {"low": 1e-3, "high": 100.0, "log": True}}
_HEAD = {
    "lr": {"low": 3e-4, "high": 0.3, "log": True},
    "epochs": [3, 10, 30],
    "dropout": [0.0, 0.1, 0.3],
}
_NETWORK = {
    "lr": {"low": 5e-4, "high": 3e-2, "log": True},
    "epochs": [3, 8, 20],
    "dropout": [0.1, 0.3, 0.5],
}
_TRAINED = {
    "lr": {"low": 1e-5, "high": 2e-3, "log": True},
    "epochs": [2, 3, 5],
    "batch_size": [8, 16, 32],
    "layer_decay": [1.0, 0.9, 0.75],
}


@dataclass(frozen=True)
class MethodSpec:
    """One row of the method registry. Other code asks the row what a method can do."""

    location: str
    """This is the `module:class` that follows the `Method` protocol."""
    tasks: tuple[str, ...]
    compared_on: tuple[str, ...]
    """The tasks for which `compare` trains it unasked."""
    settings: type[SupervisedSettings]
    chosen_by: dict[str, Any] = field(default_factory=dict)
    """The settings that select it in its own command."""
    called: str | None = None
    """What a message calls it, where it is not chosen by its name."""
    command: str = "baseline"
    """This command trains the method alone."""
    is_trivial: bool = False
    """A trivial method reads no text, so it is a floor to beat and never a model to ship."""
    is_transformer: bool = False
    """Such a method starts from a transformer, and takes unlabelled texts and auxiliary tasks."""
    self_trains: bool = False
    """Such a method uses --unlabeled by self-training."""
    needs_teacher: bool = False
    """Such a method learns from a trained model, and takes its size from that by default."""
    source_setting: str = "model"
    """This setting takes the part after the colon in a name such as `finetune:MODEL`."""
    when_frozen: str | None = None
    """This method takes its place if --freeze is given."""
    on_lstm: str | None = None
    """This method takes its place if --model is an LSTM."""
    is_quick: bool = False
    """Whether it is done before an estimate of its time would be."""
    is_random: bool = True
    """Whether the seed changes it on the same examples."""
    reads_once: bool = False
    """Whether its work is reading texts, and is shared between runs."""
    space: dict[str, Any] = field(default_factory=dict)
    """What `tune` searches: for each setting its choices, or a range."""
    recipe: int = 1
    """Raise it when a change of defaults or of training alters the method's scores."""
    oldest_resumable_recipe: int = 1
    """The checkpoints of recipes before this one do not fit today's model."""


def _baseline(
    name: str, location: str, tasks: tuple[str, ...], compared_on: tuple[str, ...], is_quick: bool
) -> MethodSpec:
    place = f"tmcli.methods.linear.{location}"
    return MethodSpec(
        place,
        tasks,
        compared_on,
        BASELINE_SETTINGS[name],
        {"method": name},
        is_quick=is_quick,
        is_random=False,
        source_setting="vectors"
        if "vectors" in setting_names(BASELINE_SETTINGS[name])
        else "model",
        space=_REGULARISED,
    )


def _rule(name: str, kind: str, tasks: tuple[str, ...]) -> MethodSpec:
    place = f"tmcli.methods.rules:{kind}"
    return MethodSpec(
        place,
        tasks,
        tasks,
        BASELINE_SETTINGS[name],
        {"method": name},
        is_quick=True,
        is_random=False,
    )


def _network(name: str, tasks: tuple[str, ...]) -> MethodSpec:
    place = "tmcli.methods.networks.method:WordNetwork"
    return MethodSpec(
        place,
        tasks,
        (),
        BASELINE_SETTINGS[name],
        {"method": name},
        source_setting="vectors",
        space=_NETWORK,
        recipe=2,
        oldest_resumable_recipe=2,
    )


# A change in how a task reads or scores its inputs is a new recipe for all its methods.
_TASK_REVISIONS = {"tagging": 1, "questions": 1}

_DEFAULT_BASELINES = ("svm", "overlap", "copy")

# From the cheapest to the dearest, which is the order in which `compare` trains them.
METHODS = {
    "majority": replace(
        _baseline("majority", "learners:Majority", LABEL_TASKS, LABEL_TASKS, is_quick=True),
        is_trivial=True,
        space={},
    ),
    "copy": _rule("copy", "Copy", _SEQ2SEQ),
    "overlap": _rule("overlap", "Overlap", _QUESTIONS),
    "nb": _baseline("nb", "learners:NaiveBayes", LABEL_TASKS, LABEL_TASKS, is_quick=True),
    "svm": _baseline("svm", "learners:Svm", LABEL_TASKS, _TEXTS + _PAIRS, is_quick=True),
    "logreg": _baseline("logreg", "logistic:Logistic", LABEL_TASKS, (), is_quick=False),
    "crf": _baseline("crf", "crf:Crf", _WORDS, _WORDS, is_quick=False),
    "ffn": _network("ffn", _TEXTS),
    "cnn": _network("cnn", _TEXTS),
    "bilstm": _network("bilstm", _TEXTS + _WORDS),
    "ulmfit": MethodSpec(
        "tmcli.methods.networks.ulmfit:Ulmfit",
        _TEXTS,
        (),
        UlmfitSettings,
        called="--model is an LSTM, which",
        command="finetune",
        space=_NETWORK,
        recipe=2,
        oldest_resumable_recipe=2,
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
        reads_once=True,
        space=_HEAD,
        recipe=2,
    ),
    "finetune": MethodSpec(
        "tmcli.methods.transformer.finetune:Finetune",
        tuple(TASKS),
        tuple(TASKS),
        FinetuneSettings,
        command="finetune",
        is_transformer=True,
        self_trains=True,
        when_frozen="frozen",
        on_lstm="ulmfit",
        space=_TRAINED,
        recipe=2,
    ),
    "distill": MethodSpec(
        "tmcli.methods.transformer.distill:Distill",
        ("classification", *_PAIRS, *_WORDS),
        (),
        DistillSettings,
        command="distill",
        is_transformer=True,
        needs_teacher=True,
        source_setting="teacher",
        space=_TRAINED,
        recipe=2,
    ),
}


def check_task(name: str, task: str) -> None:
    if name not in METHODS:
        raise InputError(f"This tmcli does not know the method {name!r}. Upgrade tmcli.")
    if task not in METHODS[name].tasks:
        able = [other for other, entry in METHODS.items() if task in entry.tasks]
        raise InputError(f"{called(name)} does not do {task}. These do: {listed(able)}.")


def recipe_of(method: str, task: str) -> int:
    """Return the revision of today's recipe for a method on a task."""
    return METHODS[method].recipe + _TASK_REVISIONS.get(task, 0)


def has_older_recipe(run: Run) -> bool:
    """Return whether the run's method is trained or scored differently today."""
    return run.method in METHODS and run.recipe < recipe_of(run.method, run.task)


def is_trivial(run: Run) -> bool:
    """Return whether the run's method reads no text."""
    return run.method in METHODS and METHODS[run.method].is_trivial


def called(name: str) -> str:
    return METHODS[name].called or f"The method {name}"


def usual_baseline(task: str) -> str:
    """Return the method that `tmcli baseline` trains if none is named."""
    return next(name for name in _DEFAULT_BASELINES if task in METHODS[name].tasks)


def method_for(name: str, task: str) -> type[Method]:
    check_task(name, task)
    return resolve_name(METHODS[name].location)
