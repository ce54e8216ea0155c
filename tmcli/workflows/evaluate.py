"""`tmcli evaluate`."""

from dataclasses import replace
from pathlib import Path

from tmcli.data.columns import ColumnError
from tmcli.data.corpus import load_corpus
from tmcli.data.cutting import with_cuts, with_eval_size
from tmcli.data.dataset import CUT, Dataset, fingerprint
from tmcli.data.examples import Example
from tmcli.data.formats import Source
from tmcli.data.label_forms import in_forms_of
from tmcli.data.loading import TOLD_APART, read_dataset
from tmcli.data.sources import local_path, open_splits
from tmcli.data.spellings import all_labels, respelt, spelt_as
from tmcli.errors import InputError, listed
from tmcli.progress import log, warn_of_share
from tmcli.runs.record import Run
from tmcli.runs.seen import PLAIN, count_seen
from tmcli.settings.commands import EvaluateSettings
from tmcli.settings.fields import flag
from tmcli.tasks.base import Metrics, with_interval
from tmcli.workflows.extra_metrics import ExtraMetrics
from tmcli.workflows.labels import match_labels, renamed, with_one_kind_of_tag
from tmcli.workflows.loading import PRETRAINING, Stored

_WHOLE = "all"
_COLUMNS = ("text_column", "pair_column", "label_column")
_CUT = ("split_seed", "dev_size", "test_size")


def evaluate(settings: EvaluateSettings) -> Metrics:
    """Score a model on one split."""
    # A mistyped path is told before a model is fetched.
    local_path(settings.data)
    stored = Stored.find(settings.model, settings.trust_remote_code)
    if stored.task == PRETRAINING:
        return _evaluate_pretrained(stored, _as_trained(settings, stored, _CUT))

    settings = _as_trained(settings, stored, ("keep_label_case", "label_separator", "task"))
    if stored.task not in TOLD_APART:
        settings = replace(settings, task=settings.task or stored.task)  # type: ignore[arg-type]
    # The names of the run's columns also tell which row is the header.
    sources = open_splits(settings.data, _as_trained(settings, stored, _COLUMNS))
    split = settings.split or _usual_split(settings, sources)
    dataset = _load_split(settings, sources, stored, split)
    dataset.announce()
    stored = stored.doing(dataset.task)
    if dataset.task != stored.task:
        raise InputError(
            f"The model does {stored.task}, and this is {dataset.task} data. Give other data."
        )

    stored = replace(stored, labels=renamed(stored.labels, settings.label_map))
    stored, examples = with_one_kind_of_tag(stored, dataset.examples(split))
    task, examples = stored.scorer, in_forms_of(stored.labels, examples)
    if not settings.keep_label_case:
        examples = respelt(examples, spelt_as(stored.labels, all_labels(examples)))
    match_labels(
        task, stored.labels, examples, settings.data, "Pair them up with --label-map OLD=NEW."
    )
    seen = _count_trained_on(stored, examples, split)
    for remark in task.remarks(examples):
        log.info(f"Words    {remark}")
    gold = [task.gold(example) for example in examples]
    # Scoring the answers against themselves finds a wrong option before the slow part.
    task.score(gold[:1], [task.as_answer(gold[0])], settings.strict)
    extra = ExtraMetrics(settings.metric, settings.metric_arg, task)
    predictions = stored.model(settings).predict(task.inputs_of(examples))
    answers = [task.answer(prediction) for prediction in predictions]
    metrics = with_interval(task, examples, answers, task.score(gold, answers, settings.strict))
    metrics |= {"split": split} | ({"trained_on": seen} if seen else {})
    if sampled_from := dataset.splits[split].sampled_from:
        metrics["sampled_from"] = sampled_from
    if settings.metric:
        metrics["extra"] = extra.compute(*task.comparable(gold, answers))
    return metrics


def _as_trained(
    settings: EvaluateSettings, stored: Stored, names: tuple[str, ...]
) -> EvaluateSettings:
    """Take options left open from the run. Another cut would score it on its training rows."""
    asked = stored.asked
    taken = {
        name: tuple(asked[name]) if isinstance(asked[name], list) else asked[name]
        for name in names
        if name in asked and getattr(settings, name) == getattr(EvaluateSettings, name)
    }
    return replace(settings, **taken)  # type: ignore[arg-type]


def _usual_split(settings: EvaluateSettings, sources: dict[str, Source]) -> str:
    if _is_lone(settings, sources):
        return _WHOLE
    # SQuAD keeps its test split secret, and has its scores reported on dev.
    return "dev" if [*sources] == ["dev"] else "test"


