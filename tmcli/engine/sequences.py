"""This module defines an encoder's input: token ids, and the positions whose output is wanted."""

from collections.abc import Sequence, Sized
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]


@dataclass(frozen=True, slots=True)
class Encoded:
    """An `Encoded` holds the token ids of one input sequence, with its special tokens."""

    ids: Ints
    positions: Ints
    """These are the indices of the tokens for which the encoder returns an output.

    The tokens are, for example, `[CLS]`, each word's first subword token, or the masked tokens.
    """
    segments: Ints | None = None

    def __len__(self) -> int:
        return len(self.ids)

    def segment_ids(self) -> Ints:
        """Return the token type ids, which are all zero if the sequence has only one segment."""
        return np.zeros_like(self.ids) if self.segments is None else self.segments


@dataclass(frozen=True, slots=True)
class Windowed(Encoded):
    """A `Windowed` is a long input that is cut into windows, each short enough for the encoder.

    Its `ids` are the windows' token ids, concatenated.
    """

    windows: tuple[Encoded, ...] = ()


def join_windows(windows: Sequence[Encoded]) -> Encoded:
    """Combine the pieces (windows) of a long input into one item, so that they share a batch."""
    if len(windows) == 1:
        return windows[0]
    ids = np.concatenate([window.ids for window in windows])
    return Windowed(ids, windows[0].positions, windows=tuple(windows))


def windows_of(sequence: Encoded) -> tuple[Encoded, ...]:
    """Return the pieces (windows) that a long input was cut into, or `(sequence,)` if uncut."""
    return sequence.windows if isinstance(sequence, Windowed) else (sequence,)


def batches_by_length(sequences: Sequence[Sized], max_tokens: int) -> list[list[int]]:
    """Group the sequences' indices into batches of similar length, with the longest first.

    A padded batch holds at most `max_tokens` tokens, unless it is a single longer sequence.
    """
    batches: list[list[int]] = []
    for index in sorted(range(len(sequences)), key=lambda i: -len(sequences[i])):
        if batches and (len(batches[-1]) + 1) * len(sequences[batches[-1][0]]) <= max_tokens:
            batches[-1].append(index)
        else:
            batches.append([index])
    return batches
