"""This module lets a seq2seq model read a long source, by sentences or whole in windows.

A translation model that is given many sentences drops most of them, even if they fit its maximum
length, so it gets one sentence at a time. A summarisation model must see everything at once, so its
decoder attends to all the windows.
"""

import math
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any

import numpy as np

from tmcli.data.text.tokenization import sentence_offsets
from tmcli.engine.sequences import Encoded, join_windows
from tmcli.errors import InputError, listed
from tmcli.methods.transformer.long_texts.windows import covering_windows

SHORT_SOURCE = 32
"""By default, a text to translate is split into sentences only if it has more tokens than this."""
_MAX_SENTENCE_TOKENS = 128
"""A sentence with more tokens than this probably lacks punctuation, and is split between words."""
_MAX_WINDOWS = 32
"""A source may have at most this many windows, to limit the memory of beam search.

Each beam keeps keys and values for the whole source: about 1.6 GB for T5-small at this size.
"""
_MIN_LENGTH_RATIO = 0.5
"""A seq2seq task is treated like translation if target length / source length is at least this.

The ratio is near 1 for translations, and far lower for summaries.
"""
_MIN_CORRELATION = 0.5
_MIN_RELATIVE_STD = 0.2
"""Seq2seq inputs count as equally long if their lengths' std / mean is below this.

To recognise translation data, tmcli checks that longer inputs have longer outputs. It skips that
check if the inputs are equally long, because the correlation then means nothing.
"""
_LENGTH_MARGIN = 1.5
_TRANSLATORS = ("marian", "m2m_100", "nllb-moe", "fsmt")
_SUMMARISERS = ("pegasus", "pegasus_x", "bigbird_pegasus", "led")


def split_over_for_model(config: Any, prefix: str) -> int | None:
    """Return the default --split-over: the token count above which a source is split by sentence.

    The model's purpose is guessed from `config` and from `prefix`, the text put before each source,
    such as "summarize: ". The result is `SHORT_SOURCE` for translation, 0 (never split) for
    summarisation, and None if the purpose is unknown.
    """
    if prefix.lower().startswith("translate") or config.model_type in _TRANSLATORS:
        return SHORT_SOURCE
    tasks = getattr(config, "task_specific_params", None) or {}
    only_summarises = bool(tasks) and all(task.startswith("summar") for task in tasks)
    if "summar" in prefix.lower() or only_summarises or config.model_type in _SUMMARISERS:
        return 0
    return None


def split_over_for_data(sources: Sequence[int], targets: Sequence[int], translates: bool) -> int:
    """Return the default --split-over: the token count above which a source is split by sentence.

    `sources` and `targets` are the token counts of the training examples. `translates` says whether
    the model is known to be a translation model. The task counts as translation if so, or if the
    targets grow with their sources and are at least half as long.

    For translation, the result is 1.5 times the 99th percentile of `sources`, and at least
    `SHORT_SOURCE`. For any other task it is 0, which turns splitting off.
    """
    if np.std(sources) < _MIN_RELATIVE_STD * np.mean(sources):
        # Sources that are all about as long cannot show that targets grow with them.
        grows = True
    else:
        grows = np.ptp(targets) > 0 and np.corrcoef(sources, targets)[0, 1] >= _MIN_CORRELATION
    keeps_length = sum(targets) >= _MIN_LENGTH_RATIO * sum(sources)
    if not (translates or (grows and keeps_length)):
        return 0
    return max(SHORT_SOURCE, math.ceil(_LENGTH_MARGIN * np.quantile(sources, 0.99)))


def sentence_spans(text: str, count: Callable[[str], int], limit: int) -> list[tuple[int, int]]:
    """Return the start and end character offsets of each sentence in `text`.

    A sentence with more than `max(limit, _MAX_SENTENCE_TOKENS)` tokens is halved repeatedly until
    no piece exceeds that length. `count` returns the number of tokens in a string.
    """
    max_tokens = max(limit, _MAX_SENTENCE_TOKENS)

    def bisected(start: int, end: int) -> list[tuple[int, int]]:
        if end - start < 2 or count(text[start:end]) <= max_tokens:
            return [(start, end)]
        middle = (start + end) // 2
        space = text.rfind(" ", start + 1, middle + 1)
        boundary = space if space > start else middle
        return [*bisected(start, boundary), *bisected(boundary, end)]

    spans = [span for start, end in sentence_offsets(text) for span in bisected(start, end)]
    return spans or [(0, len(text))]


def join_outputs(text: str, spans: list[tuple[int, int]], outputs: list[str]) -> str:
    """Join `outputs`, one generated for each sentence of `text`, keeping the text's line breaks.

    `spans` holds the start and end character offsets of each sentence in `text`.
    """
    parts = outputs[:1]
    for (_, end), (start, _), output in zip(spans, spans[1:], outputs[1:], strict=False):
        parts += ["\n" * text.count("\n", end, start) or " ", output]
    return "".join(parts)


def in_windows(text: str, ids: list[int], prefix_ids: list[int], max_length: int) -> Encoded:
    """Split a long seq2seq input into windows (chunks) of at most `max_length` tokens.

    `ids` holds the input's token ids. Each window repeats the special tokens and the task prefix,
    such as "summarize: ". `prefix_ids` is what the tokenizer returns for that prefix alone,
    including special tokens. `text` is the input as a string, and is only quoted in errors.
    """
    lead = _common_prefix_length(ids, prefix_ids)
    tail = _common_prefix_length(ids[::-1], prefix_ids[lead:][::-1])
    body = np.array(ids[lead : len(ids) - tail], np.int64)
    room = max_length - lead - tail
    if len(body) > _MAX_WINDOWS * room:
        raise InputError(
            f"The source {listed([repr(text)])} has {len(ids):,} tokens, which is more than "
            f"{_MAX_WINDOWS} windows of --max-length {max_length} hold. Split it into several "
            "rows, or give --long truncate to read only its start."
        )
    before = np.array(ids[:lead], np.int64)
    after = np.array(ids[len(ids) - tail :], np.int64)
    no_positions = np.zeros(0, np.int64)
    parts = covering_windows(body, room)
    return join_windows(
        [Encoded(np.concatenate([before, part, after]), no_positions) for part in parts]
    )


def _common_prefix_length(first: list[int], second: list[int]) -> int:
    """Return how many leading tokens two sequences have in common."""
    pairs = zip(first, second, strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
