"""How well a vocabulary fits a text."""

from collections.abc import Iterable
from typing import Any


def coverage(tokenizer: Any, texts: Iterable[str]) -> dict[str, Any]:
    """Pieces per word, and the share of pieces that are unknown.

    A word is what the tokenizer splits off before it looks up pieces, so a comma is one too.
    """
    count = words = pieces = unknown = 0
    for text in texts:
        (encoding,) = tokenizer(text, add_special_tokens=False, verbose=False).encodings
        count += 1
        words += len(set(encoding.word_ids))
        pieces += len(encoding.ids)
        unknown += encoding.ids.count(tokenizer.unk_token_id)
    return {
        "n": count,
        "words": words,
        "pieces_per_word": pieces / max(words, 1),
        "unknown_rate": unknown / max(pieces, 1),
    }
