"""This module counts a corpus's words, to build a vocabulary.

A model's vocabulary is stored as plain text. So by default, a word that occurs in only one document
is left out, since it could be confidential.
"""

from collections import Counter
from collections.abc import Sequence

from tmcli.data.corpus.load import Corpus
from tmcli.data.text.private_terms import TermSpread, source_of
from tmcli.data.text.tokenization import display_lowercase, fold_case
from tmcli.errors import InputError


class WordCounts:
    """A `WordCounts` counts the words of a corpus, and tracks which occur in several documents.

    Unless `cased` is set, words that differ only in case count as one word.
    """

    def __init__(self, cased: bool, public: bool) -> None:
        """Start an empty count.

        With `public`, words that occur in only one document are kept too.
        """
        self._cased = cased
        self._public = public
        self._spellings = Counter[str]()
        self._spread = TermSpread[str]()

    def add(self, document: str, words: Sequence[str]) -> None:
        """Count the `words` of one document, which are given in their original case."""
        self._spellings.update(words)
        if not self._public:
            self._spread.add(source_of(document), map(self.key, set(words)))

    def key(self, word: str) -> str:
        """Return the word as it is counted: unchanged if `cased` was set, or else case-folded."""
        return word if self._cased else fold_case(word)

    def total(self) -> int:
        """Return the total number of word occurrences that have been counted."""
        return self._spellings.total()

    def commonest(self, min_count: int) -> dict[str, int]:
        """Return the counts of the words that occur at least `min_count` times, highest first.

        Each word appears under its most frequent spelling. Unless `public` was set, words that only
        one document has are left out. Ties are ordered alphabetically, because the order of first
        occurrence would reveal the texts.
        """
        counts = Counter[str]()
        usual_spellings: dict[str, str] = {}
        for word, count in self._spellings.most_common():
            key = self.key(word)
            if self._public or key in self._spread.shared:
                counts[key] += count
                usual_spellings.setdefault(key, word if self._cased else display_lowercase(word))
        kept = [
            (usual_spellings[key], count) for key, count in counts.items() if count >= min_count
        ]
        return dict(sorted(kept, key=lambda entry: (-entry[1], entry[0])))


def require_several_documents(corpus: Corpus, public: bool) -> None:
    """Raise an error if the corpus has only one distinct document, unless `public` is set.

    Without `public`, a vocabulary omits every word that only one document has, to protect
    confidential text. A single document would therefore give an empty vocabulary.
    """
    # Any corpus of two different documents has one held out.
    if not (corpus.held_out_keys or public):
        raise InputError(
            "The corpus is one document, and a term that only one document has is left out as "
            "private. If each line is a text of its own, add --documents line. If the text is "
            "not private, add --public-corpus."
        )
