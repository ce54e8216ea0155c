"""This module computes BLEU and chrF with `sacrebleu`, as fractions from 0 to 1."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
from sacrebleu import BLEU, CHRF

from tmcli.data.text.tokenization import unspaced_share

References = Sequence[Sequence[str]]


def score_texts(gold: References, outputs: Sequence[str]) -> dict[str, Any]:
    """Return corpus-level BLEU and chrF of generated texts, with their `sacrebleu` signatures."""
    streams: Any = list(zip_longest(*gold))
    # `force` only silences a warning about texts that look tokenised.
    scorers = {"bleu": BLEU(tokenize=_tokenizer(gold), force=True), "chrf": CHRF()}
    scores = {
        name: _fraction(scorer.corpus_score(outputs, streams)) for name, scorer in scorers.items()
    }
    signatures = {name: str(scorer.get_signature()) for name, scorer in scorers.items()}
    return {"n": len(gold), **scores, "signatures": signatures}


def bleu_counts(gold: References, outputs: Sequence[str]) -> np.ndarray:
    """Return BLEU's sufficient statistics, as an array of shape (generated texts, 10).

    The columns are the output length, the reference length, the matched n-grams of orders 1 to 4,
    and the total n-grams of those orders.
    """
    scorer = BLEU(tokenize=_tokenizer(gold), effective_order=True)
    scores = map(scorer.sentence_score, outputs, gold)
    rows = [[score.sys_len, score.ref_len, *score.counts, *score.totals] for score in scores]
    return np.array(rows, dtype=float)


def bleu(sums: np.ndarray) -> np.ndarray:
    """Return BLEU, of shape (...), from summed `bleu_counts` of shape (..., 10).

    The formula is that of `sacrebleu`, but it scores many bootstrap resamples at once, and accepts
    fractional counts such as means over seeds.
    """
    output_length = sums[..., 0].clip(min=1e-9)
    reference_length = sums[..., 1]
    matched, totals = np.split(sums[..., 2:], 2, axis=-1)
    # In smoothing, the first order with no match counts as half a match, the second as a quarter.
    is_unmatched = matched < 1e-9
    smoothed = np.where(is_unmatched, 0.5 ** is_unmatched.cumsum(axis=-1), matched)
    precisions = smoothed / totals.clip(min=1e-9)
    log_brevity_penalty = (1 - reference_length / output_length).clip(max=0)
    score = np.exp(np.log(precisions).mean(axis=-1) + log_brevity_penalty)
    return np.where(is_unmatched.all(axis=-1) | (totals < 1e-9).any(axis=-1), 0.0, score)


def sentence_chrf(references: Sequence[str], output: str) -> float:
    """Return the chrF of one generated text against its references, from 0 to 1."""
    return _fraction(CHRF().sentence_score(output, references))


def _tokenizer(gold: References) -> str:
    """Return the name of the `sacrebleu` tokenizer that suits the references' script.

    The default, `13a`, would treat a whole Chinese sentence as one word.
    """
    first_references = " ".join(references[0] for references in gold)
    return "char" if unspaced_share(first_references) > 0.5 else "13a"


def _fraction(result: Any) -> float:
    """Convert a `sacrebleu` result from a percentage to a fraction of at most 1."""
    return min(1.0, result.score / 100)
