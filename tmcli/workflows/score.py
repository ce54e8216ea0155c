"""This module implements `tmcli score`, which scores predictions that are read from a file."""

from itertools import compress

from tmcli.data.dataset import labels_of
from tmcli.data.labels.imbalance import is_skewed
from tmcli.data.labels.unprefixed_tags import in_iob2
from tmcli.data.leakage.clusters import with_clusters
from tmcli.data.predictions.labels import read_from_two_files, read_side_by_side
from tmcli.errors import InputError, listed
from tmcli.progress import log
from tmcli.settings.analysis import ScoreSettings
from tmcli.settings.data_options import ReadSettings
from tmcli.tasks import task_for
from tmcli.tasks.base import Metrics, with_interval


def score(settings: ScoreSettings) -> Metrics:
    """Score the predictions of any tool against the gold labels, with a confidence interval."""
    reading = ReadSettings.of(settings)
    if settings.predicted is None:
        gold, predicted = read_side_by_side(settings.gold, reading)
    else:
        gold, predicted = read_from_two_files(settings.gold, settings.predicted, reading)
    # A row with no text is left out, as in training and `evaluate`, unless no row has a text.
    has_texts = any(example.has_input for example in gold)
    is_scored = [example.is_complete if has_texts else example.is_labelled for example in gold]
    if left_out := [e.line for e, scored in zip(gold, is_scored, strict=True) if not scored]:
        log.warning(
            f"{settings.gold}: left out {len(left_out):,} with no text or no label, "
            f"at line {listed(left_out)}."
        )
    pairs = list(compress(zip(gold, predicted, strict=True), is_scored))
    if not pairs:
        raise InputError(f"{settings.gold} has no gold labels. Check --label-column.")
    if gaps := [e.line for _, e in pairs if e.task == "tagging" and not all(e.targets)]:
        raise InputError(f"Predicted tags are missing at line {listed(gaps)}. Give each word one.")
    gold = [example for example, _ in pairs]
    predicted = [example for _, example in pairs]
    task = task_for(gold[0].task, labels_of(gold + predicted))
    gold_labels = task.classes(labels_of(gold)) - {""}
    predicted_labels = task.classes(labels_of(predicted)) - {""}
    log.info(f"Task     {task.name}, {len(gold):,} examples")
    if task.spec.has_labels:
        log.info(f"Labels   {len(gold_labels)}: {listed(sorted(gold_labels))}")
    if task.name != predicted[0].task or (
        gold_labels and predicted_labels and not gold_labels & predicted_labels
    ):
        raise InputError(
            f"The predicted labels ({listed(sorted(predicted_labels))}) share no name with the "
            f"gold ones ({listed(sorted(gold_labels))}). Write both with the same names."
        )
    if blank := [example.line for example in predicted if not example.is_labelled]:
        log.warning(f"{len(blank):,} empty predictions count as errors, at line {listed(blank)}.")
    # The gold tags are converted to IOB2 so that --strict counts every gold entity, even one that
    # opens with I-, and so that IOB2 predictions are compared with tags of the same scheme.
    if task.marks_entities and (settings.strict or in_iob2(predicted) == predicted):
        gold = in_iob2(gold)
    if is_skewed(gold):
        task = task.with_headline_metric("macro_f1")
    answers = [task.as_answer(task.gold(example)) for example in predicted]
    metrics = task.score([task.gold(example) for example in gold], answers, settings.strict)
    # The bootstrap resamples duplicates together, and they can be found only if there are texts.
    if all(example.text.strip() for example in gold):
        gold, _ = with_clusters(gold)
    return with_interval(task, gold, answers, metrics)
