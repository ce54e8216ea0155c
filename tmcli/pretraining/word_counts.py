"""Count a corpus's words for a model that spells its words out, and so holds no private one."""

from collections import Counter
from collections.abc import Sequence

from tmcli.data.corpus.load import Corpus
from tmcli.data.text.private_terms import TermSpread, source_of
from tmcli.data.text.tokenization import fold_case, small_letters
from tmcli.errors import InputError


class WordCounts:
    """Unless it is `cased`, words that differ only in case count as one."""

    def __init__(self, cased: bool, public: bool) -> None:
        """With `public`, the words of a single document are kept too."""
        self._cased, self._public = cased, public
        self._spellings = Counter[str]()
        self._spread = TermSpread[str]()

    def add(self, document: str, words: Sequence[str]) -> None:
        """Count the words of one document, given as it spells them."""
        self._spellings.update(words)
        if not self._public:
            self._spread.add(source_of(document), map(self.key, set(words)))

    def key(self, word: str) -> str:
        """Return what all the spellings of a word have in common."""
        return word if self._cased else fold_case(word)

    def total(self) -> int:
        """Return the number of running words."""
        return self._spellings.total()

    def commonest(self, fewest: int) -> dict[str, int]:
        """Return the counts of the words that occur `fewest` times, under their usual spellings.

        Ties go by the alphabet, because words in their order of arrival retell the texts.
        """
        counts = Counter[str]()
        usual: dict[str, str] = {}
        for word, count in self._spellings.most_common():
            key = self.key(word)
            if self._public or key in self._spread.shared:
                counts[key] += count
                usual.setdefault(key, word if self._cased else small_letters(word))
        kept = [(usual[key], count) for key, count in counts.items() if count >= fewest]
        return dict(sorted(kept, key=lambda entry: (-entry[1], entry[0])))


def require_several_documents(corpus: Corpus, public: bool) -> None:
    """Stop if the corpus is one private document, of which no term could be kept."""
    # Any corpus of two different documents has one held out.
    if not (corpus.held_out_keys or public):
        raise InputError(
            "The corpus is one document, and a term that only one document has is left out as "
            "private. If each line is a text of its own, add --documents line. If the text is "
            "not private, add --public-corpus."
        )
