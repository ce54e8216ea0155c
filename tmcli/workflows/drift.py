"""This module implements `tmcli drift`, which checks new texts against a model's own data."""

from collections import Counter
from typing import Any

import numpy as np

from tmcli.analysis.drift.novelty import Topic, topics
from tmcli.analysis.drift.observing import Observation, observe
from tmcli.analysis.drift.samples import Sample, months_of, read_reference, read_sample
from tmcli.analysis.drift.shift import FEWEST_TEXTS, class_changes, judge
from tmcli.data.schema import column_names
from tmcli.errors import InputError, counted, listed
from tmcli.inference.load import ModelInfo
from tmcli.progress import log
from tmcli.reporting.html.drift_page import render
from tmcli.reporting.labelling_files import label_schema, refuse_to_replace_answers
from tmcli.reporting.labelling_sheets import SHEET_ENDINGS, write_sheet
from tmcli.reporting.output_files import check_writable, log_written, write_whole
from tmcli.settings.model_options import LoadSettings
from tmcli.settings.production import DriftSettings
from tmcli.settings.tasks import PRETRAINING

_EXAMPLES = 5
# This share of empty rows raises an alarm, since it points to a fault in the source of the texts.
_EMPTY_SHARE = 0.2


def drift(settings: DriftSettings) -> dict[str, Any]:
    """Return whether new texts differ from the model's data enough to matter, and how."""
    info = ModelInfo.find(settings.model, settings.trust_remote_code)
    if info.task == PRETRAINING:
        raise InputError("This model predicts words. To see how new text suits it, use `evaluate`.")
    info = info.for_pairs() if settings.pair_column else info
    _check_output(settings, info)
    sample = read_sample(settings.file, settings, info, settings.sample_size)
    if len(sample.rows) < FEWEST_TEXTS:
        raise InputError(
            f"{settings.file} has {counted(len(sample.rows), 'distinct text')} that the model was "
            f"not trained on. Give at least {FEWEST_TEXTS}, and better a few hundred."
        )
    months = months_of(sample, settings) if settings.time_column else []
    reference, reference_name = read_reference(settings, info, sample)
    log.info(f"Compare  {len(sample.rows):,} new texts with {len(reference):,}: {reference_name}")
    model = info.model(LoadSettings.of(settings))
    seen = observe(info, model, reference, [row.raw for row in sample.rows])
    is_new = np.arange(len(seen.texts)) >= len(reference)
    before, now = seen.observed.where(~is_new), seen.observed.where(is_new)
    result = judge(before, now, seen.accuracy)
    by_month = []
    for month, count in sorted(Counter(months).items()):
        row = {"month": month, "n": count}
        if count >= FEWEST_TEXTS:
            row |= judge(before, now.where(np.array(months) == month), seen.accuracy)
        by_month.append(row)
    # A recent shift would be diluted by the months before it.
    latest = next((row for row in reversed(by_month) if "drifted" in row), None)
    if latest and latest["drifted"] and not result["drifted"]:
        result |= {"drifted": True, "alarms": ["latest_month"]}
    if sample.empty >= _EMPTY_SHARE * (sample.empty + sample.total):
        result |= {"drifted": True, "alarms": [*result["alarms"], "empty"]}
    unfamiliar = np.flatnonzero(is_new & seen.observed.is_unfamiliar)
    found = []
    if result.pop("has_unfamiliar") or result["drifted"]:
        vectors = None if seen.vectors is None else seen.vectors[unfamiliar]
        found = topics([seen.texts[i] for i in unfamiliar], seen.texts[: len(reference)], vectors)
    result |= {
        "model": settings.model,
        "file": settings.file,
        "texts_in_file": sample.total,
        "empty": sample.empty,
        "repeated_share": sample.repeated_share,
        "trained_on": sample.trained_on,
        "reference": {"name": reference_name, "n": len(reference), "accuracy": seen.accuracy},
        "classes": class_changes(before, now, seen.class_names),
        "months": by_month,
        "clusters": [_cluster(topic, unfamiliar, seen) for topic in found],
    }
    if settings.output and settings.output.suffix.lower() == ".html":
        write_whole(settings.output, [render(result)])
        log.info(f"Wrote {settings.output}")
    elif settings.output:
        _write_for_labelling(settings, info, sample, seen, unfamiliar, found)
    return result


def _check_output(settings: DriftSettings, info: ModelInfo) -> None:
    path = settings.output
    if path is None:
        return
    check_writable(path)
    refuse_to_replace_answers(path)
    endings = [".html", *SHEET_ENDINGS] if label_schema(info.scorer, info.labels) else [".html"]
    if path.suffix.lower() not in endings:
        raise InputError(f"{path}: for this model, give -o a name that ends in {listed(endings)}.")


def _cluster(topic: Topic, unfamiliar: np.ndarray, seen: Observation) -> dict[str, Any]:
    """Return a cluster as JSON values. Its members are positions in `unfamiliar`."""
    members = unfamiliar[topic.members]
    classes = seen.observed.classes
    counts = np.zeros(1) if classes is None else classes[members].sum(axis=0)
    return {
        "size": len(members),
        "words": topic.words,
        "predicted": seen.class_names[counts.argmax()] if counts.any() else None,
        "examples": [seen.texts[index] for index in members[:_EXAMPLES]],
    }


def _write_for_labelling(
    settings: DriftSettings,
    info: ModelInfo,
    sample: Sample,
    seen: Observation,
    unfamiliar: np.ndarray,
    found: list[Topic],
) -> None:
    """Write the unfamiliar texts as `select` would, taking one from each cluster in turn.

    Whoever labels only the first rows then still covers every cluster.
    """
    schema = label_schema(info.scorer, info.labels)
    if not (settings.output and schema):
        return
    if not found:
        log.info(f"No group of texts is unfamiliar, so {settings.output} is not written.")
        return
    ranked = [
        (rank, number, int(unfamiliar[member]))
        for number, topic in enumerate(found)
        for rank, member in enumerate(topic.members)
    ]
    first_new = len(seen.texts) - len(sample.rows)
    rows, records, marks = [], [], []
    for _, number, index in sorted(ranked):
        rows.append(sample.rows[index - first_new])
        records.append(seen.records[index])
        reason = f"It is in unfamiliar cluster {number + 1}: {listed(found[number].words)}."
        marks.append({column_names.SELECTED_BY: "drift", column_names.REASON: reason})
    write_sheet(settings.output, sample.inputs, rows, records, marks, info.scorer, schema)
    log_written(len(rows), "unfamiliar texts", settings.output)
