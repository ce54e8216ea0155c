"""Gold entities whose edges may lie inside a model's words, and how tags are compared with them.

Both sides are split at those edges first, which is the same as comparing character offsets.
"""

from collections.abc import Sequence

from tmcli.data.labels.tag_schemes import Span, spans_of, spread
from tmcli.data.schema.char_spans import in_characters, offsets_in, split_at_edges, tags_on
from tmcli.data.text.word_splitting import Offsets
from tmcli.scoring.spans import Tags
from tmcli.tasks.base import Record


class GoldTags(list[str]):
    """The tags of a model's words that come closest to the gold entities."""

    def __init__(self, words: Offsets, entities: Sequence[Span]) -> None:
        super().__init__(tags_on(words, entities))
        parts = split_at_edges(words, entities)
        self.parts_per_word = [len(own) for own in parts]
        self.of_parts = tags_on([part for own in parts for part in own], entities)


def at_gold_edges(gold: Tags, answers: Tags) -> tuple[Tags, Tags]:
    """Return both sides' tags for the words as the gold edges split them."""
    truths: list[Sequence[str]] = []
    guesses: list[Sequence[str]] = []
    for truth, guess in zip(gold, answers, strict=True):
        if isinstance(truth, GoldTags):
            truths.append(truth.of_parts)
            guesses.append(_on_parts(guess, truth.parts_per_word))
        else:
            truths.append(truth)
            guesses.append(guess)
    return truths, guesses


def gold_entities(record: Record) -> list[Span]:
    """Return the gold entities of a stored prediction for a raw text."""
    return [Span(one["label"], one["start"], one["end"]) for one in record["gold_entities"]]


def on_same_words(records: Sequence[Record]) -> list[Record]:
    """Return stored predictions for one example, with `tags` and `gold` on the same `tokens`.

    Records of any other kind come back unchanged.
    """
    if not all("gold_entities" in record for record in records):
        return list(records)
    text, entities = records[0]["text"], gold_entities(records[0])
    each = [offsets_in(text, record["tokens"]) for record in records]
    cuts = [*entities, *(Span("", *word) for words in each for word in words)]
    shared = [part for parts in split_at_edges(each[0], cuts) for part in parts]
    both = {"tokens": [text[start:end] for start, end in shared], "gold": tags_on(shared, entities)}
    return [
        record | both | {"tags": tags_on(shared, in_characters(spans_of(record["tags"]), words))}
        for record, words in zip(records, each, strict=True)
    ]


def _on_parts(tags: Sequence[str], parts_per_word: Sequence[int]) -> list[str]:
    pairs = zip(tags, parts_per_word, strict=True)
    return [part for tag, count in pairs for part in spread(tag, count)]
