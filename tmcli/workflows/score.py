"""`tmcli score`."""

from itertools import compress

from tmcli.data.dataset import labels_of
from tmcli.data.labels.bare_tags import in_iob2
from tmcli.data.labels.imbalance import is_skewed
from tmcli.data.leakage.units import with_clusters
from tmcli.data.predictions.labels import read_apart, read_side_by_side
from tmcli.errors import InputError, listed
from tmcli.progress import log
from tmcli.settings.analysis import ScoreSettings
from tmcli.settings.data_options import ReadSettings
from tmcli.tasks import task_for
from tmcli.tasks.base import Metrics, with_interval


def score(settings: ScoreSettings) -> Metrics:
    """Score predictions that any tool made."""
    reading = ReadSettings.of(settings)
    if settings.predicted is None:
        gold, predicted = read_side_by_side(settings.gold, reading)
    else:
        gold, predicted = read_apart(settings.gold, settings.predicted, reading)
    # Training and `evaluate` leave out a row with no text, too. A file of labels alone has none.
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
    gold, predicted = ([pair[side] for pair in pairs] for side in (0, 1))
    task = task_for(gold[0].task, labels_of(gold + predicted))
    truth, guess = (task.classes(labels_of(side)) - {""} for side in (gold, predicted))
    log.info(f"Task     {task.name}, {len(gold):,} examples")
    if task.spec.has_labels:
        log.info(f"Labels   {len(truth)}: {listed(sorted(truth))}")
    if task.name != predicted[0].task or (truth and guess and not truth & guess):
        raise InputError(
            f"The predicted labels ({listed(sorted(guess))}) share no name with the gold ones "
            f"({listed(sorted(truth))}). Write both with the same names."
        )
    if blank := [example.line for example in predicted if not example.is_labelled]:
        log.warning(f"{len(blank):,} empty predictions count as errors, at line {listed(blank)}.")
    # A gold entity counts however it opens, and IOB2 tags are compared with IOB2 tags.
    if task.marks_entities and (settings.strict or in_iob2(predicted) == predicted):
        gold = in_iob2(gold)
    if is_skewed(gold):
        task = task.judged_by("macro_f1")
    answers = [task.as_answer(task.gold(example)) for example in predicted]
    metrics = task.score([task.gold(example) for example in gold], answers, settings.strict)
    # Bare labels have no texts by which to know copies.
    if all(example.text.strip() for example in gold):
        gold, _ = with_clusters(gold)
    return with_interval(task, gold, answers, metrics)
