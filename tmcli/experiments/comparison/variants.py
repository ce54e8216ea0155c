"""This module builds a comparison's variants: the named methods and settings that it compares."""

import hashlib
import re
from dataclasses import dataclass, fields, replace
from typing import Any

from tmcli.data.dataset import Dataset, labels_of
from tmcli.errors import InputError, listed
from tmcli.experiments.resolve_method import is_lstm, method_named, settings_of_method
from tmcli.methods.class_names import class_texts
from tmcli.methods.registry import METHODS, MethodSpec, check_task
from tmcli.settings.data_options import LabelOptions, SplitOptions, TextOptions
from tmcli.settings.fields import flag
from tmcli.settings.methods import SupervisedSettings
from tmcli.settings.resolve import coerce_values, resolve
from tmcli.settings.run_options import LearningOptions, RunOptions
from tmcli.settings.training import CompareSettings

# A variant with different data, splits or output folder could not be compared with the others.
_SHARED_GROUPS = (TextOptions, LabelOptions, SplitOptions, LearningOptions, RunOptions)
_SHARED_SETTINGS = {setting.name for group in _SHARED_GROUPS for setting in fields(group)}
_SHARED_SETTINGS |= {"data", "fold", "eval_size", "train_size", "refit", "select_by"}
# A run does not inherit these settings from the `compare` command.
_NOT_INHERITED = {"max_time", "refit", "output", "overwrite", "resume", "dry_run", "seed"}
# These settings give extra data to the methods that can use it.
_EXTRA_DATA_SETTINGS = ("vectors", "unlabeled")
_MAX_SLUG_LENGTH = 48


@dataclass(frozen=True)
class Variant:
    """A `Variant` is one competitor in a comparison: a method with a name and its own settings."""

    name: str
    method: str
    overrides: dict[str, Any]
    """These settings apply to this variant alone, and take precedence over the command's."""
    is_default: bool = False
    """This is true if the user named no methods, so that this one runs only where it suits."""

    @property
    def spec(self) -> MethodSpec:
        """Return the `MethodSpec` of the variant's method, from the `METHODS` registry."""
        return METHODS[self.method]

    @property
    def slug(self) -> str:
        """Return the variant's name in a form that is safe in the name of a folder.

        A name that has to be changed gets a short hash, so that different names stay different.
        """
        if re.fullmatch(rf"[a-z0-9_+-]{{1,{_MAX_SLUG_LENGTH}}}", self.name):
            return self.name
        method, _, model = self.name.partition(":")
        words = re.findall("[a-z0-9]+", f"{method} {model.rstrip('/').rsplit('/')[-1]}".lower())
        digest = hashlib.sha256(self.name.encode()).hexdigest()[:4]
        return f"{'-'.join(words)[:_MAX_SLUG_LENGTH] or 'variant'}-{digest}"

    def settings(self, shared: CompareSettings, **run_values: Any) -> SupervisedSettings:
        """Return the full settings for one run of this variant.

        The variant's settings override the command's `shared` ones, and `run_values` override both.
        """
        settings_class = self.spec.settings
        inherited = {setting.name for setting in fields(settings_class)} & vars(shared).keys()
        inherited -= _NOT_INHERITED
        # The command's encoder would make a student as large as its teacher.
        if self.spec.needs_teacher:
            inherited.remove("model")
        if not self.spec.uses_class_names:
            inherited.discard("classes")
        values = {name: getattr(shared, name) for name in inherited}
        try:
            overrides = coerce_values(settings_class, self.overrides)
            return resolve(settings_class, values | overrides | self.spec.chosen_by | run_values)
        except InputError as error:
            raise InputError(f"The variant {self.name}: {error}") from None


def variants_of(settings: CompareSettings, source: Dataset) -> list[Variant]:
    """Return the variants (methods with settings) that `tmcli compare` trains, cheapest first.

    The variants come from --methods and the `[variants]` tables of the configuration file. If
    neither is given, the default methods for the task of the data set `source` are used.
    """
    names = [name.strip() for name in (settings.methods or "").split(",") if name.strip()]
    task = source.task
    uses_defaults = not names and not settings.variants
    if uses_defaults:
        names = _default_methods(settings, source)
    tables = {name: {"method": name} for name in names} | settings.variants
    variants = [_parse_variant(name, table, task, settings.model) for name, table in tables.items()]
    variants = [
        replace(_with_extra_data_in_name(variant, settings), is_default=uses_defaults)
        for variant in variants
    ]
    if settings.classes and not any(variant.spec.uses_class_names for variant in variants):
        raise InputError("None of these methods uses --classes. Add fewshot or zeroshot.")
    for name in _EXTRA_DATA_SETTINGS:
        accepting = [method for method in METHODS if name in settings_of_method(method)]
        is_used = any(variant.method in accepting for variant in variants)
        if getattr(settings, name) and not is_used:
            raise InputError(
                f"None of these methods uses {flag(name)}. Add one of {listed(accepting)}."
            )
    return sorted(variants, key=lambda variant: list(METHODS).index(variant.method))


def _default_methods(settings: CompareSettings, source: Dataset) -> list[str]:
    """Return the task's default methods, without those that cannot work with this data or model."""
    labels = labels_of(source.examples("train"))
    has_names = bool(settings.classes) or len(class_texts(labels, {})) == len(labels)
    names = []
    for name, spec in METHODS.items():
        if source.task not in spec.compared_on or not (spec.needs_labels or has_names):
            continue
        if not (spec.uses_class_names and is_lstm(settings.model)):
            names.append(name)
    return names


def _with_extra_data_in_name(variant: Variant, settings: CompareSettings) -> Variant:
    """Append `+vectors` or `+unlabeled` to a variant's name if it inherits that command option.

    Otherwise a leaderboard would not show which methods had the help of extra data.
    """
    inherited = settings_of_method(variant.method) - variant.overrides.keys()
    used = [name for name in _EXTRA_DATA_SETTINGS if getattr(settings, name) and name in inherited]
    return replace(variant, name="+".join([variant.name, *used]))


def variable_settings(method: str) -> set[str]:
    """Return the names of the method's settings that `tmcli compare` and `tmcli tune` may vary.

    The other settings, such as the data and its splits, must be the same for every model.
    """
    return settings_of_method(method) - _SHARED_SETTINGS


def _parse_variant(name: str, table: dict[str, Any], task: str, model: str | None) -> Variant:
    """Build a variant from its TOML table, and check that its method and settings are allowed."""
    overrides = {key.replace("-", "_"): value for key, value in table.items()}
    try:
        method, overrides = method_named(overrides.pop("method", name), overrides, model)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    if name in METHODS and method not in (name, METHODS[name].on_lstm):
        raise InputError(
            f"The variant {name} is {method}, but has another method's name. Rename it."
        )
    check_task(method, task)
    allowed = variable_settings(method)
    if refused := overrides.keys() - allowed:
        key = min(refused)
        if key in _SHARED_SETTINGS:
            raise InputError(
                f"{name}: {flag(key)} is the same for every method: give it to the command."
            )
        raise InputError(
            f"{name}: {flag(key)} is not a setting of {method}. Its settings are "
            f"{listed(sorted(allowed), 30)}."
        )
    return Variant(name, method, overrides)
