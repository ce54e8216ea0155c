"""This module converts bare entity tags to IOB tags with standard prefixes.

A *bare* tag lacks a standard prefix such as `B-`. Examples are `PER`, `B_PER`, `PER-B` and `B`.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from tmcli.data.examples import Example, TaggedSentence
from tmcli.data.labels.tag_schemes import has_prefix, is_entity_scheme, to_iob2

# In entity data most words are tagged O. Where O is a part of speech, such as a pronoun, under a
# tenth of the words have it.
_LEAST_SHARE_OUTSIDE = 0.2
# These are the noun and verb tags in the tag sets of Universal Dependencies, the Penn Treebank and
# Twitter POS.
_PARTS_OF_SPEECH = ({"NOUN", "VERB"}, {"NN", "VB"}, {"N", "V"})
_UNTYPED = "ENTITY"
_SPELLINGS = (
    re.compile(r"(?P<place>[BIMESLU])(?:[-_:](?P<type>\S.*))?", re.IGNORECASE),
    re.compile(r"(?P<type>.+)[-_:](?P<place>[BIMESLU])", re.IGNORECASE),
)


def may_mark_entities(tags: Collection[str]) -> bool:
    """Return whether a tag set could mark entities although it lacks prefixes such as `B-`.

    Such a tag set has `O`, and is not a known set of part-of-speech tags.
    """
    return (
        "O" in tags
        and not is_entity_scheme(tags)
        and not _has_prefixes(tags)
        and not any(known <= set(tags) for known in _PARTS_OF_SPEECH)
    )


def marks_entities(tags: Iterable[str]) -> bool:
    """Return whether tags without IOB prefixes mark entities rather than parts of speech.

    `tags` must hold the tag of every word, because the share of `O` counts as evidence.
    """
    counts = Counter(filter(None, tags))
    if not may_mark_entities(counts):
        return False
    return counts["O"] >= _LEAST_SHARE_OUTSIDE * counts.total() or bool(_standard_spellings(counts))


def prefixed_names(tags: Iterable[str]) -> dict[str, str]:
    """Map each bare entity tag to a standard IOB tag, such as `B_PER` to `B-PER`.

    A plain type such as `PER` becomes `I-PER`, so adjacent words of one type form one entity.
    """
    entity_tags = set(tags) - {"O", ""}
    return _standard_spellings(entity_tags) or {tag: f"I-{tag}" for tag in entity_tags}


def with_prefixes(
    sides: Sequence[Sequence[Example]], are_entities: bool = False
) -> list[list[Example]]:
    """Return each list of examples with entity tags such as `PER` changed to IOB, as in `I-PER`.

    `sides` holds lists such as the splits, or gold and predicted tags. A list that already has
    prefixes is unchanged. The other lists are converted only if their tags look like entity tags
    rather than parts of speech, with many words tagged `O`. Set `are_entities` if the tags are
    known to mark entities. They are then converted even if few words are tagged `O`.
    """
    tags_by_side = [_all_tags(side) for side in sides]
    is_bare = [not _has_prefixes(set(tags)) for tags in tags_by_side]
    bare_tags = [
        tag for tags, bare in zip(tags_by_side, is_bare, strict=True) if bare for tag in tags
    ]
    needs_prefixes = marks_entities(bare_tags) or (
        are_entities and may_mark_entities(set(bare_tags) - {""})
    )
    if not needs_prefixes:
        return [list(side) for side in sides]
    names = prefixed_names(bare_tags)
    return [
        [example.renamed(names) for example in side] if bare else list(side)
        for side, bare in zip(sides, is_bare, strict=True)
    ]


def comparable_tags(sides: Sequence[Sequence[Example]]) -> list[list[Example]]:
    """Return each list of tagged sentences with IOB prefixes on entity tags that lack them.

    Each list in `sides` annotates the same words, as gold and predicted tags do. If one list has
    `B-PER` and another has `PER`, then `PER` becomes `I-PER`, so that their entities can be
    compared. Part-of-speech tags are unchanged.
    """
    tags = {tag for side in sides for tag in _all_tags(side)}
    return with_prefixes(sides, are_entities=_has_prefixes(tags))


def in_iob2(examples: Sequence[Example]) -> list[Example]:
    """Return the examples with their entity tags in IOB2, or unchanged if they have none."""
    sentences = [example for example in examples if isinstance(example, TaggedSentence)]
    if not (sentences and is_entity_scheme(_all_tags(sentences))):
        return list(examples)
    return [replace(sentence, tags=to_iob2(sentence.tags)) for sentence in sentences]


def _all_tags(examples: Sequence[Example]) -> list[str]:
    return [tag for example in examples if example.task == "tagging" for tag in example.targets]


def _has_prefixes(tags: Iterable[str]) -> bool:
    return any(has_prefix(tag) and tag[0] in "BI" for tag in tags)


def _standard_spellings(tags: Iterable[str]) -> dict[str, str]:
    """Map tags such as `B_PER`, `PER-B` or `B` to standard ones such as `B-PER` or `B-ENTITY`.

    All tags except `O` must be written in the same one of these styles, and at least one must be a
    B (begin) tag. Otherwise the map is empty, as it is for `B_PER` mixed with `PER-I`.
    """
    entity_tags = set(tags) - {"O"}
    for spelling in _SPELLINGS:
        matches = [match for tag in entity_tags if (match := spelling.fullmatch(tag))]
        if len(matches) == len(entity_tags) and any(match["place"] in "Bb" for match in matches):
            return {
                match[0]: f"{match['place'].upper()}-{match['type'] or _UNTYPED}"
                for match in matches
            }
    return {}
