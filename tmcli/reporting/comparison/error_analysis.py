"""This module picks out a method's test mistakes, and its disagreements with the leading method."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tmcli.data.labels.tag_schemes import Span, is_entity_scheme, spans_of
from tmcli.reporting.comparison.results import MethodResult
from tmcli.reporting.tables.table import shortened
from tmcli.tasks.base import Record, Task
from tmcli.tasks.tagging.gold_tags import on_same_words

ERROR_KINDS = ("missed", "spurious", "wrong type", "wrong boundary")

# When a method and the leader give different answers, the example gets one of these outcomes.
_ONLY_THIS_RIGHT = "only this is right"
_ONLY_LEADER_RIGHT = "only the leader is right"
_THIS_CLOSER = "this is closer"
_LEADER_CLOSER = "the leader is closer"
_BOTH_RIGHT = "both are right"
_BOTH_WRONG = "both are wrong"
_OUTCOME_ORDER = (
    _ONLY_THIS_RIGHT,
    _ONLY_LEADER_RIGHT,
    _THIS_CLOSER,
    _LEADER_CLOSER,
    _BOTH_RIGHT,
    _BOTH_WRONG,
)

_MISTAKES_SHOWN = 6
_MAX_CHARACTERS = 240
# A tagged sentence is shown with this many words on each side of the first disputed span.
_CONTEXT_WORDS = 14

MarkedSentence = list[tuple[str, str, bool]]
"""A `MarkedSentence` is a tagged sentence for display, in (text, label, is_disputed) pieces.

Untagged text has an empty label. A piece is disputed if the taggings being compared differ on it.
"""


@dataclass(frozen=True)
class Case:
    """A `Case` is one test example to display, with its gold answer and the methods' answers."""

    heading: str
    """This is the input text, or for a tagger the kind of error or disagreement."""
    answers: list[tuple[str, str | MarkedSentence]]
    """These are the answers to display, each as a (source, answer) pair.

    The source is `True` for the true answer and `Predicted` for a method's. When two methods are
    compared, `This` is the one under study and `Leader` is the best-scoring one.
    """


def span_errors(gold: Sequence[str], predicted: Sequence[str]) -> list[tuple[str, Span]]:
    """Return the entity errors in one sentence's predicted tags, as (kind, span) pairs.

    A gold entity that is not predicted exactly is missed, or has the wrong type or boundary. A
    predicted entity that overlaps no gold entity is spurious.
    """
    gold_spans = spans_of(gold)
    predicted_spans = spans_of(predicted)
    errors = []
    for span in gold_spans:
        if span in predicted_spans:
            continue
        overlapping = _overlapping(span, predicted_spans)
        if any(_bounds(other) == _bounds(span) for other in overlapping):
            errors.append(("wrong type", span))
        elif overlapping:
            errors.append(("wrong boundary", span))
        else:
            errors.append(("missed", span))
    errors += [("spurious", span) for span in predicted_spans if not _overlapping(span, gold_spans)]
    return errors


def error_counts(records: list[Record]) -> dict[str, int]:
    """Count a tagger's entity errors of each kind, such as missed or spurious entities.

    `records` has a dict for each sentence, with the true tags in `gold` and the predicted ones in
    `tags`.
    """
    counts = Counter(
        kind for record in records for kind, _ in span_errors(record["gold"], record["tags"])
    )
    return {kind: counts[kind] for kind in ERROR_KINDS}


def type_confusions(records: list[Record]) -> Counter[tuple[str, str]]:
    """Count the (gold type, predicted type) pairs of entities that cover the same words.

    `records` has a dict for each sentence, with the true tags in `gold` and the predicted ones in
    `tags`. A missed person counts as `("PER", "")`, for example, and a spurious one as `("",
    "PER")`.
    """
    pairs: Counter[tuple[str, str]] = Counter()
    for record in records:
        gold = {_bounds(span): span.label for span in spans_of(record["gold"])}
        predicted = {_bounds(span): span.label for span in spans_of(record["tags"])}
        for bounds in gold | predicted:
            pairs[gold.get(bounds, ""), predicted.get(bounds, "")] += 1
    return pairs


