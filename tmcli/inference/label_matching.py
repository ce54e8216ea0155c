"""This module matches a model's labels to the labels of a data set, by name."""

from collections.abc import Sequence
from dataclasses import replace

from tmcli.data.dataset import labels_of
from tmcli.data.examples import Example
from tmcli.data.labels.tag_schemes import is_entity_scheme
from tmcli.data.labels.unprefixed_tags import in_iob2, with_prefixes
from tmcli.errors import InputError, listed
from tmcli.inference.load import ModelInfo
from tmcli.progress import log
from tmcli.tasks import task_for
from tmcli.tasks.base import Task


def match_labels(
    task: Task,
    labels: Sequence[str],
    examples: Sequence[Example],
    data_name: str,
    remedy: str,
    model: str = "the model",
) -> None:
    """Compare a model's `labels` with the examples' labels, and warn of any that the model lacks.

    Raise `InputError` if no label is shared, or if only one of the two sets consists of entity
    tags. Messages refer to the examples as `data_name`, and the error ends with the advice in
    `remedy`.
    """
    data_labels = labels_of(examples)
    known = task.classes(labels)
    needed = task.classes(data_labels)
    has_entities = task_for(task.name, data_labels).marks_entities
    tag_kinds_differ = has_entities != task.marks_entities and needed != {"O"}
    if tag_kinds_differ:
        known = set(labels)
        needed = set(data_labels)
    if tag_kinds_differ or (needed and not known & needed):
        raise InputError(
            f"The model's labels ({listed(sorted(known))}) do not match those of {data_name} "
            f"({listed(sorted(needed))}). {remedy}"
        )
    if unseen := sorted(needed - known):
        log.warning(
            f"Labels in {data_name} that {model} cannot give count as errors: {listed(unseen)}."
        )


def with_one_kind_of_tag(
    info: ModelInfo, examples: list[Example]
) -> tuple[ModelInfo, list[Example]]:
    """Return `info` and `examples`, adjusted so that both agree on whether tags mark entities.

    If the model has tags such as B-PER and the examples have plain PER, the examples' tags get B-
    and I- prefixes. In the opposite case, `info` is marked so that the model's plain tags are
    scored as entities. Nothing changes if the model is not a tagger.
    """
    if not info.scorer.spec.is_per_word:
        return info, examples
    tags = set(labels_of(examples)) - {"O"}
    info = replace(info, is_for_entities=bool(tags) and is_entity_scheme(tags))
    if not info.scorer.marks_entities:
        return info, examples
    (examples,) = with_prefixes([examples], are_entities=True)
    return info, in_iob2(examples)


def apply_label_map(labels: Sequence[str], pairs: Sequence[str]) -> list[str]:
    """Return the labels after applying the OLD=NEW `pairs` of --label-map.

    Renaming an entity type renames each of its tags, so PER=PERSON turns B-PER into B-PERSON.
    """
    mapping = {}
    for pair in pairs:
        old, _, new = pair.partition("=")
        if not new or not any(old in (label, _entity_type(label)) for label in labels):
            raise InputError(
                f"--label-map {pair}: write OLD=NEW, with OLD one of {listed(labels)}."
            )
        mapping[old] = new

    def new_name(label: str) -> str:
        if label in mapping:
            return mapping[label]
        if _entity_type(label) in mapping:
            return label[:2] + mapping[_entity_type(label)]
        return label

    return [new_name(label) for label in labels]


def _entity_type(label: str) -> str:
    """Return the type in a tag such as B-PER, or an empty string if the label has no prefix."""
    return label[2:] if label[1:2] == "-" else ""
