"""This module makes examples for masked language modelling and next-sentence prediction (NSP)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tmcli.engine.batches import epoch_order
from tmcli.engine.sequences import Encoded
from tmcli.pretraining.masked_lm.passages import Passage, Passages

# These are the NSP labels, as `BertForPreTraining` numbers them.
FOLLOWS = 0
UNRELATED = 1

# BERT replaces these shares of the chosen tokens with `[MASK]` and with a random token.
_MASKED_SHARE = 0.8
_REPLACED_SHARE = 0.1
# About this many passages are paired and masked at a time.
_POOL = 2048


@dataclass(frozen=True)
class MaskedExample:
    """A `MaskedExample` is a masked token sequence with the labels for BERT's pretraining tasks.

    The labels are the tokens before masking, and the next-sentence prediction label.
    """

    sequence: Encoded
    """This is the model's input, after masking.

    Its `positions` field holds the index of `[CLS]`, and then the indices of the tokens to predict.
    """
    targets: np.ndarray
    """These are the true ids of the tokens to predict, as they were before masking."""
    relation: int | None
    """This is the next-sentence label, `FOLLOWS` or `UNRELATED`, or None for a single segment."""

    def __len__(self) -> int:
        return len(self.sequence)

    @property
    def words(self) -> Encoded:
        """Return the masked input, with `positions` selecting only the tokens to predict.

        The token ids are unchanged. Only the index of `[CLS]` is removed from `positions`.
        """
        return replace(self.sequence, positions=self.sequence.positions[1:])


@dataclass(frozen=True)
class SegmentPair:
    """A `SegmentPair` holds the token ids of two text segments, and their next-sentence label.

    Without next-sentence prediction, `second` and `relation` are None.
    """

    first: np.ndarray
    second: np.ndarray | None = None
    relation: int | None = None


def make_pairs(
    passages: Sequence[Passage], max_tokens: int, random: np.random.Generator
) -> list[SegmentPair]:
    """Split each passage into two segments, for next-sentence prediction.

    In half of the pairs, the second segment is replaced by one from another document. A passage of
    a single token is left unpaired.
    """
    split_points = {
        index: _split_point(passage, random)
        for index, passage in enumerate(passages)
        if len(passage.ids) > 1
    }
    second_segments = {index: passages[index].ids[point:] for index, point in split_points.items()}
    shuffled = random.permutation(list(split_points))
    negatives = shuffled[: int(len(split_points) / 2 + random.random())].tolist()
    # A replacement is about as long as the true continuation, or length would give the label away.
    by_length = sorted(
        split_points, key=lambda index: (len(second_segments[index]), random.random())
    )
    ranks = {index: rank for rank, index in enumerate(by_length)}
    pairs = [
        SegmentPair(passage.ids[: split_points[index]], second_segments[index], FOLLOWS)
        if index in split_points
        else SegmentPair(passage.ids)
        for index, passage in enumerate(passages)
    ]
    for index in negatives:
        document = passages[index].document
        for distance in range(1, len(by_length)):
            nearby_ranks = (ranks[index] - distance, ranks[index] + distance)
            neighbours = [by_length[rank] for rank in nearby_ranks if 0 <= rank < len(by_length)]
            unrelated = [other for other in neighbours if passages[other].document != document]
            if unrelated:
                second = second_segments[unrelated[0]][: max_tokens - split_points[index]]
                pairs[index] = SegmentPair(pairs[index].first, second, UNRELATED)
                break
    return pairs


def _split_point(passage: Passage, random: np.random.Generator) -> int:
    """Return a random token index, in the passage's middle half, at which to split it in two.

    The index starts a sentence if possible, or else a word, or else any token.
    """
    size = len(passage.ids)
    low = max(1, size // 4)
    middle = passage.starts[low : max(low + 1, size - size // 4)]
    best = np.flatnonzero(middle == middle.max())
    return low + int(best[random.integers(len(best))])


class Masker:
    """A `Masker` chooses the tokens to predict, and corrupts them as BERT does.

    Of the chosen tokens, 80% become `[MASK]`, 10% become a random token, and 10% are kept.
    """

    def __init__(self, tokenizer: Any, mask_rate: float) -> None:
        self._mask_rate = mask_rate
        self._cls = [tokenizer.cls_token_id]
        self._sep = [tokenizer.sep_token_id]
        self._mask = tokenizer.mask_token_id
        self._ordinary_ids = np.setdiff1d(np.arange(len(tokenizer)), tokenizer.all_special_ids)

    def masked_example(self, pair: SegmentPair, random: np.random.Generator) -> MaskedExample:
        """Join a pair's segments with special tokens, and mask a random choice of their tokens."""
        second = [] if pair.second is None else [pair.second, self._sep]
        ids = np.concatenate([self._cls, pair.first, self._sep, *second])
        first_sep = len(pair.first) + 1
        candidates = np.delete(np.arange(len(ids)), [0, first_sep, len(ids) - 1])
        # The count is rounded at random, so that the masking rate holds for short texts too.
        count = max(1, int(self._mask_rate * len(candidates) + random.random()))
        chosen = np.sort(random.permutation(candidates)[:count])
        targets = ids[chosen]
        uniform = random.random(count)
        replacements = self._ordinary_ids[random.integers(len(self._ordinary_ids), size=count)]
        unmasked = np.where(uniform < _MASKED_SHARE + _REPLACED_SHARE, replacements, targets)
        ids[chosen] = np.where(uniform < _MASKED_SHARE, self._mask, unmasked)
        segments = (np.arange(len(ids)) > first_sep).astype(np.int64)
        return MaskedExample(Encoded(ids, np.append(0, chosen), segments), targets, pair.relation)


