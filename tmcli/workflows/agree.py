"""This module implements `tmcli agree`, which measures inter-annotator agreement."""

from collections.abc import Sequence
from itertools import chain, combinations
from statistics import fmean
from typing import Any

from tmcli.data.dataset import labels_of
from tmcli.data.examples import Example
from tmcli.data.labels.tag_schemes import is_entity_scheme, spans_of, to_iob2
from tmcli.data.predictions.annotators import read_annotators
from tmcli.reporting.spreadsheets import check_table_output, write_records
from tmcli.scoring.agreement import agreement
from tmcli.scoring.spans import score_spans
from tmcli.settings.analysis import AgreeSettings
from tmcli.settings.data_options import ReadSettings


def agree(settings: AgreeSettings) -> dict[str, Any]:
    """Return the agreement of all annotators and of each pair, and the items where they differ."""
    check_table_output(settings.output, settings.files)
    annotators = read_annotators(
        settings.files, settings.annotator_column, ReadSettings.of(settings)
    )
    names = [annotator.name for annotator in annotators]
    # These examples, and `answers` below, are indexed by annotator and then by item.
    examples = [annotator.examples for annotator in annotators]
    task = examples[0][0].task
    has_entities = task == "tagging" and is_entity_scheme(labels_of(list(chain(*examples))))
    answers = [
        [to_iob2(example.targets) if has_entities else example.targets for example in annotated]
        for annotated in examples
    ]

    def agreement_of(members: tuple[int, ...]) -> dict[str, Any]:
        scores = agreement([list(chain.from_iterable(answers[member])) for member in members])
        if has_entities:
            pairs = combinations(members, 2)
            scores["f1"] = fmean(score_spans(answers[a], answers[b])["f1"] for a, b in pairs)
        return {"annotators": [names[member] for member in members], **scores}

    everyone = tuple(range(len(names)))
    items = zip(*examples, strict=True)
    differences = [
        {
            "row": annotators[0].places.position(item[0].line),
            "text": item[0].text,
            "labels": _disputed_labels(item, has_entities),
        }
        for item, labels in zip(items, zip(*answers, strict=True), strict=True)
        if len(set(labels)) > 1
    ]
    result = {
        "task": task,
        "n": len(examples[0]),
        **agreement_of(everyone),
        "pairs": [agreement_of(pair) for pair in combinations(everyone, 2)],
        "differences": differences,
    }
    if settings.output:
        rows = ([item["row"], item["text"], *item["labels"]] for item in differences)
        write_records(settings.output, result, ["row", "text", *names], rows)
    return result


def _disputed_labels(item: tuple[Example, ...], has_entities: bool) -> list[str]:
    """Return one string for each annotator, with the label that they gave to the same text.

    `item` holds each annotator's copy of the example. For tagging, a string lists only what the
    annotators disagree on, such as "New York [LOC]". Whole entities are compared if `has_entities`
    is true, and single words' tags otherwise.
    """
    if item[0].task != "tagging":
        return [example.targets[0] for example in item]
    spans: Sequence[Sequence[tuple[str, int, int]]]
    if has_entities:
        spans = [spans_of(example.targets) for example in item]
    else:
        spans = [
            [(tag, position, position + 1) for position, tag in enumerate(example.targets)]
            for example in item
        ]
    common = set.intersection(*map(set, spans))
    return [
        "; ".join(
            f"{' '.join(item[0].input[start:end]) or f'word {start + 1}'} [{label}]"
            for label, start, end in annotated
            if (label, start, end) not in common
        )
        for annotated in spans
    ]
