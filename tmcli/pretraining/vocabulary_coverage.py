"""This module measures how well a subword vocabulary fits a collection of texts."""

from collections.abc import Iterable
from typing import Any


def coverage(tokenizer: Any, texts: Iterable[str]) -> dict[str, Any]:
    """Return a tokenizer's subword tokens per word on the texts, and its share of unknown tokens.

    A word is whatever the pre-tokenizer splits off, so a comma counts as a word too.
    """
    count = words = tokens = unknown = 0
    for text in texts:
        (encoding,) = tokenizer(text, add_special_tokens=False, verbose=False).encodings
        count += 1
        words += len(set(encoding.word_ids))
        tokens += len(encoding.ids)
        unknown += encoding.ids.count(tokenizer.unk_token_id)
    return {
        "n": count,
        "words": words,
        "pieces_per_word": tokens / max(words, 1),
        "unknown_rate": unknown / max(tokens, 1),
    }
