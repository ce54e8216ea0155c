"""One decision for a whole text, or for two."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from tmcli.engine.sequences import Encoded, joined, windows_of
from tmcli.methods.transformer.adapters.base import Encoding, Forward, LabelAdapter, Lesson, Reach
from tmcli.methods.transformer.long_texts.window_pooling import TEMPERATURE, pool_logits
from tmcli.methods.transformer.long_texts.windows import covering, covering_pair, truncated
from tmcli.methods.transformer.tokenization import Frame, PairFrame, Splitter
from tmcli.progress import warn_of_share
from tmcli.tasks.base import per_input

if TYPE_CHECKING:
    from torch import Tensor

    from tmcli.engine.hf.encoders import Encoder
    from tmcli.methods.transformer.encoder import Reader

_FIRST = np.zeros(1, dtype=np.int64)


class TextAdapter(LabelAdapter):
    default_model = "sentence-transformers/all-MiniLM-L6-v2"
    multilingual_model = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    architecture = "ForSequenceClassification"
    feature_layers, pools = 1, True

    def encode(self, inputs: Sequence[Any], splitter: Splitter, reach: Reach) -> Encoding:
        frame, encoding, cut = Frame(splitter), Encoding([], []), 0
        room = reach.max_length - frame.size
        for tokens in splitter.arrays(inputs):
            if len(tokens) <= room:
                parts = [tokens]
            elif reach.long == "windows":
                parts = covering(tokens, reach.window_room(frame.size))
            else:
                parts = [truncated(tokens, room, reach.long)]
                cut += 1
            encoding.sequences.extend(
                replace(frame.around(part, _FIRST), picks=_FIRST) for part in parts
            )
            encoding.picks.append(len(parts))
        _warn_of_cuts(cut, len(inputs), reach)
        return encoding

    def too_long(self, inputs: Sequence[Any], splitter: Splitter, max_length: int) -> list[bool]:
        room = max_length - Frame(splitter).size
        return [len(tokens) > room for tokens in splitter.arrays(inputs)]

    def decisions(
        self, logits: np.ndarray, picks: list[int], reach: Reach, logit_scale: float = 1.0
    ) -> list[np.ndarray]:
        pooled = pool_logits(logits, picks, reach.window_pooling, logit_scale)
        return per_input(pooled, [1] * len(picks))

    def lessons_of(
        self, reader: "Reader", inputs: Sequence[Any], answers: np.ndarray
    ) -> list[Lesson]:
        """Return one item for each text, with all its windows, since the loss pools them."""
        encoding = reader.encode(inputs)
        windows = iter(encoding.sequences)
        texts = [joined([*islice(windows, count)]) for count in encoding.picks]
        return [*map(Lesson, texts, per_input(answers, [1] * len(texts)))]

    def training_logits(
        self, forward: Forward, reader: "Reader", sequences: Sequence[Encoded]
    ) -> "Tensor":
        from tmcli.engine.activation_checkpointing import in_bounded_memory
        from tmcli.engine.hf.encoders import tokens_per_pass
        from tmcli.engine.pooling import log_mean_exp

        windows = [window for sequence in sequences for window in windows_of(sequence)]
        if len(windows) == len(sequences):
            return forward(reader.encoder, sequences)
        model = reader.encoder.model
        most = reader.pass_tokens or tokens_per_pass(model)
        logits = in_bounded_memory(partial(forward, reader.encoder), windows, most, model.device)
        counts = [len(windows_of(sequence)) for sequence in sequences]
        return log_mean_exp(logits, counts, TEMPERATURE)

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
        frame, encoding, cut = PairFrame(splitter), Encoding([], []), 0
        room = reach.max_length - frame.size
        for first, second in _tokens_of_pairs(inputs, splitter):
            if len(first) + len(second) <= room:
                parts = [(first, second)]
            elif reach.long == "windows":
                parts = covering_pair(first, second, room, reach.window_room(frame.size))
            else:
                kept = _kept_of_first(len(first), len(second), room)
                parts = [
                    (truncated(first, kept, reach.long), truncated(second, room - kept, reach.long))
                ]
                cut += 1
            encoding.sequences.extend(replace(frame.around(*part), picks=_FIRST) for part in parts)
            encoding.picks.append(len(parts))
        _warn_of_cuts(cut, len(inputs), reach)
        return encoding

    def too_long(self, inputs: Sequence[Any], splitter: Splitter, max_length: int) -> list[bool]:
        room = max_length - PairFrame(splitter).size
        pairs = _tokens_of_pairs(inputs, splitter)
        return [len(first) + len(second) > room for first, second in pairs]


def _tokens_of_pairs(
    pairs: Sequence[Any], splitter: Splitter
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    tokens = splitter.arrays([text for pair in pairs for text in pair])
    return zip(tokens, tokens, strict=True)


def _kept_of_first(first: int, second: int, room: int) -> int:
    """Share the room as tokenizers do: the longer text is cut first, and then both are."""
    half = (room + 1) // 2 if first > second else room // 2
    return min(first, max(room - second, half))


def _warn_of_cuts(cut: int, count: int, reach: Reach) -> None:
    warn_of_share(
        cut,
        count,
        f"are longer than {reach.max_length} tokens, and --long {reach.long} reads only a part of "
        "each. To read them whole, give --long windows.",
    )
