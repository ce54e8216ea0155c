"""This module fits long sequences of subword tokens to a model, by truncation or in windows."""

import math
from itertools import product

import numpy as np

from tmcli.settings.model_options import Long

_MAX_WINDOW_PAIRS = 16
"""Two long texts are read in all combinations of their windows (chunks), up to this many.

Above the limit, only windows at the same relative position are paired. Without it, the time would
grow with the square of the texts' length.
"""


def truncated(tokens: np.ndarray, room: int, long: Long) -> np.ndarray:
    """Return at most `room` tokens: the first ones, or for `head-tail` the first and last ones."""
    if long == "head-tail" and len(tokens) > room:
        # Most of the tokens come from the end, where a text tends to conclude.
        return np.concatenate([tokens[: room // 4], tokens[room // 4 - room :]])
    return tokens[:room]


def covering_windows(tokens: np.ndarray, room: int) -> list[np.ndarray]:
    """Return the fewest evenly spaced windows of `room` tokens that cover all the tokens."""
    if len(tokens) <= room:
        return [tokens]
    count = math.ceil(len(tokens) / room)
    starts = np.linspace(0, len(tokens) - room, count).round().astype(int)
    return [tokens[start : start + room] for start in starts]


def covering_window_pairs(
    first: np.ndarray, second: np.ndarray, room: int, window: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Split two texts' tokens into pairs of windows (chunks), of at most `room` tokens per pair.

    If the shorter text fits in half of `room`, it is paired whole with each window of the longer
    text. `window` is the preferred length of those windows. They are made at least as long as the
    shorter text, but never so long that a pair exceeds `room`.

    Otherwise both texts are split into windows of half of `room`, and all combinations are
    returned. If that would be over `_MAX_WINDOW_PAIRS` pairs, the windows are matched in order
    instead: start with start, middle with middle, and end with end.
    """
    shorter = min(len(first), len(second))
    if shorter <= room // 2:
        size = min(room - shorter, max(window, shorter))
        return list(product(covering_windows(first, size), covering_windows(second, size)))
    first_windows = covering_windows(first, room // 2)
    second_windows = covering_windows(second, room // 2)
    if len(first_windows) * len(second_windows) <= _MAX_WINDOW_PAIRS:
        return list(product(first_windows, second_windows))
    count = max(len(first_windows), len(second_windows))
    return [
        (
            first_windows[i * len(first_windows) // count],
            second_windows[i * len(second_windows) // count],
        )
        for i in range(count)
    ]


def windows(words: list[list[int]], room: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Split a sequence of words to tag into half-overlapping windows of `room` subword tokens.

    `words` holds each word's token ids. Each word is assigned to the one window whose middle is
    nearest, so that it has context on both sides. Each window is returned as two arrays: its token
    ids, and the positions in it at which its assigned words start.
    """
    if not words:
        return []
    tokens = np.concatenate(words)
    lengths = np.array([len(word) for word in words])
    word_starts = np.cumsum(lengths) - lengths
    if len(tokens) <= room:
        return [(tokens, word_starts)]
    starts = np.array([*range(0, len(tokens) - room, max(1, room // 2)), len(tokens) - room])
    middles = starts + (room - 1) / 2
    window_of_word = np.searchsorted((middles[:-1] + middles[1:]) / 2, word_starts)
    used, first_words = np.unique(window_of_word, return_index=True)
    return [
        (tokens[start : start + room], tagged_starts - start)
        for start, tagged_starts in zip(
            starts[used], np.split(word_starts, first_words[1:]), strict=True
        )
    ]
