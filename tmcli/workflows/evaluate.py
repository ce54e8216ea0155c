"""This module implements `tmcli evaluate`, which scores a trained model on data."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from itertools import compress, islice
from pathlib import Path
from typing import Any

import numpy as np

from tmcli.analysis.gate import Evaluated, check_gate_options, gate
from tmcli.data.corpus.load import Corpus, load_corpus
from tmcli.data.examples import Example
from tmcli.data.sources import local_path
from tmcli.errors import InputError
from tmcli.inference.abstention.metrics import abstention_metrics, unknown_metrics
from tmcli.inference.abstention.rule import Predicted, predicted, top_logits_of, with_abstention
from tmcli.inference.evaluation_data import (
    SPLIT_OPTIONS,
    as_trained,
    evaluation_data,
    with_model_labels,
    without_rows_seen_by,
)
from tmcli.inference.extra_metrics import ExtraMetrics
from tmcli.inference.label_matching import apply_label_map
from tmcli.inference.labelled_rows import LabelledRows
from tmcli.inference.load import ModelInfo
from tmcli.inference.model_inputs import file_inputs
from tmcli.methods.base import Model
from tmcli.progress import log
from tmcli.runs.seen_texts import MAX_UNLABELLED_TEXTS, Seen
from tmcli.settings.data_options import ReadSettings, TextOptions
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
    if info.abstention and settings.label_map:
        raise InputError("--label-map would void this model's promise. Use the original model.")
    data = evaluation_data(settings, info)
    info = info.for_pairs() if data.dataset.columns.pair else info
    rival = _rival(settings, info)
    if rival:
        data = without_rows_seen_by(data, rival)
    data.dataset.announce()
    split = data.dataset.splits[data.split]
    info = replace(info, labels=apply_label_map(info.labels, settings.label_map))
    info, examples = with_model_labels(settings, info, [*split.examples, *data.of_seen_groups])
    task = info.scorer
    if data.dataset.is_skewed and not info.run:
        task = task.with_headline_metric("macro_f1")
    for remark in task.remarks(examples):
        log.info(f"Words    {remark}")
    _check_options(settings, info, task, examples[0])
    extra = ExtraMetrics(settings.metric, settings.metric_arg, task)
    unknown_inputs = _unknown_inputs(settings, info)
    model = info.model(LoadSettings.of(settings))

    scored, top_logits = _evaluated(info, model, task, examples[: len(split)], settings.strict)
    metrics = scored.metrics
    metrics["split"] = data.split
    if data.trained_on:
        metrics["trained_on"] = data.trained_on
    if data.overlap_kept:
        metrics["overlap_kept"] = True
    if data.of_seen_groups:
        of_seen_groups, _ = _evaluated(info, model, task, examples[len(split) :], settings.strict)
        metrics["seen_groups"] = of_seen_groups.metrics
    if split.sampled_from:
        metrics["sampled_from"] = split.sampled_from
    if settings.metric:
        metrics["extra"] = extra.compute(*task.comparable(scored.gold, scored.answers))
    if unknown_inputs:
        of_unknown = predicted(model, unknown_inputs).top_logits
        metrics |= unknown_metrics(info.abstention, top_logits, of_unknown)
    if settings.has_gate:
        old = _evaluated_rival(settings, rival, task, split.examples) if rival else None
        metrics["gate"] = gate(settings, scored, old)
    return metrics


def _evaluated(
    info: ModelInfo, model: Model, task: Task, examples: list[Example], strict: bool
) -> tuple[Evaluated, np.ndarray]:
    """Run a model on the examples, and return its answers and scores, and each highest logit.

    The task's main metric also gets a confidence interval. With `strict`, entity tagging ignores an
    entity that opens with I- instead of B-.
    """
    prepared = task.inputs_of(examples)
    predictions = model.predict(prepared)
    answers = [task.answer(prediction) for prediction in predictions]
    gold = [task.gold(example) for example in examples]
    metrics = with_interval(task, examples, answers, task.score(gold, answers, strict))
    top_logits = top_logits_of(model, prepared, predictions)
    if info.abstention:
        rows = LabelledRows.of(task, examples)
        records = [
            task.record(raw, prediction) | fields
            for raw, prediction, fields in zip(rows.inputs, predictions, rows.fields, strict=True)
        ]
        records = with_abstention(task, info.abstention, Predicted(records, top_logits))
        # The threshold was chosen on the calibration rows, so they count only if there is no other.
        is_fresh = ~Seen.read(Path(info.name)).calibrated_on(rows.inputs)
        metrics |= abstention_metrics(task, list(compress(records, is_fresh)) or records)
        metrics["abstention"]["calibrated_on"] = int((~is_fresh).sum())
    return Evaluated(task, examples, answers, metrics), top_logits


def _check_options(settings: EvaluateSettings, info: ModelInfo, task: Task, one: Example) -> None:
    """Raise an error for an option that does not suit the model, before the slow prediction."""
    gold = task.gold(one)
    available = task.score([gold], [task.as_answer(gold)], settings.strict)
    if info.abstention:
        available |= dict.fromkeys(["coverage", "answered_accuracy"])
    if settings.unknown:
        available["unknown_auroc"] = None
    if settings.unknown and info.abstention:
        available["unknown_recall"] = None
    if settings.has_gate:
        check_gate_options(settings, task, available)


def _unknown_inputs(settings: EvaluateSettings, info: ModelInfo) -> list[Any]:
    """Return the texts of --unknown, which belong to no class."""
    if not settings.unknown:
        return []
    if info.scorer.spec.target not in ("class", "label-set"):
        raise InputError(f"--unknown needs a model of classes, and this one does {info.task}.")
    rows = file_inputs(settings.unknown, TextOptions(encoding=settings.encoding), info).rows
    inputs = [row.raw for row in rows if not info.scorer.is_empty(row.raw)]
    if not inputs:
        raise InputError(f"{settings.unknown} holds no text. Give --unknown another file.")
    return inputs


def _rival(settings: EvaluateSettings, info: ModelInfo) -> ModelInfo | None:
    """Return the model of --against, which must do the same task as the evaluated one."""
    if not settings.against:
        return None
    rival = ModelInfo.find(settings.against, settings.trust_remote_code)
    rival = rival.for_pairs() if info.scorer.input_shape == "pair" else rival
    if rival.task != info.task:
        raise InputError(
            f"--against {settings.against} does {rival.task}, and the model does {info.task}. Give "
            "two models of one task."
        )
    return rival


def _evaluated_rival(
    settings: EvaluateSettings, rival: ModelInfo, task: Task, examples: list[Example]
) -> Evaluated:
    rival, examples = with_model_labels(settings, rival, examples)
    model = rival.model(LoadSettings.on_same_device(settings))
    # Both models are judged by the main metric of the new one.
    own_task = copy.copy(rival.scorer)
    own_task.headline_metric = task.headline_metric
    return _evaluated(rival, model, own_task, examples, settings.strict)[0]


def _evaluate_pretrained(info: ModelInfo, settings: EvaluateSettings) -> Metrics:
    """Score a language model on the documents of a corpus that it was not trained on."""
    path = local_path(settings.data)
    is_single_file = path is not None and path.is_file() and not (settings.dev or settings.test)
    if settings.has_gate:
        raise InputError("The gate needs labels, and this model predicts words. Drop its options.")
    for name in ("metric", "label_map", "strict", "eval_size", "unknown"):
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
