"""This module implements `tmcli explain`, which attributes predictions to words."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from tmcli.errors import InputError, listed
from tmcli.inference.dev_texts import dev_sample
from tmcli.inference.explanations import class_words
from tmcli.inference.explanations.attribution import word_weights
from tmcli.inference.explanations.words import Target, TextUnits, Units, WordUnits
from tmcli.inference.load import ModelInfo
from tmcli.inference.model_inputs import inputs_for
from tmcli.methods.base import LogitModel
from tmcli.methods.linear.model import LinearModel
from tmcli.methods.transformer.model import TorchTransformer
from tmcli.progress import log, summed_shares, track, warn_of_share, without_bars
from tmcli.reporting.output_files import check_writable, write_whole
from tmcli.settings.inference import ExplainSettings
from tmcli.settings.model_options import LoadSettings
from tmcli.tasks.base import RawInput, Record, best_labels

# A network's most indicative words for each class are estimated from this many dev texts.
_DEV_TEXTS = 200
_WORDS_PER_ENTITY = 50
_UNITS: dict[str, Callable[..., Units]] = {"classification": TextUnits, "tagging": WordUnits}


def explain(settings: ExplainSettings) -> dict[str, Any]:
    """Return how much each word of each text contributed to the model's prediction.

    If no text is given, return the most indicative words of each class instead.
    """
    if settings.output:
        check_writable(settings.output, settings.file)
    info = ModelInfo.find(settings.model, settings.trust_remote_code)
    _check(settings, info)
    has_texts = settings.file or settings.text
    raw_inputs = [row.raw for row in inputs_for(settings, info).rows] if has_texts else []
    if has_texts and not raw_inputs:
        raise InputError(
            f"{listed(settings.file)} has no texts. Give a file with one in each row or line."
        )
    if info.abstention and has_texts:
        log.info("These probabilities are not calibrated. `predict` gives the calibrated ones.")
    model = cast(LogitModel, info.model(LoadSettings.of(settings)))
    result: dict[str, Any] = {
        "model": settings.model,
        "method": "weights" if info.description.encoder.is_sparse else "occlusion",
    }
    if has_texts:
        result["texts"] = list(_explain_texts(model, raw_inputs, settings))
    else:
        result |= _explain_classes(model, info, settings)
    if settings.output:
        from tmcli.reporting.html.explanations import render

        write_whole(settings.output, [render(result, settings.top_k)])
        log.info(f"Wrote {settings.output}")
    return result


def _check(settings: ExplainSettings, info: ModelInfo) -> None:
    """Raise an `InputError` if `tmcli explain` cannot do what is asked with this model.

    The model's task must be supported, --attention needs a transformer that was not exported to
    ONNX, and --label must name one of the model's classes.
    """
    if info.task not in _UNITS:
        raise InputError(f"explain is for {listed(_UNITS)}, and this model does {info.task}.")
    if settings.attention and (info.is_exported or not info.is_transformer):
        raise InputError("--attention needs a transformer's own run. Give one, or leave it out.")
    known = info.scorer.classes(info.labels)
    if settings.label is not None and settings.label not in known:
        raise InputError(f"The model has no label {settings.label}. Give {listed(sorted(known))}.")


def _explain_texts(
    model: LogitModel, raw_inputs: Sequence[RawInput], settings: ExplainSettings
) -> Iterator[Record]:
    """Yield a dictionary for each text, with each word's contribution to each predicted label."""
    with track("Explaining", "fewer or shorter texts") as show, summed_shares():
        for number, raw in enumerate(raw_inputs):
            units = _UNITS[model.task.name](model.task, raw)
            show(number / len(raw_inputs), "")
            warn_of_share(not units.words, 1, "have no words to explain.")
            if not units.text.strip():
                yield {"text": units.text, "explanations": []}
                continue
            with without_bars():
                (prediction,) = model.predict([units.input])
            targets, explanations = _targets(model, units, prediction, settings.label)
            for explanation, target, weights in zip(
                explanations, targets, word_weights(model, units, targets), strict=True
            ):
                explanation["words"] = _listed_words(units, weights)
                if settings.attention:
                    explanation["attention"] = _attention(model, units, target, settings.layer)
            yield {"text": units.text, "explanations": explanations}


