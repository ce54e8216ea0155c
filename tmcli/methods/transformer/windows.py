"""From pieces to sequences that fit the model."""

from collections.abc import Callable

import numpy as np


def _head(pieces: np.ndarray, room: int) -> list[np.ndarray]:
    return [pieces[:room]]


def _head_and_tail(pieces: np.ndarray, room: int) -> list[np.ndarray]:
    """A quarter from the start and the rest from the end, where a text tends to conclude."""
    return [np.concatenate([pieces[: room // 4], pieces[room // 4 - room :]])]


def _whole(pieces: np.ndarray, room: int) -> list[np.ndarray]:
    """As few full windows as cover the text, evenly spaced."""
    starts = np.linspace(0, len(pieces) - room, -(-len(pieces) // room)).round().astype(int)
    return [pieces[start : start + room] for start in starts]


LONG_TEXTS: dict[str, tuple[Callable[[np.ndarray, int], list[np.ndarray]], str]] = {
    "truncate": (_head, "The model reads only their start; see --long and --max-length."),
    "head-tail": (_head_and_tail, "The model reads only their start and their end."),
    "windows": (_whole, "The model reads them in windows, and takes the mean."),
}
"""For each choice of --long: how a text is cut, and what the user is told."""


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
