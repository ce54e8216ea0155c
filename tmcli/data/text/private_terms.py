"""Keep the terms of a single training text, such as an account number, out of a model's files.

A model that only looks terms up stores a digest in place of each private one. A model that
writes or lists its terms leaves the private ones out.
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
"""Where a text comes from. Two texts are different only if their sources have nothing in common."""

# No name of a linear model's feature starts with this sign.
_DIGEST_MARK = "#"
# With 72 bits, an unseen term is all but never taken for one of millions of stored ones.
_DIGEST_BYTES = 9
_NO_LETTERS = re.compile(r"[\W_]+")


def text_identity(text: str) -> int:
    """Return a number that a text shares with its copies in other case, spacing or punctuation.

    It is for comparing within one process, and must not be stored.
    """
    return hash(_NO_LETTERS.sub("", fold_case(text)))


def source_of(text: str) -> Source:
    """Return the source of a text that stands alone, such as a document of a corpus."""
    return frozenset([text_identity(text)])


def sources_of(examples: Sequence[Example]) -> list[Source]:
    """Return each example's source.

    Near-duplicates are one text. So are the rows of one customer, thread or document, and pairs
    that share a text.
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
    """Tracks which terms have been seen in two different texts."""

    def __init__(self) -> None:
        self.shared: set[T] = set()
        self._first_sources: dict[T, Source] = {}

    def add(self, source: Source, terms: Iterable[T]) -> None:
        """Count one text's terms."""
        for term in set(terms) - self.shared:
            first = self._first_sources.setdefault(term, source)
            if first.isdisjoint(source):
                self.shared.add(term)
                del self._first_sources[term]

    @property
    def private(self) -> Collection[T]:
        """The terms that only one text has."""
        return self._first_sources.keys()


def private_terms(examples: Sequence[Example], terms: Iterable[Iterable[T]]) -> Collection[T]:
    """Given the terms of each example, return those that only one text has."""
    spread = TermSpread[T]()
    for source, own in zip(sources_of(examples), terms, strict=True):
        spread.add(source, own)
    return spread.private


class TermIndex(dict[str, int]):
    """A number for each term, where a private term stands under its digest."""

    def __init__(self, names: Iterable[str] = (), salt: str = "") -> None:
        """Number the `names` from 0. With no `salt`, none of them is a digest."""
        super().__init__((name, number) for number, name in enumerate(names))
        self.salt = salt

    @classmethod
    def hiding(
        cls, terms: Sequence[str], private: Collection[str], movable: range
    ) -> tuple["TermIndex", list[int]]:
        """Return an index that hides the private terms, and each entry's place in `terms`.

        The `movable` places are sorted, because terms in their order of arrival retell the texts.
        """
        # A salt that comes from the terms differs between models, yet a run repeats exactly.
        salt = _digest("\n".join(terms), "") if private else ""
        names = [_digest(term, salt) if term in private else term for term in terms]
        order = list(range(len(names)))
        order[movable.start : movable.stop] = sorted(movable, key=names.__getitem__)
        return cls((names[place] for place in order), salt), order

    def find(self, term: str) -> int | None:
        """Return the term's number, whether it is hidden or not. An unknown term has none."""
        number = self.get(term)
        if number is None and self.salt:
            return self.get(_digest(term, self.salt))
        return number


def is_digest(name: str) -> bool:
    """Return whether a name among a linear model's features stands for a private term."""
    return name.startswith(_DIGEST_MARK)


def _digest(term: str, salt: str) -> str:
    digest = blake2b((salt + term).encode(errors="surrogatepass"), digest_size=_DIGEST_BYTES)
    return _DIGEST_MARK + b2a_base64(digest.digest(), newline=False).decode()
