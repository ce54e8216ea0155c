"""This module keeps terms that only one training text has out of a model's files.

Such a term, an account number for example, is called *private*. A model that only looks terms up
stores a digest in place of each private term. A model that generates or lists its terms leaves the
private ones out.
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
"""A `Source` is the set of keys that say where a text comes from, such as its hash and customer.

In counting how many texts have a term, two texts whose sources share a key count as one.
"""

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
    """Return a `Source` (the keys that say where a text comes from) with only the text's hash.

    This suits a text that has no group id or known duplicates, such as a corpus document.
    """
    return frozenset([text_identity(text)])


def sources_of(examples: Sequence[Example]) -> list[Source]:
    """Return, for each example, a set of keys that say where its text comes from.

    The keys are the hash of each of its texts, the ids of its groups (such as its customer or
    document), and the id of its cluster of near-duplicates. When counting how many texts contain a
    term, examples that share a key count as one text.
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
        """Count one more text as containing each of the `terms`.

        `source` is a set of keys that identify the text, such as its hash and its customer id. A
        term is not counted again if `source` shares a key with the first text that had the term.
        """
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
    """Return the terms that occur in only one text. `terms` holds the terms of each example.

    Duplicates count as one text, and so do the examples of one group, such as one customer's.
    """
    spread = TermSpread[T]()
    for source, example_terms in zip(sources_of(examples), terms, strict=True):
        spread.add(source, example_terms)
    return spread.private


class TermIndex(dict[str, int]):
    """A `TermIndex` maps a model's terms to indices, and can hide a term behind a salted digest.

    This is for private terms: those that only one training text has, such as account numbers.
    """

    def __init__(self, names: Iterable[str] = (), salt: str = "") -> None:
        """Map each of the `names`, which are terms or digests of terms, to its position.

        `salt` is the salt with which the digests were made, or empty if no name is a digest.
        """
        super().__init__((name, number) for number, name in enumerate(names))
        self.salt = salt

    @classmethod
    def hiding(
        cls, terms: Sequence[str], private: Collection[str], movable: range
    ) -> tuple["TermIndex", list[int]]:
        """Build an index of `terms` in which each `private` term is replaced by its salted hash.

        `movable` is the range of positions whose entries may be reordered. Those entries are
        sorted, because their original order could reveal the training texts. Return the index and a
        list `order`, where entry `i` came from `terms[order[i]]`, for reordering weights to match.
        """
        # The salt is derived from the terms, so it differs between models and is reproducible.
        salt = _digest("\n".join(terms), "") if private else ""
        names = [_digest(term, salt) if term in private else term for term in terms]
        order = list(range(len(names)))
        order[movable.start : movable.stop] = sorted(movable, key=names.__getitem__)
        return cls((names[position] for position in order), salt), order

    def find(self, term: str) -> int | None:
        """Return the index of a term, or None if the term is unknown.

        The term is found whether it was stored as plain text or as a salted hash.
        """
        number = self.get(term)
        if number is None and self.salt:
            return self.get(_digest(term, self.salt))
        return number


def is_digest(name: str) -> bool:
    """Return whether a feature name is a salted hash that replaces a word to keep it secret."""
    return name.startswith(_DIGEST_MARK)


def _digest(term: str, salt: str) -> str:
    digest = blake2b((salt + term).encode(errors="surrogatepass"), digest_size=_DIGEST_BYTES)
    return _DIGEST_MARK + b2a_base64(digest.digest(), newline=False).decode()
