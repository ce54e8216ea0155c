"""The methods to compare, each with its name and its own settings."""

import hashlib
import re
from dataclasses import dataclass, fields
from typing import Any

from tmcli.errors import InputError, listed
from tmcli.methods.registry import METHODS, Entry, check_task
from tmcli.settings.commands import CompareSettings, SupervisedSettings
from tmcli.settings.fields import flag
from tmcli.settings.groups import LearningSettings, ScoredSettings
from tmcli.settings.resolve import resolve

# A variant with its own data, draw or folder could not be compared with the others.
_SHARED = {f.name for kind in (ScoredSettings, LearningSettings) for f in fields(kind)} | {
    "data",
    "train_size",
    "refit",
}
_NOT_PASSED_ON = {"max_time", "refit", "output", "overwrite", "resume", "dry_run", "seed"}
_LONGEST_SLUG = 48


@dataclass(frozen=True)
class Variant:
    name: str
    method: str
    own: dict[str, Any]

    @property
    def entry(self) -> Entry:
        return METHODS[self.method]

    @property
    def slug(self) -> str:
        """For folders. A name that had to be changed gets a digest, so that no two are alike."""
        if re.fullmatch(rf"[a-z0-9_-]{{1,{_LONGEST_SLUG}}}", self.name):
            return self.name
        method, _, model = self.name.partition(":")
        words = re.findall("[a-z0-9]+", f"{method} {model.rstrip('/').rsplit('/')[-1]}".lower())
        digest = hashlib.sha256(self.name.encode()).hexdigest()[:4]
        return f"{'-'.join(words)[:_LONGEST_SLUG] or 'variant'}-{digest}"

    def settings(self, shared: CompareSettings, **of_the_run: Any) -> SupervisedSettings:
        kind = self.entry.settings
        inherited = {f.name for f in fields(kind)} & vars(shared).keys() - _NOT_PASSED_ON
        values = {name: getattr(shared, name) for name in inherited}
        try:
            return resolve(kind, values | self.own | self.entry.chosen_by | of_the_run)
        except InputError as error:
            raise InputError(f"The variant {self.name}: {error}") from None


def variants_of(settings: CompareSettings, task: str) -> list[Variant]:
    """Cheapest first."""
    names = [name.strip() for name in (settings.methods or "").split(",") if name.strip()]
    if not names and not settings.variants:
        names = [name for name, entry in METHODS.items() if task in entry.compared_on]
    tables = {name: _as_table(name) for name in names} | settings.variants
    variants = [_checked(name, dict(table), task) for name, table in tables.items()]
    return sorted(variants, key=lambda variant: [*METHODS].index(variant.method))


def _as_table(name: str) -> dict[str, Any]:
    method, _, model = name.partition(":")
    return {"method": method} | ({"model": model} if model else {})


def _checked(name: str, table: dict[str, Any], task: str) -> Variant:
    own = {key.replace("-", "_"): value for key, value in table.items()}
    method = own.pop("method", name)
    if method == "finetune" and own.get("freeze"):
        method = "frozen"
    if not isinstance(method, str) or method not in METHODS:
        raise InputError(
            f"{name}: there is no method {method!r}. Give {listed(METHODS)}, or one with a model, "
            "as in finetune:MODEL."
        )
    if name in METHODS and name != method:
        raise InputError(
            f"The variant {name} is {method}, but has another method's name. Rename it."
        )
    check_task(method, task)
    allowed = {f.name for f in fields(METHODS[method].settings)} - _SHARED
    for key in own.keys() - allowed:
        cause = (
            "is the same for every method: give it to the command"
            if key in _SHARED
            else f"is no setting of {method}. Those are {listed(sorted(allowed), 30)}"
        )
        raise InputError(f"{name}: {flag(key)} {cause}.")
    return Variant(name, method, own)
