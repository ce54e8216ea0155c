"""What an encoder reads: token ids, and the positions whose output is wanted."""

from collections.abc import Sequence, Sized
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]


@dataclass(frozen=True, slots=True)
class Encoded:
    """One input sequence, special tokens included."""

    ids: Ints
    positions: Ints
    """The positions that the caller reads: `[CLS]`, each word's first piece, the masked ones."""
    segments: Ints | None = None

    def __len__(self) -> int:
        return len(self.ids)

    def segment_ids(self) -> Ints:
        return np.zeros_like(self.ids) if self.segments is None else self.segments


@dataclass(frozen=True, slots=True)
class Windowed(Encoded):
    """An input that is read in several sequences. Its `ids` are theirs, end to end."""

    windows: tuple[Encoded, ...] = ()


def joined(windows: Sequence[Encoded]) -> Encoded:
    """Make one item of an input's windows, so that no batch parts them."""
    if len(windows) == 1:
        return windows[0]
    ids = np.concatenate([window.ids for window in windows])
    return Windowed(ids, windows[0].positions, windows=tuple(windows))


def windows_of(sequence: Encoded) -> tuple[Encoded, ...]:
    """Return the sequences that the model reads for one input."""
    return sequence.windows if isinstance(sequence, Windowed) else (sequence,)


def batches_by_length(sequences: Sequence[Sized], max_tokens: int) -> list[list[int]]:
    """Group indices, longest first, so that no batch passes `max_tokens` even when padded."""
    batches: list[list[int]] = []
    for index in sorted(range(len(sequences)), key=lambda i: -len(sequences[i])):
        if batches and (len(batches[-1]) + 1) * len(sequences[batches[-1][0]]) <= max_tokens:
            batches[-1].append(index)
        else:
            batches.append([index])
    return batches
