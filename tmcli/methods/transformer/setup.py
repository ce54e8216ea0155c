"""This module loads a transformer and its tokenizer, for fine-tuning or as a frozen encoder."""

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch

from tmcli.data.document_context import InDocument
from tmcli.engine.devices import accelerator_for, pick_device, place
from tmcli.engine.hf.encoders import runner_for
from tmcli.engine.hf.loading import Pretrained
from tmcli.engine.hf.sentence_encoders import EmbeddingSteps
from tmcli.errors import InputError, listed
from tmcli.methods.base import Job, StoredModel
from tmcli.methods.transformer.default_encoders import SHORT_LISTS
from tmcli.methods.transformer.encoder import TextEncoder
from tmcli.methods.transformer.encoding_options import EncodingOptions
from tmcli.methods.transformer.new_tokens import add_symbols, missing_symbols
from tmcli.methods.transformer.task_adapters import adapter_for
from tmcli.pretraining.vocabulary_coverage import coverage
from tmcli.progress import Stopwatch, log, summed_shares
from tmcli.settings.fields import Settings
from tmcli.settings.methods import TransformerSettings
from tmcli.settings.model_options import AnswerOptions, LoadSettings
from tmcli.settings.tasks import WHOLE_INPUT_TASKS

WINDOW_TOKENS = 128
"""By default, a long text is cut into windows of this many tokens, which are encoded apart.

In a short window, the one sentence that decides the label is less diluted by other text. Attention
also costs less.
"""
# Above either of these limits, the model's vocabulary fits the text badly.
_MAX_TOKENS_PER_WORD = 1.5
_MAX_UNKNOWN_SHARE = 0.02
# The vocabulary's fit is measured on about this many training texts.
_SAMPLE_TEXTS = 500
_TRIAL_INPUTS = 64


def open_encoder(
    pretrained: Pretrained, model_class: Any, settings: Settings
) -> tuple[TextEncoder, set[str]]:
    """Load a `TextEncoder`, and return it with the names of weights missing from its files."""
    loading = LoadSettings.of(settings)
    options = EncodingOptions.of(loading, pretrained.max_length(loading.max_length))
    model, untrained = pretrained.weights(model_class, pick_device(loading))
    runner = runner_for(place(model, loading), pretrained.tokenizer)
    return TextEncoder(pretrained.name, runner, pretrained.tokenizer, options), untrained


def open_stored(
    pretrained: Pretrained, model_class: Any, stored: StoredModel
) -> tuple[TextEncoder, set[str]]:
    """Load a saved model as a `TextEncoder`, with the encoding options that were saved with it.

    Also return the names of the weights that are missing from the model's files.
    """
    encoder, untrained = open_encoder(pretrained, model_class, stored.settings)
    described = stored.description.encoder
    size = len(encoder.tokenizer)
    symbols = encoder.tokenizer.convert_ids_to_tokens(
        list(range(size - described.added_symbols, size))
    )
    options = encoder.options.as_described(described)
    return replace(encoder, options=options, symbols=tuple(symbols)), untrained


