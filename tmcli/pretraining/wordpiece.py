"""A WordPiece vocabulary that is the same every time, and can spell all of its corpus."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers
from tokenizers.trainers import WordPieceTrainer
from transformers import BertTokenizer, PreTrainedTokenizerFast

from tmcli.data.text.private_terms import TermSpread, source_of
from tmcli.data.text.tokenization import fold_case
from tmcli.errors import InputError
from tmcli.progress import log
from tmcli.settings.pretraining import PIECES

SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
_INSIDE_WORD = "##"
# The rarest characters, which together are this share of the text, are tokens that stand alone.
_RARE_SHARE = 1e-4
# The rest of the vocabulary is kept for longer tokens.
_ALPHABET_SHARE = 0.75


@dataclass(frozen=True)
class _Alphabet:
    characters: list[str]
    """All that the corpus has, the commonest first."""
    joining: list[str]
    """Those that can follow another inside a word, and so need a second entry."""
    size: int
    """Of the whole vocabulary."""


def train_wordpiece(
    documents: Callable[[], Iterable[str]], size: int | None, cased: bool, public: bool = False
) -> Any:
    """Train on three passes over the documents, and return a `transformers` tokenizer.

    Unless the documents are `public`, no token of several characters comes from only one of them.
    """
    bert = BertTokenizer()
    backend = Tokenizer.from_str(bert.backend_tokenizer.to_str())
    backend.normalizer = _normalizer(cased)
    alphabet = _alphabet(backend, documents(), size)
    backend.pre_tokenizer = _pre_tokenizer(alphabet, backend.model.max_input_chars_per_word)
    first = [*SPECIAL, *alphabet.characters, *(_INSIDE_WORD + one for one in alphabet.joining)]
    # The trainer breaks ties by id, and numbers the ## letters in the order of a hash table.
    # Naming them all beforehand fixes their ids, and with that every merge.
    trainer = WordPieceTrainer(
        vocab_size=alphabet.size,
        special_tokens=first,
        min_frequency=0 if public else 2,
        show_progress=False,
    )
    learner = Tokenizer.from_str(backend.to_str())
    learner.train_from_iterator(documents(), trainer)
    ids = learner.get_vocab(with_added_tokens=False)
    merged = sorted(ids, key=ids.__getitem__)[len(first) :]
    tokens = first + (merged if public else _shared_tokens(merged, documents()))
    if len(tokens) < alphabet.size:
        log.info(f"The corpus gives only {len(tokens):,} of the {alphabet.size:,} pieces allowed.")
    vocabulary = {token: number for number, token in enumerate(tokens)}
    backend.model = models.WordPiece(vocabulary, unk_token=bert.unk_token)
    # A BertTokenizer would put its own normaliser and splitting back whenever it is loaded.
    return PreTrainedTokenizerFast(
        tokenizer_object=backend,
        model_input_names=bert.model_input_names,
        **bert.special_tokens_map,
    )


def _normalizer(cased: bool) -> Any:
    """Return BERT's, with accents and vowel marks kept, and capitals folded as `fold_case` does."""
    cleaning = normalizers.BertNormalizer(strip_accents=False, lowercase=not cased)
    if cased:
        return normalizers.Sequence([cleaning, normalizers.NFC()])
    return normalizers.Sequence(
        [
            cleaning,
            normalizers.NFD(),
            normalizers.Replace(Regex("(?<=[ij])\u0307|(?<=\\p{Greek})\\p{Mn}+"), ""),
            normalizers.Replace("\N{LATIN SMALL LETTER DOTLESS I}", "i"),
            normalizers.Replace(
                "\N{GREEK SMALL LETTER FINAL SIGMA}", "\N{GREEK SMALL LETTER SIGMA}"
            ),
            normalizers.Replace("ß", "ss"),
            normalizers.NFC(),
        ]
    )


def _pre_tokenizer(alphabet: _Alphabet, longest_word: int) -> Any:
    """Split as BERT does, and further wherever WordPiece would turn a whole word into [UNK].

    It does that to a word with one unknown character, and to a long one, such as a run of Thai.
    """
    joining = "".join(f"\\x{{{ord(one):x}}}" for one in sorted(alphabet.joining))
    word = f"[{joining}]{{1,{longest_word}}}|\\S" if joining else r"\S"
    return pre_tokenizers.Split(Regex(word), "removed", invert=True)


def _alphabet(backend: Tokenizer, documents: Iterable[str], size: int | None) -> _Alphabet:
    counts = _character_counts(backend, documents)
    if not counts:
        raise InputError("The corpus holds no words. Give files that hold text.")
    characters = sorted(counts, key=lambda character: (-counts[character], character))
    fewest = len(SPECIAL) + len(characters)
    if size is not None and size < fewest:
        raise InputError(
            f"--vocab-size is {size:,}, and the corpus has {len(characters):,} different "
            f"characters, each of which needs an entry. Give {fewest:,} or more, or leave it out."
        )
    common, left = [], counts.total()
    rare_count = _RARE_SHARE * left
    for character in characters:
        if left > rare_count or character.isascii():
            common.append(character)
        left -= counts[character]
    joining = [character for character in common if _joins(backend, character)]
    if size is None:
        # Rare characters come on top, so that they crowd out no words.
        size = max(PIECES, round((len(common) + len(joining)) / _ALPHABET_SHARE))
        size += len(characters) - len(common)
    return _Alphabet(characters, joining[: size - fewest], size)


def _character_counts(backend: Tokenizer, documents: Iterable[str]) -> Counter[str]:
    """Count the characters as the tokenizer will see them."""
    raw = Counter[str]()
    for text in documents:
        raw.update(text)
    counts = Counter[str]()
    for character, count in raw.items():
        for normalised in "".join(backend.normalizer.normalize_str(character).split()):
            counts[normalised] += count
    return counts


def _joins(backend: Tokenizer, character: str) -> bool:
    """Return whether BERT leaves it inside a word, unlike punctuation or a Chinese character."""
    twice = backend.normalizer.normalize_str(character * 2)
    return len(backend.pre_tokenizer.pre_tokenize_str(twice)) == 1


def _shared_tokens(tokens: list[str], documents: Iterable[str]) -> list[str]:
    """Return the tokens whose spelling occurs in two different documents."""
    spellings = {token: fold_case(token.removeprefix(_INSIDE_WORD)) for token in tokens}
    spread, doubtful = TermSpread[str](), set(spellings.values())
    for text in documents:
        if not doubtful:
            break
        folded = fold_case(text)
        if found := [spelling for spelling in doubtful if spelling in folded]:
            spread.add(source_of(text), found)
            doubtful.difference_update(spread.shared.intersection(found))
    return [token for token in tokens if spellings[token] in spread.shared]