@dataclass(frozen=True)
class MaskingRecipe:
    """A `MaskingRecipe` turns tokenised passages into examples for masked language modelling.

    With `paired`, it first splits them into segment pairs for next-sentence prediction.
    """

    masker: Masker
    max_tokens: int
    paired: bool

    def masked_examples(
        self, passages: Sequence[Passage], random: np.random.Generator
    ) -> list[MaskedExample]:
        """Return one masked example per passage, as a next-sentence pair if `paired` is set."""
        pairs = (
            make_pairs(passages, self.max_tokens, random)
            if self.paired
            else [SegmentPair(passage.ids) for passage in passages]
        )
        return [self.masker.masked_example(pair, random) for pair in pairs]


class MaskedBatches:
    """`MaskedBatches` gives batches of masked language modelling examples, made anew each epoch.

    The passages are masked, and paired for next-sentence prediction, about 2,000 at a time.
    """

    def __init__(self, passages: Passages, recipe: MaskingRecipe, size: int, seed: int) -> None:
        self.per_epoch = math.ceil(len(passages) / size)
        self._passages = passages
        self._recipe = recipe
        self._seed = seed
        self._pool_count = max(1, self.per_epoch // max(1, _POOL // size))
        self._current: tuple[tuple[int, int], list[MaskedExample]] | None = None

    def at(self, step: int) -> list[MaskedExample]:
        epoch, index = divmod(step, self.per_epoch)
        pool = index * self._pool_count // self.per_epoch
        pool_start = self._pool_start(pool)
        if self._current is None or self._current[0] != (epoch, pool):
            order = epoch_order(len(self._passages), self._seed, epoch)
            passages = self._passages.take(order[pool_start : self._pool_start(pool + 1)])
            random = np.random.default_rng([self._seed, epoch, pool, 1])
            self._current = ((epoch, pool), self._recipe.masked_examples(passages, random))
        _, examples = self._current
        start = self._batch_start(index) - pool_start
        stop = self._batch_start(index + 1) - pool_start
        return examples[start:stop]

    def _pool_start(self, pool: int) -> int:
        """Return how many of an epoch's passages come before the pool with index `pool`.

        A pool is a group of consecutive batches whose masked examples are all made at once.
        """
        return self._batch_start(math.ceil(pool * self.per_epoch / self._pool_count))

    def _batch_start(self, index: int) -> int:
        """Return how many of an epoch's passages come before the batch with this index."""
        return len(self._passages) * index // self.per_epoch
