"""Where a method goes wrong on test, and where it parts from the leader."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from tmcli.data.schemes import Span, is_entity_scheme, spans_of
from tmcli.report.results import Entry
from tmcli.report.table import shortened
from tmcli.tasks.base import Record

ERROR_KINDS = ("missed", "spurious", "wrong type", "wrong boundary")
_SHOWN, _CHARACTERS, _CONTEXT_WORDS = 6, 240, 14

Marked = list[tuple[str, str, bool]]
"""A sentence in parts: the words, their entity's type or nothing, and whether that is at issue."""


@dataclass(frozen=True)
class Case:
    """One example, with each party's answer."""

    heading: str
    answers: list[tuple[str, str | Marked]]


def span_errors(gold: Sequence[str], predicted: Sequence[str]) -> list[tuple[str, Span]]:
    """Each gold entity that was not found, by kind, and each found one that touches none."""
    truth, guess = spans_of(gold), spans_of(predicted)
    errors = []
    for span in (span for span in truth if span not in guess):
        touching = _touching(span, guess)
        same_words = any(other[1:] == span[1:] for other in touching)
        errors.append(
            ("wrong type" if same_words else "wrong boundary" if touching else "missed", span)
        )
    return errors + [("spurious", span) for span in guess if not _touching(span, truth)]


def error_counts(records: list[Record]) -> dict[str, int]:
    counts = Counter(kind for r in records for kind, _ in span_errors(r["gold"], r["tags"]))
    return {kind: counts[kind] for kind in ERROR_KINDS}


def type_confusions(records: list[Record]) -> Counter[tuple[str, str]]:
    """Gold and predicted types of entities over the same words. No such entity is an empty name."""
    pairs: Counter[tuple[str, str]] = Counter()
    for record in records:
        truth, guess = ({s[1:]: s.label for s in spans_of(record[key])} for key in ("gold", "tags"))
        pairs.update((truth.get(words, ""), guess.get(words, "")) for words in truth | guess)
    return pairs


def mistakes(entry: Entry) -> list[Case]:
    """A classifier's most confident ones. A tagger's first of each kind."""
    wrong = [r for r in entry.records if entry.task.recorded(r) != r["gold"]]
    if entry.task.gives_probabilities:
        worst = sorted(wrong, key=lambda record: -record["score"])[:_SHOWN]
        return [_case(r, "", [("Gold", r["gold"]), ("Predicted", _said(r))]) for r in worst]
    chosen: dict[str, list[Record]] = {}
    for record in wrong:
        has_spans = is_entity_scheme(record["gold"] + record["tags"])
        errors = span_errors(record["gold"], record["tags"]) if has_spans else []
        if errors or not has_spans:
            chosen.setdefault(errors[0][0] if errors else "", []).append(record)
    return [
        _case(record, kind, [("Gold", record["gold"]), ("Predicted", record["tags"])])
        for kind, records in sorted(chosen.items())
        for record in records[: max(2, _SHOWN // len(chosen))]
    ]


def disagreements(entry: Entry, leader: Entry) -> tuple[Counter[str], list[Case]]:
    """By who is right, and a few of each."""
    sides: dict[str, list[Case]] = {
        "only this is right": [],
        "only the leader is right": [],
        "both are wrong": [],
    }
    counts: Counter[str] = Counter(dict.fromkeys(sides, 0))
    for ours, theirs in zip(entry.records, leader.records, strict=True):
        answers = [entry.task.recorded(record) for record in (ours, theirs)]
        if answers[0] != answers[1]:
            side = [*sides][[*answers, ours["gold"]].index(ours["gold"])]
            counts[side] += 1
            if counts[side] <= _SHOWN // len(sides):
                said = [("Gold", ours["gold"]), ("This", _said(ours)), ("Leader", _said(theirs))]
                sides[side].append(_case(ours, side, said))
    return counts, [case for cases in sides.values() for case in cases]


def _said(record: Record) -> str | list[str]:
    return record["tags"] if "tags" in record else f"{record['label']} ({record['score']:.0%})"


def _case(record: Record, kind: str, answers: list[tuple[str, str | list[str]]]) -> Case:
    if "tokens" not in record:
        return Case(
            shortened(record["text"], _CHARACTERS), [(who, str(said)) for who, said in answers]
        )
    has_spans = is_entity_scheme(tag for _, tags in answers for tag in tags)
    spans = [
        spans_of(tags) if has_spans else [Span(tag, at, at + 1) for at, tag in enumerate(tags)]
        for _, tags in answers
    ]
    agreed = set.intersection(*map(set, spans))
    focus = min((span.start for own in spans for span in own if span not in agreed), default=0)
    shown = [[span for span in own if has_spans or span not in agreed] for own in spans]
    marked = [_marked(record["tokens"], own, agreed, focus) for own in shown]
    return Case(
        kind.capitalize(), [(who, parts) for (who, _), parts in zip(answers, marked, strict=True)]
    )


def _marked(words: list[str], spans: list[Span], agreed: set[Span], focus: int) -> Marked:
    """The words around `focus`."""
    first, last = max(0, focus - _CONTEXT_WORDS), min(len(words), focus + _CONTEXT_WORDS)
    parts: Marked = [("…", "", False)] * (first > 0)
    at = first
    for span in (span for span in spans if span.end > first and span.start < last):
        start, end = max(span.start, first), min(span.end, last)
        parts += [
            (" ".join(words[at:start]), "", False),
            (" ".join(words[start:end]), span.label, span not in agreed),
        ]
        at = end
    parts += [(" ".join(words[at:last]), "", False), *[("…", "", False)] * (last < len(words))]
    return [
        (shortened(text, _CHARACTERS), label, at_issue) for text, label, at_issue in parts if text
    ]


def _touching(span: Span, others: list[Span]) -> list[Span]:
    return [other for other in others if other.start < span.end and span.start < other.end]
