"""This module extracts features of the overlap between the two texts of a pair.

Saved models depend on the names and values of these features.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from math import hypot, log

from tmcli.data.text.tokenization import CaseFolding, fold_case, terms

_WORD_NGRAM_ORDERS = (1, 2, 3)
_CHARACTER_NGRAM_ORDER = 4
_KINDS = ("tf-idf", *(f"{order} words" for order in _WORD_NGRAM_ORDERS), "letters", "numbers")
_SHARES = (
    *(f"{kind} of the {side}" for kind in _KINDS for side in ("first", "second")),
    "cosine",
    "length",
)
OVERLAPS = tuple(f"{side} {name}" for side in ("shared", "unshared") for name in _SHARES)
"""These name the features that measure, from 0 to 1, how much the two texts of a pair overlap.

For example, `shared cosine` is the cosine similarity of their TF-IDF vectors. If that is 0.2,
`unshared cosine` is 0.8. Each measure has such an opposite because Naive Bayes ignores a feature
whose value is 0, and so could not otherwise learn from a lack of overlap.
"""


def pair_features(pair: Sequence[str], fold: CaseFolding) -> list[list[str]]:
    """Return a list that holds one list: the feature names of a pair of texts.

    Each word gives two features: the word itself, and a name that says which text has it, such as
    `first=cat`, `second=cat` or `both=cat`.
    """
    first, second = (dict.fromkeys(terms(text, fold)) for text in pair)
    sides = {(True, True): "both", (True, False): "first", (False, True): "second"}
    words = list(first | second)
    return [words + [f"{sides[word in first, word in second]}={word}" for word in words]]


def overlaps(
    pair: Sequence[str], idf: Callable[[str], float], fold: CaseFolding = fold_case
) -> list[float]:
    """Return measures from 0 to 1 of how much two texts overlap, in the order of `OVERLAPS`.

    `idf` returns a word's inverse document frequency, and `fold` case-folds the words.
    """
    texts = [terms(text, fold) for text in pair]
    first, second = (
        {word: (1 + log(count)) * idf(word) for word, count in Counter(words).items()}
        for words in texts
    )
    bags = [
        (first, second),
        *([_ngram_counts(words, order) for words in texts] for order in _WORD_NGRAM_ORDERS),
        [_ngram_counts(" ".join(words), _CHARACTER_NGRAM_ORDER) for words in texts],
        [Counter(word for word in words if word[0].isdigit()) for words in texts],
    ]
    shares = []
    for first_bag, second_bag in bags:
        shares.append(_covered_share(first_bag, second_bag))
        shares.append(_covered_share(second_bag, first_bag))
    product = sum(weight * second.get(word, 0.0) for word, weight in first.items())
    norms = hypot(*first.values()) * hypot(*second.values())
    shares.append(min(1.0, product / (norms or 1)))
    lengths = [len(words) for words in texts]
    shares.append(min(lengths) / max(1, *lengths))
    return shares + [1 - share for share in shares]


def _ngram_counts(items: Sequence[str], order: int) -> dict:
    return Counter(tuple(items[i : i + order]) for i in range(len(items) - order + 1))


def _covered_share(bag: dict, other: dict) -> float:
    """Return the fraction of the term weights in `bag` that `other` matches, or 1 if it is empty.

    Both map terms to weights, and a term matches by the smaller of its two weights. For example,
    `bag={"a": 2, "b": 2}` and `other={"b": 1}` give 1/4.
    """
    shared = sum(min(weight, other.get(key, 0)) for key, weight in bag.items())
    return shared / sum(bag.values()) if bag else 1.0
