"""One decision for a whole text, or for two."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from tmcli.engine.sequences import Encoded
from tmcli.methods.transformer.adapters.base import Encoding, LabelAdapter, Reach
from tmcli.methods.transformer.splitter import Frame, PairFrame, Splitter
from tmcli.methods.transformer.windows import LONG_TEXTS
from tmcli.progress import warn_of_share
from tmcli.tasks.base import per_input

if TYPE_CHECKING:
    from torch import Tensor

    from tmcli.engine.encoders import Encoder

_FIRST = np.zeros(1, dtype=np.int64)


class TextAdapter(LabelAdapter):
    default_model = "sentence-transformers/all-MiniLM-L6-v2"
    multilingual_model = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    architecture = "ForSequenceClassification"
    feature_layers, pools = 1, True

    def encode(self, inputs: Sequence[Any], splitter: Splitter, reach: Reach) -> Encoding:
        frame, (parts_of, outcome) = Frame(splitter), LONG_TEXTS[reach.long]
        room, encoding, over = reach.max_length - frame.size, Encoding([], []), 0
        for pieces in splitter.arrays(inputs):
            parts = parts_of(pieces, room) if len(pieces) > room else [pieces]
            encoding.sequences.extend(
                replace(frame.around(part, _FIRST), picks=_FIRST) for part in parts
            )
            encoding.picks.append(len(parts))
            over += len(pieces) > room
        warn_of_share(over, len(inputs), f"are longer than {reach.max_length} pieces. {outcome}")
        return encoding

    def decisions(self, rows: np.ndarray, picks: list[int]) -> tuple[np.ndarray, list[int]]:
        if len(rows) > len(picks):
            rows = np.stack([own.mean(axis=0) for own in per_input(rows, picks)])
        return rows, [1] * len(picks)

    def targets(self, rows: np.ndarray, picks: list[int]) -> np.ndarray:
        return np.repeat(rows, picks, axis=0)

    def logits(self, encoder: "Encoder", batch: Sequence[Encoded]) -> "Tensor":
        return encoder.sequence_logits(batch)

    def head_rate(self, examples: int) -> float:
        """A low rate keeps the head near the classes' means, which is best with few labels."""
        return round(min(0.05, 2.5e-4 * examples**0.5), 4)


class MultiLabelAdapter(TextAdapter):
    problem_type = "multi_label_classification"

    def head_rate(self, examples: int) -> float:
        """Each output has to move further, from its prior to past a threshold."""
        return 0.05


class PairAdapter(TextAdapter):
    def encode(self, inputs: Sequence[Any], splitter: Splitter, reach: Reach) -> Encoding:
        """Of a pair that is too long, the longer text loses its end, and then both do."""
        frame, sequences, over = PairFrame(splitter), [], 0
        room = reach.max_length - frame.size
        pieces = splitter.arrays([text for pair in inputs for text in pair])
        for first, second in zip(pieces, pieces, strict=True):
            kept = min(
                len(first),
                max(room - len(second), room // 2 + (room % 2) * (len(first) > len(second))),
            )
            sequences.append(
                replace(frame.around(first[:kept], second[: room - kept]), picks=_FIRST)
            )
            over += len(first) + len(second) > room
        outcome = "The model reads only the start of the longer side; see --max-length."
        warn_of_share(over, len(inputs), f"are pairs of over {reach.max_length} pieces. {outcome}")
        return Encoding(sequences, [1] * len(sequences))
