"""This module defines entity tagging (named entity recognition), which gives each word a tag."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any, Self, cast

import numpy as np

from tmcli.data.document_context import Words, map_sentences
from tmcli.data.examples import Example, TaggedSentence
from tmcli.data.labels.tag_schemes import Span, expand_tag, is_entity_scheme, spans_of, to_iob2
from tmcli.data.schema.tag_cells import ENTITIES_COLUMN, entities_cell
from tmcli.data.spans.char_spans import entities_of, in_characters, offsets_in
from tmcli.data.text.unicode_forms import composed, in_form, map_spans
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
from tmcli.tasks.base import Metrics, RawInput, Record, Task
from tmcli.tasks.decision_rule import DecisionRule
from tmcli.tasks.tagging.gold_tags import GoldTags, gold_entities, split_at_gold_boundaries
from tmcli.tasks.tagging.scored_tags import ScoredTags
from tmcli.tasks.tagging.tag_decoding import best_tags

# If more than this share of pre-tokenised words are in scripts without spaces, the data is too
# unlike split raw text to be trained on alone.
_MOST_UNSPACED_WORDS = 0.1


class Tagging(Task):
    """This task gives each word a tag, and scores the entities that the tags mark by span F1."""

    spec = TASKS["tagging"]
    headline_metric = "f1"
    marks_entities = True

    def adapted_to(self, train: Sequence[Example]) -> Self:
        """Return a copy of the task that splits raw text into words as the training data does.

        If the data marks entities by character offsets in raw text, the splitting rule is chosen so
        that entities start and end at word boundaries. If the data is already split into words, the
        rule is chosen to give similar words.
        """
        sentences = cast(Sequence[TaggedSentence], train)
        annotated = [
            _composed_annotation(sentence)
            for sentence in sentences
            if sentence.raw_text is not None
        ]
        if annotated:
            return self.with_preprocessing(rule_for_entities(annotated))
        words = [composed(word) for sentence in sentences for word in sentence.tokens]
        return self.with_preprocessing(rule_for_tokens(words))

    def located(self, raw: RawInput) -> tuple[str, Offsets]:
        """Return the input's text as the user gave it, and each word's character offsets in it.

        An input that is already split into words is joined with spaces.
        """
        if not isinstance(raw, str):
            starts = accumulate((len(word) + 1 for word in raw), initial=0)
            offsets = [(start, start + len(word)) for start, word in zip(starts, raw, strict=False)]
            return " ".join(raw), offsets
        text = str(raw)
        normalised = in_form(raw, self.unicode_form)
        offsets = map_spans(split_text(normalised, self.word_splitting), normalised, text)
        if normalised != text:
            offsets = _without_overlaps(offsets)
        return text, offsets

    def prepare(self, raw: RawInput) -> Words:
        return self.prepare_all([raw])[0]

    def prepare_all(self, raws: Iterable[RawInput]) -> list[Words]:
        return map_sentences(self._words, raws)

    def _words(self, raw: RawInput) -> Words:
        """Return the input's words in the model's Unicode form, splitting it if it is a string."""
        if isinstance(raw, str):
            text = in_form(raw, self.unicode_form)
            return tuple(text[start:end] for start, end in split_text(text, self.word_splitting))
        return tuple(in_form(word, self.unicode_form) for word in raw)

    def with_input(self, example: Any, prepared: Words) -> Example:
        annotated = example.annotated or example
        return replace(
            example, tokens=prepared, tags=tuple(self.gold(example)), annotated=annotated
        )

    def remarks(self, examples: Sequence[Any]) -> list[str]:
        inside = sum(
            count_inside_words(entities_of(example), self.located(example.raw_text)[1])
            for example in examples
            if example.raw_text is not None
        )
        notes = []
        if self.word_splitting not in ("conll", DEFAULT_RULE):
            notes.append(f"To suit the training data, raw text is split by: {self.word_splitting}")
        if inside:
            notes.append(f"{inside:,} gold entities have an edge inside a word, and are missed.")
        return notes

    def for_training(self, examples: Sequence[Example]) -> list[Example]:
        """Return the sentences to train on, plus copies split into characters where that is needed.

        Raw text in a script without spaces, such as Thai, reaches the model as single characters.
        So if the training data has whole words in such a script, the model must see both forms.
        """
        sentences = cast(list[TaggedSentence], self.for_model(examples))
        pretokenised = [sentence for sentence in sentences if sentence.raw_text is None]
        words = [word for sentence in pretokenised for word in sentence.tokens]
        unspaced = {word for word in set(words) if len(split_word(word, DEFAULT_RULE)) > 1}
        if sum(word in unspaced for word in words) <= _MOST_UNSPACED_WORDS * len(words):
            return list(sentences)
        split_tokens = self.prepare_unlabeled([sentence.tokens for sentence in pretokenised])
        split_sentences = [
            replace(sentence, tokens=tokens, tags=self._tags_of_parts(sentence))
            for sentence, tokens in zip(pretokenised, split_tokens, strict=True)
            if tokens != sentence.tokens
        ]
        return [*sentences, *split_sentences]

    def prepare_unlabeled(self, items: Sequence[Words]) -> list[Words]:
        """Return pre-tokenised sentences with their words split further by `word_splitting`.

        The model then sees the same words as it would if the sentences were given as raw text.
        """

        def split(words: Words) -> Words:
            rule = self.word_splitting
            return tuple(part for word in self._words(words) for part in split_word(word, rule))

        return map_sentences(split, items)

    def _tags_of_parts(self, sentence: TaggedSentence) -> tuple[str, ...]:
        """Return a tag for each part into which `word_splitting` splits the sentence's words.

        For example, a `B-LOC` word that is split in two gives `B-LOC`, `I-LOC`.
        """
        tags = [
            part
            for word, tag in zip(sentence.tokens, sentence.tags, strict=True)
            for part in expand_tag(tag, len(split_word(word, self.word_splitting)))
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
        return split_at_gold_boundaries(gold, answers)

    def score(self, gold: Tags, answers: Tags, strict: bool = False) -> Metrics:
        if strict and any(tag[0] in "ESLU" for tags in (*gold, *answers) for tag in tags):
            raise InputError(
                "--strict is for IOB2, and these tags are BIOES or BILOU. Leave it out."
            )
        return score_spans(*self.comparable(gold, answers), strict)

    def counts(self, gold: Tags, answers: Tags, strict: bool = False) -> np.ndarray:
        gold, answers = self.comparable(gold, answers)
        rows = []
        for gold_tags, predicted_tags in zip(gold, answers, strict=True):
            gold_spans = set(spans_of(gold_tags, strict))
            predicted_spans = set(spans_of(predicted_tags, strict))
            correct = len(gold_spans & predicted_spans)
            rows.append((2 * correct, len(gold_spans) + len(predicted_spans)))
        return np.array(rows, dtype=float)

    def record(self, raw: RawInput, prediction: list[str], top_k: int | None = None) -> Record:
        self.refuse_top_k(top_k)
        text, offsets = self.located(raw)
        spans = self.spans(prediction)
        entities = _entity_records(text, in_characters(spans, offsets))
        if isinstance(prediction, ScoredTags):
            for entity, span in zip(entities, spans, strict=True):
                entity["score"] = prediction.entity_score(span)
        tokens = [text[start:end] for start, end in offsets]
        return {"text": text, "tokens": tokens, "tags": list(prediction), "entities": entities}

    def above_min_score(self, record: Record, min_score: float) -> Record:
        """Return the record without its doubtful entities, whose words are tagged O instead."""
        tags = list(record["tags"])
        entities = []
        for entity, (_, start, end) in zip(record["entities"], self.spans(tags), strict=True):
            if entity["score"] < min_score:
                tags[start:end] = ["O"] * (end - start)
            else:
                entities.append(entity)
        return record | {"tags": tags, "entities": entities}

    def uncertainty(self, prediction: ScoredTags, rule: DecisionRule) -> float:
        """Return the tags' negative log probability per word, so that length does not count."""
        return -prediction.lattice.log_probability() / max(1, len(prediction))

    def doubt(self, prediction: ScoredTags, rule: DecisionRule) -> str:
        probability = math.exp(prediction.lattice.log_probability())
        return f"The model gives its tags for this text a probability of {probability:.0%}."

    def spans(self, tags: Sequence[str]) -> list[Span]:
        """Return the entities in a tag sequence, each as its type and its start and end word index.

        For example, `B-PER I-PER O` gives one `PER` entity with start 0 and end 2.
        """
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
    """Return the sentence's raw text in Unicode NFC, and its entities as character spans of it."""
    raw_text = sentence.raw_text or ""
    entities = entities_of(sentence)
    text = composed(raw_text)
    offsets = map_spans([(entity.start, entity.end) for entity in entities], raw_text, text)
    return text, [
        Span(entity.label, start, end)
        for entity, (start, end) in zip(entities, offsets, strict=True)
    ]


def _entity_records(text: str, entities: Iterable[Span]) -> list[Record]:
    return [
        {"text": text[start:end], "label": label, "start": start, "end": end}
        for label, start, end in entities
    ]


def _without_overlaps(words: Offsets) -> Offsets:
    """Return the word offsets with each word starting no earlier than the previous word ends.

    For example, [(0, 3), (2, 5)] becomes [(0, 3), (3, 5)]. Such overlaps can arise when offsets are
    mapped from one Unicode normalisation form to another.
    """
    disjoint: Offsets = []
    previous_end = 0
    for start, end in words:
        disjoint.append((max(start, previous_end), end))
        previous_end = end
    return disjoint
