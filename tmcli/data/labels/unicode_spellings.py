"""Labels that differ only in their Unicode form are one label, whatever options are given."""

from collections.abc import Iterable, Sequence

from tmcli.data.examples import Example
from tmcli.data.labels.spellings import all_labels, one_spelling, respelt
from tmcli.data.text.unicode_forms import composed


def in_forms_of(known: Iterable[str], examples: Sequence[Example]) -> list[Example]:
    """Return the examples with each label in the form in which `known` first has it."""
    first: dict[str, str] = {}
    for label in dict.fromkeys(known):
        first.setdefault(composed(label), label)
    forms = {label: first.get(composed(label), label) for label in set(all_labels(examples))}
    return respelt(examples, {label: form for label, form in forms.items() if label != form})


def with_one_spelling(sides: Sequence[Sequence[Example]], keep_case: bool) -> list[list[Example]]:
    """Return all sides with one form, and unless `keep_case` one spelling, for each label."""
    known = dict.fromkeys(label for side in sides for label in all_labels(side))
    alike = [in_forms_of(known, side) for side in sides]
    spelling = one_spelling([*map(all_labels, alike)], keep_case)
    return [respelt(side, spelling) for side in alike]
