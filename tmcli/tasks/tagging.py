"""One tag for each word, read as entities."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any, Self, cast

import numpy as np

from tmcli.data.document_context import Words, map_sentences
from tmcli.data.examples import Example, TaggedSentence
from tmcli.data.labels.tag_schemes import Span, is_entity_scheme, spans_of, spread, to_iob2
from tmcli.data.schema.char_spans import entities_of, in_characters, offsets_in
from tmcli.data.schema.tag_cells import ENTITIES_COLUMN, entities_cell
from tmcli.data.text.unicode_forms import composed, in_form, moved_spans
from tmcli.data.text.word_splitting import DEFAULT_RULE, Offsets, split_text, split_word
from tmcli.data.text.word_splitting_choice import (
    count_inside_words,
    rule_for_entities,
    rule_for_tokens,
)
from tmcli.errors import InputError
from tmcli.scoring.spans import Tags, score_spans
from tmcli.settings.model_options import Decode
from tmcli.settings.tasks import TASKS
from tmcli.tasks.base import DecisionRule, Metrics, RawInput, Record, Task
from tmcli.tasks.gold_tags import GoldTags, at_gold_edges, gold_entities
from tmcli.tasks.tag_decoding import best_tags

# Above this share of words in scripts without spaces, ready tokens are unlike split raw text.
_MOST_UNSPACED_WORDS = 0.1


class Tagging(Task):
    spec = TASKS["tagging"]
    headline_metric = "f1"
    marks_entities = True

    def suited_to(self, train: Sequence[Example]) -> Self:
        sentences = cast(Sequence[TaggedSentence], train)
        annotated = [_composed_annotation(one) for one in sentences if one.raw_text is not None]
        if annotated:
            return self.with_preprocessing(rule_for_entities(annotated))
        return self.with_preprocessing(
            rule_for_tokens([composed(w) for s in sentences for w in s.tokens])
        )

    def located(self, raw: RawInput) -> tuple[str, Offsets]:
        """Return the text as given, and each word's place in it. Ready tokens get spaces."""
        if not isinstance(raw, str):
            starts = accumulate((len(token) + 1 for token in raw), initial=0)
            return " ".join(raw), [(at, at + len(t)) for at, t in zip(starts, raw, strict=False)]
        text, read = str(raw), in_form(raw, self.unicode_form)
        words = moved_spans(split_text(read, self.word_splitting), read, text)
        return text, words if read == text else _without_overlaps(words)

    def prepare(self, raw: RawInput) -> Words:
        return self.prepare_all([raw])[0]

    def prepare_all(self, raws: Iterable[RawInput]) -> list[Words]:
        return map_sentences(self._words, raws)

    def _words(self, raw: RawInput) -> Words:
        if isinstance(raw, str):
            read = in_form(raw, self.unicode_form)
            return tuple(read[start:end] for start, end in split_text(read, self.word_splitting))
        return tuple(in_form(word, self.unicode_form) for word in raw)

    def with_input(self, example: Any, prepared: Words) -> Example:
        annotated = example.annotated or example
        return replace(example, tokens=prepared, tags=(*self.gold(example),), annotated=annotated)

    def remarks(self, examples: Sequence[Any]) -> list[str]:
        inside = sum(
            count_inside_words(entities_of(example), self.located(example.raw_text)[1])
            for example in examples
            if example.raw_text is not None
        )
        found = []
        if self.word_splitting not in ("conll", DEFAULT_RULE):
            found.append(f"To suit the training data, raw text is split by: {self.word_splitting}")
        if inside:
            found.append(f"{inside:,} gold entities have an edge inside a word, and are missed.")
        return found

    def for_training(self, examples: Sequence[Example]) -> list[Example]:
        """Ready words in Thai, say, are learnt split as well, since raw text comes only so."""
        sentences = cast(list[TaggedSentence], self.for_model(examples))
        ready = [sentence for sentence in sentences if sentence.raw_text is None]
        words = [word for sentence in ready for word in sentence.tokens]
        unspaced = {word for word in set(words) if len(split_word(word, DEFAULT_RULE)) > 1}
        if sum(word in unspaced for word in words) <= _MOST_UNSPACED_WORDS * len(words):
            return [*sentences]
        split = self.prepare_unlabeled([sentence.tokens for sentence in ready])
        copies = [
            replace(sentence, tokens=tokens, tags=self._tags_of_parts(sentence))
            for sentence, tokens in zip(ready, split, strict=True)
            if tokens != sentence.tokens
        ]
        return [*sentences, *copies]

    def prepare_unlabeled(self, items: Sequence[Words]) -> list[Words]:
        """Return sentences of whole words as the model would read their raw text."""

        def split(words: Words) -> Words:
            rule = self.word_splitting
            return tuple(part for word in self._words(words) for part in split_word(word, rule))

        return map_sentences(split, items)

    def _tags_of_parts(self, sentence: TaggedSentence) -> tuple[str, ...]:
        tags = [
            part
            for word, tag in zip(sentence.tokens, sentence.tags, strict=True)
            for part in spread(tag, len(split_word(word, self.word_splitting)))
        ]
        return to_iob2(tags) if is_entity_scheme(tags) else tuple(tags)

    def initial_rule(
        self, labels: list[str], train: Sequence[Example], decode: Decode
    ) -> DecisionRule:
        return DecisionRule(labels, only_valid=decode == "valid")

    def describe_rule(self, rule: DecisionRule) -> dict[str, Any]:
        if rule.may_be_iob1:
            return {"decode": None}
        return {"decode": "valid" if rule.only_valid else "argmax"}

    def stored_rule(self, labels: list[str], described: Mapping[str, Any]) -> DecisionRule:
        decode = described["decode"]
        return DecisionRule(labels, only_valid=decode != "argmax", may_be_iob1=decode is None)

    def decode(self, scores: Sequence[np.ndarray], decision_rule: DecisionRule) -> list[list[str]]:
        return best_tags(scores, decision_rule)

    def gold(self, example: Any) -> list[str]:
        annotated = example.annotated or example
        if annotated.raw_text is None:
            return list(example.tags)
        return GoldTags(self.located(annotated.raw_text)[1], entities_of(annotated))

    def stored_gold(self, example: Any) -> Record:
        stored = super().stored_gold(example)
        if example.raw_text is not None:
            entities = entities_of(example.annotated or example)
            stored["gold_entities"] = _entity_records(example.raw_text, entities)
        return stored

    def recorded_gold(self, record: Record) -> list[str]:
        if "gold_entities" not in record:
            return record["gold"]
        return GoldTags(offsets_in(record["text"], record["tokens"]), gold_entities(record))

    def comparable(self, gold: Tags, answers: Tags) -> tuple[Tags, Tags]:
        return at_gold_edges(gold, answers)

    def score(self, gold: Tags, answers: Tags, strict: bool = False) -> Metrics:
        if strict and any(tag[0] in "ESLU" for tags in (*gold, *answers) for tag in tags):
            raise InputError("--strict is for IOB2, and these tags are BIOES or BILOU. Drop it.")
        return score_spans(*self.comparable(gold, answers), strict)

    def counts(self, gold: Tags, answers: Tags, strict: bool = False) -> np.ndarray:
        truth, guess = (
            [set(spans_of(tags, strict)) for tags in side]
            for side in self.comparable(gold, answers)
        )
        pairs = zip(truth, guess, strict=True)
        return np.array([(2 * len(a & b), len(a) + len(b)) for a, b in pairs], dtype=float)

    def record(self, raw: RawInput, prediction: list[str], top_k: int | None = None) -> Record:
        self.refuse_top_k(top_k)
        text, offsets = self.located(raw)
        entities = _entity_records(text, in_characters(self.spans(prediction), offsets))
        tokens = [text[start:end] for start, end in offsets]
        return {"text": text, "tokens": tokens, "tags": prediction, "entities": entities}

    def spans(self, tags: Sequence[str]) -> list[Span]:
        return spans_of(tags)

    def recorded_input(self, record: Record) -> Words:
        return self.prepare(record["tokens"])

    def recorded(self, record: Record) -> list[str]:
        return self.answer(record["tags"])

    def cells(self, record: Record) -> Record:
        return {ENTITIES_COLUMN: entities_cell(record["entities"])}

    def classes(self, labels: Sequence[str]) -> set[str]:
        return {label[2:] for label in labels if label != "O"}


def _composed_annotation(sentence: TaggedSentence) -> tuple[str, list[Span]]:
    given, entities = sentence.raw_text or "", entities_of(sentence)
    text = composed(given)
    places = moved_spans([(entity.start, entity.end) for entity in entities], given, text)
    return text, [Span(one.label, *place) for one, place in zip(entities, places, strict=True)]


def _entity_records(text: str, entities: Iterable[Span]) -> list[Record]:
    return [
        {"text": text[start:end], "label": label, "start": start, "end": end}
        for label, start, end in entities
    ]


def _without_overlaps(words: Offsets) -> Offsets:
    """Two words can share a grapheme that the forms spell differently. The first keeps it."""
    apart: Offsets = []
    for start, end in words:
        apart.append((max(start, apart[-1][1]) if apart else start, end))
    return apart
