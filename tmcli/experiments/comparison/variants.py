"""The methods to compare, each with its name and its own settings."""

import hashlib
import re
from dataclasses import dataclass, fields, replace
from typing import Any

from tmcli.errors import InputError, listed
from tmcli.experiments.resolve_method import method_named, names_of
from tmcli.methods.registry import METHODS, MethodSpec, check_task
from tmcli.settings.data_options import LabelOptions, SplitOptions, TextOptions
from tmcli.settings.fields import flag
from tmcli.settings.methods import SupervisedSettings
from tmcli.settings.resolve import as_typed, resolve
from tmcli.settings.run_options import LearningOptions, RunOptions
from tmcli.settings.training import CompareSettings

# A variant with its own data, draw or folder could not be compared with the others.
_SHARED_GROUPS = (TextOptions, LabelOptions, SplitOptions, LearningOptions, RunOptions)
_SHARED = {one.name for group in _SHARED_GROUPS for one in fields(group)}
_SHARED |= {"data", "fold", "eval_size", "train_size", "refit", "select_by"}
_NOT_PASSED_ON = {"max_time", "refit", "output", "overwrite", "resume", "dry_run", "seed"}
_EXTRAS = ("vectors", "unlabeled")
_LONGEST_SLUG = 48


@dataclass(frozen=True)
class Variant:
    name: str
    method: str
    own: dict[str, Any]

    @property
    def spec(self) -> MethodSpec:
        return METHODS[self.method]

    @property
    def slug(self) -> str:
        """For folders. A name that had to be changed gets a digest, so that no two are alike."""
        if re.fullmatch(rf"[a-z0-9_+-]{{1,{_LONGEST_SLUG}}}", self.name):
            return self.name
        method, _, model = self.name.partition(":")
        words = re.findall("[a-z0-9]+", f"{method} {model.rstrip('/').rsplit('/')[-1]}".lower())
        digest = hashlib.sha256(self.name.encode()).hexdigest()[:4]
        return f"{'-'.join(words)[:_LONGEST_SLUG] or 'variant'}-{digest}"

    def settings(self, shared: CompareSettings, **of_the_run: Any) -> SupervisedSettings:
        kind = self.spec.settings
        inherited = {f.name for f in fields(kind)} & vars(shared).keys() - _NOT_PASSED_ON
        # The command's encoder would make a student as large as its teacher.
        if self.spec.needs_teacher:
            inherited.remove("model")
        values = {name: getattr(shared, name) for name in inherited}
        try:
            return resolve(
                kind, values | as_typed(kind, self.own) | self.spec.chosen_by | of_the_run
            )
        except InputError as error:
            raise InputError(f"The variant {self.name}: {error}") from None


def variants_of(settings: CompareSettings, task: str) -> list[Variant]:
    """Cheapest first."""
    names = [name.strip() for name in (settings.methods or "").split(",") if name.strip()]
    if not names and not settings.variants:
        names = [name for name, spec in METHODS.items() if task in spec.compared_on]
    tables = {name: {"method": name} for name in names} | settings.variants
    variants = [_checked(name, table, task, settings.model) for name, table in tables.items()]
    variants = [_with_extras_named(variant, settings) for variant in variants]
    for name in _EXTRAS:
        if getattr(settings, name) and not any(name in names_of(one.method) for one in variants):
            able = [method for method in METHODS if name in names_of(method)]
            raise InputError(f"None of these methods uses {flag(name)}. Add one of {listed(able)}.")
    return sorted(variants, key=lambda variant: [*METHODS].index(variant.method))


def _with_extras_named(variant: Variant, settings: CompareSettings) -> Variant:
    """Or a table would set a method that had help beside one that had none, and not say so."""
    used = [
        n
        for n in _EXTRAS
        if getattr(settings, n) and n in names_of(variant.method) - {*variant.own}
    ]
    return replace(variant, name="+".join([variant.name, *used]))


def own_settings(method: str) -> set[str]:
    """Those in which runs that are compared may differ."""
    return names_of(method) - _SHARED


def _checked(name: str, table: dict[str, Any], task: str, model: str | None) -> Variant:
    own = {key.replace("-", "_"): value for key, value in table.items()}
    try:
        method, own = method_named(own.pop("method", name), own, model)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    if name in METHODS and method not in (name, METHODS[name].on_lstm):
        raise InputError(
            f"The variant {name} is {method}, but has another method's name. Rename it."
        )
    check_task(method, task)
    allowed = own_settings(method)
    for key in own.keys() - allowed:
        cause = (
            "is the same for every method: give it to the command"
            if key in _SHARED
            else f"is no setting of {method}. Those are {listed(sorted(allowed), 30)}"
        )
        raise InputError(f"{name}: {flag(key)} {cause}.")
    return Variant(name, method, own)
