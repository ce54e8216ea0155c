"""One decision for a whole text, or for two."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from tmcli.engine.sequences import Encoded, joined, windows_of
from tmcli.methods.base import Job
from tmcli.methods.transformer.adapters.base import Encoding, Forward, LogitAdapter, TrainingItem
from tmcli.methods.transformer.encoding_options import EncodingOptions
from tmcli.methods.transformer.long_texts.window_pooling import (
    TEMPERATURE,
    mean_of_windows,
    pool_logits,
    unit_length,
)
from tmcli.methods.transformer.long_texts.windows import covering, covering_pair, truncated
from tmcli.methods.transformer.tokenization import FastTokenizer, PairSpecialTokens, SpecialTokens
from tmcli.progress import warn_of_share
from tmcli.tasks.base import per_input

if TYPE_CHECKING:
    from torch import Tensor

    from tmcli.engine.hf.encoders import Runner
    from tmcli.methods.transformer.encoder import TextEncoder

_FAST_HEAD_RATE = 0.05
# One cosine would otherwise be lost among the hundreds of other features of a pair.
_COSINE_WEIGHT = 10.0
_FIRST = np.zeros(1, dtype=np.int64)


class TextAdapter(LogitAdapter):
    default_model = "sentence-transformers/all-MiniLM-L6-v2"
    multilingual_model = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    architecture = "ForSequenceClassification"
    feature_layers, pools = 1, True

    def encode(
        self, inputs: Sequence[Any], fast_tokenizer: FastTokenizer, options: EncodingOptions
    ) -> Encoding:
        frame, encoding, cut = SpecialTokens(fast_tokenizer), Encoding([], []), 0
        room = options.max_length - frame.size
        for tokens in fast_tokenizer.arrays(inputs):
            if len(tokens) <= room:
                parts = [tokens]
            elif options.long == "windows":
                parts = covering(tokens, options.window_room(frame.size))
            else:
                parts = [truncated(tokens, room, options.long)]
                cut += 1
            encoding.sequences.extend(
                replace(frame.around(part, _FIRST), positions=_FIRST) for part in parts
            )
            encoding.counts.append(len(parts))
        _warn_of_cuts(cut, len(inputs), options)
        return encoding

    def too_long(
        self, inputs: Sequence[Any], fast_tokenizer: FastTokenizer, options: EncodingOptions
    ) -> list[bool]:
        room = options.max_length - SpecialTokens(fast_tokenizer).size
        return [len(tokens) > room for tokens in fast_tokenizer.arrays(inputs)]

    def decisions(
        self,
        logits: np.ndarray,
        counts: list[int],
        options: EncodingOptions,
        logit_scale: float = 1.0,
    ) -> list[np.ndarray]:
        pooled = pool_logits(logits, counts, options.window_pooling, logit_scale)
        return per_input(pooled, [1] * len(counts))

    def training_items_of(
        self, encoder: "TextEncoder", inputs: Sequence[Any], answers: np.ndarray
    ) -> list[TrainingItem]:
        """Return one item for each text, with all its windows, since the loss pools them."""
        encoding = self.encoding(encoder, inputs)
        windows = iter(encoding.sequences)
        texts = [joined([*islice(windows, count)]) for count in encoding.counts]
        return [*map(TrainingItem, texts, per_input(answers, [1] * len(texts)))]

    def training_logits(
        self, forward: Forward, encoder: "TextEncoder", sequences: Sequence[Encoded]
    ) -> "Tensor":
        from tmcli.engine.activation_checkpointing import in_bounded_memory
        from tmcli.engine.hf.encoders import tokens_per_pass
        from tmcli.engine.pooling import log_mean_exp

        windows = [window for sequence in sequences for window in windows_of(sequence)]
        if len(windows) == len(sequences):
            return forward(encoder.runner, sequences)
        model = encoder.runner.model
        most = encoder.pass_tokens or tokens_per_pass(model)
        logits = in_bounded_memory(partial(forward, encoder.runner), windows, most, model.device)
        counts = [len(windows_of(sequence)) for sequence in sequences]
        return log_mean_exp(logits, counts, TEMPERATURE)

    def logits(self, runner: "Runner", batch: Sequence[Encoded]) -> "Tensor":
        return runner.sequence_logits(batch)

    def head_rate(self, job: Job) -> float:
        if job.task.spec.target != "class":
            # Such an output must reach a certain value, where a class need only lead the others.
            return _FAST_HEAD_RATE
        # A low rate keeps the head near the classes' means, which is best with few labels.
        return round(min(_FAST_HEAD_RATE, 2.5e-4 * len(job.train) ** 0.5), 4)


class PairAdapter(TextAdapter):
    def encode(
        self, inputs: Sequence[Any], fast_tokenizer: FastTokenizer, options: EncodingOptions
    ) -> Encoding:
        if options.pair_encoding == "separate":
            # The counts are then those of each text, and `head_features` pairs them up again.
            return super().encode(
                [text for pair in inputs for text in pair], fast_tokenizer, options
            )
        frame, encoding, cut = PairSpecialTokens(fast_tokenizer), Encoding([], []), 0
        room = options.max_length - frame.size
        for first, second in _tokens_of_pairs(inputs, fast_tokenizer):
            if len(first) + len(second) <= room:
                parts = [(first, second)]
            elif options.long == "windows":
                parts = covering_pair(first, second, room, options.window_room(frame.size))
            else:
                kept = _kept_of_first(len(first), len(second), room)
                parts = [
                    (
                        truncated(first, kept, options.long),
                        truncated(second, room - kept, options.long),
                    )
                ]
                cut += 1
            encoding.sequences.extend(
                replace(frame.around(*part), positions=_FIRST) for part in parts
            )
            encoding.counts.append(len(parts))
        _warn_of_cuts(cut, len(inputs), options)
        return encoding

    def too_long(
        self, inputs: Sequence[Any], fast_tokenizer: FastTokenizer, options: EncodingOptions
    ) -> list[bool]:
        pairs = _tokens_of_pairs(inputs, fast_tokenizer)
        if options.pair_encoding == "separate":
            room = options.max_length - SpecialTokens(fast_tokenizer).size
            return [max(len(first), len(second)) > room for first, second in pairs]
        room = options.max_length - PairSpecialTokens(fast_tokenizer).size
        return [len(first) + len(second) > room for first, second in pairs]

    def head_features(
        self, pooled: np.ndarray, counts: list[int], options: EncodingOptions
    ) -> tuple[np.ndarray, list[int]]:
        """Combine two separate embeddings as InferSent does (Conneau et al., 2017).

        A sentence encoder was trained to be compared by cosine, so that is a feature too.
        """
        if options.pair_encoding != "separate":
            return super().head_features(pooled, counts, options)
        if not counts:
            return pooled, []
        embeddings = unit_length(mean_of_windows(pooled, counts))
        first, second = embeddings[0::2], embeddings[1::2]
        product = first * second
        cosine = product.sum(axis=1, keepdims=True)
        # The head scales all features alike, so each part is brought to about unit length here.
        parts = [first, second, abs(first - second), product * first.shape[1] ** 0.5]
        return np.hstack([*parts, _COSINE_WEIGHT * cosine]), [1] * len(first)


def _tokens_of_pairs(
    pairs: Sequence[Any], fast_tokenizer: FastTokenizer
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    tokens = fast_tokenizer.arrays([text for pair in pairs for text in pair])
    return zip(tokens, tokens, strict=True)


def _kept_of_first(first: int, second: int, room: int) -> int:
    """Share the room as tokenizers do: the longer text is cut first, and then both are."""
    half = (room + 1) // 2 if first > second else room // 2
    return min(first, max(room - second, half))


def _warn_of_cuts(cut: int, count: int, options: EncodingOptions) -> None:
    warn_of_share(
        cut,
        count,
        f"are longer than {options.max_length} tokens, and --long {options.long} reads only a "
        "part of each. To read them whole, give --long windows.",
    )
