"""This module computes occlusion weights for a long text that a transformer reads in windows.

Removing a word from the whole text would move every later window, which adds noise to the word's
weight, and all windows would be read again for each word. So the windows stay where they are, and
only those that hold the word are read again.
"""

from collections.abc import Sequence

import numpy as np

from tmcli.inference.explanations.words import Target, TextUnits, Units
from tmcli.methods.transformer.long_texts.window_pooling import pool_logits
from tmcli.methods.transformer.long_texts.windows import covering_windows
from tmcli.methods.transformer.model import TransformerModel
from tmcli.methods.transformer.task_adapters.texts import reserved_tokens


def occluded_in_windows(
    model: TransformerModel, units: Units, targets: Sequence[Target]
) -> np.ndarray | None:
    """Return how much removing each word of a long text lowers each prediction's margin.

    The result is an array of shape (targets, words). The margin is the explained label's logit
    minus the mean of the other logits. Return None unless the model cuts this text into pieces
    (windows) and pools their logits.
    """
    if not isinstance(units, TextUnits):
        return None
    windows = [TextUnits(model.task, text) for text in _window_texts(model, units.input)]
    if not windows:
        return None
    logits = np.concatenate(model.logits([window.input for window in windows]))
    # For each word, this has the logits of each window that changes when the word is removed.
    changes: dict[str, dict[int, np.ndarray]] = {word: {} for word in units.words}
    for number, window in enumerate(windows):
        occluded = model.logits([window.without(index) for index in range(len(window.words))])
        for word, (row,) in zip(window.words, occluded, strict=True):
            changes.setdefault(word, {})[number] = row

    def margins(changed: dict[int, np.ndarray]) -> list[float]:
        rows = logits.copy()
        for number, row in changed.items():
            rows[number] = row
        pooled = pool_logits(rows, [len(rows)], "log-sum-exp", model.logit_scale)
        return [target.margin(pooled) for target in targets]

    return (np.array(margins({})) - [margins(changes[word]) for word in units.words]).T


def _window_texts(model: TransformerModel, text: str) -> list[str]:
    """Return the text of each piece (window) into which the model cuts a long `text`.

    The list is empty unless the model classifies each window separately and then combines the
    logits. For example, it is empty if the text fits in one window or is truncated.
    """
    options = model.options
    reserved = reserved_tokens(model.fast_tokenizer, options)
    _, offsets = model.fast_tokenizer.located(text)
    is_long = len(offsets) + reserved > options.max_length
    if not is_long or (options.long, options.window_pooling) != ("windows", "log-sum-exp"):
        return []
    windows = covering_windows(offsets, options.window_room(reserved))
    return [text[window[0, 0] : window[-1, 1]] for window in windows]
