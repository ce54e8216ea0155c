"""`tmcli explain`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, cast

from tmcli.errors import InputError, listed
from tmcli.inference.dev_texts import dev_sample
from tmcli.inference.explanations import class_words
from tmcli.inference.explanations.attribution import word_weights
from tmcli.inference.explanations.units import Target, TextUnits, Units, WordUnits
from tmcli.inference.load import ModelInfo
from tmcli.inference.model_inputs import inputs_for
from tmcli.methods.base import LogitModel
from tmcli.methods.linear.model import LinearModel
from tmcli.methods.transformer.model import TorchTransformer
from tmcli.progress import log, summed_shares, track, warn_of_share, without_bars
from tmcli.reporting.output_files import check_writable, write_whole
from tmcli.settings.inference import ExplainSettings
from tmcli.settings.model_options import LoadSettings
from tmcli.tasks.base import RawInput, Record

_DEV_TEXTS = 200
_UNITS: dict[str, Callable[..., Units]] = {"classification": TextUnits, "tagging": WordUnits}


def explain(settings: ExplainSettings) -> dict[str, Any]:
    """The words behind each text's prediction, or with no text, behind each class."""
    if settings.output:
        check_writable(settings.output, [settings.file])
    info = ModelInfo.find(settings.model, settings.trust_remote_code)
    _check(settings, info)
    has_texts = settings.file or settings.text
    raws = [raw for raw, _ in inputs_for(settings, info).rows] if has_texts else []
    if has_texts and not raws:
        raise InputError(f"{settings.file} has no texts. Give a file with one in each row or line.")
    model = cast(LogitModel, info.model(LoadSettings.of(settings)))
    found: dict[str, Any] = {
        "method": "weights" if info.description.encoder.is_sparse else "occlusion"
    }
    if has_texts:
        found["texts"] = [*_explained(model, raws, settings)]
    else:
        found |= _of_classes(model, info, settings)
    if settings.output:
        from tmcli.reporting.html.explanations import render

        write_whole(settings.output, [render(found, settings.top_k)])
        log.info(f"Wrote {settings.output}")
    return found


def _check(settings: ExplainSettings, info: ModelInfo) -> None:
    if info.task not in _UNITS:
        raise InputError(f"explain is for {listed(_UNITS)}, and this model does {info.task}.")
    if settings.attention and (info.is_exported or not info.is_transformer):
        raise InputError("--attention needs a transformer's own run. Give one, or leave it out.")
    known = info.scorer.classes(info.labels)
    if settings.label is not None and settings.label not in known:
        raise InputError(f"The model has no label {settings.label}. Give {listed(sorted(known))}.")


def _explained(
    model: LogitModel, raws: Sequence[RawInput], settings: ExplainSettings
) -> Iterator[Record]:
    with track("Explaining", "fewer or shorter texts") as show, summed_shares():
        for number, raw in enumerate(raws):
            units = _UNITS[model.task.name](model.task, raw)
            show(number / len(raws), "")
            warn_of_share(not units.words, 1, "have no words to explain.")
            if not units.text.strip():
                yield {"text": units.text, "explanations": []}
                continue
            with without_bars():
                (prediction,) = model.predict([units.input])
            targets, heads = _targets(model, units, prediction, settings.label)
            for head, target, weights in zip(
                heads, targets, word_weights(model, units, targets), strict=True
            ):
                words = zip(units.words, weights.tolist(), units.spans, strict=True)
                head["words"] = [
                    {"word": word, "weight": weight, "spans": [*map(list, spans)]}
                    for word, weight, spans in sorted(words, key=lambda one: -one[1])
                ]
                if settings.attention:
                    head["attention"] = _attention(model, units, target, settings.layer)
            yield {"text": units.text, "explanations": heads}


def _targets(
    model: LogitModel, units: Units, prediction: Any, only: str | None
) -> tuple[list[Target], list[Record]]:
    """What there is to explain, and how each record begins."""
    task: Any = model.task
    index = model.decision_rule.labels.index
    if task.gives_probabilities:
        label = task.answer(prediction) if only is None else only
        return [Target({0: index(label)})], [{"label": label, "score": prediction[label]}]
    spans = task.spans(prediction)
    if not task.marks_entities:
        spans = [(tag, at, at + 1) for at, tag in enumerate(prediction)]
    targets, heads = [], []
    for label, first, after in spans:
        if only in (None, label):
            start, end = units.spans[first][0][0], units.spans[after - 1][0][1]
            targets.append(Target({at: index(prediction[at]) for at in range(first, after)}))
            heads.append(
                {"label": label, "text": units.text[start:end], "start": start, "end": end}
            )
    return targets, heads


def _attention(model: LogitModel, units: Units, target: Target, layer: int | None) -> Record:
    from tmcli.inference.explanations.attention import attention_of

    found = attention_of(cast(TorchTransformer, model), units.input, min(target.decisions))
    if (layer or 0) > (depth := len(found["weights"])):
        raise InputError(f"--layer is {layer}, and this model has 1 to {depth}. Give one of those.")
    return found


def _of_classes(model: LogitModel, info: ModelInfo, settings: ExplainSettings) -> dict[str, Any]:
    if info.description.encoder.is_sparse:
        telling, facts = class_words.from_weights(cast(LinearModel, model), settings.top_k), {}
    else:
        inputs = dev_sample(info, _DEV_TEXTS, "Give a text to explain, with --text.").inputs
        seen = (
            (one["label"], word["word"], word["weight"])
            for text in _explained(model, inputs, replace(settings, label=None))
            for one in text["explanations"]
            for word in one["words"]
        )
        names = model.task.classes(model.decision_rule.labels)
        telling, facts = class_words.from_texts(names, seen, settings.top_k), {"n": len(inputs)}
    lists = {
        name: [{"word": word, "weight": weight} for word, weight in words]
        for name, words in telling.items()
        if settings.label in (None, name)
    }
    return facts | {"classes": lists}
