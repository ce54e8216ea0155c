"""This module compares predicted tags with gold entities that may start or end inside a word.

The words are first split at the gold entities' boundaries, in both the gold and the predicted tags.
That is equivalent to comparing character offsets.
"""

from collections.abc import Sequence

from tmcli.data.labels.tag_schemes import Span, expand_tag, spans_of
from tmcli.data.spans.char_spans import in_characters, offsets_in, split_at_edges, tags_on
from tmcli.data.text.word_splitting import Offsets
from tmcli.scoring.spans import Tags
from tmcli.tasks.base import Record


class GoldTags(list[str]):
    """`GoldTags` is a list of gold tags, one for each word into which a model splits a text.

    A word's tag is approximate if an entity covers only part of it, like "Paris" in "Paris-based".
    Such words are also split at the entity's boundary: `part_tags` has the exact tag of every part,
    and `parts_per_word` has the number of parts of each word.
    """

    def __init__(self, words: Offsets, entities: Sequence[Span]) -> None:
        super().__init__(tags_on(words, entities))
        split_words = split_at_edges(words, entities)
        self.parts_per_word = [len(parts) for parts in split_words]
        self.part_tags = tags_on([part for parts in split_words for part in parts], entities)


def split_at_gold_boundaries(gold: Tags, answers: Tags) -> tuple[Tags, Tags]:
    """Return the gold and predicted tags, with words split where a gold entity starts or ends.

    For example, if only "Paris" in the word "Paris-based" is a gold entity, the word gets two tags
    in both sequences, one for "Paris" and one for "-based".
    """
    split_gold: list[Sequence[str]] = []
    split_answers: list[Sequence[str]] = []
    for gold_tags, predicted_tags in zip(gold, answers, strict=True):
        if isinstance(gold_tags, GoldTags):
            split_gold.append(gold_tags.part_tags)
            split_answers.append(_tags_of_parts(predicted_tags, gold_tags.parts_per_word))
        else:
            split_gold.append(gold_tags)
            split_answers.append(predicted_tags)
    return split_gold, split_answers


def gold_entities(record: Record) -> list[Span]:
    """Return the `gold_entities` field of a saved JSON prediction, as spans of characters."""
    return [
        Span(entity["label"], entity["start"], entity["end"]) for entity in record["gold_entities"]
    ]


def on_same_words(records: Sequence[Record]) -> list[Record]:
    """Retokenise several models' JSON predictions for one text, so that their tags line up.

    The text is split at every model's word boundaries and at the gold entities' boundaries, and
    each prediction's `tokens`, `tags` and `gold` are rewritten to match. This needs the gold
    entities' character offsets, so if any prediction lacks its `gold_entities` field, all the
    predictions are returned unchanged.
    """
    if not all("gold_entities" in record for record in records):
        return list(records)
    text = records[0]["text"]
    entities = gold_entities(records[0])
    words_by_record = [offsets_in(text, record["tokens"]) for record in records]
    boundaries = [*entities, *(Span("", *word) for words in words_by_record for word in words)]
    shared = [part for parts in split_at_edges(words_by_record[0], boundaries) for part in parts]
    shared_fields = {
        "tokens": [text[start:end] for start, end in shared],
        "gold": tags_on(shared, entities),
    }
    retagged = []
    for record, words in zip(records, words_by_record, strict=True):
        predicted_entities = in_characters(spans_of(record["tags"]), words)
        retagged.append(record | shared_fields | {"tags": tags_on(shared, predicted_entities)})
    return retagged


def _tags_of_parts(tags: Sequence[str], parts_per_word: Sequence[int]) -> list[str]:
    """Return a tag for each part of a word, where word i is split into `parts_per_word[i]` parts.

    For example, `B-PER` on a word of two parts gives `B-PER`, `I-PER`.
    """
    pairs = zip(tags, parts_per_word, strict=True)
    return [part for tag, count in pairs for part in expand_tag(tag, count)]
