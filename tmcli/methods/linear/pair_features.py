"""What two texts share. Stored runs depend on these features."""

from collections import Counter
from collections.abc import Callable, Sequence
from math import hypot, log

from tmcli.data.text.tokenization import CaseFolding, fold_case, terms

_ORDERS, _LETTERS = (1, 2, 3), 4
_KINDS = ("tf-idf", *(f"{order} words" for order in _ORDERS), "letters", "numbers")
_SHARES = (
    *(f"{kind} of the {side}" for kind in _KINDS for side in ("first", "second")),
    "cosine",
    "length",
)
OVERLAPS = tuple(f"{side} {name}" for side in ("shared", "unshared") for name in _SHARES)
"""Each from both sides, since Naive Bayes learns only from what is there."""


def pair_features(pair: Sequence[str], fold: CaseFolding) -> list[list[str]]:
    """Each word, and again by the side on which it stands."""
    first, second = (dict.fromkeys(terms(text, fold)) for text in pair)
    sides = {(True, True): "both", (True, False): "first", (False, True): "second"}
    words = [*first | second]
    return [words + [f"{sides[word in first, word in second]}={word}" for word in words]]


def overlaps(
    pair: Sequence[str], idf: Callable[[str], float], fold: CaseFolding = fold_case
) -> list[float]:
    """The values of `OVERLAPS`, from 0 to 1."""
    words = [terms(text, fold) for text in pair]
    first, second = ({w: (1 + log(n)) * idf(w) for w, n in Counter(own).items()} for own in words)
    bags = [
        (first, second),
        *([_runs(own, order) for own in words] for order in _ORDERS),
        [_runs(" ".join(own), _LETTERS) for own in words],
        [Counter(word for word in own if word[0].isdigit()) for own in words],
    ]
    shares = [_covered(*sides) for a, b in bags for sides in ((a, b), (b, a))]
    product = sum(weight * second.get(word, 0.0) for word, weight in first.items())
    shares.append(min(1.0, product / (hypot(*first.values()) * hypot(*second.values()) or 1)))
    shares.append(min(map(len, words)) / max(1, *map(len, words)))
    return shares + [1 - share for share in shares]


def _runs(items: Sequence[str], length: int) -> dict:
    return Counter(tuple(items[at : at + length]) for at in range(len(items) - length + 1))


def _covered(own: dict, other: dict) -> float:
    shared = sum(min(weight, other.get(key, 0)) for key, weight in own.items())
    return shared / sum(own.values()) if own else 1.0