def open_for_training(
    pretrained: Pretrained, model_class: Any, job: Job[TransformerSettings]
) -> tuple[TextEncoder, set[str]]:
    """Load a model and its tokenizer for training, as a `TextEncoder`.

    If the `add_symbols` setting is on, characters of the training data that the tokenizer lacks are
    added to it. Also return the names of the weights that are missing from the model's files.
    """
    encoder, untrained = open_encoder(pretrained, model_class, job.settings)
    options = replace(encoder.options, **_window_settings(job, encoder.options.max_length))
    sources = [example.text for example in job.train]
    sources += [example.text for auxiliary in job.also for example in auxiliary.job.train]
    sources += [item if isinstance(item, str) else " ".join(item) for item in job.unlabeled]
    targets = []
    if adapter_for(job.task).is_seq2seq:
        targets = [text for example in job.train for text in example.targets]
    symbols = (
        missing_symbols(encoder.tokenizer, sources, targets) if job.settings.add_symbols else []
    )
    if symbols:
        add_symbols(encoder.runner.model, encoder.tokenizer, symbols)
        log.info(f"Symbols  {len(symbols):,} added, which the tokenizer lacked: {listed(symbols)}")
    if encoder.tokenizer.is_fast:
        texts = sources[:: max(1, len(sources) // _SAMPLE_TEXTS)]
        _warn_of_poor_fit(job, encoder, texts)
    pass_tokens = job.settings.pass_tokens
    return replace(
        encoder, options=options, symbols=tuple(symbols), pass_tokens=pass_tokens
    ), untrained


def with_expected_input(encoder: TextEncoder, steps: EmbeddingSteps) -> TextEncoder:
    """Return the encoder with the prefix and the lowercasing that its model was pretrained with.

    A prefix that the user gave takes precedence, even if it is empty.
    """
    options = encoder.options
    prefix = steps.prefix if options.prefix is None else options.prefix
    return replace(encoder, options=replace(options, prefix=prefix, lowercases=steps.lowercases))


def _window_settings(job: Job[TransformerSettings], max_length: int) -> dict[str, Any]:
    """Return the settings for cutting a long text into windows and pooling their logits.

    The keys are `window_length`, which is in tokens and at most `max_length`, and `window_pooling`.
    A task such as tagging, whose predictions are not for the text as a whole, gets an empty dict.
    """
    if job.task.name not in WHOLE_INPUT_TASKS:
        return {}
    length = min(job.settings.window_length or WINDOW_TOKENS, max_length)
    return {"window_length": length, "window_pooling": "log-sum-exp"}


def open_pretrained(job: Job[TransformerSettings]) -> tuple[Pretrained, dict[str, Any]]:
    """Open the pretrained model that `job.settings` names, choose the device and seed torch.

    If no model is named, `job.default_model` is opened. Return the model, and a dict of the
    settings in effect, such as `device` and `max_length`.
    """
    settings = job.settings
    adapter = adapter_for(job.task)
    if AnswerOptions.of(settings).prefix and job.task.input_shape == "pair":
        raise InputError("--prefix is for single texts, and this data has pairs. Drop it.")
    if settings.context == "document":
        _check_documents(job)
    name = settings.model or job.default_model
    device = pick_device(settings)
    pretrained = Pretrained.open(name, settings.trust_remote_code, adapter.is_seq2seq)
    accelerator_for(device)
    torch.manual_seed(settings.seed)
    max_length = pretrained.max_length(settings.max_length)
    resolved = {"model": name, "device": device.type, "max_length": max_length}
    resolved |= _window_settings(job, max_length)
    return pretrained, resolved | {"schedule": settings.schedule or "linear"}


def _check_documents(job: Job[TransformerSettings]) -> None:
    """Check that `--context document`, which shows a tagger nearby sentences, can be used.

    Raise an `InputError` unless the task is tagging and the training data marks its documents.
    """
    if not job.task.spec.is_per_word:
        raise InputError("--context document is for tagging. For long texts, see --long.")
    if not any(isinstance(example.input, InDocument) for example in job.train):
        raise InputError(
            "--context document needs documents, and the data marks none. Put -DOCSTART- lines "
            "between the documents of a CoNLL file, or name a table's document column with "
            "--group-column."
        )


def estimate_seconds(process: Callable[[Sequence[Any]], Any], inputs: Sequence[Any]) -> float:
    """Estimate how many seconds `process` would take on all the inputs, by timing a sample."""
    # Neighbouring sentences of a document are encoded together, so they are sampled in blocks.
    block_size = _TRIAL_INPUTS // 4 if inputs and isinstance(inputs[0], InDocument) else 1
    starts = range(0, len(inputs), block_size * max(1, len(inputs) // _TRIAL_INPUTS))
    sample = [item for start in starts for item in inputs[start : start + block_size]]
    with summed_shares(warn=False), Stopwatch() as watch:
        process(sample)
    return watch.seconds * len(inputs) / max(1, len(sample))


def _warn_of_poor_fit(
    job: Job[TransformerSettings], encoder: TextEncoder, texts: Sequence[str]
) -> None:
    """Warn if the tokenizer gives too many tokens per word, or too many unknown tokens.

    Words with capitals, digits or punctuation are left out of the measurement, because even a
    suitable vocabulary splits names and numbers into many tokens.
    """
    name = encoder.source
    words = [word for text in texts for word in text[:2000].split() if _is_plain(word)]
    fit = coverage(encoder.tokenizer, [" ".join(words)])
    if fit["pieces_per_word"] <= _MAX_TOKENS_PER_WORD and fit["unknown_rate"] <= _MAX_UNKNOWN_SHARE:
        return
    multilingual = SHORT_LISTS[job.task.spec.target].multilingual
    # Even a multilingual vocabulary splits many scripts finely, and there is no better one to name.
    if name != multilingual:
        log.warning(
            f"The vocabulary of {name} fits this text badly: {fit['pieces_per_word']:.2f} tokens a "
            f"word, {fit['unknown_rate']:.1%} unknown. If the text is not in the model's language, "
            f"try --model {multilingual}. If the model is your own, pretrain it on such text."
        )


def _is_plain(word: str) -> bool:
    """Return whether a word is all lower-case letters, or is in a script that has no case."""
    kinds = {unicodedata.category(character) for character in word}
    return "Lo" in kinds or kinds <= {"Ll", "Mn"}
