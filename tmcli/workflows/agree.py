"""`tmcli agree`."""

from itertools import combinations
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
    """How far annotators agree, and the items on which they differ."""
    check_table_output(settings.output, settings.files)
    annotators = read_annotators(
        settings.files, settings.annotator_column, ReadSettings.of(settings)
    )
    names, sides = [a.name for a in annotators], [a.examples for a in annotators]
    task = sides[0][0].task
    entities = task == "tagging" and is_entity_scheme(
        labels_of([e for side in sides for e in side])
    )
    answers = [[to_iob2(e.targets) if entities else e.targets for e in side] for side in sides]

    def figures(members: tuple[int, ...]) -> dict[str, Any]:
        found = agreement([[label for item in answers[at] for label in item] for at in members])
        if entities:
            pairs = combinations(members, 2)
            found["f1"] = fmean(score_spans(answers[a], answers[b])["f1"] for a, b in pairs)
        return {"annotators": [names[at] for at in members], **found}

    everyone = tuple(range(len(names)))
    differences = [
        {
            "row": annotators[0].places.position(item[0].line),
            "text": item[0].text,
            "labels": _shown(item, entities),
        }
        for item, labels in zip(zip(*sides, strict=True), zip(*answers, strict=True), strict=True)
        if len(set(labels)) > 1
    ]
    result = {"task": task, "n": len(sides[0]), **figures(everyone)}
    result |= {"pairs": [*map(figures, combinations(everyone, 2))], "differences": differences}
    if settings.output:
        rows = ([item["row"], item["text"], *item["labels"]] for item in differences)
        write_records(settings.output, result, ["row", "text", *names], rows)
    return result


def _shown(item: tuple[Example, ...], entities: bool) -> list[str]:
    """Each annotator's label, or those of their tags that not all of the others have."""
    if item[0].task != "tagging":
        return [example.targets[0] for example in item]
    marks = [
        spans_of(e.targets) if entities else [(tag, at, at + 1) for at, tag in enumerate(e.targets)]
        for e in item
    ]
    common = set.intersection(*map(set, marks))
    return [
        "; ".join(
            f"{' '.join(item[0].input[start:end]) or f'word {start + 1}'} [{label}]"
            for label, start, end in own
            if (label, start, end) not in common
        )
        for own in marks
    ]
