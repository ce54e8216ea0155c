"""This module implements `tmcli evaluate`, which scores a trained model on data."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import compress, islice
from pathlib import Path
from typing import Any

from tmcli.data.corpus.load import Corpus, load_corpus
from tmcli.data.examples import Example
from tmcli.data.labels.spellings import all_labels, match_spellings, with_labels_renamed
from tmcli.data.labels.unicode_spellings import in_forms_of
from tmcli.data.sources import local_path
from tmcli.errors import InputError
from tmcli.inference.evaluation_data import SPLIT_OPTIONS, as_trained, evaluation_data
from tmcli.inference.extra_metrics import ExtraMetrics
from tmcli.inference.label_matching import apply_label_map, match_labels, with_one_kind_of_tag
from tmcli.inference.load import ModelInfo
from tmcli.progress import log
from tmcli.runs.seen_texts import MAX_UNLABELLED_TEXTS, Seen
from tmcli.settings.data_options import ReadSettings
from tmcli.settings.fields import flag
from tmcli.settings.inference import EvaluateSettings
from tmcli.settings.model_options import LoadSettings
from tmcli.settings.tasks import PRETRAINING
from tmcli.tasks.base import Metrics, Task, with_interval

_DOCUMENTS_AT_ONCE = 2000


def evaluate(settings: EvaluateSettings) -> Metrics:
    """Score a model on one split of the data, leaving out the rows that it was trained on."""
    # This reports a mistyped data path before a model is downloaded.
    local_path(settings.data)
    info = ModelInfo.find(settings.model, settings.trust_remote_code)
    if info.task == PRETRAINING:
        return _evaluate_pretrained(info, as_trained(settings, info, SPLIT_OPTIONS))

    data = evaluation_data(settings, info)
    dataset = data.dataset
    split = dataset.splits[data.split]
    dataset.announce()
    info = info.for_pairs() if dataset.columns.pair else info
    info = replace(info, labels=apply_label_map(info.labels, settings.label_map))
    info, examples = with_one_kind_of_tag(info, [*split.examples, *data.of_seen_groups])
    task = info.scorer
    examples = in_forms_of(info.labels, examples)
    if dataset.is_skewed and not info.run:
        task = task.with_headline_metric("macro_f1")
    if not as_trained(settings, info, ("keep_label_case",)).keep_label_case:
        examples = with_labels_renamed(examples, match_spellings(info.labels, all_labels(examples)))
    match_labels(
        task, info.labels, examples, settings.data, "Pair them up with --label-map OLD=NEW."
    )
    for remark in task.remarks(examples):
        log.info(f"Words    {remark}")
    gold = [task.gold(example) for example in examples[: len(split)]]
    # Scoring one gold answer against itself exposes an invalid option before the slow prediction.
    task.score(gold[:1], [task.as_answer(gold[0])], settings.strict)
    extra = ExtraMetrics(settings.metric, settings.metric_arg, task)
    predictions = info.model(LoadSettings.of(settings)).predict(task.inputs_of(examples))
    answers = [task.answer(prediction) for prediction in predictions]

    count = len(split)
    metrics = _scored(task, examples[:count], answers[:count], settings.strict)
    metrics["split"] = data.split
    if data.trained_on:
        metrics["trained_on"] = data.trained_on
    if data.overlap_kept:
        metrics["overlap_kept"] = True
    if data.of_seen_groups:
        metrics["seen_groups"] = _scored(task, examples[count:], answers[count:], settings.strict)
    if split.sampled_from:
        metrics["sampled_from"] = split.sampled_from
    if settings.metric:
        metrics["extra"] = extra.compute(*task.comparable(gold, answers[:count]))
    return metrics


def _scored(task: Task, examples: list[Example], answers: list[Any], strict: bool) -> Metrics:
    """Score the predicted `answers` against the examples' gold labels, and return the metrics.

    The task's main metric also gets a confidence interval. With `strict`, entity tagging ignores an
    entity that opens with I- instead of B-.
    """
    gold = [task.gold(example) for example in examples]
    return with_interval(task, examples, answers, task.score(gold, answers, strict))


def _evaluate_pretrained(info: ModelInfo, settings: EvaluateSettings) -> Metrics:
    """Score a language model on the documents of a corpus that it was not trained on."""
    path = local_path(settings.data)
    is_single_file = path is not None and path.is_file() and not (settings.dev or settings.test)
    for name in ("metric", "label_map", "strict", "eval_size"):
        if getattr(settings, name):
            raise InputError(f"{flag(name)} needs labels, and this model predicts words. Drop it.")
    whole = load_corpus(
        [settings.data],
        ReadSettings.of(settings),
        settings.split or (None if is_single_file else "test"),
    )
    unseen = _unseen_documents(whole, info)
    keeps_overlap = settings.keep_overlap or settings.split == "train"
    if not (unseen.size or keeps_overlap):
        raise InputError(
            f"The model was trained on all {whole.size:,} documents of {settings.data}, so none is "
            "left to score. Give other text. To score these all the same, add --keep-overlap."
        )
    metrics = _language_metrics(info, whole if keeps_overlap else unseen, settings)
    if unseen.size < whole.size:
        metrics["trained_on"] = whole.size - unseen.size
        if keeps_overlap:
            metrics["overlap_kept"] = True
    return metrics


def _unseen_documents(corpus: Corpus, info: ModelInfo) -> Corpus:
    """Return the corpus without the documents that the language model was trained on."""
    if not info.run:
        return corpus
    seen = Seen.read(Path(info.name))
    trained_on = set(info.run.training.get("source_fingerprints", []))
    shares_a_source = not trained_on.isdisjoint(corpus.part_fingerprints)
    if shares_a_source and (
        not seen.tables or info.run.splits["train"].size > MAX_UNLABELLED_TEXTS
    ):
        # Some training documents have no stored digest, so no document is known to be unseen.
        return replace(corpus, parts=[], size=0)

    def documents() -> Iterator[str]:
        stream = corpus.documents()
        while texts := list(islice(stream, _DOCUMENTS_AT_ONCE)):
            yield from compress(texts, ~seen.read_without_labels(texts))

    size = sum(1 for _ in documents())
    if size == corpus.size:
        return corpus
    return replace(corpus, parts=[documents], size=size, fingerprint=f"{corpus.fingerprint}-unseen")


def _language_metrics(info: ModelInfo, corpus: Corpus, settings: EvaluateSettings) -> Metrics:
    """Return the metrics of a causal or a masked language model on the whole corpus."""
    loading = LoadSettings.of(settings)
    if info.is_causal_lm:
        return info.language_model(loading).score(corpus.documents())

    from tmcli.pretraining.masked_lm.passages import Passages

    bert = info.bert(loading)
    # Next-sentence prediction needs a second document to sample an unrelated sentence from.
    bert.paired &= corpus.size > 1
    return bert.score(Passages(corpus, None, bert.tokenizer, bert.max_length))
