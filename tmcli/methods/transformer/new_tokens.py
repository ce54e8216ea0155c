"""This module extends a model's vocabulary with training characters that its tokenizer lacks.

Only single characters are added. A tokenizer is shipped with its model, so it must not reveal any
word of a training text.
"""

import json
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from tokenizers import Tokenizer, models
from torch import Tensor

_MIN_TEXTS = 2
"""An unknown character is added to the vocabulary only if at least this many input texts have it.

A character of one text alone teaches nothing about other texts, and could give that text away.
"""
_RANDOM_SHARE = 0.5
"""This is the weight of the random noise in the initial embedding of a newly added character.

The embedding of the character's Unicode name has weight 1. The noise keeps apart characters whose
names are nearly the same.
"""
_SAMPLE_ROWS = 4096


def missing_symbols(tokenizer: Any, read: Iterable[str], written: Iterable[str] = ()) -> list[str]:
    """Return the characters that `tokenizer` maps to its unknown token and that are worth adding.

    A character qualifies if it occurs in at least `_MIN_TEXTS` input texts (`read`), or in any text
    that the model must generate (`written`). A character that occurs inside an existing token is
    skipped, because adding it would make the tokenizer split that token. Unigram tokenizers do not
    have that problem, so nothing is skipped for them.
    """
    counts = Counter(character for text in set(read) for character in set(text))
    common = {character for character, count in counts.items() if count >= _MIN_TEXTS}
    wanted = common.union(*written)
    # The model sees characters after normalising, which may fold case or take a syllable apart.
    normaliser = tokenizer.backend_tokenizer.normalizer if tokenizer.is_fast else None
    if normaliser is not None:
        wanted = set().union(*map(normaliser.normalize_str, wanted))
    candidates = sorted(character for character in wanted if not character.isspace())
    if not candidates or tokenizer.unk_token_id is None:
        return []
    encoded = tokenizer(candidates, add_special_tokens=False)["input_ids"]
    unknown = [
        character
        for character, ids in zip(candidates, encoded, strict=True)
        if tokenizer.unk_token_id in ids
    ]
    if not unknown or _is_unigram(tokenizer):
        return unknown
    # An added token splits every word that holds it, so it must not be part of a known one.
    ordinary = tokenizer.get_vocab().keys() - set(tokenizer.all_special_tokens)
    in_known_tokens = set("".join(token.removeprefix("##") for token in ordinary))
    return [character for character in unknown if character not in in_known_tokens]


@torch.no_grad()
def add_symbols(model: Any, tokenizer: Any, symbols: Sequence[str]) -> None:
    """Add a token for each symbol, with an embedding near the words of the symbol's Unicode name.

    Even a frozen encoder then reads the emoji of a crying face as something like "crying face".
    """
    names = [_describing_tokens(tokenizer, symbol) for symbol in symbols]
    original_size = len(tokenizer)
    if _is_unigram(tokenizer):
        _extend_unigram(tokenizer.backend_tokenizer, symbols)
    else:
        tokenizer.add_tokens(list(symbols))
    if len(tokenizer) > model.get_input_embeddings().num_embeddings:
        model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    ids = tokenizer.convert_tokens_to_ids(list(symbols))
    layers = (model.get_input_embeddings(), model.get_output_embeddings())
    for table in {layer.weight for layer in layers if layer is not None}:
        table[ids] = _initial_embeddings(table[:original_size], symbols, names)


def _describing_tokens(tokenizer: Any, symbol: str) -> list[int]:
    """Return the ids of existing tokens that describe the character `symbol`.

    An accented letter gives its base letter, such as "e" for "é", if the tokenizer has that token.
    Otherwise the character's Unicode name, such as "crying face", is tokenized.
    """
    base = tokenizer.convert_tokens_to_ids(unicodedata.normalize("NFD", symbol)[0])
    if symbol.isalpha() and base not in (None, tokenizer.unk_token_id):
        return [base]
    name = unicodedata.name(symbol, "symbol").lower()
    return tokenizer(name, add_special_tokens=False)["input_ids"]


def _initial_embeddings(table: Tensor, symbols: Sequence[str], names: list[list[int]]) -> Tensor:
    """Return a tensor with an initial embedding for each new character in `symbols`.

    `table` is the model's embedding matrix. For each character, `names` holds the ids of tokens
    that describe it, such as its Unicode name. Their embeddings are mixed with random noise that is
    seeded by the character. The mix is scaled to lie as far from the mean embedding as an average
    existing embedding does.
    """
    sample = table[:: max(1, len(table) // _SAMPLE_ROWS)]
    centre = sample.mean(dim=0)
    radius = (sample - centre).norm(dim=1).mean()
    rows = []
    for symbol, name in zip(symbols, names, strict=True):
        generator = torch.Generator().manual_seed(ord(symbol))
        random = torch.randn(len(centre), generator=generator).to(table.device)
        meaning = (table[name] - centre).sum(dim=0)
        rows.append(
            centre
            + radius * _unit_length(_unit_length(meaning) + _RANDOM_SHARE * _unit_length(random))
        )
    return torch.stack(rows)


def _unit_length(vector: Tensor) -> Tensor:
    return torch.nn.functional.normalize(vector, dim=0)


def _is_unigram(tokenizer: Any) -> bool:
    return tokenizer.is_fast and isinstance(tokenizer.backend_tokenizer.model, models.Unigram)


def _extend_unigram(backend: Tokenizer, symbols: Sequence[str]) -> None:
    """Append the symbols to a Unigram tokenizer's own vocabulary, without using `add_tokens`.

    T5 would decode a space after a token that `add_tokens` had added.
    """
    description = json.loads(backend.to_str())
    vocabulary = description["model"]["vocab"]
    lowest = min(score for _, score in vocabulary)
    # Added tokens are numbered on from the vocabulary's end, and must keep their numbers.
    added_tokens = [
        backend.id_to_token(token_id)
        for token_id in range(len(vocabulary), backend.get_vocab_size())
    ]
    vocabulary += [[token, lowest] for token in (*added_tokens, *symbols)]
    backend.model = Tokenizer.from_str(json.dumps(description)).model
