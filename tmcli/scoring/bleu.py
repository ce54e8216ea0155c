"""BLEU and chrF, from `sacrebleu`, as fractions."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
from sacrebleu import BLEU, CHRF

from tmcli.data.text.tokenization import unspaced_share

References = Sequence[Sequence[str]]


def score_texts(gold: References, outputs: Sequence[str]) -> dict[str, Any]:
    streams: Any = [*zip_longest(*gold)]
    # `force` only silences advice on texts that look tokenised.
    scorers = {"bleu": BLEU(tokenize=_tokenizer(gold), force=True), "chrf": CHRF()}
    scores = {name: _fraction(one.corpus_score(outputs, streams)) for name, one in scorers.items()}
    signatures = {name: str(one.get_signature()) for name, one in scorers.items()}
    return {"n": len(gold), **scores, "signatures": signatures}


def bleu_counts(gold: References, outputs: Sequence[str]) -> np.ndarray:
    """For each text: its length, its reference's, and the matched and all n-grams of each order."""
    scorer = BLEU(tokenize=_tokenizer(gold), effective_order=True)
    scores = map(scorer.sentence_score, outputs, gold)
    return np.array([[s.sys_len, s.ref_len, *s.counts, *s.totals] for s in scores], dtype=float)


def bleu(sums: np.ndarray) -> np.ndarray:
    """As `sacrebleu` has it, but for many resamples at once, and for means over seeds."""
    length, wanted = sums[..., 0].clip(min=1e-9), sums[..., 1]
    matched, every = np.split(sums[..., 2:], 2, axis=-1)
    # The first order with no match counts as half a match, the second as a quarter.
    missed = matched < 1e-9
    precisions = np.where(missed, 0.5 ** missed.cumsum(axis=-1), matched) / every.clip(min=1e-9)
    score = np.exp(np.log(precisions).mean(axis=-1) + (1 - wanted / length).clip(max=0))
    return np.where(missed.all(axis=-1) | (every < 1e-9).any(axis=-1), 0.0, score)


def likeness(references: Sequence[str], output: str) -> float:
    """One text's chrF."""
    return _fraction(CHRF().sentence_score(output, references))


def _tokenizer(gold: References) -> str:
    """The usual one would take a whole Chinese sentence for a word."""
    return "char" if unspaced_share(" ".join(own[0] for own in gold)) > 0.5 else "13a"


def _fraction(result: Any) -> float:
    return min(1.0, result.score / 100)
