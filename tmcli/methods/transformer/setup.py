"""What fine-tuning and freezing both do before they train."""

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch

from tmcli.data.document_context import InDocument
from tmcli.engine.devices import accelerator_for, pick_device
from tmcli.engine.hf.encoders import runner_for
from tmcli.engine.hf.loading import Pretrained
from tmcli.errors import InputError, listed
from tmcli.methods.base import Job, StoredModel
from tmcli.methods.transformer.adapters import adapter_for
from tmcli.methods.transformer.encoder import TextEncoder
from tmcli.methods.transformer.encoding_options import EncodingOptions
from tmcli.methods.transformer.new_tokens import add_symbols, missing_symbols
from tmcli.pretraining.vocabulary_coverage import coverage
from tmcli.progress import Stopwatch, log, summed_shares
from tmcli.settings.fields import Settings
from tmcli.settings.methods import TransformerSettings
from tmcli.settings.model_options import LoadSettings
from tmcli.settings.tasks import WHOLE_INPUT_TASKS

WINDOW_TOKENS = 128
"""Short windows keep the deciding passage apart from the rest, and cost less attention."""
_MOST_PIECES_PER_WORD, _MOST_UNKNOWN = 1.5, 0.02
_TEXTS_TO_JUDGE, _TRIAL_INPUTS = 500, 64


def open_encoder(
    pretrained: Pretrained, model_class: Any, settings: Settings
) -> tuple[TextEncoder, set[str]]:
    """Return the encoder, and the names of the parameters that its files did not have."""
    loading = LoadSettings.of(settings)
    options = EncodingOptions.of(loading, pretrained.max_length(loading.max_length))
    model, fresh = pretrained.weights(model_class, pick_device(loading))
    runner = runner_for(model, pretrained.tokenizer)
    return TextEncoder(pretrained.name, runner, pretrained.tokenizer, options), fresh


def open_stored(
    pretrained: Pretrained, model_class: Any, stored: StoredModel
) -> tuple[TextEncoder, set[str]]:
    """Open the encoder of a stored model, to read as its description says."""
    encoder, fresh = open_encoder(pretrained, model_class, stored.settings)
    return replace(encoder, options=encoder.options.as_described(stored.description.encoder)), fresh


def open_for_training(
    pretrained: Pretrained, model_class: Any, job: Job[TransformerSettings]
) -> tuple[TextEncoder, set[str]]:
    """Open a reader with the defaults of a new run, and the characters that the job needs."""
    encoder, fresh = open_encoder(pretrained, model_class, job.settings)
    options = replace(encoder.options, **_window_settings(job, encoder.options.max_length))
    examples = [example for one in (job, *(also.job for also in job.also)) for example in one.train]
    read = [example.text for example in examples]
    read += [item if isinstance(item, str) else " ".join(item) for item in job.unlabeled]
    written = (
        [text for one in job.train for text in one.targets]
        if adapter_for(job.task).is_seq2seq
        else []
    )
    symbols = missing_symbols(encoder.tokenizer, read, written) if job.settings.add_symbols else []
    if symbols:
        add_symbols(encoder.runner.model, encoder.tokenizer, symbols)
        log.info(f"Symbols  {len(symbols):,} added, which the tokenizer lacked: {listed(symbols)}")
    if encoder.tokenizer.is_fast:
        texts = [
            example.text for example in job.train[:: max(1, len(job.train) // _TEXTS_TO_JUDGE)]
        ]
        _warn_of_poor_fit(job, encoder, texts)
    pass_tokens = job.settings.pass_tokens
    return replace(encoder, options=options, symbols=tuple(symbols), pass_tokens=pass_tokens), fresh


def _window_settings(job: Job[TransformerSettings], max_length: int) -> dict[str, Any]:
    if job.task.name not in WHOLE_INPUT_TASKS:
        return {}
    length = min(job.settings.window_length or WINDOW_TOKENS, max_length)
    return {"window_length": length, "window_pooling": "log-sum-exp"}


def start_from(job: Job[TransformerSettings]) -> tuple[Pretrained, dict[str, Any]]:
    """The model that a job names, and the settings that this resolves."""
    settings, adapter = job.settings, adapter_for(job.task)
    if settings.context == "document":
        _check_documents(job)
    name = settings.model or adapter.default_model
    device = pick_device(settings)
    pretrained = Pretrained.open(name, settings.trust_remote_code, adapter.is_seq2seq)
    accelerator_for(device)
    torch.manual_seed(settings.seed)
    max_length = pretrained.max_length(settings.max_length)
    resolved = {"model": name, "device": device.type, "max_length": max_length}
    resolved |= _window_settings(job, max_length)
    return pretrained, resolved | {"schedule": settings.schedule or "linear"}


def _check_documents(job: Job[TransformerSettings]) -> None:
    if not job.task.spec.is_per_word:
        raise InputError("--context document is for tagging. For long texts, see --long.")
    if not any(isinstance(example.input, InDocument) for example in job.train):
        raise InputError(
            "--context document needs documents, and the data marks none. Put -DOCSTART- lines "
            "between those of a CoNLL file, or name a table's with --group-column."
        )


def reading_seconds(read: Callable[[Sequence[Any]], Any], inputs: Sequence[Any]) -> float:
    """How long `read` would take on all inputs, from a few of them."""
    # Neighbours in a document are read together, so those are tried in stretches.
    stretch = _TRIAL_INPUTS // 4 if inputs and isinstance(inputs[0], InDocument) else 1
    starts = range(0, len(inputs), stretch * max(1, len(inputs) // _TRIAL_INPUTS))
    sample = [item for start in starts for item in inputs[start : start + stretch]]
    with summed_shares(told=False), Stopwatch() as watch:
        read(sample)
    return watch.seconds * len(inputs) / max(1, len(sample))


def _warn_of_poor_fit(
    job: Job[TransformerSettings], encoder: TextEncoder, texts: Sequence[str]
) -> None:
    """Judged on plain lower-case words: names, numbers and codes split in any vocabulary."""
    name = job.settings.model or adapter_for(job.task).default_model
    words = [word for text in texts for word in text[:2000].split() if _is_plain(word)]
    fit = coverage(encoder.tokenizer, [" ".join(words)])
    if fit["pieces_per_word"] <= _MOST_PIECES_PER_WORD and fit["unknown_rate"] <= _MOST_UNKNOWN:
        return
    multilingual = adapter_for(job.task).multilingual_model
    # Even a multilingual vocabulary splits many scripts finely, and there is no better one to name.
    if name != multilingual:
        log.warning(
            f"The vocabulary of {name} fits this text badly: {fit['pieces_per_word']:.2f} tokens a "
            f"word, {fit['unknown_rate']:.1%} unknown. If the text is not in the model's language, "
            f"try --model {multilingual}. If the model is your own, pretrain it on such text."
        )


def _is_plain(word: str) -> bool:
    kinds = {unicodedata.category(character) for character in word}
    return "Lo" in kinds or kinds <= {"Ll", "Mn"}