def _is_lone(settings: EvaluateSettings, sources: dict[str, Source]) -> bool:
    """Whether DATA is one file, or one folder of classes, with no splits."""
    path = local_path(settings.data)
    if path is None or [*sources] != ["train"]:
        return False
    return path.is_file() or sources["train"].name == str(path)


def _load_split(
    settings: EvaluateSettings, sources: dict[str, Source], stored: Stored, split: str
) -> Dataset:
    if split in sources and split != "train" and not settings.fold:
        sources = {split: sources[split]}
    try:
        trained = _as_trained(settings, stored, _COLUMNS)
        dataset, settings = read_dataset(settings.data, sources, trained), trained
    except ColumnError:
        dataset = read_dataset(settings.data, sources, settings)
        log.warning("This data lacks the columns that the model was trained on; others are used.")
    run = (
        stored.run
        if stored.run
        and stored.run.splits
        and stored.run.source_fingerprint == dataset.source_fingerprint
        else None
    )
    if split == _WHOLE:
        dataset = replace(
            dataset, splits={split: replace(dataset.splits["train"], origin="the whole file")}
        )
    elif "train" in sources:
        if run:
            settings = _as_trained(settings, stored, (*_CUT, "group_column", "fold"))
            if settings.group_column and not dataset.columns.group:
                dataset = read_dataset(settings.data, sources, settings)
        dataset = with_cuts(dataset, settings)
    if split not in dataset.splits:
        raise InputError(
            f"{settings.data} has no {split} split. Give --split {listed(dataset.splits)}."
        )
    dataset = replace(dataset, splits={split: dataset.splits[split]})
    if run and split not in (_WHOLE, "train"):
        _check_cut(run, dataset, split)
    return with_eval_size(dataset, settings.eval_size, settings.split_seed, [split])


def _count_trained_on(stored: Stored, examples: list[Example], split: str) -> int:
    seen = (
        count_seen(Path(stored.name), (example.text for example in examples)) if stored.run else 0
    )
    if stored.run and seen:
        was_cut = "test" in stored.run.splits and stored.run.splits["test"].origin == CUT
        remedy = (
            "For its own cut of an unchanged file, add --split test."
            if was_cut and split != "test" and not stored.run.refit
            else "Give texts that it has not seen."
        )
        log.warning(
            f"The model was trained on {seen:,} of these {len(examples):,} texts "
            f"({seen / len(examples):.1%}), so the score is too high. {remedy}"
        )
    elif stored.run and stored.run.settings.get("unlabeled"):
        read = count_seen(Path(stored.name), (example.text for example in examples), PLAIN)
        warn_of_share(
            read,
            len(examples),
            "were trained on without their labels, which may flatter the score.",
        )
    return seen


def _check_cut(run: Run, dataset: Dataset, split: str) -> None:
    """Of the data that a run was trained on, only its own cuts are held out."""
    as_scored = with_eval_size(
        dataset, run.settings["eval_size"], run.settings["split_seed"], [split]
    )
    if split not in run.splits or run.splits[split].fingerprint != fingerprint(
        as_scored.examples(split)
    ):
        raise InputError(
            f"The model was trained on this data, and a {split} split cut from it now would hold "
            "training examples. Give the data and split options of the run, or unseen data."
        )


def _evaluate_pretrained(stored: Stored, settings: EvaluateSettings) -> Metrics:
    path = local_path(settings.data)
    lone = path is not None and path.is_file() and not (settings.dev or settings.test)
    for name in ("metric", "label_map", "strict", "eval_size"):
        if getattr(settings, name):
            raise InputError(f"{flag(name)} needs labels, and this model predicts words. Drop it.")
    corpus = load_corpus([settings.data], settings, settings.split or (None if lone else "test"))
    seen = stored.run.training.get("source_fingerprints", []) if stored.run else []
    if set(seen) & set(corpus.part_fingerprints):
        log.warning(
            "The model was trained on this text, so the score is too good. Give other text."
        )
    if stored.reads_left_to_right:
        return stored.language_model(settings).score(corpus.documents())

    from tmcli.pretraining.passages import Passages

    bert = stored.bert(settings)
    # With one document there is no other to draw an unrelated sentence from.
    bert.paired &= corpus.size > 1
    return bert.score(Passages(corpus, None, bert.tokenizer, bert.max_length))