def mistakes(result: MethodResult) -> list[Case]:
    """Return a few test examples that a method got wrong, for display.

    Wholly wrong answers come before partly right ones. Among equally wrong answers, the most
    confident come first. For an entity tagger, a few examples are returned for each kind of error,
    such as a missed entity.
    """
    task = result.task
    wrong = []
    for record in result.records:
        credit = task.credit(record["gold"], task.recorded(record))
        if credit < 1:
            wrong.append((credit, record))
    wrong.sort(key=lambda pair: (pair[0], -pair[1].get("score", 0)))
    by_kind: dict[str, list[Record]] = {}
    for _, record in wrong:
        kind = ""
        if task.spec.is_per_word and is_entity_scheme(record["gold"] + record["tags"]):
            errors = span_errors(record["gold"], record["tags"])
            if not errors:
                continue
            kind, _ = errors[0]
        by_kind.setdefault(kind, []).append(record)
    return [
        case_of(task, kind, {"Predicted": record})
        for kind, records in sorted(by_kind.items())
        for record in records[: max(2, _MISTAKES_SHOWN // len(by_kind))]
    ]


def disagreements(result: MethodResult, leader: MethodResult) -> tuple[Counter[str], list[Case]]:
    """Find the test examples on which a method and the best method, `leader`, answer differently.

    Return the number of examples with each outcome, such as "only the leader is right", and one or
    two examples of each outcome to display.
    """
    task = result.task
    by_outcome: dict[str, list[tuple[Record, Record]]] = {}
    for pair in zip(result.records, leader.records, strict=True):
        # Two runs may have split one raw text into different words.
        record, leader_record = on_same_words(pair)
        answer = task.recorded(record)
        leader_answer = task.recorded(leader_record)
        if answer != leader_answer:
            gold = record["gold"]
            outcome = _outcome(task.credit(gold, answer), task.credit(gold, leader_answer))
            by_outcome.setdefault(outcome, []).append((record, leader_record))
    outcomes = sorted(by_outcome, key=_OUTCOME_ORDER.index)
    shown_of_each = 1 if len(outcomes) > 3 else 2
    cases = [
        case_of(task, outcome, {"This": record, "Leader": leader_record})
        for outcome in outcomes
        for record, leader_record in by_outcome[outcome][:shown_of_each]
    ]
    return Counter({outcome: len(by_outcome[outcome]) for outcome in outcomes}), cases


def _outcome(credit: float, leader_credit: float) -> str:
    """Return a phrase such as "only the leader is right" that compares two methods' answers.

    The arguments score the answers of one method and of the best method, from 0 (wrong) to 1.
    """
    if credit == leader_credit:
        return _BOTH_WRONG if credit < 1 else _BOTH_RIGHT
    if credit > leader_credit:
        return _THIS_CLOSER if credit < 1 else _ONLY_THIS_RIGHT
    return _LEADER_CLOSER if leader_credit < 1 else _ONLY_LEADER_RIGHT


def case_of(task: Task, kind: str, records: dict[str, Record]) -> Case:
    """Build a `Case` that shows one example's gold answer beside each method's prediction.

    `records` maps a display name to a prediction. `kind` is the heading if the task is tagging.
    """
    first = next(iter(records.values()))
    if task.spec.is_per_word:
        tags = {name: task.recorded(record) for name, record in records.items()}
        return _tagging_case(first["tokens"], kind, {"True": first["gold"]} | tags)

    def as_text(answer: Any) -> str:
        return shortened(task.answer_text(answer), _MAX_CHARACTERS) or "(none)"

    answers: list[tuple[str, str | MarkedSentence]] = [("True", as_text(first["gold"]))]
    for name, record in records.items():
        text = as_text(task.recorded(record))
        if "score" in record:
            text += f" ({record['score']:.0%})"
        answers.append((name, text))
    heading = "\n".join(shortened(first[key], _MAX_CHARACTERS) for key in task.input_keys)
    return Case(heading, answers)


def _tagging_case(words: list[str], kind: str, tags_by_name: dict[str, list[str]]) -> Case:
    """Build a display of one sentence as tagged by several sources, with differences marked.

    `tags_by_name` maps a source's name, such as `True`, to its tag for each word. `kind` names the
    kind of error or disagreement, and becomes the heading.
    """
    has_entities = is_entity_scheme(tag for tags in tags_by_name.values() for tag in tags)

    def spans_in(tags: list[str]) -> list[Span]:
        if has_entities:
            return spans_of(tags)
        return [Span(tag, position, position + 1) for position, tag in enumerate(tags)]

    spans_by_name = {name: spans_in(tags) for name, tags in tags_by_name.items()}
    agreed = set.intersection(*(set(spans) for spans in spans_by_name.values()))
    disputed = [span for spans in spans_by_name.values() for span in spans if span not in agreed]
    focus = min((span.start for span in disputed), default=0)
    answers: list[tuple[str, str | MarkedSentence]] = []
    for name, spans in spans_by_name.items():
        # Where every word has a tag, only the disputed tags are shown.
        shown = [span for span in spans if has_entities or span not in agreed]
        answers.append((name, _marked_sentence(words, shown, agreed, focus)))
    return Case(kind.capitalize(), answers)


def _marked_sentence(
    words: list[str], spans: list[Span], agreed: set[Span], focus: int
) -> MarkedSentence:
    """Return an excerpt around the word at index `focus`, as labelled spans and plain text.

    A span is marked as disputed unless it is in `agreed`, the spans that all compared taggings
    have.
    """
    first = max(0, focus - _CONTEXT_WORDS)
    last = min(len(words), focus + _CONTEXT_WORDS)
    parts: MarkedSentence = []
    if first > 0:
        parts.append(("…", "", False))
    position = first
    for span in spans:
        if span.end <= first or span.start >= last:
            continue
        start = max(span.start, first)
        end = min(span.end, last)
        parts.append((" ".join(words[position:start]), "", False))
        parts.append((" ".join(words[start:end]), span.label, span not in agreed))
        position = end
    parts.append((" ".join(words[position:last]), "", False))
    if last < len(words):
        parts.append(("…", "", False))
    return [
        (shortened(text, _MAX_CHARACTERS), label, is_disputed)
        for text, label, is_disputed in parts
        if text
    ]


def _bounds(span: Span) -> tuple[int, int]:
    return span.start, span.end


def _overlapping(span: Span, others: list[Span]) -> list[Span]:
    return [other for other in others if other.start < span.end and span.start < other.end]
