"""This module keeps private terms, such as account numbers, out of a model's files.

A term is *private* if only one training text has it. A model that only looks terms up stores a
digest in place of each private term. A model that generates or lists its terms leaves the private
ones out.
"""

import re
from binascii import b2a_base64
from collections.abc import Collection, Hashable, Iterable, Sequence
from hashlib import blake2b
from typing import Generic, TypeVar

from tmcli.data.examples import Example, Pair
from tmcli.data.text.tokenization import fold_case

T = TypeVar("T", bound=Hashable)

Source = frozenset[Hashable]
"""A `Source` holds the keys that say where a text comes from, such as its hash and its customer.

Two texts count as different only if their sources have no key in common."""

# No name of a linear model's feature starts with this sign.
_DIGEST_MARK = "#"
# With 72 bits, an unseen term is almost never mistaken for one of millions of stored ones.
_DIGEST_BYTES = 9
_NO_LETTERS = re.compile(r"[\W_]+")


def text_identity(text: str) -> int:
    """Return a hash of the text that ignores case, spacing and punctuation.

    The hash is valid only within one process, and must not be stored.
    """
    return hash(_NO_LETTERS.sub("", fold_case(text)))


def source_of(text: str) -> Source:
    """Return the `Source` of a text that has no group or duplicates, such as a corpus document."""
    return frozenset([text_identity(text)])


def sources_of(examples: Sequence[Example]) -> list[Source]:
    """Return for each example the keys that link it to other examples of the same origin.

    When private terms are counted, examples that share a key are one text. That holds for
    near-duplicates, for the rows of one customer, thread or document, and for pairs that share a
    text.
    """
    has_groups = len({example.group for example in examples}) > 1
    has_ids = len({example.ids for example in examples}) > 1
    sources = []
    for example in examples:
        texts = example.input if isinstance(example.input, Pair) else [example.text]
        source: set[Hashable] = set(map(text_identity, texts))
        if has_groups and example.group is not None:
            source.add(("group", example.group))
        if has_ids:
            source.update(example.ids)
        if example.cluster is not None:
            source.add(("cluster", example.cluster))
        sources.append(frozenset(source))
    return sources


class TermSpread(Generic[T]):
    """A `TermSpread` tracks which terms occur in only one text, and which in two or more."""

    def __init__(self) -> None:
        self.shared: set[T] = set()
        self._first_sources: dict[T, Source] = {}

    def add(self, source: Source, terms: Iterable[T]) -> None:
        """Record the terms of one text. Texts whose sources overlap count as the same text."""
        for term in set(terms) - self.shared:
            first = self._first_sources.setdefault(term, source)
            if first.isdisjoint(source):
                self.shared.add(term)
                del self._first_sources[term]

    @property
    def private(self) -> Collection[T]:
        """Return the terms that have occurred in only one text."""
        return self._first_sources.keys()


def private_terms(examples: Sequence[Example], terms: Iterable[Iterable[T]]) -> Collection[T]:
    """Return the terms that occur in only one text, given the terms of each example."""
    spread = TermSpread[T]()
    for source, example_terms in zip(sources_of(examples), terms, strict=True):
        spread.add(source, example_terms)
    return spread.private


class TermIndex(dict[str, int]):
    """A `TermIndex` maps terms to indices, and stores each private term as a salted digest."""

    def __init__(self, names: Iterable[str] = (), salt: str = "") -> None:
        """Index the `names` from 0.

        `salt` is the salt of their digests, or empty if there are none.
        """
        super().__init__((name, number) for number, name in enumerate(names))
        self.salt = salt

    @classmethod
    def hiding(
        cls, terms: Sequence[str], private: Collection[str], movable: range
    ) -> tuple["TermIndex", list[int]]:
        """Return an index of `terms` in which each `private` term is replaced by its digest.

        The entries at the `movable` positions are sorted, because terms in their order of first
        occurrence would reveal the training texts. The second result holds each entry's original
        position in `terms`, so that the caller can reorder its weights to match.
        """
        # The salt is derived from the terms, so it differs between models and is reproducible.
        salt = _digest("\n".join(terms), "") if private else ""
        names = [_digest(term, salt) if term in private else term for term in terms]
        order = list(range(len(names)))
        order[movable.start : movable.stop] = sorted(movable, key=names.__getitem__)
        return cls((names[position] for position in order), salt), order

    def find(self, term: str) -> int | None:
        """Return the index of a term, stored plainly or as a digest, or None if it is unknown."""
        number = self.get(term)
        if number is None and self.salt:
            return self.get(_digest(term, self.salt))
        return number


def is_digest(name: str) -> bool:
    """Return whether a linear model's feature name is the digest of a private term."""
    return name.startswith(_DIGEST_MARK)


def _digest(term: str, salt: str) -> str:
    digest = blake2b((salt + term).encode(errors="surrogatepass"), digest_size=_DIGEST_BYTES)
    return _DIGEST_MARK + b2a_base64(digest.digest(), newline=False).decode()
