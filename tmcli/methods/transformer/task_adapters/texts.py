"""This module adapts a transformer to classify whole texts and pairs of texts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from tmcli.engine.sequences import Encoded, join_windows, windows_of
from tmcli.errors import InputError
from tmcli.methods.base import Job
from tmcli.methods.transformer.encoding_options import EncodingOptions
from tmcli.methods.transformer.long_texts.window_pooling import (
    TEMPERATURE,
    mean_of_windows,
    pool_logits,
    unit_length,
)
from tmcli.methods.transformer.long_texts.windows import (
    covering_window_pairs,
    covering_windows,
    truncated,
)
from tmcli.methods.transformer.task_adapters.base import (
    Encoding,
    Forward,
    LogitAdapter,
    TrainingItem,
)
from tmcli.methods.transformer.tokenization import FastTokenizer, PairSpecialTokens, SpecialTokens
from tmcli.progress import warn_of_share
from tmcli.tasks.base import per_input

if TYPE_CHECKING:
    from torch import Tensor

    from tmcli.engine.hf.encoders import Runner
    from tmcli.methods.transformer.encoder import TextEncoder

_MAX_HEAD_LEARNING_RATE = 0.05
# One cosine would otherwise be lost among the hundreds of other features of a pair.
_COSINE_WEIGHT = 10.0
_FIRST_POSITION = np.zeros(1, dtype=np.int64)

Rows = TypeVar("Rows", np.ndarray, "Tensor")


class TextAdapter(LogitAdapter):
    """A `TextAdapter` gives one row of logits for a text, pooling the windows of a long text."""

    architecture = "ForSequenceClassification"
    feature_layers = 1
    pools = True

    def encode(
        self, inputs: Sequence[Any], fast_tokenizer: FastTokenizer, options: EncodingOptions
    ) -> Encoding:
        special_tokens = SpecialTokens(fast_tokenizer)
        reserved = reserved_tokens(fast_tokenizer, options)
        encoding = Encoding([], [])
        truncated_count = 0
        room = options.max_length - reserved
        for prefix, tokens in _prefixes_and_texts(inputs, fast_tokenizer, options):
            if len(tokens) <= room:
                parts = [tokens]
            elif options.long == "windows":
                parts = covering_windows(tokens, options.window_room(reserved))
            else:
                parts = [truncated(tokens, room, options.long)]
                truncated_count += 1
            for part in parts:
                sequence = special_tokens.wrap(np.concatenate([prefix, part]), _FIRST_POSITION)
                encoding.sequences.append(replace(sequence, positions=_FIRST_POSITION))
            encoding.counts.append(len(parts))
        _warn_of_truncation(truncated_count, len(inputs), options)
        return encoding

    def would_truncate(
        self, inputs: Sequence[Any], fast_tokenizer: FastTokenizer, options: EncodingOptions
    ) -> list[bool]:
        room = options.max_length - reserved_tokens(fast_tokenizer, options)
        texts = _prefixes_and_texts(inputs, fast_tokenizer, options)
        return [len(tokens) > room for _, tokens in texts]

    def logits_per_input(
        self,
        logits: np.ndarray,
        counts: list[int],
        options: EncodingOptions,
        logit_scale: float = 1.0,
    ) -> list[np.ndarray]:
        pooled = pool_logits(logits, counts, options.window_pooling, logit_scale)
        return per_input(pooled, [1] * len(counts))

    def training_items_for(
        self, encoder: "TextEncoder", inputs: Sequence[Any], targets: np.ndarray
    ) -> list[TrainingItem]:
        """Return one training item for each text, with that text's entry in `targets`.

        A long text is cut into windows that fit the model. They all go in one item, because their
        logits are pooled before the loss is computed.
        """
        encoding = self.encoding(encoder, inputs)
        windows = iter(encoding.sequences)
        texts = [join_windows(list(islice(windows, count))) for count in encoding.counts]
        return [
            TrainingItem(text, target)
            for text, target in zip(texts, per_input(targets, [1] * len(texts)), strict=True)
        ]

    def training_logits(
        self, forward: Forward, encoder: "TextEncoder", sequences: Sequence[Encoded]
    ) -> "Tensor":
        from tmcli.engine.activation_checkpointing import checkpointed_forward
        from tmcli.engine.hf.encoders import tokens_per_pass
        from tmcli.engine.pooling import log_mean_exp

        windows = [window for sequence in sequences for window in windows_of(sequence)]
        if len(windows) == len(sequences):
            return forward(encoder.runner, sequences)
        model = encoder.runner.model
        max_tokens = encoder.pass_tokens or tokens_per_pass(model)
        logits = checkpointed_forward(
            partial(forward, encoder.runner), windows, max_tokens, model.device
        )
        counts = [len(windows_of(sequence)) for sequence in sequences]
        return log_mean_exp(logits, counts, TEMPERATURE)

    def logits(self, runner: "Runner", batch: Sequence[Encoded]) -> "Tensor":
        return runner.sequence_logits(batch)

    def head_learning_rate(self, job: Job) -> float:
        if job.task.spec.target != "class":
            # Such a task's outputs must reach particular values, whereas the right class only has
            # to score higher than the others.
            return _MAX_HEAD_LEARNING_RATE
        # A low learning rate keeps the head near the class means, which is best with few examples.
        return round(min(_MAX_HEAD_LEARNING_RATE, 2.5e-4 * len(job.train) ** 0.5), 4)


class PairAdapter(TextAdapter):
    """A `PairAdapter` classifies a pair of texts, which it encodes jointly or separately."""

    def encode(
        self, inputs: Sequence[Any], fast_tokenizer: FastTokenizer, options: EncodingOptions
    ) -> Encoding:
        if options.pair_encoding == "separate":
            # The counts are then those of each text, and `head_features` pairs them up again.
            return super().encode(
                [text for pair in inputs for text in pair], fast_tokenizer, options
            )
        special_tokens = PairSpecialTokens(fast_tokenizer)
        encoding = Encoding([], [])
        truncated_count = 0
        room = options.max_length - special_tokens.size
        for first, second in _tokens_of_pairs(inputs, fast_tokenizer):
            if len(first) + len(second) <= room:
                parts = [(first, second)]
            elif options.long == "windows":
                parts = covering_window_pairs(
                    first, second, room, options.window_room(special_tokens.size)
                )
            else:
                budget = _first_text_budget(len(first), len(second), room)
                parts = [
                    (
                        truncated(first, budget, options.long),
                        truncated(second, room - budget, options.long),
                    )
                ]
                truncated_count += 1
            encoding.sequences.extend(
                replace(special_tokens.wrap(*part), positions=_FIRST_POSITION) for part in parts
            )
            encoding.counts.append(len(parts))
        _warn_of_truncation(truncated_count, len(inputs), options)
        return encoding

    def would_truncate(
        self, inputs: Sequence[Any], fast_tokenizer: FastTokenizer, options: EncodingOptions
    ) -> list[bool]:
        if options.pair_encoding == "separate":
            texts = [text for pair in inputs for text in pair]
            is_cut = super().would_truncate(texts, fast_tokenizer, options)
            return [
                first or second for first, second in zip(is_cut[::2], is_cut[1::2], strict=True)
            ]
        pairs = _tokens_of_pairs(inputs, fast_tokenizer)
        room = options.max_length - PairSpecialTokens(fast_tokenizer).size
        return [len(first) + len(second) > room for first, second in pairs]

    def head_features(
        self, pooled: np.ndarray, counts: list[int], options: EncodingOptions
    ) -> tuple[np.ndarray, list[int]]:
        """Turn a frozen encoder's embeddings of text pairs into features for a linear head.

        `pooled` has an embedding for each window (a part of the input that fits the model).
        `counts` gives the number of windows of each pair. If `options.pair_encoding` is `separate`,
        it has two numbers per pair instead, one for each text. Return a feature matrix, and the
        number of its rows that belong to each pair.
        """
        if options.pair_encoding != "separate":
            return super().head_features(pooled, counts, options)
        if not counts:
            return pooled, []
        features = np.hstack(pair_feature_parts(unit_length(mean_of_windows(pooled, counts))))
        return features, [1] * len(features)

    def default_options(self, encoder: "TextEncoder", job: Job) -> dict[str, Any]:
        return {"pair_encoding": "joint"}


def pair_feature_parts(embeddings: Rows) -> list[Rows]:
    """Return five blocks of features for text pairs, each with a row per pair.

    The rows of `embeddings` alternate between a pair's first text, u, and its second, v, and have
    unit length. The blocks are u, v, |u - v|, u * v * sqrt(embedding size) and 10 * cos(u, v). The
    first four follow InferSent (Conneau et al., 2017). The cosine is added because sentence
    encoders are trained to make it measure similarity.
    """
    first = embeddings[0::2]
    second = embeddings[1::2]
    product = first * second
    cosine = product.sum(1)[:, None]
    # The head scales all features alike, so each part is brought to about unit length here.
    scaled_product = product * first.shape[1] ** 0.5
    return [first, second, abs(first - second), scaled_product, _COSINE_WEIGHT * cosine]


def reserved_tokens(fast_tokenizer: FastTokenizer, options: EncodingOptions) -> int:
    """Return how many tokens of each sequence are special tokens or the prefix, and not text."""
    reserved = SpecialTokens(fast_tokenizer).size + _prefix_length(fast_tokenizer, options)
    if options.window_room(reserved) < 1:
        raise InputError(
            f"The prefix {options.prefix!r} leaves no room for the text. Shorten --prefix, or "
            "raise --max-length and --window-length."
        )
    return reserved


def _prefix_length(fast_tokenizer: FastTokenizer, options: EncodingOptions) -> int:
    if not options.prefix:
        return 0
    # A trailing space belongs to the text's first token.
    prefix = options.prefix.rstrip()
    return len(fast_tokenizer.token_ids([prefix.lower() if options.lowercases else prefix])[0])


def _prefixes_and_texts(
    texts: Sequence[str], fast_tokenizer: FastTokenizer, options: EncodingOptions
) -> Iterator[list[np.ndarray]]:
    """Yield the token ids of the prefix and those of the text itself, for each text.

    The two are tokenized as one string, as the model saw them in pretraining. They are then parted,
    so that every window of a long text can start with the prefix.
    """
    if options.prefix:
        texts = [options.prefix + text for text in texts]
    if options.lowercases:
        texts = [text.lower() for text in texts]
    length = _prefix_length(fast_tokenizer, options)
    for tokens in fast_tokenizer.arrays(texts):
        yield [tokens[:length], tokens[length:]]


def _tokens_of_pairs(
    pairs: Sequence[Any], fast_tokenizer: FastTokenizer
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Return an iterator over the token ids of the two texts of each pair."""
    tokens = fast_tokenizer.arrays([text for pair in pairs for text in pair])
    # Both arguments are the same iterator, so `zip` pairs up consecutive texts.
    return zip(tokens, tokens, strict=True)


def _first_text_budget(first: int, second: int, room: int) -> int:
    """Return how many tokens of a pair's first text to keep, so that the pair fits in `room`.

    `first`, `second` and `room` are lengths in tokens. Tokens are removed from whichever text is
    longer. With room for 10, lengths of 20 and 3 become 7 and 3, and 20 and 8 become 5 and 5.
    """
    half = (room + 1) // 2 if first > second else room // 2
    return min(first, max(room - second, half))


def _warn_of_truncation(truncated_count: int, count: int, options: EncodingOptions) -> None:
    warn_of_share(
        truncated_count,
        count,
        f"are longer than {options.max_length} tokens, and --long {options.long} reads only a "
        "part of each. To read them whole, give --long windows.",
    )
