"""From pieces to sequences that fit the model."""

from itertools import product

import numpy as np

from tmcli.settings.model_options import Long

_MOST_COMBINATIONS = 16
"""Of the windows of two long texts. More would make the time grow with the square of the length."""


def truncated(tokens: np.ndarray, room: int, long: Long) -> np.ndarray:
    """Return the `room` tokens that `--long truncate` or `--long head-tail` keeps."""
    if long == "head-tail" and len(tokens) > room:
        # Most come from the end, where a text tends to conclude.
        return np.concatenate([tokens[: room // 4], tokens[room // 4 - room :]])
    return tokens[:room]


def covering(tokens: np.ndarray, room: int) -> list[np.ndarray]:
    """Return as few full windows as cover the tokens, evenly spaced."""
    if len(tokens) <= room:
        return [tokens]
    starts = np.linspace(0, len(tokens) - room, -(-len(tokens) // room)).round().astype(int)
    return [tokens[start : start + room] for start in starts]


def covering_pair(
    first: np.ndarray, second: np.ndarray, room: int, window: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return pairs of windows that cover both texts, with at most `room` tokens in each pair.

    A text that fits half of the room stands whole beside each window of the other. Those have
    `window` tokens, or as many as that text if it is longer. Of two long texts, each window meets
    every window of the other, or if there are too many, the one at the same relative position.
    """
    shorter = min(len(first), len(second))
    if shorter <= room // 2:
        size = min(room - shorter, max(window, shorter))
        return [*product(covering(first, size), covering(second, size))]
    firsts, seconds = covering(first, room // 2), covering(second, room // 2)
    if len(firsts) * len(seconds) <= _MOST_COMBINATIONS:
        return [*product(firsts, seconds)]
    count = max(len(firsts), len(seconds))
    return [
        (firsts[at * len(firsts) // count], seconds[at * len(seconds) // count])
        for at in range(count)
    ]


def windows(words: list[list[int]], room: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Half-overlapping windows of pieces, each with the places of the words that it tags.

    A word is tagged once, by the window whose middle is nearest, so it has context on both sides.
    """
    if not words:
        return []
    pieces, lengths = np.concatenate(words), np.array([len(word) for word in words])
    firsts = np.cumsum(lengths) - lengths
    if len(pieces) <= room:
        return [(pieces, firsts)]
    starts = np.array([*range(0, len(pieces) - room, max(1, room // 2)), len(pieces) - room])
    middles = starts + (room - 1) / 2
    owners = np.searchsorted((middles[:-1] + middles[1:]) / 2, firsts)
    used, begins = np.unique(owners, return_index=True)
    return [
        (pieces[start : start + room], owned - start)
        for start, owned in zip(starts[used], np.split(firsts, begins[1:]), strict=True)
    ]