def _listed_words(units: Units, weights: np.ndarray) -> list[Record]:
    """Return the words with their weights and spans, the most supportive first."""
    listed_indices = np.arange(len(weights))
    if isinstance(units, WordUnits):
        # Each entity has a list, so listing a long text whole would take quadratic space.
        listed_indices = np.sort(np.argsort(-np.abs(weights), kind="stable")[:_WORDS_PER_ENTITY])
    return [
        {
            "word": units.words[index],
            "weight": float(weights[index]),
            "spans": [list(span) for span in units.spans[index]],
        }
        for index in sorted(listed_indices.tolist(), key=lambda index: -weights[index])
    ]


def _targets(
    model: LogitModel, units: Units, prediction: Any, only_label: str | None
) -> tuple[list[Target], list[Record]]:
    """Return the parts of one text's prediction to explain, and a JSON description of each.

    A classifier has one: `only_label` if that is set, or else the predicted label. A tagger has one
    for each entity or tagged word, limited to the type `only_label` if that is set. Each
    description holds the label, and either its probability or its span in `units.text`.
    """
    task: Any = model.task
    index = model.decision_rule.labels.index
    if task.gives_probabilities:
        (answer,) = best_labels(prediction, 1)
        label = answer["label"] if only_label is None else only_label
        explanation = {"label": label, "score": prediction[label], "predicted": answer}
        return [Target({0: index(label)})], [explanation]
    spans = task.spans(prediction)
    if not task.marks_entities:
        spans = [(tag, position, position + 1) for position, tag in enumerate(prediction)]
    targets = []
    explanations = []
    for label, first, after in spans:
        if only_label in (None, label):
            start, end = units.spans[first][0][0], units.spans[after - 1][0][1]
            targets.append(
                Target({position: index(prediction[position]) for position in range(first, after)})
            )
            explanations.append(
                {"label": label, "text": units.text[start:end], "start": start, "end": end}
            )
    return targets, explanations


def _attention(model: LogitModel, units: Units, target: Target, layer: int | None) -> Record:
    """Return a transformer's attention weights, in all layers, for one prediction on a text.

    `units` holds the text, and `target` identifies the predicted label, entity or tag. `layer` is
    the value of --layer. It does not filter the result, but an `InputError` is raised if the model
    has fewer layers than that.
    """
    from tmcli.inference.explanations.attention import attention_of

    attention = attention_of(cast(TorchTransformer, model), units.input, min(target.decisions))
    depth = len(attention["weights"])
    if layer is not None and layer > depth:
        raise InputError(f"--layer is {layer}, and this model has 1 to {depth}. Give one of those.")
    return attention


def _explain_classes(
    model: LogitModel, info: ModelInfo, settings: ExplainSettings
) -> dict[str, Any]:
    """Return each class's most indicative words.

    A model over sparse features is read from its coefficients. For any other model, the words come
    from explaining its predictions on a sample of dev texts.
    """
    result: dict[str, Any] = {}
    if info.description.encoder.is_sparse:
        top_words = class_words.from_weights(cast(LinearModel, model), settings.top_k)
    else:
        sample = dev_sample(info, _DEV_TEXTS, "Give a text to explain, with --text.")
        inputs = sample.inputs
        weighted_words = (
            (explanation["label"], word["word"], word["weight"])
            for text in _explain_texts(model, inputs, replace(settings, label=None))
            for explanation in text["explanations"]
            for word in explanation["words"]
        )
        names = model.task.classes(model.decision_rule.labels)
        top_words = class_words.from_texts(names, weighted_words, settings.top_k)
        result |= {"n": len(inputs), "split": sample.split}
    result["classes"] = {
        name: [{"word": word, "weight": weight} for word, weight in words]
        for name, words in top_words.items()
        if settings.label in (None, name)
    }
    return result
