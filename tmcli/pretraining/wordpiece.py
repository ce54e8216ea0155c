"""This module trains a WordPiece subword vocabulary.

Training is deterministic, and the vocabulary covers every character of the corpus.
"""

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
from tmcli.settings.pretraining import DEFAULT_VOCAB_TOKENS

SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
_INSIDE_WORD = "##"
# The rarest characters, which together are this share of the text, are tokens that stand alone.
_RARE_SHARE = 1e-4
# The rest of the vocabulary is kept for longer tokens.
_ALPHABET_SHARE = 0.75


@dataclass(frozen=True)
class _Alphabet:
    """An `_Alphabet` holds the single-character tokens that a WordPiece vocabulary starts from."""

    characters: list[str]
    """These are all the characters of the corpus, with the most frequent first."""
    joining: list[str]
    """These characters can continue a word, so each also needs a token with the `##` prefix."""
    size: int
    """This is the target size of the whole WordPiece vocabulary, including longer tokens."""


def train_wordpiece(
    documents: Callable[[], Iterable[str]], size: int | None, cased: bool, public: bool = False
) -> Any:
    """Train a WordPiece vocabulary, and return it as a `transformers` tokenizer.

    `documents` is called once for each of up to three passes over the corpus. Unless the corpus is
    `public`, a token of several characters is kept only if it occurs in two different documents.
    """
    bert = BertTokenizer()
    backend = Tokenizer.from_str(bert.backend_tokenizer.to_str())
    backend.normalizer = _normalizer(cased)
    alphabet = _alphabet(backend, documents(), size)
    backend.pre_tokenizer = _pre_tokenizer(alphabet, backend.model.max_input_chars_per_word)
    base_tokens = [
        *SPECIAL,
        *alphabet.characters,
        *(_INSIDE_WORD + character for character in alphabet.joining),
    ]
    # The trainer breaks ties by id, and numbers the ## letters in the order of a hash table.
    # Naming them all beforehand fixes their ids, and with that every merge.
    trainer = WordPieceTrainer(
        vocab_size=alphabet.size,
        special_tokens=base_tokens,
        min_frequency=0 if public else 2,
        show_progress=False,
    )
    learner = Tokenizer.from_str(backend.to_str())
    learner.train_from_iterator(documents(), trainer)
    ids = learner.get_vocab(with_added_tokens=False)
    merged = sorted(ids, key=ids.__getitem__)[len(base_tokens) :]
    if not public:
        merged = _shared_tokens(merged, documents())
    tokens = base_tokens + merged
    if len(tokens) < alphabet.size:
        log.info(f"The corpus gives only {len(tokens):,} of the {alphabet.size:,} tokens allowed.")
    vocabulary = {token: token_id for token_id, token in enumerate(tokens)}
    backend.model = models.WordPiece(vocabulary, unk_token=bert.unk_token)
    # A BertTokenizer would put its own normaliser and splitting back whenever it is loaded.
    return PreTrainedTokenizerFast(
        tokenizer_object=backend,
        model_input_names=bert.model_input_names,
        **bert.special_tokens_map,
    )


def _normalizer(cased: bool) -> Any:
    """Return BERT's normaliser, changed to keep accents and vowel marks.

    Unless `cased` is set, it folds case in the same way as `fold_case`.
    """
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
    """Return a pre-tokenizer that splits text into words that WordPiece can encode.

    It splits at spaces and punctuation, as BERT does. It also splits off each character that is not
    in `alphabet.joining`, and cuts a word after `longest_word` characters. Otherwise one unknown
    character, or a long stretch of unspaced Thai, would turn a whole word into [UNK].
    """
    joining = "".join(f"\\x{{{ord(character):x}}}" for character in sorted(alphabet.joining))
    word = f"[{joining}]{{1,{longest_word}}}|\\S" if joining else r"\S"
    return pre_tokenizers.Split(Regex(word), "removed", invert=True)


def _alphabet(backend: Tokenizer, documents: Iterable[str], size: int | None) -> _Alphabet:
    """Return the documents' characters as the initial tokens of a WordPiece vocabulary.

    `size` is the target number of tokens in the finished vocabulary. If it is None, it becomes
    `DEFAULT_VOCAB_TOKENS`, or more for a corpus with rare or very many different characters.
    """
    counts = _character_counts(backend, documents)
    if not counts:
        raise InputError("The corpus holds no words. Give files that hold text.")
    characters = sorted(counts, key=lambda character: (-counts[character], character))
    min_size = len(SPECIAL) + len(characters)
    if size is not None and size < min_size:
        raise InputError(
            f"--vocab-size is {size:,}, and the corpus has {len(characters):,} different "
            f"characters, each of which needs an entry. Give {min_size:,} or more, or leave it out."
        )
    common = []
    remaining = counts.total()
    rare_count = _RARE_SHARE * remaining
    for character in characters:
        if remaining > rare_count or character.isascii():
            common.append(character)
        remaining -= counts[character]
    joining = [character for character in common if _can_continue_word(backend, character)]
    if size is None:
        # The size grows by the number of rare characters, so that they crowd out no words.
        size = max(DEFAULT_VOCAB_TOKENS, round((len(common) + len(joining)) / _ALPHABET_SHARE))
        size += len(characters) - len(common)
    return _Alphabet(characters, joining[: size - min_size], size)


def _character_counts(backend: Tokenizer, documents: Iterable[str]) -> Counter[str]:
    """Count the characters of the documents after the tokenizer's normalisation."""
    raw = Counter[str]()
    for text in documents:
        raw.update(text)
    counts = Counter[str]()
    for character, count in raw.items():
        for normalised in "".join(backend.normalizer.normalize_str(character).split()):
            counts[normalised] += count
    return counts


def _can_continue_word(backend: Tokenizer, character: str) -> bool:
    """Return whether BERT keeps a character inside a word, unlike punctuation or Chinese script."""
    twice = backend.normalizer.normalize_str(character * 2)
    return len(backend.pre_tokenizer.pre_tokenize_str(twice)) == 1


def _shared_tokens(tokens: list[str], documents: Iterable[str]) -> list[str]:
    """Return the tokens whose text occurs in at least two different documents, ignoring case."""
    spellings = {token: fold_case(token.removeprefix(_INSIDE_WORD)) for token in tokens}
    spread = TermSpread[str]()
    unconfirmed = set(spellings.values())
    for text in documents:
        if not unconfirmed:
            break
        folded = fold_case(text)
        if present := [spelling for spelling in unconfirmed if spelling in folded]:
            spread.add(source_of(text), present)
            unconfirmed.difference_update(spread.shared.intersection(present))
    return [token for token in tokens if spellings[token] in spread.shared]
