"""Tags that mark entities without prefixes like `B-`: `PER`, `B_PER`, `PER-B`, or `B` alone."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from tmcli.data.examples import Example, TaggedSentence
from tmcli.data.labels.tag_schemes import has_prefix, is_entity_scheme, to_iob2

# O is most of the words in entity data. As a part of speech (a pronoun, say) it is under a tenth.
_LEAST_SHARE_OUTSIDE = 0.2
# A noun and a verb in the tag sets of Universal Dependencies, the Penn Treebank and Twitter POS.
_PARTS_OF_SPEECH = ({"NOUN", "VERB"}, {"NN", "VB"}, {"N", "V"})
_UNTYPED = "ENTITY"
_SPELLINGS = (
    re.compile(r"(?P<place>[BIESLU])(?:[-_:](?P<type>\S.*))?", re.IGNORECASE),
    re.compile(r"(?P<type>.+)[-_:](?P<place>[BIESLU])", re.IGNORECASE),
)


def may_mark_entities(tags: Collection[str]) -> bool:
    """Return whether a tag set has `O` and no prefixes, and is no known set of parts of speech."""
    return (
        "O" in tags
        and not is_entity_scheme(tags)
        and not _has_prefixes(tags)
        and not any(known <= set(tags) for known in _PARTS_OF_SPEECH)
    )


def marks_entities(tags: Iterable[str]) -> bool:
    """Return whether the bare tags of these words mark entities, and not parts of speech."""
    counts = Counter(filter(None, tags))
    if not may_mark_entities(counts):
        return False
    return counts["O"] >= _LEAST_SHARE_OUTSIDE * counts.total() or bool(_respelt(counts))


def prefixed_names(tags: Iterable[str]) -> dict[str, str]:
    """Return the usual spelling of each bare tag. Neighbours with one type are one entity."""
    marking = set(tags) - {"O", ""}
    return _respelt(marking) or {tag: f"I-{tag}" for tag in marking}


def with_prefixes(
    sides: Sequence[Sequence[Example]], are_entities: bool = False
) -> list[list[Example]]:
    """Give prefixes to the sides whose bare tags mark entities.

    `are_entities` says that they do. Otherwise all sides together decide, so that they agree.
    """
    tags = [[tag for e in side if e.task == "tagging" for tag in e.targets] for side in sides]
    is_bare = [not _has_prefixes(set(own)) for own in tags]
    bare = [tag for own, wanted in zip(tags, is_bare, strict=True) if wanted for tag in own]
    if not (marks_entities(bare) or (are_entities and may_mark_entities(set(bare) - {""}))):
        return [list(side) for side in sides]
    names = prefixed_names(bare)
    return [
        [example.renamed(names) for example in side] if wanted else list(side)
        for side, wanted in zip(sides, is_bare, strict=True)
    ]


def comparable_tags(sides: Sequence[Sequence[Example]]) -> list[list[Example]]:
    """Return annotations of the same words, all with prefixes if any of them marks entities."""
    tags = {tag for side in sides for e in side if e.task == "tagging" for tag in e.targets}
    return with_prefixes(sides, are_entities=_has_prefixes(tags))


def in_iob2(examples: Sequence[Example]) -> list[Example]:
    """Return the examples with their entities in IOB2. Any others come back unchanged."""
    sentences = [example for example in examples if isinstance(example, TaggedSentence)]
    if not (sentences and is_entity_scheme(tag for one in sentences for tag in one.tags)):
        return list(examples)
    return [replace(sentence, tags=to_iob2(sentence.tags)) for sentence in sentences]


def _has_prefixes(tags: Iterable[str]) -> bool:
    return any(has_prefix(tag) and tag[0] in "BI" for tag in tags)


def _respelt(tags: Iterable[str]) -> dict[str, str]:
    """Return the usual spelling of tags that all give a word's place in its entity, if they do."""
    marking = set(tags) - {"O"}
    for spelling in _SPELLINGS:
        matches = [match for tag in marking if (match := spelling.fullmatch(tag))]
        if len(matches) == len(marking) and any(match["place"] in "Bb" for match in matches):
            return {
                match[0]: f"{match['place'].upper()}-{match['type'] or _UNTYPED}"
                for match in matches
            }
    return {}
