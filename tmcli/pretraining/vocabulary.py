"""A WordPiece vocabulary that is the same every time."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from tokenizers import Tokenizer
from tokenizers.trainers import WordPieceTrainer
from transformers import BertTokenizer

from tmcli.errors import InputError
from tmcli.progress import log

SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
# The rarest characters would crowd out whole words; those left out read as [UNK].
_MOST_LOST_CHARACTERS = 1e-4
_ALPHABET_SHARE = 0.75


def train_wordpiece(documents: Callable[[], Iterable[str]], size: int, cased: bool) -> Any:
    """Train on two passes over the documents. Accents are kept."""
    options = {"do_lower_case": not cased, "strip_accents": False}
    backend = Tokenizer.from_str(BertTokenizer(**options).backend_tokenizer.to_str())
    letters, inner = _alphabet(backend, documents(), size - len(SPECIAL))
    if not letters:
        raise InputError("The corpus holds no words. Give files that hold text.")
    # The trainer breaks ties by id, and numbers the ## letters in the order of a hash table.
    # Naming them all beforehand fixes their ids, and with that every merge.
    trainer = WordPieceTrainer(
        vocab_size=size,
        special_tokens=[*SPECIAL, *letters, *(f"##{letter}" for letter in inner)],
        initial_alphabet=letters,
        limit_alphabet=len(letters),
        show_progress=False,
    )
    backend.train_from_iterator(documents(), trainer)
    vocabulary = backend.get_vocab(with_added_tokens=False)
    if len(vocabulary) < size:
        log.info(f"The corpus gives only {len(vocabulary):,} of the {size:,} pieces allowed.")
    return BertTokenizer(
        vocab=dict(sorted(vocabulary.items(), key=lambda item: item[1])), **options
    )


def _alphabet(
    backend: Tokenizer, documents: Iterable[str], room: int
) -> tuple[list[str], list[str]]:
    """The characters to keep, commonest first, and those of them that can be inside a word."""
    raw = Counter[str]()
    for text in documents:
        raw.update(text)
    counts = Counter[str]()
    for character, count in raw.items():
        for letter in "".join(backend.normalizer.normalize_str(character).split()):
            counts[letter] += count
    letters: list[str] = []
    inner: list[str] = []
    lost = total = counts.total()
    for letter in sorted(counts, key=lambda letter: (-counts[letter], letter)):
        rare = lost <= _MOST_LOST_CHARACTERS * total and not letter.isascii()
        if rare or len(letters) + len(inner) + 2 > _ALPHABET_SHARE * room:
            continue
        letters.append(letter)
        lost -= counts[letter]
        if (
            len(
                backend.pre_tokenizer.pre_tokenize_str(backend.normalizer.normalize_str(letter * 2))
            )
            == 1
        ):
            inner.append(letter)
    return letters, inner
