"""Matching a model's labels to the data's, by name."""

from collections.abc import Sequence
from dataclasses import replace

from tmcli.data.dataset import labels_of
from tmcli.data.examples import Example
from tmcli.data.labels.bare_tags import in_iob2, with_prefixes
from tmcli.data.labels.tag_schemes import is_entity_scheme
from tmcli.errors import InputError, listed
from tmcli.inference.load import ModelInfo
from tmcli.progress import log
from tmcli.tasks import task_for
from tmcli.tasks.base import Task


def match_labels(
    task: Task, labels: Sequence[str], examples: Sequence[Example], place: str, remedy: str
) -> None:
    """Refuse labels that share no name with the examples', and warn of any that are missing."""
    known, needed = task.classes(labels), task.classes(labels_of(examples))
    has_entities = task_for(task.name, labels_of(examples)).marks_entities
    other_kind = has_entities != task.marks_entities and needed != {"O"}
    if other_kind:
        known, needed = set(labels), set(labels_of(examples))
    if other_kind or (needed and not known & needed):
        raise InputError(
            f"The model's labels ({listed(sorted(known))}) do not match those of {place} "
            f"({listed(sorted(needed))}). {remedy}"
        )
    if unseen := sorted(needed - known):
        log.warning(
            f"Labels in {place} that the model cannot give count as errors: {listed(unseen)}."
        )


def with_one_kind_of_tag(
    info: ModelInfo, examples: list[Example]
) -> tuple[ModelInfo, list[Example]]:
    """If either the model or the data tags entities, read the other's bare tags as entities."""
    if not info.scorer.spec.is_per_word:
        return info, examples
    tags = set(labels_of(examples)) - {"O"}
    info = replace(info, is_for_entities=bool(tags) and is_entity_scheme(tags))
    if not info.scorer.marks_entities:
        return info, examples
    (examples,) = with_prefixes([examples], are_entities=True)
    return info, in_iob2(examples)


def renamed(labels: Sequence[str], pairs: Sequence[str]) -> list[str]:
    """The labels after `--label-map`. Renaming an entity type renames each of its tags."""
    mapping = {}
    for pair in pairs:
        old, _, new = pair.partition("=")
        if not new or not any(old in (label, _entity_type(label)) for label in labels):
            raise InputError(
                f"--label-map {pair}: write OLD=NEW, with OLD one of {listed(labels)}."
            )
        mapping[old] = new
    return [
        label[:2] + mapping[kind]
        if label not in mapping and (kind := _entity_type(label)) in mapping
        else mapping.get(label, label)
        for label in labels
    ]


def _entity_type(label: str) -> str:
    return label[2:] if label[1:2] == "-" else ""
