"""Passages to exercises: pairs for next-sentence prediction, and masked words."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tmcli.engine.batches import epoch_order
from tmcli.engine.sequences import Encoded
from tmcli.pretraining.masked_lm.passages import Passage, Passages

FOLLOWS, UNRELATED = 0, 1
"""As `BertForPreTraining` numbers them."""

_MASKED, _REPLACED = 0.8, 0.1
_POOL = 2048


@dataclass(frozen=True)
class MaskedExample:
    sequence: Encoded
    """It picks `[CLS]`, then the positions to predict."""
    targets: np.ndarray
    relation: int | None
    """None where the sequence is no pair."""

    def __len__(self) -> int:
        return len(self.sequence)

    @property
    def words(self) -> Encoded:
        """The sequence, with only the positions to predict."""
        return replace(self.sequence, positions=self.sequence.positions[1:])


@dataclass(frozen=True)
class SegmentPair:
    first: np.ndarray
    second: np.ndarray | None = None
    relation: int | None = None


def make_pairs(
    passages: Sequence[Passage], room: int, random: np.random.Generator
) -> list[SegmentPair]:
    """Cut each passage in two, and give half of them the second part of another document."""
    cuts = {
        at: _cut(passage, random) for at, passage in enumerate(passages) if len(passage.ids) > 1
    }
    seconds = {at: passages[at].ids[cut:] for at, cut in cuts.items()}
    chosen = random.permutation(list(cuts))[: int(len(cuts) / 2 + random.random())].tolist()
    # The stand-in is about as long as the true continuation, or length would give the answer away.
    by_length = sorted(cuts, key=lambda at: (len(seconds[at]), random.random()))
    places = {at: place for place, at in enumerate(by_length)}
    pairs = [
        SegmentPair(passage.ids[: cuts[at]], seconds[at], FOLLOWS)
        if at in cuts
        else SegmentPair(passage.ids)
        for at, passage in enumerate(passages)
    ]
    for at in chosen:
        for step in range(1, len(by_length)):
            near = [places[at] + side * step for side in (-1, 1)]
            others = [by_length[place] for place in near if 0 <= place < len(by_length)]
            if found := [
                other for other in others if passages[other].document != passages[at].document
            ]:
                pairs[at] = SegmentPair(
                    pairs[at].first, seconds[found[0]][: room - cuts[at]], UNRELATED
                )
                break
    return pairs


def _cut(passage: Passage, random: np.random.Generator) -> int:
    """Near the middle: between sentences if it can be, else between words."""
    size = len(passage.ids)
    low = max(1, size // 4)
    middle = passage.starts[low : max(low + 1, size - size // 4)]
    best = np.flatnonzero(middle == middle.max())
    return low + int(best[random.integers(len(best))])


class Masker:
    """BERT's recipe: of the chosen pieces, 80% are masked, 10% replaced and 10% kept."""

    def __init__(self, tokenizer: Any, rate: float) -> None:
        self._rate = rate
        self._open, self._close = [tokenizer.cls_token_id], [tokenizer.sep_token_id]
        self._mask = tokenizer.mask_token_id
        self._ordinary = np.setdiff1d(np.arange(len(tokenizer)), tokenizer.all_special_ids)

    def masked_example(self, pair: SegmentPair, random: np.random.Generator) -> MaskedExample:
        second = [] if pair.second is None else [pair.second, self._close]
        ids = np.concatenate([self._open, pair.first, self._close, *second])
        divide = len(pair.first) + 1
        candidates = np.delete(np.arange(len(ids)), [0, divide, len(ids) - 1])
        # Rounded at random, so that the rate holds for short texts too.
        count = max(1, int(self._rate * len(candidates) + random.random()))
        chosen = np.sort(random.permutation(candidates)[:count])
        targets, fate = ids[chosen], random.random(count)
        replacements = self._ordinary[random.integers(len(self._ordinary), size=count)]
        ids[chosen] = np.where(
            fate < _MASKED, self._mask, np.where(fate < _MASKED + _REPLACED, replacements, targets)
        )
        segments = (np.arange(len(ids)) > divide).astype(np.int64)
        return MaskedExample(Encoded(ids, np.append(0, chosen), segments), targets, pair.relation)


@dataclass(frozen=True)
class Recipe:
    masker: Masker
    room: int
    paired: bool

    def masked_examples(
        self, passages: Sequence[Passage], random: np.random.Generator
    ) -> list[MaskedExample]:
        pairs = (
            make_pairs(passages, self.room, random)
            if self.paired
            else [SegmentPair(p.ids) for p in passages]
        )
        return [self.masker.masked_example(pair, random) for pair in pairs]


class MaskedBatches:
    """Fresh pairs and masks each epoch, made a pool of passages at a time."""

    def __init__(self, passages: Passages, recipe: Recipe, size: int, seed: int) -> None:
        self.per_epoch = -(-len(passages) // size)
        self._passages, self._recipe, self._seed = passages, recipe, seed
        self._pools = max(1, self.per_epoch // max(1, _POOL // size))
        self._current: tuple[tuple[int, int], list[MaskedExample]] | None = None

    def at(self, step: int) -> list[MaskedExample]:
        epoch, index = divmod(step, self.per_epoch)
        pool = index * self._pools // self.per_epoch
        first, after = (-(-edge * self.per_epoch // self._pools) for edge in (pool, pool + 1))
        start = self._edge(first)
        if self._current is None or self._current[0] != (epoch, pool):
            order = epoch_order(len(self._passages), self._seed, epoch)[start : self._edge(after)]
            random = np.random.default_rng([self._seed, epoch, pool, 1])
            self._current = (
                (epoch, pool),
                self._recipe.masked_examples(self._passages.take(order), random),
            )
        return self._current[1][self._edge(index) - start : self._edge(index + 1) - start]

    def _edge(self, index: int) -> int:
        """How many of an epoch's passages come before its batch `index`."""
        return len(self._passages) * index // self.per_epoch
