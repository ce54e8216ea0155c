"""This module merges labels that differ only in Unicode form, even with --keep-label-case."""

from collections.abc import Collection, Iterable, Sequence

from tmcli.data.examples import Example
from tmcli.data.labels.numeric_labels import whole_number_names
from tmcli.data.labels.spellings import all_labels, merge_spellings, with_labels_renamed
from tmcli.data.text.unicode_forms import composed


def in_forms_of(known: Iterable[str], examples: Sequence[Example]) -> list[Example]:
    """Return the examples with their labels in the same Unicode form as the `known` labels.

    A label is replaced by the first `known` label that equals it in NFC, if there is one.
    """
    first: dict[str, str] = {}
    for label in dict.fromkeys(known):
        first.setdefault(composed(label), label)
    forms = {label: first.get(composed(label), label) for label in set(all_labels(examples))}
    return with_labels_renamed(
        examples, {label: form for label, form in forms.items() if label != form}
    )


def with_one_spelling(
    sides: Sequence[Sequence[Example]], keep_case: bool, model_labels: Collection[str] = ()
) -> list[list[Example]]:
    """Return the lists of examples in `sides`, with each label spelled the same in all of them.

    `sides` may be the train, dev and test splits, for example. Labels that differ only in Unicode
    form are always merged. So are `1` and `1.0`, unless they or the `model_labels` are codes.
    Unless `keep_case` is set, so are labels that differ in case, spacing, character width or a
    final full stop, such as `Spam` and `spam.`.
    """
    distinct = [dict.fromkeys(all_labels(side)) for side in sides]
    whole = whole_number_names(distinct, model_labels)
    known = [whole.get(label, label) for labels in distinct for label in labels]
    normalised = [in_forms_of(known, with_labels_renamed(side, whole)) for side in sides]
    new_names = merge_spellings([all_labels(side) for side in normalised], keep_case)
    return [with_labels_renamed(side, new_names) for side in normalised]
