"""Where a method goes wrong on test, and where it parts from the leader."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from tmcli.data.labels.tag_schemes import Span, is_entity_scheme, spans_of
from tmcli.reporting.comparison.results import MethodResult
from tmcli.reporting.tables.table import shortened
from tmcli.tasks.base import Record, Task
from tmcli.tasks.gold_tags import on_same_words

ERROR_KINDS = ("missed", "spurious", "wrong type", "wrong boundary")
_SIDES = (
    "only this is right", "only the leader is right", "this is closer", "the leader is closer",
    "both are right", "both are wrong",
)  # fmt: skip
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


def mistakes(entry: MethodResult) -> list[Case]:
    """The worst, and of those the most confident. For a tagger, the first of each kind."""
    task = entry.task
    credits = [(task.credit(r["gold"], task.recorded(r)), r) for r in entry.records]
    wrong = sorted(
        (one for one in credits if one[0] < 1), key=lambda one: (one[0], -one[1].get("score", 0))
    )
    chosen: dict[str, list[Record]] = {}
    for _, record in wrong:
        has_spans = task.spec.is_per_word and is_entity_scheme(record["gold"] + record["tags"])
        errors = span_errors(record["gold"], record["tags"]) if has_spans else []
        if errors or not has_spans:
            chosen.setdefault(errors[0][0] if errors else "", []).append(record)
    return [
        _case(task, kind, {"Predicted": record})
        for kind, records in sorted(chosen.items())
        for record in records[: max(2, _SHOWN // len(chosen))]
    ]


def disagreements(entry: MethodResult, leader: MethodResult) -> tuple[Counter[str], list[Case]]:
    """By whose answer is better, and a few of each."""
    task, sides = entry.task, dict[str, list[tuple[Record, Record]]]()
    # Two runs may have split one raw text into different words.
    for ours, theirs in map(on_same_words, zip(entry.records, leader.records, strict=True)):
        answers = [task.recorded(record) for record in (ours, theirs)]
        if answers[0] != answers[1]:
            side = _side(*(task.credit(ours["gold"], answer) for answer in answers))
            sides.setdefault(side, []).append((ours, theirs))
    order = sorted(sides, key=_SIDES.index)
    cases = [
        _case(task, side, {"This": ours, "Leader": theirs})
        for side in order
        for ours, theirs in sides[side][: 1 if len(sides) > 3 else 2]
    ]
    return Counter({side: len(sides[side]) for side in order}), cases


def _side(ours: float, theirs: float) -> str:
    if ours == theirs:
        return _SIDES[4 + (ours < 1)]
    return _SIDES[2 * (max(ours, theirs) < 1) + (theirs > ours)]


def _case(task: Task, kind: str, records: dict[str, Record]) -> Case:
    """From each party's record of one example."""
    record = next(iter(records.values()))
    answers = [("Gold", record["gold"]), *((who, task.recorded(r)) for who, r in records.items())]
    if task.spec.is_per_word:
        return _tagged(record, kind, answers)
    scores = ["", *(f" ({r['score']:.0%})" if "score" in r else "" for r in records.values())]
    return Case(
        "\n".join(shortened(record[key], _CHARACTERS) for key in task.input_keys),
        [
            (who, (shortened(task.answer_text(said), _CHARACTERS) or "(none)") + score)
            for (who, said), score in zip(answers, scores, strict=True)
        ],
    )


def _tagged(record: Record, kind: str, answers: list[tuple[str, list[str]]]) -> Case:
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
