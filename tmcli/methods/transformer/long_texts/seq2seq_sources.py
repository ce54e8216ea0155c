"""How an encoder-decoder reads a long source: sentence by sentence, or whole in windows.

A translator that is given many sentences drops most of them, even where they fit its length, so it
gets one at a time. A summariser must see everything at once, so its decoder attends to all windows.
"""

import math
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any

import numpy as np

from tmcli.data.text.tokenization import sentence_offsets
from tmcli.engine.sequences import Encoded, joined
from tmcli.errors import InputError, listed
from tmcli.methods.transformer.long_texts.windows import covering

SHORT_SOURCE = 32
"""Tokens. A translator is trusted with a source of this length, which is a sentence or two."""
_LONGEST_SENTENCE = 128
"""Tokens. A longer one is taken for text without punctuation, and is split between words."""
_MOST_WINDOWS = 32
"""Each beam keeps keys and values for the whole source: about 1.6 GB for T5-small at this size."""
_LEAST_LENGTH_RATIO = 0.5
"""Of targets to sources. Translations are near 1, and summaries far below."""
_LEAST_CORRELATION = 0.5
_LEAST_SPREAD = 0.2
"""The standard deviation of the sources' lengths, relative to their mean."""
_LENGTH_MARGIN = 1.5
_TRANSLATORS = ("marian", "m2m_100", "nllb-moe", "fsmt")
_SUMMARISERS = ("pegasus", "pegasus_x", "bigbird_pegasus", "led")


def split_over_for_model(config: Any, prefix: str) -> int | None:
    """Return the default of --split-over for a model from elsewhere, or None if it is unclear."""
    if prefix.lower().startswith("translate") or config.model_type in _TRANSLATORS:
        return SHORT_SOURCE
    tasks = getattr(config, "task_specific_params", None) or {}
    only_summarises = bool(tasks) and all(task.startswith("summar") for task in tasks)
    if "summar" in prefix.lower() or only_summarises or config.model_type in _SUMMARISERS:
        return 0
    return None


def split_over_for_data(sources: Sequence[int], targets: Sequence[int], translates: bool) -> int:
    """Return the default of --split-over, from the token counts of the training pairs.

    Where targets grow with their sources and are about as long, the task rewrites its source. Then
    a source that is much longer than those of training is split. Otherwise none is.
    """
    if np.std(sources) < _LEAST_SPREAD * np.mean(sources):
        # Sources that are all about as long cannot show that targets grow with them.
        grows = True
    else:
        grows = np.ptp(targets) > 0 and np.corrcoef(sources, targets)[0, 1] >= _LEAST_CORRELATION
    keeps_length = sum(targets) >= _LEAST_LENGTH_RATIO * sum(sources)
    if not (translates or (grows and keeps_length)):
        return 0
    return max(SHORT_SOURCE, math.ceil(_LENGTH_MARGIN * np.quantile(sources, 0.99)))


def sentence_spans(text: str, count: Callable[[str], int], limit: int) -> list[tuple[int, int]]:
    """Return where each sentence starts and ends. `count` gives the tokens of a text."""
    most = max(limit, _LONGEST_SENTENCE)

    def halved(start: int, end: int) -> list[tuple[int, int]]:
        if end - start < 2 or count(text[start:end]) <= most:
            return [(start, end)]
        middle = (start + end) // 2
        space = text.rfind(" ", start + 1, middle + 1)
        edge = space if space > start else middle
        return [*halved(start, edge), *halved(edge, end)]

    spans = [span for start, end in sentence_offsets(text) for span in halved(start, end)]
    return spans or [(0, len(text))]


def rejoined(text: str, spans: list[tuple[int, int]], outputs: list[str]) -> str:
    """Join the outputs for a text's sentences, keeping the line breaks that lay between those."""
    parts = outputs[:1]
    for (_, end), (start, _), output in zip(spans, spans[1:], outputs[1:], strict=False):
        parts += ["\n" * text.count("\n", end, start) or " ", output]
    return "".join(parts)


def in_windows(text: str, ids: list[int], frame: list[int], max_length: int) -> Encoded:
    """Cover a long source with windows. `frame` is the encoding of the prefix with no text.

    Each window has the prefix and the special tokens.
    """
    lead = _shared_start(ids, frame)
    tail = _shared_start(ids[::-1], frame[lead:][::-1])
    body, room = np.array(ids[lead : len(ids) - tail], np.int64), max_length - lead - tail
    if len(body) > _MOST_WINDOWS * room:
        raise InputError(
            f"The source {listed([repr(text)])} has {len(ids):,} tokens, which is more than "
            f"{_MOST_WINDOWS} windows of --max-length {max_length} hold. Split it into several "
            "rows, or give --long truncate to read only its start."
        )
    before, after = np.array(ids[:lead], np.int64), np.array(ids[len(ids) - tail :], np.int64)
    no_picks = np.zeros(0, np.int64)
    parts = covering(body, room)
    return joined([Encoded(np.concatenate([before, part, after]), no_picks) for part in parts])


def _shared_start(first: list[int], second: list[int]) -> int:
    """Return how many tokens the two have in common at their start."""
    pairs = zip(first, second, strict=False)
    return len([*takewhile(lambda pair: pair[0] == pair[1], pairs)])
