"""Which method does which task, and where its code is. Nothing is imported until it is used."""

from dataclasses import dataclass
from pkgutil import resolve_name

from tmcli.errors import InputError, listed
from tmcli.methods.base import Method

_BOTH = ("classification", "tagging")


@dataclass(frozen=True)
class Entry:
    location: str
    tasks: tuple[str, ...]


METHODS = {
    "majority": Entry("tmcli.methods.linear.method:Majority", _BOTH),
    "nb": Entry("tmcli.methods.linear.method:NaiveBayes", _BOTH),
    "svm": Entry("tmcli.methods.linear.method:Svm", _BOTH),
    "logreg": Entry("tmcli.methods.linear.method:Logistic", _BOTH),
    "crf": Entry("tmcli.methods.linear.crf:Crf", ("tagging",)),
    "frozen": Entry("tmcli.methods.transformer.frozen:Frozen", _BOTH),
    "finetune": Entry("tmcli.methods.transformer.finetune:Finetune", _BOTH),
}


def method_for(name: str, task: str) -> type[Method]:
    if name not in METHODS:
        raise InputError(f"This tmcli does not know the method {name!r}. Upgrade tmcli.")
    if task not in METHODS[name].tasks:
        able = [other for other, entry in METHODS.items() if task in entry.tasks]
        raise InputError(f"The method {name} does not do {task}. These do: {listed(able)}.")
    return resolve_name(METHODS[name].location)
